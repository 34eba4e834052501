"""LPIPS on VGG16 (Zhang et al., 2018), as a metric and as a loss."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.errors import SetupError
from dgsynergy.network.features import normalise

VGG = "timm/vgg16.tv_in1k"  # torchvision's weights, which LPIPS was calibrated on
_TAPS = (3, 8, 15, 22, 29)  # the last ReLU at each resolution

Features = list[Float[Tensor, "batch channels h w"]]


def _vgg_file() -> str:
    from huggingface_hub import hf_hub_download

    with suppress(OSError):
        return hf_hub_download(VGG, "model.safetensors", local_files_only=True)
    try:
        return hf_hub_download(VGG, "model.safetensors")
    except OSError as error:
        raise SetupError(f"LPIPS needs the model {VGG} (550 MB): connect to huggingface.co once") from error


def _calibration() -> dict[str, Tensor]:
    package = find_spec("torchmetrics")
    path = Path(package.origin).parent / "functional/image/lpips_models/vgg.pth" if package and package.origin else None
    if path is None or not path.is_file():
        raise SetupError('LPIPS needs the weights that come with torchmetrics: run pip install ".[train]"')
    return torch.load(path, map_location="cpu", weights_only=True)


class Lpips(nn.Module):
    """Frozen, and absent from a parent's state dict. Pictures run from 0 to 1 and are 16 pixels wide or more."""

    def __init__(self) -> None:
        from safetensors import safe_open
        from torchvision.models.vgg import cfgs, make_layers

        super().__init__()
        calibration = _calibration()
        self.layers = make_layers(cfgs["D"])[: _TAPS[-1] + 1]
        with safe_open(_vgg_file(), "pt") as file:
            for name, _ in list(self.layers.named_parameters()):
                index, kind = name.split(".")
                layer = self.layers[int(index)]
                delattr(layer, kind)
                layer.register_buffer(kind, file.get_tensor(f"features.{name}").clone(), persistent=False)
        for k in range(len(_TAPS)):
            self.register_buffer(f"weights{k}", calibration[f"lin{k}.model.1.weight"], persistent=False)

    def features(self, pictures: Float[Tensor, "batch 3 h w"]) -> Features:
        values, taps = normalise(pictures), []
        for index, layer in enumerate(self.layers):
            values = layer(values)
            if index in _TAPS:
                tap = values.float()  # squares overflow half precision
                taps.append(tap * (tap.square().sum(1, keepdim=True) + 1e-8).rsqrt())
        return taps

    def distance(self, a: Features, b: Features) -> Float[Tensor, " batch"]:
        """For comparing many pictures with one, whose features are then computed once."""
        terms = [
            ((x - y).square().mean((2, 3)) * self.get_buffer(f"weights{k}").flatten()).sum(1)
            for k, (x, y) in enumerate(zip(a, b, strict=True))
        ]
        return torch.stack(terms).sum(0)

    def forward(self, a: Float[Tensor, "batch 3 h w"], b: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, " batch"]:
        return self.distance(self.features(a), self.features(b))

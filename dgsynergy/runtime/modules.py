"""The passes as PyTorch modules with flat inputs and outputs, which is how ONNX takes them."""

import threading
from pathlib import Path

import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from transformers import AutoModelForObjectDetection

from dgsynergy.hub import DATA_ONLY, pretrained, release_file
from dgsynergy.network.features import Features, normalise
from dgsynergy.network.keypoints import OWN, Heatmaps
from dgsynergy.network.model import Network, load_network
from dgsynergy.network.prompts import Prompts
from dgsynergy.runtime import Graphs

DETECTOR = "facebook/detr-resnet-50"


class Detect(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.detr = pretrained(AutoModelForObjectDetection, DETECTOR, attn_implementation="eager", **DATA_ONLY)
        self.person = self.detr.config.label2id["person"]
        for name, layer in list(self.detr.named_modules()):  # each batch norm follows its convolution
            if isinstance(layer, nn.Conv2d):
                conv = layer
            elif hasattr(layer, "running_var"):
                statistics = layer.running_mean, layer.running_var, 1e-5, layer.weight, layer.bias
                conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                self.detr.set_submodule(name, nn.Identity())
        release_file(self.eval().requires_grad_(False))

    def forward(self, pictures: UInt8[Tensor, "1 h w 3"]) -> tuple[Tensor, Tensor]:
        """Each query's chance of being a person, and its box's centre and sides as fractions of the picture."""
        queries = self.detr.model(normalise(pictures.permute(0, 3, 1, 2) / 255)).last_hidden_state
        with torch.autocast(pictures.device.type, enabled=False):  # bfloat16 would round to a 256th of the picture
            chances = self.detr.class_labels_classifier(queries.float()).softmax(-1)
            return chances[..., self.person], self.detr.bbox_predictor(queries.float()).sigmoid()


class Look(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pictures: Float[Tensor, "views 3 h w"], boxes: Float[Tensor, "views 4"]) -> tuple[Tensor, ...]:
        """The fields of `Features`, then those of `Heatmaps` if the network has a 2D head."""
        features = self.network.discriminative(pictures, boxes)
        return (
            *features,
            *(self.network.keypoints(features.values, boxes) if self.network.config.keypoint_blocks else ()),
        )


class Answer(Look):
    def forward(self, pictures: Tensor, values: Tensor, attention: Tensor, *prompts: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        """From the fields of `Features` and `Prompts` to those of `Estimate`."""
        return tuple(self.network(pictures, Features(values, attention), Prompts(*prompts)).estimate)


class OnePerson(Look):
    """Both passes in one, for a person without neighbours. `dgsynergy export` writes it."""

    OUTPUTS = ("rotations", "shape", "pelvis", "uncertainty", "keypoints", "visibility", "mask")

    def forward(self, picture: Tensor, box: Tensor, focal: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        values, attention, *maps = super().forward(picture, box)
        heatmaps, config = Heatmaps(*maps), self.network.config
        keypoints = heatmaps.keypoints()
        slots = (part[:, None].repeat_interleave(config.people, 1) for part in (box, keypoints))
        prompts = Prompts(*slots, torch.arange(config.people)[None] == 0, focal)  # type: ignore[call-arg]
        estimate = self.network(picture, Features(values, attention), prompts).estimate
        return *(part[:, 0] for part in estimate), keypoints, heatmaps.visible.sigmoid(), heatmaps.kinds()[:, OWN]


def ready_network(weights: Path, dtype: torch.dtype = torch.float32) -> Network:
    network = load_network(weights)
    network.discriminative.prepare_for_inference(dtype)
    return network


class _Running:
    _lock = threading.Lock()  # one thread at a time: the branches read their attention maps through hooks

    def __init__(self, module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        self.module, self.device, self.halved = module.to(device), device, dtype == torch.bfloat16

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with self._lock, torch.autocast(self.device.type, torch.bfloat16, enabled=self.halved):
            return self.module(*(values.to(self.device) for values in inputs))


def pytorch_graphs(weights: Path, device: torch.device, dtype: torch.dtype) -> Graphs:
    network = ready_network(weights, dtype)
    return Graphs(*(_Running(module, device, dtype) for module in (Detect(), Look(network), Answer(network))))

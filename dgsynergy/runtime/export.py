"""ONNX graphs from the PyTorch modules, in 8-bit integers where that costs no accuracy.

`python -m dgsynergy.runtime.export FOLDER [WEIGHTS]` writes the network's graphs, or else the detector's.
"""

import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.errors import SetupError
from dgsynergy.io.images import read_image
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.features import Features
from dgsynergy.runtime.cache import CALIBRATION, SETUP_FAILED, products_can_overflow
from dgsynergy.runtime.equalise import equalise
from dgsynergy.runtime.modules import Answer, Detect, Look, OnePerson, ready_network

_BOX = torch.tensor([[-0.5, -0.8, 0.5, 0.8]])


def _to_onnx(module: nn.Module, inputs: tuple[Tensor, ...], **options: Any) -> onnx.ModelProto:
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter's remarks concern its own workings
    try:
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(module.eval(), inputs, verbose=False, **options)
    finally:
        logging.disable(level)
    model = program.model_proto  # type: ignore[union-attr]
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model


def _picture(config: NetworkConfig) -> Tensor:
    return torch.rand(1, 3, *config.view)


def one_person_graph(weights: Path) -> bytes:
    network = ready_network(weights)
    if network.config.diffusion or not network.config.keypoint_blocks:
        raise SetupError(f"{weights} is of the paper preset: only `small` networks are exported")
    inputs = _picture(network.config), _BOX, torch.ones(1)
    return _to_onnx(OnePerson(network), inputs, output_names=OnePerson.OUTPUTS).SerializeToString()


def _quantise_products(model: onnx.ModelProto, path: Path, chosen: Callable[[list[int]], bool]) -> None:
    """Products with the weight matrices whose shapes are `chosen`. Their inputs are scaled anew on every call."""
    shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in shapes]
    names = [node.name for node in products if chosen(shapes[node.input[1]])]
    if names:
        quantize_dynamic(model, path, ["MatMul"], True, products_can_overflow(), nodes_to_quantize=names)
    else:
        onnx.save(model, path)


def write_backbone_graph(module: nn.Module, inputs: tuple[Tensor, ...], path: Path) -> None:
    """Only DINOv2's matrices are large enough to repay rounding."""
    _quantise_products(_to_onnx(module, inputs), path, lambda shape: min(shape) >= 384)


def write_network_graphs(weights: Path, folder: Path) -> None:
    network = ready_network(weights)
    picture, people = _picture(network.config), network.config.people
    middles = torch.tensor(read_image(CALIBRATION)).unflatten(0, (3, -1)).permute(0, 3, 1, 2)[..., 140:500] / 255
    equalise(network.discriminative, F.interpolate(middles, network.config.view, mode="area"), _BOX.repeat(3, 1))
    write_backbone_graph(Look(network), (picture, _BOX), folder / "look")
    features: Features = network.discriminative(picture, _BOX)
    prompts = _BOX.repeat(1, people, 1), torch.rand(1, people, 17, 3), torch.ones(1, people).bool(), torch.ones(1)
    onnx.save(_to_onnx(Answer(network), (picture, *features, *prompts)), folder / "answer")


class _Calibration(CalibrationDataReader):
    def __init__(self, name: str) -> None:
        self.feeds = ({name: tile[None]} for tile in np.split(read_image(CALIBRATION), 3))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def write_detector_graph(folder: Path) -> None:
    sides = dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)
    model = _to_onnx(Detect(), (torch.zeros(1, 480, 640, 3, dtype=torch.uint8),), dynamic_shapes=(sides,))
    nodes = list(model.graph.node)
    first, *_, last = (k for k, node in enumerate(nodes) if node.op_type == "Conv")
    resnet = [node.name for node in nodes[first:last] if node.op_type in ("Conv", "Add", "Relu", "MaxPool")]
    quantize_static(
        model,
        folder / "detect",
        _Calibration(model.graph.input[0].name),
        nodes_to_quantize=resnet,
        per_channel=True,
        reduce_range=products_can_overflow(),
        activation_type=QuantType.QUInt8,
    )
    # The feed-forward layers survive rounding. Attention and the box head do not.
    _quantise_products(onnx.load(folder / "detect"), folder / "detect", lambda shape: max(shape) >= 2048)


if __name__ == "__main__":
    try:
        if len(sys.argv) > 2:
            write_network_graphs(Path(sys.argv[2]), Path(sys.argv[1]))
        else:
            write_detector_graph(Path(sys.argv[1]))
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(SETUP_FAILED)

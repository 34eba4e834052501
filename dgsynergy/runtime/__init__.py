"""How the networks run: as PyTorch modules, or as cached ONNX graphs that are made from those modules."""

import os
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports to its makers by default

Graph = Callable[..., tuple[Tensor, ...]]


class Graphs(NamedTuple):
    """The three passes over a photo. `modules.py` defines their inputs and outputs."""

    detect: Graph
    look: Graph
    answer: Graph

"""How the networks run: as PyTorch modules, or as cached ONNX graphs that are made from those modules."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reports to its makers by default

BATCH = 8  # views in one call of a graph

_lock, _restored = threading.Lock(), list[int]()

Graph = Callable[..., tuple[Tensor, ...]]


class Graphs(NamedTuple):
    """The three passes over a photo. `modules.py` defines their inputs and outputs."""

    detect: Graph
    look: Graph
    answer: Graph


@contextmanager
def inferring(*, one_thread: bool) -> Iterator[None]:
    """Between ONNX graphs, PyTorch does best on one thread: its idle ones spin, on the cores that the graphs need."""
    with _lock:  # a thread that starts during another's call inherits its 1, which is not what to restore
        _restored.append(threads := _restored[0] if _restored else torch.get_num_threads())
        torch.set_num_threads(1 if one_thread else threads)
    try:
        with torch.inference_mode():
            yield
    finally:
        with _lock:
            torch.set_num_threads(_restored.pop())

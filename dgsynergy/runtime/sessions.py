"""The cached graphs on ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from dgsynergy.runtime import BATCH, Graphs
from dgsynergy.runtime.cache import cached_graphs


def open_session(graph: bytes | Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow the next graph
    slower = ["SkipLayerNormFusion"]  # its kernel is slower than the two that it replaces
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slower)


class _Session:
    """Runs one row at a time: rows that shared an 8-bit scale would change each other's answers."""

    def __init__(self, graph: bytes, pool: ThreadPoolExecutor | None, threads: int) -> None:
        self.threads, self.pool = threads, pool
        self.wide = open_session(graph, self.threads)
        self.narrow = open_session(graph, 1) if pool and self.threads > 1 else self.wide
        self.names = [entry.name for entry in self.wide.get_inputs()]

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        rows = zip(*(values.numpy()[:, None] for values in inputs), strict=True)
        feeds = [dict(zip(self.names, row, strict=True)) for row in rows]
        if self.pool and len(feeds) >= self.threads > 1:  # a core to each row beats all cores on each in turn
            outputs = list(self.pool.map(partial(self.narrow.run, None), feeds))
        else:
            outputs = [self.wide.run(None, feed) for feed in feeds]
        return tuple(torch.from_numpy(np.concatenate(parts)) for parts in zip(*outputs, strict=True))


def onnx_graphs(weights: Path, backbone: str) -> Graphs:
    with ThreadPoolExecutor(2) as pool:
        network, detector = pool.map(cached_graphs, (weights, None), (backbone, ""))
    pool = ThreadPoolExecutor(BATCH)
    open_ = partial(_Session, threads=torch.get_num_threads())
    return Graphs(*pool.map(open_, (detector["detect"], network["look"], network["answer"]), (None, pool, pool)))

"""`dgsynergy.load()`."""

import os
from pathlib import Path

import torch

from dgsynergy import OPEN_BODY, SHIPPED_WEIGHTS
from dgsynergy.body.convert import ShapeConverter
from dgsynergy.body.files import default_body
from dgsynergy.body.model import Body
from dgsynergy.errors import SetupError
from dgsynergy.network.weights import read_weights
from dgsynergy.people.sources import Choice, open_source
from dgsynergy.precision import fast_dtype
from dgsynergy.ranks import this_rank
from dgsynergy.recovery.arrange import Arrangement
from dgsynergy.recovery.finder import Finder
from dgsynergy.recovery.model import Model
from dgsynergy.recovery.refine import Refinement
from dgsynergy.recovery.solver import Solver


def load(
    weights: str | os.PathLike | None = None,
    *,
    body: str | os.PathLike | None = None,
    keypoints: Choice | None = None,
    device: str | torch.device | None = None,
    refine: bool = True,
    fast: bool = True,
) -> Model:
    """The shipped weights on the open body, on CUDA where there is one. Raises `SetupError` for a missing file.

    `fast=False` runs the PyTorch modules in float32.
    """
    try:
        chosen = torch.device(device or (f"cuda:{this_rank().local}" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, dtype=torch.float64, device=chosen)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise SetupError(f"cannot use the device {device}: choose cpu, or cuda where there is a GPU") from error
    path = Path(weights or SHIPPED_WEIGHTS).absolute()
    config, target = read_weights(path).config, Body(body or default_body()).to(chosen)
    if keypoints is None and not config.keypoint_blocks:
        keypoints = "vitpose"
    source = None if keypoints is None else open_source(keypoints, chosen)
    convert = None if target.path.samefile(OPEN_BODY) else ShapeConverter(Body(OPEN_BODY).to(chosen), target)
    # Each runtime takes time to import, so only the chosen one is.
    if exported := fast and chosen.type == "cpu" and config.preset == "small":
        from dgsynergy.runtime.sessions import onnx_graphs

        graphs = onnx_graphs(path, config.backbone)
    else:
        from dgsynergy.runtime.modules import pytorch_graphs

        graphs = pytorch_graphs(path, chosen, fast_dtype(chosen) if fast else torch.float32)
    solver = Solver(
        graphs, config, target, convert, Refinement(target) if refine else None, Arrangement(target) if refine else None
    )
    return Model(Finder(graphs, config, source), solver, one_thread=exported and source is None, fast=fast)

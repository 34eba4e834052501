"""Weights files: safetensors that carry their network's config and hold nothing that comes from the Hub."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.io.tensor_files import read_tensors, write_tensors
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.keypoints import DETAIL, SURFACES
from dgsynergy.network.layers import to_grid, to_tokens

FORMAT_VERSION = 2
_POSITIONS = "camf.positions"
_NO_PHOTOS = torch.zeros(0, dtype=torch.int64)


class Weights(NamedTuple):
    config: NetworkConfig
    tensors: dict[str, Tensor]
    trained_on: Int[Tensor, " photos"] = _NO_PHOTOS  # each `LabelledPhoto.key`, so that scores can own up to them

    def for_grid(self, grid: tuple[int, int]) -> dict[str, Tensor]:
        """The tensors for a view of other rows and columns. Only the fusion's position embeddings depend on them."""
        if _POSITIONS not in self.tensors:
            return self.tensors
        positions = to_grid(self.tensors[_POSITIONS].float(), self.config.grid[0])
        return self.tensors | {_POSITIONS: to_tokens(F.interpolate(positions, grid, mode="bilinear"))}


def write_weights(path: Path, weights: Weights) -> None:
    tensors = weights.tensors | {"trained_on": weights.trained_on}
    write_tensors(path, "network", FORMAT_VERSION, asdict(weights.config), tensors)


def read_weights(path: Path) -> Weights:
    version, fields, tensors = read_tensors(path, "network", FORMAT_VERSION)
    if version == 1 and "keypoints.identity" in tensors:  # it had no masks; zeros say nothing
        tensors["keypoints.surfaces.weight"] = torch.zeros(4 * (SURFACES + 1), DETAIL, 3, 3)
    trained_on = tensors.pop("trained_on", _NO_PHOTOS)
    return Weights(NetworkConfig(**fields), tensors, trained_on)

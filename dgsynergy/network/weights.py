"""Weights files: safetensors that carry their network's config and hold nothing that comes from the Hub."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch
from jaxtyping import Int
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.keypoints import DETAIL, SURFACES

FORMAT_VERSION = 2
_NO_PHOTOS = torch.zeros(0, dtype=torch.int64)


class Weights(NamedTuple):
    config: NetworkConfig
    tensors: dict[str, Tensor]
    trained_on: Int[Tensor, " photos"] = _NO_PHOTOS  # each `LabelledPhoto.key`, so that scores can own up to them


def write_weights(path: Path, weights: Weights) -> None:
    tensors = weights.tensors | {"trained_on": weights.trained_on}
    halved = {name: (t.half() if t.is_floating_point() else t).contiguous().cpu() for name, t in tensors.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "network": asdict(weights.config)})
    with atomic_write(path) as file:
        file.write(save(halved, {"dgsynergy": header}))


def read_weights(path: Path) -> Weights:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["dgsynergy"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError as error:
        raise SetupError(f"no weights file at {path}: correct the path, or omit it for the shipped weights") from error
    except (OSError, SafetensorError, KeyError) as error:
        raise SetupError(f"{path} is not a weights.safetensors file from `dgsynergy train`") from error
    if header["format_version"] > FORMAT_VERSION:
        raise SetupError(f"{path} was written by a newer dgsynergy: upgrade the package")
    if header["format_version"] == 1 and "keypoints.identity" in tensors:  # it had no masks; zeros say nothing
        tensors["keypoints.surfaces.weight"] = torch.zeros(4 * (SURFACES + 1), DETAIL, 3, 3)
    fields: dict = {name: tuple(v) if isinstance(v, list) else v for name, v in header["network"].items()}
    trained_on = tensors.pop("trained_on", _NO_PHOTOS)
    return Weights(NetworkConfig(**fields), tensors, trained_on)

"""Weights on disk: half-precision safetensors that carry their format's version and their network's config."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write

_KINDS = {"network": "the mesh network", "avatar": "the avatar's networks"}


def write_tensors(path: Path, kind: str, version: int, config: dict, tensors: dict[str, Tensor]) -> None:
    halved = {name: (t.half() if t.is_floating_point() else t).contiguous().cpu() for name, t in tensors.items()}
    with atomic_write(path) as file:
        file.write(save(halved, {"dgsynergy": json.dumps({"format_version": version, kind: config})}))


def read_tensors(path: Path, kind: str, newest: int) -> tuple[int, dict, dict[str, Tensor]]:
    """The version, the config's fields and the tensors."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["dgsynergy"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError as error:
        raise SetupError(f"no weights file at {path}: correct the path, or omit it for the shipped weights") from error
    except (OSError, SafetensorError, KeyError) as error:
        raise SetupError(f"{path} is not a weights.safetensors file from `dgsynergy train`") from error
    if kind not in header:
        raise SetupError(f"{path} holds other weights than those of {_KINDS[kind]}")
    if header["format_version"] > newest:
        raise SetupError(f"{path} was written by a newer dgsynergy: upgrade the package")
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in header[kind].items()}
    return header["format_version"], fields, tensors

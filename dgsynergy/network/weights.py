"""Weights files: safetensors that carry their network's config and hold nothing that comes from the Hub."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.model import Network

FORMAT_VERSION = 1


def write_weights(path: Path, config: NetworkConfig, tensors: dict[str, Tensor]) -> None:
    halved = {name: (t.half() if t.is_floating_point() else t).contiguous().cpu() for name, t in tensors.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "network": asdict(config)})
    with atomic_write(path) as file:
        file.write(save(halved, {"dgsynergy": header}))


def read_weights(path: Path) -> tuple[NetworkConfig, dict[str, Tensor]]:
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
    fields: dict = {name: tuple(v) if isinstance(v, list) else v for name, v in header["network"].items()}
    return NetworkConfig(**fields), tensors


def load_network(path: Path) -> Network:
    config, tensors = read_weights(path)
    network = Network(config)
    if wrong := set(network.own_tensors()) ^ set(tensors):
        parts = ", ".join(sorted({name.split(".")[0] for name in wrong}))
        raise SetupError(f"{path} does not hold a whole network (see: {parts}): use the weights of the `full` stage")
    network.load_state_dict(tensors, strict=False)  # the rest is the Hub's backbone
    return network.eval()

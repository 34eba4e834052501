"""A 3D body for every person in a photo, even when people hide one another."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy.errors import ImageError, SetupError

if TYPE_CHECKING:
    from dgsynergy.recovery.model import Model, load
    from dgsynergy.scene import Person, Scene

__all__ = ["OPEN_BODY", "ImageError", "Model", "Person", "Scene", "SetupError", "load"]

OPEN_BODY = str(Path(__file__).parent / "assets" / "open_body.npz")
SHIPPED_WEIGHTS = str(Path(__file__).parent / "assets" / "small.safetensors")

# PyTorch takes seconds to import, so these wait until they are used.
_LAZY = {"load": "recovery.model", "Model": "recovery.model", "Scene": "scene", "Person": "scene"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'dgsynergy' has no attribute {name!r}")
    return getattr(import_module(f"dgsynergy.{_LAZY[name]}"), name)

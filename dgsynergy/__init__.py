"""A 3D body for every person in a photo or video, even when people hide one another."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy.errors import ImageError, SetupError

if TYPE_CHECKING:
    from dgsynergy.avatar.result import Avatar
    from dgsynergy.recovery.loading import load
    from dgsynergy.recovery.model import Model
    from dgsynergy.scene import Person, Scene
    from dgsynergy.tracks import Tracks

__all__ = ["OPEN_BODY", "Avatar", "ImageError", "Model", "Person", "Scene", "SetupError", "Tracks", "load"]

OPEN_BODY = str(Path(__file__).parent / "assets" / "open_body.npz")
SHIPPED_WEIGHTS = str(Path(__file__).parent / "assets" / "small.safetensors")
SHIPPED_AVATAR = str(Path(__file__).parent / "assets" / "avatar_small.safetensors")

# PyTorch takes seconds to import, so these wait until they are used.
_LAZY = {
    "Avatar": "avatar.result",
    "load": "recovery.loading",
    "Model": "recovery.model",
    "Scene": "scene",
    "Person": "scene",
    "Tracks": "tracks",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'dgsynergy' has no attribute {name!r}")
    return getattr(import_module(f"dgsynergy.{_LAZY[name]}"), name)

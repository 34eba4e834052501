"""From an avatar and a file name to the writer of that format."""

from pathlib import Path
from typing import BinaryIO

from dgsynergy.avatar.result import Avatar
from dgsynergy.io.atomic import atomic_write, overwritten
from dgsynergy.io.folders import AVATAR_SUFFIXES
from dgsynergy.io.splat_ply import write_splats
from dgsynergy.result import Result


def save_avatar(avatar: Avatar, path: Path, motion: Result | None = None) -> Path:
    kind = path.suffix.lower()[1:]
    if kind not in AVATAR_SUFFIXES:
        raise ValueError(f"cannot tell an avatar's format from {path.name!r}: use .{', .'.join(AVATAR_SUFFIXES)}")
    if motion is not None and kind != "glb":
        raise ValueError(f"only a .glb can hold a motion, not {path.name!r}")
    results = [result for result in (avatar.person, motion) if isinstance(result, Result)]  # the rig refuses others
    if overwritten([path], (file for result in results for file in (result.source, result.body_file))):
        raise ValueError(f"{path} is this avatar's own photo, video or body: choose another name")
    with atomic_write(path) as file:
        _write(file, kind, avatar, motion)
    return path


def _write(file: BinaryIO, kind: str, avatar: Avatar, motion: Result | None) -> None:
    """A splat file does not wait for the imports of the other two."""
    if kind == "ply":
        means, axes, opacities, colours = (part.detach().numpy() for part in avatar.gaussians)
        write_splats(file, means - avatar.pelvis, axes, opacities, colours)  # viewers orbit about the origin
    elif kind == "glb":
        from dgsynergy.avatar.rig import write_rig

        write_rig(file, avatar, motion)
    else:
        from dgsynergy.avatar.turntable import write_turntable

        write_turntable(file, avatar)

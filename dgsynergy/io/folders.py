"""Which files in a folder tree are pictures and videos, and where their results go."""

import os
import re
from pathlib import Path

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif"}
VIDEO_SUFFIXES = {
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".mpg",
    ".mpeg",
    ".mts",
    ".m2ts",
    ".wmv",
    ".3gp",
    ".ogv",
    ".flv",
}
OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX = ".overlay.jpg", ".overlay.mp4"
AVATAR_SUFFIXES = {kind: f".avatar.{kind}" for kind in ("ply", "glb", "mp4")}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def avatar_name(photo: str, person: int | None, kind: str) -> str:
    return photo + ("" if person is None else f".person_{person}") + AVATAR_SUFFIXES[kind]


def pictures_under(folder: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """In name order, without hidden files and folders, and without our own overlays and turntables."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.name.endswith((OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX, AVATAR_SUFFIXES["mp4"]))
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def frames_under(folder: Path) -> list[Path]:
    """In the order of their numbers: 2 comes before 10."""

    def numbered(path: Path) -> list[str | int]:
        return [int(part) if k % 2 else part.lower() for k, part in enumerate(re.split(r"(\d+)", str(path)))]

    return sorted(pictures_under(folder), key=numbered)


def mirror(inputs: list[Path], output: Path, *, folders_are_videos: bool = False) -> dict[Path, Path]:
    """Each picture or video, and its place in `output`: the tree below the inputs' common folder, so no two collide."""
    absolute = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (links keep their own names)
    searched = {path for path in absolute if path.is_dir() and not folders_are_videos}
    common = os.path.commonpath([path if path in searched else path.parent for path in absolute])
    places = {}
    for given, path in zip(inputs, absolute, strict=True):
        for picture in pictures_under(given, SUFFIXES | VIDEO_SUFFIXES) if path in searched else [given]:
            places[output / (path / picture.relative_to(given)).relative_to(common)] = picture
    return {picture: place for place, picture in places.items()}

"""Which files in a folder tree are pictures, and where their results go."""

import os
from pathlib import Path

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif"}
OVERLAY_SUFFIX = ".overlay.jpg"


def pictures_under(folder: Path) -> list[Path]:
    """In name order, without hidden files and folders, and without our own overlays."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not path.name.endswith(OVERLAY_SUFFIX)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def mirror(inputs: list[Path], output: Path) -> dict[Path, Path]:
    """Each picture, and its place in `output`: the tree below the inputs' common folder, so no two collide."""
    absolute = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (links keep their own names)
    common = os.path.commonpath([path if path.is_dir() else path.parent for path in absolute])
    places = {}
    for given, path in zip(inputs, absolute, strict=True):
        for picture in pictures_under(given) if given.is_dir() else [given]:
            places[output / (path / picture.relative_to(given)).relative_to(common)] = picture
    return {picture: place for place, picture in places.items()}

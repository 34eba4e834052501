"""What was recovered from one picture."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

from dgsynergy.io.images import ImageSource, Photo, read_image
from dgsynergy.result import ROW_FIELDS, Result

NOTEBOOK_SIDE = 1600


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Meshes(Result):
    vertices: Float[np.ndarray, "*people V 3"]
    faces: Int[np.ndarray, "F 3"]
    frame: int = 0  # in a video, from 0
    time: float = 0.0  # seconds since the first frame
    photo: Photo | Path | None = None  # for overlays

    UNSAVED = ("body_file", "photo")

    @property
    def source(self) -> Path | None:
        return self.photo.path if isinstance(self.photo, Photo) else self.photo


class Person(_Meshes):
    """One row of a scene: the same fields without the leading axis."""


class Scene(_Meshes):
    """Everyone in a picture. Each array has people first, and there may be none."""

    def __len__(self) -> int:
        return len(self.boxes)

    @overload
    def __getitem__(self, which: int) -> Person: ...
    @overload
    def __getitem__(self, which: slice | list[int] | np.ndarray) -> "Scene": ...
    def __getitem__(self, which: int | slice | list[int] | np.ndarray) -> "Person | Scene":
        """An index gives a person; a slice, a list or a mask gives a smaller scene."""
        kind = Person if isinstance(which, int | np.integer) else Scene
        return kind(**vars(self) | {name: getattr(self, name)[which] for name in (*ROW_FIELDS, "vertices")})

    def __iter__(self) -> Iterator[Person]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        return f"Scene(people={len(self)}, body={self.body!r})"

    def _repr_jpeg_(self) -> bytes | None:
        if self.photo is None:
            return None
        picture, file = self.overlay(), io.BytesIO()
        picture.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        picture.save(file, "JPEG", quality=90)
        return file.getvalue()

    def overlay(self, image: ImageSource | None = None) -> Image.Image:
        """The meshes over the photo, with a side view beside it. A loaded scene needs its `image` again."""
        from dgsynergy.render.overlay import overlay  # numba is slow to import

        source = self.photo if image is None else image
        if source is None:
            raise ValueError("this scene does not hold its photo: call scene.overlay(image).save(path)")
        pixels = read_image(source)
        if not np.allclose(pixels.shape[:2], self.size, rtol=0.1):  # version 1 files only suggest their size
            sizes = (f"{width}x{height}" for height, width in (pixels.shape[:2], self.size))
            raise ValueError("image is {}, but this scene was recovered from a {} picture".format(*sizes))
        return Image.fromarray(overlay(pixels, self.vertices, self.faces, self.intrinsics, self.ids))

    def save(self, path: str | os.PathLike) -> list[Path]:
        """The suffix picks the format. Returns the files: .bvh and .amass.npz take one for each person."""
        from dgsynergy.saving import save_scene

        return save_scene(self, Path(path))

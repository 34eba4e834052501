"""What was recovered from one picture.

Lengths are metres in the camera frame: x right, y down, z forward. Pixels are those of the upright picture.
Rotations are axis-angle, as `smplx` takes them with `use_pca=False, flat_hand_mean=True`.
"""

import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import overload

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.images import ImageSource, read_image
from dgsynergy.io.obj import write_obj

FORMAT_VERSION = 1
_SHARED = ("faces", "intrinsics", "body", "photo")


@dataclass(frozen=True, eq=False, repr=False)
class _Bodies:
    global_orient: Float[np.ndarray, "*people 3"]
    body_pose: Float[np.ndarray, "*people 63"]
    left_hand_pose: Float[np.ndarray, "*people 45"]
    right_hand_pose: Float[np.ndarray, "*people 45"]
    jaw_pose: Float[np.ndarray, "*people 3"]
    betas: Float[np.ndarray, "*people 10"]  # in the space of `body`, like `expression` and `transl`
    expression: Float[np.ndarray, "*people 10"]
    transl: Float[np.ndarray, "*people 3"]
    vertices: Float[np.ndarray, "*people V 3"]
    joints: Float[np.ndarray, "*people 55 3"]
    keypoints3d: Float[np.ndarray, "*people 17 3"]  # COCO's points on the mesh
    keypoints2d: Float[np.ndarray, "*people 17 2"]  # their projection
    visibility: Float[np.ndarray, "*people 17"]  # the chance that a keypoint is seen
    uncertainty: Float[np.ndarray, "*people 55"]  # a joint's expected error relative to the trunk
    boxes: Float[np.ndarray, "*people 4"]  # xyxy
    scores: Float[np.ndarray, "*people"]
    faces: Int[np.ndarray, "F 3"]
    intrinsics: Float[np.ndarray, "3 3"]
    body: str  # the body model's file name
    photo: Path | UInt8[np.ndarray, "h w 3"] | None = field(default=None)  # for overlays; never saved


_STORED = [entry.name for entry in fields(_Bodies) if entry.name != "photo"]


class Person(_Bodies):
    """One row of a scene: the same fields without the leading axis."""


class Scene(_Bodies):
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
        return kind(**{name: value if name in _SHARED else value[which] for name, value in vars(self).items()})

    def __iter__(self) -> Iterator[Person]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        return f"Scene(people={len(self)}, body={self.body!r})"

    def overlay(self, image: ImageSource | None = None) -> Image.Image:
        """The meshes over the photo, with a side view beside it. A loaded scene needs its `image` again."""
        from dgsynergy.render.overlay import overlay  # numba is slow to import

        source = self.photo if image is None else image
        if source is None:
            raise ValueError("a loaded scene does not hold its photo: call scene.overlay(image).save(path)")
        return Image.fromarray(overlay(read_image(source), self.vertices, self.faces, self.intrinsics))

    def save(self, path: str | os.PathLike) -> None:
        """The suffix picks the format: .npz for every field, .obj for meshes, .jpg or .png for the overlay."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in (".npz", ".obj", ".jpg", ".jpeg", ".png"):
            raise ValueError(f"cannot tell a format from {path.name!r}: use .npz, .obj, .jpg or .png")
        if isinstance(self.photo, Path) and self.photo.resolve() == path.resolve():
            raise ValueError(f"{path} is this scene's own photo: choose another name")
        with atomic_write(path) as file:
            if suffix == ".npz":
                stored = {name: getattr(self, name) for name in _STORED}
                np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **stored)
            elif suffix == ".obj":
                write_obj(file, self.vertices, self.faces)
            else:
                self.overlay().save(file, "PNG" if suffix == ".png" else "JPEG", quality=90)

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Scene":
        """Open an .npz that `save` wrote."""
        try:
            with np.load(path, allow_pickle=False) as file:
                version = int(file["format_version"])
                stored = {name: file[name] for name in _STORED if version <= FORMAT_VERSION}
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a whole dgsynergy .npz result") from error
        if version > FORMAT_VERSION:
            raise ValueError(f"{path} was written by a newer dgsynergy: upgrade the package")
        stored["body"] = str(stored["body"])
        return cls(**stored)

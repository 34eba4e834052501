"""A finished avatar. Lengths are metres, and posed points are in the photo's camera frame."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from dgsynergy.render.splats import Gaussians
from dgsynergy.scene import Person

if TYPE_CHECKING:
    from dgsynergy.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Avatar:
    gaussians: Gaussians  # flat discs on the CPU, with RGB from 0 to 1
    vertices: Float[np.ndarray, "V 3"]  # the clothed mesh as it stands in the photo
    faces: Int[np.ndarray, "F 3"]
    uv: Float[np.ndarray, "F 3 2"]  # origin at the bottom left
    # The rig: skinning `rest_vertices` by `pose`, with the pelvis at `pelvis`, gives `vertices`.
    rest_vertices: Float[np.ndarray, "V 3"]
    rest_joints: Float[np.ndarray, "55 3"]
    weights: Float[np.ndarray, "V 55"]
    pose: Float[np.ndarray, "55 3"]
    pelvis: Float[np.ndarray, "3"]
    person: Person  # the recovered body that it was built on, with the photo's camera
    bake: Callable[[], UInt8[np.ndarray, "h w 3"]]

    @cached_property
    def texture(self) -> UInt8[np.ndarray, "h w 3"]:
        """Made on first use, because a splat file does not need it."""
        return self.bake()

    def __getstate__(self) -> dict:
        return vars(self) | {"texture": self.texture, "bake": None}  # which holds the networks

    def __repr__(self) -> str:
        return f"Avatar(gaussians={len(self.gaussians.means)}, vertices={len(self.vertices)})"

    def _repr_jpeg_(self) -> bytes:
        from dgsynergy.avatar.turntable import turntable

        file = io.BytesIO()
        Image.fromarray(np.hstack(list(turntable(self, 4, 320)))).save(file, "JPEG", quality=90)
        return file.getvalue()

    def save(self, path: str | os.PathLike, *, motion: "Result | None" = None) -> Path:
        """The suffix picks the format: .ply for splats, .glb for the rigged mesh, .mp4 for a turntable."""
        from dgsynergy.avatar.saving import save_avatar

        return save_avatar(self, Path(path), motion)

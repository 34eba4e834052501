"""Textured 3D people, whichever data set they come from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, UInt8
from scipy.spatial.transform import Rotation

from dgsynergy.render.raster import Mesh, Surfaces

_LIGHT = np.array([0, -0.55, -0.83])


@dataclass(frozen=True)
class Scan:
    """In metres. Readers give it y up, facing about +z."""

    meshes: list[Mesh]
    lit: bool = True  # the texture holds its own light, as a scanner's does
    # The body fitted to it, where the data set has one.
    pose: Float[np.ndarray, "55 3"] | None = None  # axis-angle, with flat hands as zero
    pelvis: Float[np.ndarray, "3"] | None = None
    shape: Float[np.ndarray, "20"] | None = None  # the open body's

    @property
    def bounds(self) -> Float[np.ndarray, "2 3"]:
        points = np.concatenate([mesh.vertices[np.unique(mesh.faces)] for mesh in self.meshes if len(mesh.faces)])
        return np.stack([points.min(0), points.max(0)])

    def moved(self, rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, "3"]) -> "Scan":
        scan = replace(self, meshes=[replace(m, vertices=m.vertices @ rotation.T + shift) for m in self.meshes])
        if self.pose is None or self.pelvis is None:
            return scan
        root = (Rotation.from_matrix(rotation) * Rotation.from_rotvec(self.pose[0])).as_rotvec()
        return replace(scan, pose=np.vstack([root, self.pose[1:]]), pelvis=rotation @ self.pelvis + shift)

    def picture(self, surfaces: Surfaces) -> UInt8[np.ndarray, "h w 3"]:
        """On white. Unlit textures get a light that is the same for the front view and the back view."""
        light = 1 if self.lit else 0.6 + 0.45 * (surfaces.normals @ _LIGHT).clip(0)[..., None]
        return np.where(surfaces.mask[..., None], (surfaces.albedo * light).clip(0, 255), 255).astype(np.uint8)


@dataclass(frozen=True)
class ScanFile:
    """A scan that is read when it is needed."""

    name: str  # unique in its data set
    person: str  # shared by the scans of one person in one outfit
    read: Callable[[], Scan]

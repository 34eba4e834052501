"""A z-buffer rasteriser. Vertices are in the camera frame: x right, y down, z forward."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

NEAR = 0.05  # metres; triangles that come closer are dropped


@dataclass(frozen=True)
class Mesh:
    vertices: Float[np.ndarray, "V 3"]
    faces: Int[np.ndarray, "F 3"]
    texture: UInt8[np.ndarray, "h w 4"]  # RGBA; transparent texels are cut out. One texel gives a plain colour.
    uv: Float[np.ndarray, "F 3 2"] | None = None  # origin at the bottom left
    owner: int = 0


class Surfaces(NamedTuple):
    """What each pixel sees."""

    depth: Float[np.ndarray, "h w"]  # infinite where there is nothing
    owner: Int[np.ndarray, "h w"]  # -1 where there is nothing
    albedo: UInt8[np.ndarray, "h w 3"]
    normals: Float[np.ndarray, "h w 3"]  # unit length, facing the camera

    @property
    def mask(self) -> Bool[np.ndarray, "h w"]:
        return self.owner >= 0


def rasterise(meshes: list[Mesh], intrinsics: Float[np.ndarray, "3 3"], size: tuple[int, int]) -> Surfaces:
    surfaces = Surfaces(
        np.full(size, np.inf, np.float32),
        np.full(size, -1, np.int32),
        np.zeros((*size, 3), np.uint8),
        np.zeros((*size, 3), np.float32),
    )
    for mesh in meshes:
        vertices, faces = np.ascontiguousarray(mesh.vertices, np.float64), np.ascontiguousarray(mesh.faces, np.int32)
        uv = np.zeros((len(faces), 3, 2), np.float32) if mesh.uv is None else np.ascontiguousarray(mesh.uv, np.float32)
        rays = vertices @ intrinsics.T
        _draw(rays, vertex_normals(vertices, faces), faces, uv, mesh.texture, mesh.owner, *surfaces)
    return surfaces


@numba.njit(cache=True, nogil=True)
def vertex_normals(vertices: Float[np.ndarray, "V 3"], faces: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, "V 3"]:
    """Sums of the faces' normals, weighted by area. They are not of unit length."""
    normals = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            area = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            area -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[a, axis] += area
            normals[b, axis] += area
            normals[c, axis] += area
    return normals


@numba.njit(cache=True, nogil=True)
def _draw(
    rays: np.ndarray,
    vertex_normals: np.ndarray,
    faces: np.ndarray,
    uv: np.ndarray,
    texture: np.ndarray,
    owner: int,
    depth: np.ndarray,
    owners: np.ndarray,
    albedo: np.ndarray,
    normals: np.ndarray,
) -> None:
    height, width = depth.shape
    rows, columns = texture.shape[:2]
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        az, bz, cz = rays[a, 2], rays[b, 2], rays[c, 2]
        if min(az, bz, cz) < NEAR:
            continue
        ax, bx, cx = rays[a, 0] / az - 0.5, rays[b, 0] / bz - 0.5, rays[c, 0] / cz - 0.5
        ay, by, cy = rays[a, 1] / az - 0.5, rays[b, 1] / bz - 0.5, rays[c, 1] / cz - 0.5
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if not abs(area) > 0:
            continue
        for y in range(max(int(np.ceil(min(ay, by, cy))), 0), min(int(np.floor(max(ay, by, cy))) + 1, height)):
            for x in range(max(int(np.ceil(min(ax, bx, cx))), 0), min(int(np.floor(max(ax, bx, cx))) + 1, width)):
                # Dividing the barycentric weights by depth makes interpolation correct in perspective.
                p = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / (area * az)
                q = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / (area * bz)
                r = ((ax - x) * (by - y) - (ay - y) * (bx - x)) / (area * cz)
                if min(p, q, r) < 0:
                    continue
                z = 1 / (p + q + r)
                if z >= depth[y, x]:
                    continue
                u = z * (p * uv[face, 0, 0] + q * uv[face, 1, 0] + r * uv[face, 2, 0])
                v = z * (p * uv[face, 0, 1] + q * uv[face, 1, 1] + r * uv[face, 2, 1])
                row, column = int((1 - v) * rows) % rows, int(u * columns) % columns
                if texture[row, column, 3] < 128:
                    continue
                depth[y, x], owners[y, x] = z, owner
                length = 1e-30
                for axis in range(3):
                    albedo[y, x, axis] = texture[row, column, axis]
                    normal = p * vertex_normals[a, axis] + q * vertex_normals[b, axis] + r * vertex_normals[c, axis]
                    normals[y, x, axis] = normal
                    length += normal**2
                for axis in range(3):
                    normals[y, x, axis] /= np.sqrt(length) * (1 if area < 0 else -1)

"""What the readers of scans and figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt8

from dgsynergy.errors import SetupError
from dgsynergy.render.raster import Mesh


def welded_mesh(
    vertices: Float[np.ndarray, "V 3"],
    faces: Int[np.ndarray, "F 3"],
    uv: Float[np.ndarray, "V 2"],
    texture: UInt8[np.ndarray, "h w 4"],
) -> Mesh:
    """Files split vertices along the texture's seams, which would show as creases in the normals."""
    if faces.shape[1:] != (3,) or not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError("its faces are not triangles of its vertices")
    if vertices.shape[1:] != (3,) or uv.shape != (len(vertices), 2):
        raise ValueError("each vertex needs three coordinates and two texture coordinates")
    if not (np.isfinite(vertices).all() and np.isfinite(uv).all()):
        raise ValueError("some coordinates are not finite")
    places, index = np.unique(vertices, axis=0, return_inverse=True)
    return Mesh(places.astype(np.float64), index[faces].astype(np.int32), texture, uv[faces].astype(np.float32))


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except KeyError as error:
        raise SetupError(f"{path} is not {what}: it lacks {error}") from error
    except Exception as error:  # a damaged file makes trimesh and pygltflib raise nearly anything
        raise SetupError(f"cannot read {path} as {what}: {' '.join(str(error).split())}") from error

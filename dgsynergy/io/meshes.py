"""Still meshes as OBJ and PLY, in metres and y up, with the camera at the origin looking down -z."""

from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int, UInt8

from dgsynergy.camera import CAMERA_TO_Y_UP

Vertices = Float[np.ndarray, "people V 3"]


def write_obj(file: BinaryIO, vertices: Vertices, faces: Int[np.ndarray, "F 3"]) -> None:
    """One object per person."""
    file.write(b"# metres, y up; the camera is at the origin and looks down -z\n")
    for k, points in enumerate(vertices):
        file.write(b"o person_%d\n" % k)
        file.write(b"v %.5f %.5f %.5f\n" * len(points) % tuple((points @ CAMERA_TO_Y_UP.T).ravel().tolist()))
        file.write(b"f %d %d %d\n" * len(faces) % tuple((faces + 1 + k * len(points)).ravel().tolist()))


def write_ply(
    file: BinaryIO, vertices: Vertices, faces: Int[np.ndarray, "F 3"], colours: UInt8[np.ndarray, "people 3"]
) -> None:
    """One mesh, in which a colour tells each person."""
    people, count = vertices.shape[:2]
    points = np.empty((people, count), [("place", "<f4", 3), ("colour", "u1", 3)])
    points["place"], points["colour"] = vertices @ CAMERA_TO_Y_UP.T, colours[:, None]
    triangles = np.empty((people, len(faces)), [("corners", "u1"), ("indices", "<i4", 3)])
    triangles["corners"], triangles["indices"] = 3, faces + count * np.arange(people)[:, None, None]
    header = [
        *("ply", "format binary_little_endian 1.0", "comment metres, y up", f"element vertex {points.size}"),
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        *(f"element face {triangles.size}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    file.write("\n".join(header).encode() + points.tobytes() + triangles.tobytes())

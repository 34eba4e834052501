"""Wavefront OBJ."""

from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int


def write_obj(file: BinaryIO, vertices: Float[np.ndarray, "people V 3"], faces: Int[np.ndarray, "F 3"]) -> None:
    """One object per person, turned from the camera frame to y up."""
    file.write(b"# metres, y up; the camera is at the origin and looks down -z\n")
    for k, points in enumerate(vertices):
        file.write(b"o person_%d\n" % k)
        file.write(b"v %.5f %.5f %.5f\n" * len(points) % tuple((points * [1, -1, -1]).ravel().tolist()))
        file.write(b"f %d %d %d\n" * len(faces) % tuple((faces + 1 + k * len(points)).ravel().tolist()))

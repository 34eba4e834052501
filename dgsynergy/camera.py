"""Pinhole cameras: x right, y down, z forward. The top-left pixel's centre is at (0.5, 0.5)."""

import numpy as np
from jaxtyping import Float

CAMERA_TO_Y_UP = np.diag([1.0, -1, -1])  # glTF, OBJ, PLY and BVH: the camera looks down -z
CAMERA_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # AMASS and Blender: it looks along +y


def pinhole(focal: float, width: int, height: int) -> Float[np.ndarray, "3 3"]:
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def default_intrinsics(width: int, height: int) -> Float[np.ndarray, "3 3"]:
    """A diagonal field of view of 53 degrees, between a phone's and a portrait lens's."""
    return pinhole(float(np.hypot(width, height)), width, height)


def project(points: Float[np.ndarray, "... 3"], matrix: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "... 2"]:
    rays = points @ matrix.T
    return rays[..., :2] / np.maximum(rays[..., 2:], 1e-3)


def apply_homography(
    points: Float[np.ndarray, "... 2"], matrix: Float[np.ndarray, "3 3"]
) -> Float[np.ndarray, "... 2"]:
    return project(np.concatenate([points, np.ones_like(points[..., :1])], -1), matrix)

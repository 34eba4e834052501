"""The .ply file of 3D Gaussian splatting. Its viewers expect a camera's axes: x right, y down, z forward."""

from typing import BinaryIO

import numpy as np
from jaxtyping import Float
from scipy.special import logit

_FIELDS = "x y z f_dc_0 f_dc_1 f_dc_2 opacity scale_0 scale_1 scale_2 rot_0 rot_1 rot_2 rot_3"
_FIRST_HARMONIC = 0.5 / np.sqrt(np.pi)
_THICKNESS = 0.01  # of a disc's shorter radius
_TINY = 1e-7  # the file holds logarithms and logits, which must stay finite


def write_splats(
    file: BinaryIO,
    means: Float[np.ndarray, "n 3"],
    axes: Float[np.ndarray, "n 3 2"],
    opacities: Float[np.ndarray, " n"],
    colours: Float[np.ndarray, "n 3"],
) -> None:
    """Flat discs whose covariance is `axes @ axes.T`."""
    radii, turns = _principal(axes)
    rows = np.empty((len(means), len(_FIELDS.split())), "<f4")
    rows[:, :3], rows[:, 3:6] = means, (colours - 0.5) / _FIRST_HARMONIC
    rows[:, 6], rows[:, 7:10], rows[:, 10:] = logit(opacities.clip(_TINY, 1 - _TINY)), np.log(radii), turns
    header = [
        *("ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"),
        *(f"property float {name}" for name in _FIELDS.split()),
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    file.write(rows.data)


def _principal(axes: Float[np.ndarray, "n 3 2"]) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 4"]]:
    """Each ellipsoid's radii, largest first, and its rotation as wxyz."""
    a, b = np.ascontiguousarray(axes.T, np.float32)  # with the discs last, each product runs along memory
    # Mixing the two axes by any angle keeps the covariance, and this angle makes them orthogonal.
    angle = np.arctan2(2 * (a * b).sum(0), (a * a - b * b).sum(0)) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = a * cos + b * sin, b * cos - a * sin
    major, minor = (np.linalg.norm(axis, axis=0).clip(_TINY) for axis in (x, y))
    # Angles give a rotation even where a disc has shrunk to a line or a point, and normalised axes do not.
    yaw, pitch = np.arctan2(x[1], x[0]), np.arctan2(-x[2], np.hypot(x[0], x[1]))
    cos, sin = np.cos(yaw), np.sin(yaw)
    roll = np.arctan2((y[0] * cos + y[1] * sin) * np.sin(pitch) + y[2] * np.cos(pitch), y[1] * cos - y[0] * sin)
    halves = np.stack([yaw, pitch, roll]) / 2
    (cy, cp, cr), (sy, sp, sr) = np.cos(halves), np.sin(halves)
    w, i = cy * cp * cr + sy * sp * sr, cy * cp * sr - sy * sp * cr
    j, k = cy * sp * cr + sy * cp * sr, sy * cp * cr - cy * sp * sr
    return np.stack([major, minor, _THICKNESS * minor]).T, np.stack([w, i, j, k]).T

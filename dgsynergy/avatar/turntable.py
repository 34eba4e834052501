"""An avatar's Gaussians on white, seen from all around."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dgsynergy.avatar.result import Avatar
from dgsynergy.body.joints import JOINT
from dgsynergy.io.images import Picture
from dgsynergy.io.video import write_video
from dgsynergy.render.splats import Gaussians, splat

FRAMES, RATE, SIDE = 60, 20, 512
_FILL = 0.92  # of the picture
_STRAIGHT, _MOST_TILT = 0.93, np.radians(40)


def turntable(avatar: Avatar, frames: int = FRAMES, side: int = SIDE) -> Iterator[Picture]:
    """One turn in even steps, starting from the side that the photo shows."""
    means, axes, opacities, colours = (part.detach().float() for part in avatar.gaussians)
    R_stage_camera = torch.from_numpy(_stage(avatar)).float()
    means = means @ R_stage_camera.T
    solid = means[opacities >= opacities.max() / 10]  # faint strays must not decide the framing
    centre = (solid.amin(0) + solid.amax(0)) / 2
    reach = torch.maximum((solid - centre)[:, ::2].norm(dim=1).max(), (solid - centre)[:, 1].max())
    zoom = _FILL / reach
    staged = Gaussians(
        (means - centre)[None] * zoom, R_stage_camera @ axes[None] * zoom, opacities[None], colours[None]
    )
    for turn in Rotation.from_rotvec(np.arange(frames)[:, None] * [0, 2 * np.pi / frames, 0]).as_matrix():
        picture = splat(staged, torch.from_numpy(turn[None]), side)[0, 0].movedim(0, -1).numpy()
        yield ((picture[..., :3] + (1 - picture[..., 3:])).clip(0, 1) * 255 + 0.5).astype(np.uint8)


def write_turntable(file: BinaryIO, avatar: Avatar) -> None:
    write_video(file, ((k / RATE, picture) for k, picture in enumerate(turntable(avatar))), (SIDE, SIDE), RATE)


def _stage(avatar: Avatar) -> Float[np.ndarray, "3 3"]:
    """Rows: right, down, and away from the camera.

    The camera's tilt is unknown, so someone who stands gives the vertical. For anyone else it is the picture's.
    """
    posed, rest = (
        (joints[JOINT["left_ankle"]] + joints[JOINT["right_ankle"]]) / 2 - joints[JOINT["neck"]]
        for joints in (avatar.person.joints, avatar.rest_joints)
    )
    length = np.linalg.norm(posed)
    stands = length > _STRAIGHT * np.linalg.norm(rest) and posed[1] > np.cos(_MOST_TILT) * length
    down = posed / length if stands else np.array([0.0, 1, 0])
    right = np.cross(down, avatar.pelvis)
    right /= np.linalg.norm(right)
    return np.stack([right, down, np.cross(right, down)])

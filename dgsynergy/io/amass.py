"""AMASS's .npz layout, which the SMPL-X Blender add-on reads: one person, in metres and z up."""

from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from dgsynergy.camera import CAMERA_TO_Z_UP
from dgsynergy.io.performers import Performer

ADD_ON_RATE = 30  # it refuses less, and takes every nth frame of more
MEAN_SHAPE_NOTE = "betas are zero, SMPL-X's mean shape: the open body's betas do not carry over to SMPL-X"
_PARTS = {"root_orient": 3, "pose_body": 63, "pose_jaw": 3, "pose_eye": 6, "pose_hand": 90}


def write_amass(file: BinaryIO, performer: Performer, root: Float[np.ndarray, "3"], rate: float, note: str) -> None:
    """`root` is the pelvis at rest, about which the body turns."""
    rate = ADD_ON_RATE * max(round(rate / ADD_ON_RATE), 1)
    motion = performer.turned(CAMERA_TO_Z_UP).resampled(rate)
    poses = motion.pose.reshape(len(motion.times), -1).astype(float)
    np.savez(
        file,
        allow_pickle=False,
        poses=poses,
        trans=motion.pelvis.astype(float) - root,
        betas=motion.shape[:10].astype(float),
        gender="neutral",
        surface_model_type="smplx",
        mocap_frame_rate=float(rate),
        note=note,
        start_time=motion.times[0],
        **dict(zip(_PARTS, np.split(poses, np.cumsum(list(_PARTS.values()))[:-1], 1), strict=True)),
    )

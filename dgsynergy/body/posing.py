"""From parameters in the camera frame to the fields of a result."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import roma
from jaxtyping import Float
from torch import Tensor

from dgsynergy.body.joints import POSE_FIELDS
from dgsynergy.body.model import Body
from dgsynergy.camera import project


@lru_cache(2)
def _body_as_of(path: Path, _modified: int) -> Body:
    return Body(path)


def body_at(path: Path) -> Body:
    return _body_as_of(path, path.stat().st_mtime_ns if path.exists() else 0)


def posed_fields(
    body: Body,
    pose: Float[Tensor, "n 55 3"],
    shape: Float[Tensor, "n 20"],
    pelvis: Float[Tensor, "n 3"],
    intrinsics: Float[np.ndarray, "3 3"],
    *,
    mesh: bool = True,
) -> dict[str, np.ndarray]:
    rotations = roma.rotvec_to_rotmat(pose)  # skinning the very numbers that we store makes them reproduce the mesh
    skeleton = body.skeleton(rotations, shape)
    tensors = {name: pose[:, joints].flatten(1) for name, joints in POSE_FIELDS.items()} | {
        "betas": shape[:, :10],
        "expression": shape[:, 10:],
        "transl": pelvis - skeleton.rest[:, 0],
        "joints": skeleton.joints + pelvis[:, None],
        "keypoints3d": body.keypoints(rotations, shape, skeleton) + pelvis[:, None],
    }
    if mesh:
        tensors["vertices"] = body.vertices(rotations, shape, skeleton) + pelvis[:, None]
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
    return arrays | {"keypoints2d": project(arrays["keypoints3d"], intrinsics).astype(np.float32)}

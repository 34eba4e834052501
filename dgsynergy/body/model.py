"""A body model in SMPL-X's `.npz` layout, and its skinning.

Lengths are metres. At rest, x points to the body's left, y up and z forward. `rotations` are relative to each
joint's parent; the first turns the whole body about its pelvis. `shape` is 10 betas, then 10 expression values.
"""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.body.joints import FACE_KEYPOINTS as FACE
from dgsynergy.body.joints import JOINT, JOINTS, KEYPOINTS, PARENTS, SIDES
from dgsynergy.errors import SetupError
from dgsynergy.tensors import pick

FACE_LANDMARKS = 51  # the brows, nose, eyes and lips of the usual 68
_SMPLX_VERTICES = 10_475
_SMPLX_FACE = (9120, 9448, 9929, 6, 616)  # nose, eyes and ears, in COCO's order
_WHERE = "SMPLX_NEUTRAL.npz comes from smpl-x.is.tue.mpg.de after registration; omit the body to use the open one"


def _levels() -> list[list[int]]:
    depths = [0]
    for parent in PARENTS[1:]:
        depths.append(depths[parent] + 1)
    return [[j for j, d in enumerate(depths) if d == depth] for depth in range(max(depths) + 1)]


_LEVELS = _levels()
_PARENT_SLOTS = [[_LEVELS[d].index(PARENTS[j]) for j in level] for d, level in enumerate(_LEVELS[1:])]
_JOINT_ORDER = np.argsort(np.concatenate(_LEVELS)).tolist()


class Skeleton(NamedTuple):
    """A posed body whose pelvis is at the origin."""

    joints: Float[Tensor, "... 55 3"]
    orientations: Float[Tensor, "... 55 3 3"]
    rest: Float[Tensor, "... 55 3"]  # the joints before posing, in the model file's frame

    def transforms(self) -> Float[Tensor, "... 55 3 4"]:
        shift = self.joints - rotate(self.orientations, self.rest)
        return torch.cat([self.orientations, shift[..., None]], -1)


def rotate(rotations: Float[Tensor, "... 3 3"], vectors: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3"]:
    return (rotations * vectors[..., None, :]).sum(-1)


def chain(rotations: Float[Tensor, "... 55 3 3"], rest: Float[Tensor, "... 55 3"]) -> Skeleton:
    """Forward kinematics, one level of the tree at a time."""
    bones = rest - pick(rest, -2, [0, *PARENTS[1:]])
    orientations, joints = [rotations[..., :1, :, :]], [torch.zeros_like(rotations[..., :1, 0, :])]
    for level, slots in zip(_LEVELS[1:], _PARENT_SLOTS, strict=True):
        parent = pick(orientations[-1], -3, slots)
        joints.append(pick(joints[-1], -2, slots) + rotate(parent, pick(bones, -2, level)))
        orientations.append(parent @ pick(rotations, -3, level))
    return Skeleton(
        pick(torch.cat(joints, -2), -2, _JOINT_ORDER), pick(torch.cat(orientations, -3), -3, _JOINT_ORDER), rest
    )


def skin(points: Float[Tensor, "... n 3"], weights: Float[Tensor, "n 55"], pose: Skeleton) -> Float[Tensor, "... n 3"]:
    """Linear blend skinning."""
    # With the points as the last axis, each product runs along memory.
    blended = (pose.transforms().flatten(-2).mT @ weights.T).unflatten(-2, (3, 4))
    return ((blended[..., :3, :] * points.mT.contiguous()[..., None, :, :]).sum(-2) + blended[..., 3, :]).mT


def limb_regressor() -> Float[Tensor, "12 55"]:
    """COCO's limb points from the joints.

    Against COCO's labels, SMPL-X's hips and shoulders are narrow, and its thighs and upper arms short.
    Its hips are not level.
    """
    joint = dict(zip(JOINTS, torch.eye(len(JOINTS)), strict=True))
    middle, across = (joint["left_hip"] + joint["right_hip"]) / 2, joint["left_hip"] - joint["right_hip"]
    up = joint["pelvis"] - middle
    for side, sign in zip(SIDES, (1, -1), strict=True):
        joint[f"{side}_hip"] = middle + 0.33 * up + sign * (0.88 * across - 0.098 * up)
        collar, shoulder, elbow = (joint[f"{side}_{name}"] for name in ("collar", "shoulder", "elbow"))
        joint[f"{side}_shoulder"] = shoulder + 0.15 * (shoulder - collar) + 0.12 * (shoulder - elbow)
    return torch.stack([joint[name] for name in KEYPOINTS[FACE:]])


class Body(nn.Module):
    """The open body or an official SMPL-X file."""

    template: Float[Tensor, "V 3"]
    directions: Float[Tensor, "V 3 20"]
    correctives: Float[Tensor, "V 3 486"] | None
    weights: Float[Tensor, "V 55"]
    faces: Int[Tensor, "F 3"]
    face_vertices: Int[Tensor, "5"]
    face_landmarks: Float[Tensor, "51 V"] | None
    joint_template: Float[Tensor, "55 3"]
    joint_directions: Float[Tensor, "55 3 20"]
    limb_regressor: Float[Tensor, "12 55"]

    def __init__(self, path: str | os.PathLike, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        """`arrays` stand in for the file's, where it is in another layout."""
        super().__init__()
        self.path = Path(path)
        for name, tensor in (_read(self.path) if arrays is None else _buffers(arrays)).items():
            self.register_buffer(name, tensor, persistent=False)

    def skeleton(self, rotations: Float[Tensor, "... 55 3 3"], shape: Float[Tensor, "... 20"]) -> Skeleton:
        return chain(rotations, blend(self.joint_template, self.joint_directions, shape))

    def unskinned(
        self, rotations: Tensor, shape: Tensor, subset: Tensor | slice = slice(None)
    ) -> Float[Tensor, "... V 3"]:
        """At rest, with the pose's corrective shapes."""
        points = blend(self.template[subset], self.directions[subset], shape)
        if self.correctives is not None:
            bends = rotations[..., 1:, :, :] - torch.eye(3, device=rotations.device)
            points = blend(points, self.correctives[subset], bends.flatten(-3))
        return points

    def vertices(
        self, rotations: Tensor, shape: Tensor, skeleton: Skeleton, subset: Tensor | slice = slice(None)
    ) -> Float[Tensor, "... V 3"]:
        return skin(self.unskinned(rotations, shape, subset), self.weights[subset], skeleton)

    def keypoints(self, rotations: Tensor, shape: Tensor, skeleton: Skeleton) -> Float[Tensor, "... 17 3"]:
        """COCO's points: five vertices of the face, and the limbs' joints."""
        face = self.vertices(rotations, shape, skeleton, self.face_vertices)
        return torch.cat([face, self.limb_regressor @ skeleton.joints], -2)

    def keypoint_weights(self) -> Float[Tensor, "17 55"]:
        """Which joints carry each keypoint, or most of it."""
        carriers = [PARENTS[JOINT[name]] for name in KEYPOINTS[FACE:]]
        limbs = torch.eye(len(JOINTS), device=self.weights.device)[carriers]
        return torch.cat([self.weights[self.face_vertices], limbs])


def blend(
    base: Float[Tensor, "... n 3"], directions: Float[Tensor, "n 3 k"], amounts: Float[Tensor, "... k"]
) -> Float[Tensor, "... n 3"]:
    return base + F.linear(amounts, directions.flatten(0, 1)).unflatten(-1, (-1, 3))


def _read(path: Path) -> dict[str, Tensor | None]:
    if not path.is_file():
        raise SetupError(f"no body model at {path}: {_WHERE}")
    try:
        with np.load(path, allow_pickle=False) as file:  # official files hold pickles under other keys
            return _buffers(file)
    except (OSError, KeyError, IndexError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise SetupError(f"{path} is not an SMPL-X .npz model ({str(error).split('.')[0]}): {_WHERE}") from error


def _buffers(file: Mapping[str, np.ndarray]) -> dict[str, Tensor | None]:
    template, directions, regressor, weights = (
        torch.from_numpy(file[key].astype(np.float32)) for key in ("v_template", "shapedirs", "J_regressor", "weights")
    )
    correctives, faces = file["posedirs"], torch.from_numpy(file["f"].astype(np.int64))
    if tuple(file["kintree_table"][0, 1:]) != PARENTS[1:] or directions.shape[-1] < 20:
        raise ValueError("it lacks SMPL-X's 55 joints or its shape and expression spaces")
    official = len(template) == _SMPLX_VERTICES and "face_vertices" not in file
    first_expression = 300 if directions.shape[-1] >= 310 else 10
    directions = torch.cat([directions[..., :10], directions[..., first_expression : first_expression + 10]], -1)
    landmarks = None
    if len(file.get("lmk_faces_idx", ())) >= FACE_LANDMARKS:
        corners = faces[file["lmk_faces_idx"][:FACE_LANDMARKS].astype(np.int64)]
        shares = torch.from_numpy(file["lmk_bary_coords"][:FACE_LANDMARKS].astype(np.float32))
        landmarks = torch.zeros(FACE_LANDMARKS, len(template)).scatter_add(1, corners, shares)
    return {
        "template": template,
        "directions": directions,
        "correctives": torch.from_numpy(correctives.astype(np.float32)) if correctives.any() else None,
        "weights": weights,
        "faces": faces,
        "face_vertices": torch.from_numpy(np.array(_SMPLX_FACE if official else file["face_vertices"], np.int64)),
        "face_landmarks": landmarks,
        "joint_template": regressor @ template,
        "joint_directions": torch.einsum("jv,vck->jck", regressor, directions),
        "limb_regressor": limb_regressor(),
    }

"""A rig for the clothed surface. Its offsets also move limbs, so the skeleton follows them before it is unposed."""

from typing import NamedTuple

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.avatar.template import Template
from dgsynergy.body.joints import BODY_JOINTS, PARENTS
from dgsynergy.body.model import rotate

STIFFNESS = 0.001  # square metres: parts smaller than this hardly turn


class Rig(NamedTuple):
    rest_vertices: Float[Tensor, "V 3"]
    rest_joints: Float[Tensor, "55 3"]
    pose: Float[Tensor, "55 3"]
    pelvis: Float[Tensor, "3"]


def rigged(template: Template, clothed: Tensor, rotations: Tensor, shape: Tensor, pelvis: Tensor) -> Rig:
    """`clothed` are the vertices of the body with these parameters, after their offsets."""
    body = template.body
    skeleton = body.skeleton(rotations, shape)
    bare = body.vertices(rotations, shape, skeleton) + pelvis
    shares = template.parts
    before, after = (points - (shares @ points)[:, None] for points in (bare, clothed))
    spread = (after * shares[..., None]).mT @ before + STIFFNESS * torch.eye(3, device=bare.device)
    turned = roma.special_procrustes(spread) @ skeleton.orientations[:BODY_JOINTS]
    local = torch.cat([turned[:1], turned[list(PARENTS[1:BODY_JOINTS])].mT @ turned[1:], rotations[BODY_JOINTS:]])
    pose = roma.rotmat_to_rotvec(local)
    skeleton = body.skeleton(rotations := roma.rotvec_to_rotmat(pose), shape)
    pelvis = template.area @ (clothed - body.vertices(rotations, shape, skeleton)) / template.area.sum()

    blended = (body.weights @ skeleton.transforms().flatten(1)).unflatten(1, (3, 4))
    rest = body.unskinned(rotations, shape)
    offsets = clothed - pelvis - rotate(blended[..., :3], rest) - blended[..., 3]
    # In a sharp bend, skinning flattens some directions, and undoing that exactly would throw vertices far out.
    return Rig(rest + rotate(torch.linalg.pinv(blended[..., :3], rtol=0.15), offsets), skeleton.rest, pose, pelvis)

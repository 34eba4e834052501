"""Shape from one body's space to another's, through what both share: bones, girths and face landmarks."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, JOINT, PARENTS, SIDES
from dgsynergy.body.model import FACE_LANDMARKS, Body, blend

_GIRTHS = [("pelvis", "spine1"), ("spine1", "spine2"), ("spine2", "spine3")] + [
    (f"{side}_{a}", f"{side}_{b}")
    for side in SIDES
    for a, b in (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist"))
]
_RIDGE = 0.002  # metres of misfit that one standard deviation of shape is worth
_FACE_RIDGE = 0.0005


def _measurements(body: Body) -> Float[Tensor, "11 measures"]:
    """Of the mean shape, then of one step along each beta."""
    shapes = F.pad(torch.eye(10, 20, device=body.template.device), (0, 0, 1, 0))
    joints = blend(body.joint_template, body.joint_directions, shapes)
    vertices = blend(body.template, body.directions, shapes)
    # Weighing faces by area makes a girth independent of how finely a body is meshed.
    a, b, c = body.template[body.faces].unbind(1)
    areas, centres = torch.linalg.cross(b - a, c - a).norm(dim=1), vertices[:, body.faces].mean(2)
    measures = [(joints[:, 1:BODY_JOINTS] - joints[:, list(PARENTS[1:BODY_JOINTS])]).flatten(1)]
    for start, end in _GIRTHS:
        origin, bone = joints[:, None, JOINT[start]], joints[:, None, JOINT[end]] - joints[:, None, JOINT[start]]
        along = ((centres - origin) * bone).sum(-1, keepdim=True) / bone.square().sum(-1, keepdim=True)
        radius = (centres - origin - along * bone).norm(dim=-1)
        near = areas * ((along[0, :, 0] - 0.5).abs() < 0.25) * (body.weights[body.faces, JOINT[start]].mean(1) > 0.1)
        measures.append(2 * (radius * near).sum(1, keepdim=True) / near.sum().clamp(min=1e-9))
    return torch.cat(measures, 1)


def _inverse(basis: Float[Tensor, "10 measures"], ridge: float) -> Float[Tensor, "measures 10"]:
    return torch.linalg.solve(basis @ basis.T + ridge**2 * torch.eye(10, device=basis.device), basis).T


def _grimaces(body: Body) -> Float[Tensor, "10 measures"]:
    """How each expression moves the face's landmarks."""
    if body.face_landmarks is None:
        return body.template.new_zeros(10, 3 * FACE_LANDMARKS)
    return torch.einsum("lv,vck->klc", body.face_landmarks, body.directions[..., 10:]).flatten(1)


class ShapeConverter:
    def __init__(self, source: Body, target: Body) -> None:
        ours, theirs = _measurements(source), _measurements(target)
        fit = _inverse(theirs[1:] - theirs[0], _RIDGE)
        self.offset = F.pad((ours[0] - theirs[0]) @ fit, (0, 10))
        expression = _grimaces(source) @ _inverse(_grimaces(target), _FACE_RIDGE)
        self.matrix = torch.block_diag((ours[1:] - ours[0]) @ fit, expression)

    def __call__(self, shape: Float[Tensor, "... 20"]) -> Float[Tensor, "... 20"]:
        return self.offset + shape @ self.matrix

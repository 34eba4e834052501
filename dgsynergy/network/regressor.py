"""The MLP that turns a person's keypoints and the head's evidence into body parameters.

It also runs without a picture, so it can learn the body's prior from millions of keypoint-only samples.
"""

from typing import NamedTuple

import roma
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.body.joints import JOINTS, KEYPOINTS, LIMBS, POSED_JOINTS
from dgsynergy.body.model import Body
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.head import Evidence
from dgsynergy.network.layers import FeedForward, centred
from dgsynergy.network.prompts import Prompts
from dgsynergy.tensors import beside, pick

_FACE_PAIRS = ((0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 4), (0, 3), (0, 4), (3, 5), (4, 6))
_STARTS, _ENDS = (list(ends) for ends in zip(*LIMBS, *_FACE_PAIRS, strict=True))
_OUTPUTS = [6 * len(POSED_JOINTS), 20, 4, len(JOINTS)]


class Estimate(NamedTuple):
    """Bodies in a view's camera frame."""

    rotations: Float[Tensor, "... 55 3 3"]
    shape: Float[Tensor, "... 20"]
    pelvis: Float[Tensor, "... 3"]
    spread: Float[Tensor, "... 55"]  # each joint's expected error relative to the trunk, in metres

    def take(self, index: slice | tuple[slice, int]) -> "Estimate":
        return Estimate(*(part[index] for part in self))

    def keypoints(self, body: Body) -> Float[Tensor, "... 17 3"]:
        skeleton = body.skeleton(self.rotations, self.shape)
        return body.keypoints(self.rotations, self.shape, skeleton) + self.pelvis[..., None, :]


def in_view(points: Float[Tensor, "views ... 3"], focal: Float[Tensor, " views"]) -> Float[Tensor, "views ... 2"]:
    """From a view's camera frame to view coordinates."""
    return focal.view(-1, *[1] * (points.ndim - 1)) * points[..., :2] / points[..., 2:].clamp(min=0.2)


class Regressor(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.regressor_width
        self.embed = nn.Linear(5 * len(KEYPOINTS) + 4 * len(_STARTS) + 5, width)
        self.blocks = nn.Sequential(*(FeedForward(width) for _ in range(config.regressor_blocks)), nn.LayerNorm(width))
        self.output = nn.Linear(width, sum(_OUTPUTS))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, prompts: Prompts, evidence: Evidence) -> Estimate:
        centre = (prompts.boxes[..., :2] + prompts.boxes[..., 2:]) / 2
        sides = prompts.boxes[..., 2:] - prompts.boxes[..., :2]
        size, focal = sides.amax(-1, keepdim=True).clamp(min=1e-3), prompts.focal[:, None, None]
        usable = prompts.usable
        points = (3 * (prompts.points - centre[:, :, None]) / size[..., None]).clamp(-5, 5)
        bones = pick(points, -2, _ENDS) - pick(points, -2, _STARTS)
        bones = torch.cat([2 * bones, bones / (bones.norm(dim=-1, keepdim=True) + 0.1)], -1)
        inputs = [
            (points * usable[..., None]).flatten(2),
            (bones * (pick(usable, -1, _STARTS) * pick(usable, -1, _ENDS))[..., None]).flatten(2),
            *(prompts.confidence, usable, 4 * centred(evidence.depth, usable) * usable),
            *(2 * sides / size, (size / focal).clamp(max=2), (2 * centre / focal).clamp(-3, 3)),
        ]
        hidden = self.blocks(self.embed(torch.cat(inputs, -1)) + evidence.summary)

        with torch.autocast(hidden.device.type, enabled=False):  # bfloat16 would blur millimetres
            pose, shape, place, spread = (0.25 * self.output(hidden.float())).split(_OUTPUTS, -1)
            identity = torch.eye(3, device=pose.device)
            axes = pose.unflatten(-1, (-1, 3, 2))
            # The root starts upright, and free to face any way.
            start = torch.cat([beside(pose, [[[0.1, 0], [0, -1], [0, 0]]]), identity[:, :2].expand(52, 3, 2)])
            rotations = identity.repeat(*pose.shape[:-1], len(JOINTS), 1, 1)
            rotations[..., beside(pose, POSED_JOINTS), :, :] = roma.special_gramschmidt(axes + start, epsilon=1e-8)
            # The box's size in metres sets the distance; the pelvis is placed from the box's centre.
            metres = 1.5 * place[..., 3:].exp() / size
            pelvis = torch.cat([centre, focal.expand_as(size)], -1) * metres + place[..., :3]
            return Estimate(rotations, 2 * shape, pelvis, 0.1 * F.softplus(4 * spread) + 1e-3)

"""Gauss-Newton steps that pull bodies onto confident keypoints, held back by the network's certainty."""

from dataclasses import dataclass

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, KEYPOINTS, OKS_SIGMAS, PARENTS
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.network.prompts import usability
from dgsynergy.network.regressor import Estimate

# How far each joint may turn from the network's answer, in radians about its parent's axes. Hinges favour one axis.
_SLACK = {
    "pelvis": (0.12, 0.12, 0.12),
    "hip": (0.25, 0.2, 0.2),
    "knee": (0.3, 0.02, 0.02),
    "collar": (0.02, 0.12, 0.12),
    "shoulder": (0.3, 0.3, 0.3),
    "elbow": (0.03, 0.35, 0.03),
    "neck": (0.15, 0.15, 0.12),
    "head": (0.2, 0.2, 0.15),
    **dict.fromkeys(("spine1", "spine2", "spine3"), (0.08, 0.08, 0.08)),
}
_TURN_SLACK = torch.tensor([_SLACK.get(name.rpartition("_")[2], (0, 0, 0)) for name in JOINTS[:BODY_JOINTS]])
_FIRST_CHILD = [PARENTS.index(j) if j in PARENTS else j for j in range(BODY_JOINTS)]
_NEAREST_JOINT = [JOINT.get(name, JOINT["head"]) for name in KEYPOINTS]


def _ancestry() -> Float[Tensor, "55 22"]:
    moved_by = torch.eye(len(JOINTS))
    for joint, parent in list(enumerate(PARENTS))[1:]:
        moved_by[joint] += moved_by[parent]
    return moved_by[:, :BODY_JOINTS]


_ANCESTRY = _ancestry()


@dataclass(frozen=True)
class Refinement:
    steps: int = 3
    sure_noise: float = 0.13  # a keypoint's error in metres per OKS sigma, at confidence 1
    noise_growth: float = 3.0  # the logarithm of the factor by which it grows down to confidence 0
    depth_slack: float = 0.25  # keypoints may leave their depth by this multiple of their expected error
    shape_slack: float = 0.5
    typical_spread: float = 0.1  # the expected error at which a joint has its nominal slack

    def __call__(
        self, body: Body, start: Estimate, keypoints: Float[Tensor, "n 17 3"], focal: Float[Tensor, " n"]
    ) -> Estimate:
        """`start` has one body per row, and `keypoints` are in view coordinates."""
        rotations, shape, pelvis, spread = start
        like, count = pelvis.new_tensor, len(pelvis)
        influence = body.keypoint_weights() @ _ANCESTRY.to(pelvis)
        rays, confidence = keypoints[..., :2] / focal[:, None, None], keypoints[..., 2]
        noise = like(OKS_SIGMAS) * self.sure_noise * torch.exp(self.noise_growth * (1 - confidence))
        trust = usability(confidence) / noise
        hold = 1 / (self.depth_slack * spread[:, _NEAREST_JOINT].clamp(min=0.02))
        doubt = (spread[:, _FIRST_CHILD] / self.typical_spread).clamp(0.5, 4).sqrt()
        slack = torch.cat(
            [
                (_TURN_SLACK.to(pelvis) * doubt[..., None]).flatten(1),
                like([self.shape_slack] * 10).expand(count, -1),
                like([0.1, 0.1, 0]) + like([0, 0, 0.08]) * pelvis[:, 2:],
            ],
            1,
        )

        # Keypoints are linear in the betas, so unit steps give their derivative.
        nudged = shape[:, None] + F.pad(torch.eye(10, 20, device=shape.device), (0, 0, 1, 0))
        repeated = rotations[:, None].expand(-1, 11, -1, -1, -1)
        probes = body.keypoints(repeated, nudged, body.skeleton(repeated, nudged))
        by_shape = (probes[:, 1:] - probes[:, :1]).permute(0, 2, 3, 1)
        identity = torch.eye(3, device=shape.device)
        by_place = identity.expand(count, len(KEYPOINTS), 3, 3)

        for _ in range(self.steps):
            skeleton = body.skeleton(rotations, shape)
            points = body.keypoints(rotations, shape, skeleton)
            levers = (points[:, :, None] - skeleton.joints[:, None, :BODY_JOINTS]) * influence[..., None]
            frames = torch.cat(
                [identity.expand(count, 1, 3, 3), skeleton.orientations[:, list(PARENTS[1:BODY_JOINTS])]], 1
            )
            by_turn = torch.linalg.cross(frames.mT[:, None], levers[..., None, :]).flatten(2, 3).mT
            motion = torch.cat([by_turn, by_shape, by_place], -1)

            # Misses are in metres at the pelvis's distance.
            placed = points + pelvis[:, None]
            depth = placed[..., 2:].clamp(min=0.1)
            seen = placed[..., :2] / depth
            misses = (seen - rays) * pelvis[:, None, 2:]
            by_image = (motion[:, :, :2] - seen[..., None] * motion[:, :, 2:]) * (pelvis[:, None, 2:] / depth)[
                ..., None
            ]
            # Cauchy weights: a far keypoint of low confidence is probably wrong.
            weight = trust * (1 + misses.square().sum(-1) / (0.1 + 0.4 * confidence**2) ** 2).rsqrt()
            by_depth = F.pad(motion[:, :, 2, :-3], (0, 3))  # relative to the pelvis, so moving it changes nothing
            jacobian = torch.cat([(by_image * weight[..., None, None]).flatten(1, 2), by_depth * hold[..., None]], 1)
            residual = torch.cat([(misses * weight[..., None]).flatten(1), (points - probes[:, 0])[..., 2] * hold], 1)

            turned = roma.rotmat_to_rotvec(rotations[:, :BODY_JOINTS] @ start.rotations[:, :BODY_JOINTS].mT)
            offset = torch.cat([turned.flatten(1), (shape - start.shape)[:, :10], pelvis - start.pelvis], 1)
            scaled = (jacobian * slack[:, None]).double()
            system = scaled @ scaled.mT + torch.eye(scaled.shape[1], device=shape.device)
            target = (jacobian @ offset[..., None] - residual[..., None]).double()
            step = slack * (scaled.mT @ torch.linalg.solve(system, target))[..., 0].float() - offset

            turns, betas, shift = step.split([3 * BODY_JOINTS, 10, 3], 1)
            pose = roma.rotmat_to_rotvec(
                roma.rotvec_to_rotmat(turns.unflatten(1, (-1, 3))) @ rotations[:, :BODY_JOINTS]
            )
            rotations = torch.cat([roma.rotvec_to_rotmat(within_limits(pose)), rotations[:, BODY_JOINTS:]], 1)
            shape = torch.cat([(shape[:, :10] + betas).clamp(-4, 4), shape[:, 10:]], 1)
            pelvis = pelvis + shift
            pelvis[:, 2] = pelvis[:, 2].maximum(start.pelvis[:, 2] / 2)
        return Estimate(rotations, shape, pelvis, spread)

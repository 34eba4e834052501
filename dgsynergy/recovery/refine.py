"""Gauss-Newton steps that pull bodies onto confident keypoints, held back by the network's certainty."""

from dataclasses import dataclass
from functools import cached_property

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, FINGERS, FIRST_CHILD, JOINT, JOINTS, KEYPOINTS, OKS_SIGMAS, PARENTS
from dgsynergy.body.landmarks import FACE, LEFT_HAND, RIGHT_HAND, WholeBody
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
    # Only whole-body keypoints move these.
    "ankle": (0.25, 0.25, 0.1),
    "wrist": (0.6, 0.3, 0.4),
    "jaw": (0.2, 0.01, 0.01),
    **{f"{finger}{k}": (0.02, 0.12 if k == 1 else 0.02, 0.35) for finger in FINGERS for k in (1, 2, 3)},
    **{f"thumb{k}": (0.25, 0.25, 0.25) for k in (1, 2, 3)},
}
_TURN_SLACK = torch.tensor([_SLACK.get(name.rpartition("_")[2], (0, 0, 0)) for name in JOINTS])
_NEAREST_JOINT = [JOINT.get(name, JOINT["head"]) for name in KEYPOINTS]
_SIGMAS = torch.tensor([*OKS_SIGMAS, *[0.08] * 6, *[0.012] * 68, *[0.025] * 42])
_COCO = len(KEYPOINTS)


def _ancestry() -> Float[Tensor, "55 55"]:
    moved_by = torch.eye(len(JOINTS))
    for joint, parent in list(enumerate(PARENTS))[1:]:
        moved_by[joint] += moved_by[parent]
    return moved_by


_ANCESTRY = _ancestry()


@dataclass(frozen=True)
class Refinement:
    body: Body
    steps: int = 3
    whole_body_steps: int = 8
    sure_noise: float = 0.13  # a keypoint's error in metres per OKS sigma, at confidence 1
    noise_growth: float = 3.0  # the logarithm of the factor by which it grows down to confidence 0
    depth_slack: float = 0.25  # keypoints may leave their depth by this multiple of their expected error
    shape_slack: float = 0.5
    expression_slack: float = 1.0
    typical_spread: float = 0.1  # the expected error at which a joint has its nominal slack

    @cached_property
    def whole_body(self) -> WholeBody:
        return WholeBody(self.body)

    def __call__(self, start: Estimate, keypoints: Float[Tensor, "n points 3"], focal: Float[Tensor, " n"]) -> Estimate:
        """`start` has one body per row. `keypoints` are COCO's 17 or COCO-WholeBody's 133, in view coordinates."""
        body, (rotations, shape, pelvis, spread) = self.body, start
        like, count, whole = pelvis.new_tensor, len(pelvis), keypoints.shape[1] > _COCO
        joints, shapes, steps = (len(JOINTS), 20, self.whole_body_steps) if whole else (BODY_JOINTS, 10, self.steps)
        locate = self.whole_body if whole else body.keypoints
        influence = (self.whole_body.weights if whole else body.keypoint_weights()) @ _ANCESTRY[:, :joints].to(pelvis)
        rays, confidence = keypoints[..., :2] / focal[:, None, None], keypoints[..., 2]
        noise = _SIGMAS[: keypoints.shape[1]].to(pelvis) * torch.exp(self.noise_growth * (1 - confidence))
        trust = usability(confidence) / (self.sure_noise * noise) * (self.whole_body.placed if whole else 1)
        hold = 1 / (self.depth_slack * spread[:, _NEAREST_JOINT].clamp(min=0.02))
        doubt = (spread[:, FIRST_CHILD[:joints]] / self.typical_spread).clamp(0.5, 4).sqrt()
        slack = torch.cat(
            [
                (_TURN_SLACK[:joints].to(pelvis) * doubt[..., None]).flatten(1),
                like([self.shape_slack] * 10 + [self.expression_slack] * 10)[:shapes].expand(count, -1),
                like([0.1, 0.1, 0]) + like([0, 0, 0.08]) * pelvis[:, 2:],
            ],
            1,
        )

        # Keypoints are linear in the shape, so unit steps give their derivative.
        nudged = shape[:, None] + F.pad(torch.eye(shapes, 20, device=shape.device), (0, 0, 1, 0))
        repeated = rotations[:, None].expand(-1, shapes + 1, -1, -1, -1)
        probes = locate(repeated, nudged, body.skeleton(repeated, nudged))
        by_shape = (probes[:, 1:] - probes[:, :1]).permute(0, 2, 3, 1)
        identity = torch.eye(3, device=shape.device)
        by_place = identity.expand(count, keypoints.shape[1], 3, 3)

        for _ in range(steps):
            skeleton = body.skeleton(rotations, shape)
            points = locate(rotations, shape, skeleton)
            levers = (points[:, :, None] - skeleton.joints[:, None, :joints]) * influence[..., None]
            frames = torch.cat([identity.expand(count, 1, 3, 3), skeleton.orientations[:, list(PARENTS[1:joints])]], 1)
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
            in_image = torch.cat([by_image, misses[..., None]], -1) * weight[..., None, None]
            if whole:
                _free_small_parts(in_image, seen * pelvis[:, None, 2:], weight)
            by_depth = F.pad(motion[:, :_COCO, 2, :-3], (0, 3))  # relative to the pelvis, so moving it changes nothing
            in_depth = torch.cat([by_depth, (points - probes[:, 0])[:, :_COCO, 2:]], -1) * hold[..., None]
            rows = torch.cat([in_image.flatten(1, 2), in_depth], 1)
            jacobian, residual = rows[..., :-1], rows[..., -1:]

            turned = roma.rotmat_to_rotvec(rotations[:, :joints] @ start.rotations[:, :joints].mT)
            offset = torch.cat([turned.flatten(1), (shape - start.shape)[:, :shapes], pelvis - start.pelvis], 1)
            scaled = (jacobian * slack[:, None]).double()
            system = scaled.mT @ scaled + torch.eye(scaled.shape[2], device=shape.device)
            target = scaled.mT @ (jacobian @ offset[..., None] - residual).double()
            step = slack * torch.cholesky_solve(target, torch.linalg.cholesky(system))[..., 0].float() - offset

            turns, reshaped, shift = step.split([3 * joints, shapes, 3], 1)
            pose = roma.rotmat_to_rotvec(roma.rotvec_to_rotmat(turns.unflatten(1, (-1, 3))) @ rotations[:, :joints])
            rotations = torch.cat([roma.rotvec_to_rotmat(within_limits(pose)), rotations[:, joints:]], 1)
            shape = (shape + F.pad(reshaped, (0, 20 - shapes))).clamp(-4, 4)
            pelvis = pelvis + shift
            pelvis[:, 2] = pelvis[:, 2].maximum(start.pelvis[:, 2] / 2)
        return Estimate(rotations, shape, pelvis, spread)


def _free_small_parts(
    rows: Float[Tensor, "n 133 2 columns"], seen: Float[Tensor, "n 133 2"], weight: Float[Tensor, "n 133"]
) -> None:
    """Let the face and each hand slide in the picture, and the face scale, so that only their own layout counts.

    The body's keypoints are too coarse to place them, and their many points would otherwise drag the body along.
    """
    for part in (FACE, LEFT_HAND, RIGHT_HAND):
        ways = torch.eye(2, device=seen.device).expand(*seen[:, part].shape, 2)
        if part is FACE:
            ways = torch.cat([ways, (seen[:, part] - seen[:, part].mean(1, keepdim=True))[..., None]], -1)
        ways, block = (ways * weight[:, part, None, None]).flatten(1, 2), rows[:, part].flatten(1, 2)
        rows[:, part] -= (ways @ (torch.linalg.pinv(ways) @ block)).unflatten(1, (-1, 2))

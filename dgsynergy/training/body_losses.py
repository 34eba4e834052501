"""L_reg: each term applies where its labels exist."""

import roma
import torch
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS, JOINT
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.samples import Sample
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.training.masked import masked_mean

NEIGHBOUR_WEIGHT = 0.15
_TRUNK = [JOINT[name] for name in ("left_hip", "right_hip", "left_shoulder", "right_shoulder")]


def _distance(difference: Tensor) -> Tensor:
    return (difference.square().sum(-1) + 1e-6).sqrt()


def body_losses(body: Body, estimate: Estimate, batch: Sample) -> dict[str, Tensor]:
    with torch.autocast(estimate.pelvis.device.type, enabled=False):
        people = batch["present"].clone()
        people[:, 1:] *= NEIGHBOUR_WEIGHT
        exact = people * torch.isfinite(batch["pelvis"][..., 0])
        rotations, shape = (
            batch["rotations"].nan_to_num(),
            torch.cat([batch["betas"], batch["expression"]], -1).nan_to_num(),
        )
        skeleton = body.skeleton(estimate.rotations, estimate.shape)
        truth = body.skeleton(rotations, shape)
        offsets = skeleton.joints - truth.joints
        errors = _distance(offsets - offsets[..., _TRUNK, :].mean(-2, keepdim=True))
        turns = _distance((estimate.rotations - rotations).flatten(-2))
        headings = _distance((skeleton.orientations - truth.orientations)[..., :BODY_JOINTS, :, :].flatten(-2))
        surprise = errors.detach() / estimate.spread + estimate.spread.log()

        points = body.keypoints(estimate.rotations, estimate.shape, skeleton) + estimate.pelvis[..., None, :]
        projected = in_view(points, batch["focal"])
        size = (batch["boxes"][..., 2:] - batch["boxes"][..., :2]).amax(-1, keepdim=True).clamp(min=0.5)
        misses = _distance(projected - batch["keypoints"].nan_to_num()) / size
        farther = (estimate.pelvis[..., 2].clamp(min=0.1) / batch["pelvis"][..., 2].nan_to_num(1).clamp(min=0.1)).log()
        pose = roma.rotmat_to_rotvec(estimate.rotations[..., :BODY_JOINTS, :, :])

        return {
            "reprojection": 10 * masked_mean(misses, people[..., None] * batch["located"]),
            "joints": 10 * masked_mean(errors[..., :BODY_JOINTS], exact[..., None]),
            "rotations": masked_mean(turns[..., :BODY_JOINTS] + 0.5 * headings, exact[..., None]),
            "fingers_and_jaw": 0.2 * masked_mean(turns[..., BODY_JOINTS:], exact[..., None]),
            # Without labels the target is the mean shape, which keeps shape from absorbing errors of pose.
            "shape": 0.15 * masked_mean((estimate.shape - shape).square(), people[..., None]),
            "distance": 0.5 * masked_mean(farther.abs(), exact),
            "spread": 0.1 * masked_mean(surprise, exact[..., None]),
            "limits": masked_mean((pose - within_limits(pose).detach()).abs().sum((-1, -2)), people),
        }

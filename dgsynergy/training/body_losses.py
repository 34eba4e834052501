"""L_reg: each term applies where its labels exist."""

import roma
import torch
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS, JOINT, SIDES
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.samples import Sample
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.training.masked import masked_mean

# Where SMPL and SMPL-X agree: their spines, collars and heads sit differently in the body.
_LIMBS = [
    JOINT[f"{side}_{name}"] for side in SIDES for name in ("hip", "knee", "ankle", "foot", "shoulder", "elbow", "wrist")
]
_TRUNK = [JOINT[name] for name in ("left_hip", "right_hip", "left_shoulder", "right_shoulder")]


def _distance(difference: Tensor) -> Tensor:
    return (difference.square().sum(-1) + 1e-6).sqrt()


def body_losses(body: Body, estimate: Estimate, batch: Sample) -> dict[str, Tensor]:
    with torch.autocast(estimate.pelvis.device.type, enabled=False):
        people, rotations = batch["present"], batch["rotations"].nan_to_num()
        has_pose, shape = (
            torch.isfinite(batch["rotations"][..., 0, 0, :1]),
            torch.cat([batch["betas"], batch["expression"]], -1),
        )
        posed, placed = people * has_pose[..., 0], people * torch.isfinite(batch["pelvis"][..., 0])
        skeleton = body.skeleton(estimate.rotations, estimate.shape)
        truth = body.skeleton(rotations, shape.where(torch.isfinite(shape), estimate.shape.detach()))
        # A pose gives every joint. Without one, a data set may still place the limbs.
        joints, known = truth.joints.clone(), posed[..., None].repeat(1, 1, truth.joints.shape[-2])
        joints[..., _LIMBS, :] = joints[..., _LIMBS, :].where(
            has_pose[..., None], batch["joints"][..., _LIMBS, :].nan_to_num()
        )
        known[..., _LIMBS] = people[..., None] * (has_pose | torch.isfinite(batch["joints"][..., _LIMBS, 0]))
        offsets = skeleton.joints - joints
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

        pull = torch.where(shape.isnan() & (placed[..., None] > 0), 0.1, 1)  # 3D joints tell much of the shape

        return {
            "reprojection": 10 * masked_mean(misses, people[..., None] * batch["located"]),
            "joints": 10 * masked_mean(errors[..., :BODY_JOINTS], known[..., :BODY_JOINTS]),
            "rotations": masked_mean(turns[..., :BODY_JOINTS] + 0.5 * headings, posed[..., None]),
            "fingers_and_jaw": 0.2 * masked_mean(turns[..., BODY_JOINTS:], posed[..., None]),
            # Without labels the target is the mean shape, which keeps shape from absorbing errors of pose.
            "shape": 0.15 * masked_mean((estimate.shape - shape.nan_to_num()).square() * pull, people[..., None]),
            "distance": 0.5 * masked_mean(farther.abs(), placed),
            "spread": 0.1 * masked_mean(surprise, known),
            "limits": masked_mean((pose - within_limits(pose).detach()).abs().sum((-1, -2)), people),
        }


def prior_loss(estimate: Estimate, prior: Estimate, batch: Sample) -> Tensor:
    """For people without a pose label, whose twists and depths nothing else would hold."""
    unposed = batch["present"] * ~torch.isfinite(batch["rotations"][..., 0, 0, 0])
    turns = _distance((estimate.rotations - prior.rotations).flatten(-2))
    return masked_mean(turns[..., :BODY_JOINTS].mean(-1) + 0.2 * turns[..., BODY_JOINTS:].mean(-1), unposed)

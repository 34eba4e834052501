"""L_reg: each term applies where its labels exist."""

import roma
import torch
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, SIDES
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.samples import Sample
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.tensors import beside, pick
from dgsynergy.training.masked import masked_mean

# Where SMPL and SMPL-X agree: their spines, collars and heads sit differently in the body.
_LIMBS = [
    JOINT[f"{side}_{name}"] for side in SIDES for name in ("hip", "knee", "ankle", "foot", "shoulder", "elbow", "wrist")
]
_TRUNK = [JOINT[name] for name in ("left_hip", "right_hip", "left_shoulder", "right_shoulder")]
_GIRTH = 0.2  # metres between two people's joints, below which their flesh may meet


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
        limbs = beside(people, [joint in _LIMBS for joint in range(len(JOINTS))])
        given = F.pad(batch["joints"], (0, 0, 0, len(JOINTS) - BODY_JOINTS))
        joints = given.nan_to_num().where((limbs & ~has_pose)[..., None], truth.joints)
        known = people[..., None] * (has_pose | limbs & torch.isfinite(given[..., 0]))
        offsets = skeleton.joints - joints
        errors = _distance(offsets - pick(offsets, -2, _TRUNK).mean(-2, keepdim=True))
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

        pairs = {}
        if people.shape[1] > 1:
            guessed, true = (
                skeleton.joints + estimate.pelvis[..., None, :],
                truth.joints + batch["pelvis"][..., None, :],
            )
            pairs = pair_losses(guessed, true.nan_to_num(), (posed * placed > 0).float())

        return pairs | {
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


def pair_losses(guessed: Tensor, true: Tensor, labelled: Tensor) -> dict[str, Tensor]:
    """Between each view's own person and their neighbours, from joints (views, people, 55, 3) in the view's frame."""
    pairs = labelled[:, :1] * labelled[:, 1:]
    gap, true_gap = (joints[:, 1:, 0, 2] - joints[:, :1, 0, 2] for joints in (guessed, true))
    apart, truly_apart = (
        _distance(joints[:, :1, :BODY_JOINTS, None] - joints[:, 1:, None, :BODY_JOINTS]) for joints in (guessed, true)
    )
    return {
        "depth_order": 0.3 * masked_mean(F.relu(true_gap.abs().clamp(max=0.3) - gap * true_gap.sign()), pairs),
        # People in true contact may come as close as they really are.
        "interpenetration": 0.05 * masked_mean(F.relu(truly_apart.clamp(max=_GIRTH) - apart).sum((-1, -2)), pairs),
    }


def prior_loss(estimate: Estimate, prior: Estimate, batch: Sample) -> Tensor:
    """For people without a pose label, whose twists and depths nothing else would hold."""
    unposed = batch["present"] * ~torch.isfinite(batch["rotations"][..., 0, 0, 0])
    turns = _distance((estimate.rotations - prior.rotations).flatten(-2))
    return masked_mean(turns[..., :BODY_JOINTS].mean(-1) + 0.2 * turns[..., BODY_JOINTS:].mean(-1), unposed)

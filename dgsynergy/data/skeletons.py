"""Keypoint-only samples: random people before random cameras, with a 2D head's errors. They cost no picture."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS, FACE_KEYPOINTS, JOINT, MIRRORED_KEYPOINTS, OKS_SIGMAS
from dgsynergy.body.model import Body, rotate
from dgsynergy.data.poses import Dice, PoseBank, random_cameras, random_people, turn
from dgsynergy.data.samples import Sample
from dgsynergy.recovery.views import MARGIN

# The way that the nose, the eyes and the ears face, in the head's frame.
_FACE_NORMALS = torch.tensor([[0, 0, 1.0], [0.45, 0, 0.9], [-0.45, 0, 0.9], [1, 0, 0], [-1, 0, 0]])
_PART = [0, 0, 0, 0, 0, 1, 1, 2, 3, 2, 3, 1, 1, 4, 5, 4, 5]  # each keypoint's head, trunk or limb
_PARTS = max(_PART) + 1


def skeleton_samples(body: Body, bank: PoseBank, aspect: float, dice: Dice) -> Sample:
    """Labels as in `Sample`, for one person a view, plus the noisy `prompt` (17, 3) and `depth_cue` (17)."""
    rotations, shape = random_people(bank, dice)
    roll = turn("z", 0.35 * dice.normal() * dice.chance(0.15))
    rotations[:, 0] = roll @ random_cameras(dice) @ rotations[:, 0]
    skeleton = body.skeleton(rotations, shape)
    keypoints3d = body.keypoints(rotations, shape, skeleton)
    head = skeleton.orientations[:, JOINT["head"]]
    crown = skeleton.joints[:, JOINT["head"]] + 0.09 * head[..., 1]
    outline = torch.cat([keypoints3d, skeleton.joints, crown[:, None]], 1)

    # The photo's edge, or something in front, often ends a person early.
    low, high = outline[..., :2].aminmax(dim=1)
    cuts = torch.stack([dice.chance(0.05), dice.chance(0.4)], -1)
    high = torch.where(cuts, low + (high - low) * dice.uniform(0.25, 0.95, 2), high)
    low = torch.where(dice.chance(0.05, 2), low + (high - low) * dice.uniform(0, 0.4, 2), low)
    shown = ((outline[..., :2] >= low[:, None]) & (outline[..., :2] <= high[:, None])).all(-1)
    shown[:, 5] |= ~shown.any(1)
    distance = (high - low).amax(-1).clamp(min=0.7) * dice.uniform(math.log(1.2), math.log(14)).exp() + 0.5
    middle = torch.cat([(low + high) / 2, (outline[..., 2:] * shown[..., None]).sum(1) / shown.sum(1, keepdim=True)], 1)
    aside = dice.normal(2) * torch.where(dice.chance(0.1, 1), 0.5, 0.02)
    pelvis = torch.cat([aside, distance[:, None]], 1) - middle

    placed = outline + pelvis[:, None]
    rays = placed[..., :2] / placed[..., 2:].clamp(min=0.2)
    flesh = (0.06 + 0.025 * dice.normal(4) + dice.chance(0.06, 4) * dice.uniform(0, 0.3, 4)).clamp(min=0.02)
    hide = torch.where(shown, 0, math.inf)[..., None]
    box = (
        torch.cat([(rays + hide).amin(1), (rays - hide).amax(1)], 1)
        + flesh * torch.tensor([-1, -1, 1, 1]) / distance[:, None]
    )
    focal = 2 / MARGIN / ((box[:, 2:] - box[:, :2]) / torch.tensor([aspect, 1])).amax(1)
    keypoints = rays[:, :17] * focal[:, None, None]

    located = shown[:, :17].clone()
    facing = -rotate(head[:, None], _FACE_NORMALS)[..., 2] + 0.15 * dice.normal(FACE_KEYPOINTS)
    located[:, :FACE_KEYPOINTS] &= (facing > -0.25) & ~dice.chance(0.1, 1)
    located &= ~dice.chance(0.25 * dice.uniform(0, 1, 1) ** 3, 17)
    labels = {
        "present": torch.ones(dice.count),
        "boxes": box * focal[:, None],
        "keypoints": keypoints,
        "located": located.float(),
        "rotations": rotations,
        "betas": shape[:, :10],
        "expression": shape[:, 10:],
        "pelvis": pelvis,
        "keypoints3d": placed[:, :17],
        "joints": placed[:, 17 : 17 + BODY_JOINTS],
        "prompt": noisy_keypoints(keypoints, located, focal / distance, dice),
        "depth_cue": _noisy_depth(keypoints3d[..., 2], dice),
    }
    return {name: values[:, None] for name, values in labels.items()} | {"focal": focal}


def noisy_keypoints(
    keypoints: Float[Tensor, "n 17 2"], located: Tensor, metre: Float[Tensor, " n"], dice: Dice
) -> Float[Tensor, "n 17 3"]:
    """Errors that grow as confidence falls, at the rates of our own 2D head. A fifth of people get clean labels."""
    # A hard person, or a hard limb, is hard as a whole.
    ease = 1.3 + 0.9 * dice.normal(1) + 0.8 * dice.normal(_PARTS)[:, _PART] + 0.6 * dice.normal(17)
    ease[:, :FACE_KEYPOINTS] += 0.7
    confidence = torch.where(dice.chance(0.2, 1), 1.0, 0.97 * ease.sigmoid()) * located
    # An unsure heatmap's mean drifts towards the other side's joint, and towards the middle of the body.
    doubt, points = 1 - confidence, keypoints.nan_to_num()
    swapped = doubt * dice.uniform(0, 1, _PARTS)[:, _PART] ** 2 * located[:, MIRRORED_KEYPOINTS]
    points = points.lerp(points[:, MIRRORED_KEYPOINTS], swapped[..., None])
    centre = (points * located[..., None]).sum(1, keepdim=True) / located.sum(1).clamp(min=1)[:, None, None]
    points = points.lerp(centre, (doubt**2 * dice.uniform(0, 0.5, _PARTS)[:, _PART])[..., None])
    metres = 0.17 * torch.tensor(OKS_SIGMAS) * torch.exp(doubt * (2.3 + 0.7 * dice.normal(17))) * metre[:, None]
    # Labellers disagree on how high the hips are, and children's heads are larger than the body model's.
    points[:, 11:13] += 0.02 * metre[:, None, None] * dice.normal(1, 2)
    face, known = points[:, :FACE_KEYPOINTS], located[:, :FACE_KEYPOINTS, None]
    middle = (face * known).sum(1, keepdim=True) / known.sum(1, keepdim=True).clamp(min=1)
    face += (face - middle) * dice.uniform(-0.08, 0.25, 1, 1)
    points = points + metres[..., None] * dice.normal(17, 2)
    return torch.cat([points, confidence[..., None]], -1)


def _noisy_depth(depth: Float[Tensor, "n 17"], dice: Dice) -> Float[Tensor, "n 17"]:
    """What the head might read from a picture: shrunk, with errors that run along limbs, or nothing at all."""
    errors = dice.normal(17)
    for first in (5, 11):
        errors[:, first : first + 6] = errors[:, first : first + 6].unflatten(1, (3, 2)).cumsum(1).flatten(1)
    errors[:, :FACE_KEYPOINTS] = errors[:, :1] + 0.2 * errors[:, :FACE_KEYPOINTS]
    cue = (depth + errors * dice.uniform(0.03, 0.11, 1)) * dice.uniform(0.4, 0.9, 1)
    return cue * dice.chance(0.7, 1)

"""3D scores on pictures with exact truth, with boxes and intrinsics given."""

from collections import defaultdict

import numpy as np
import roma
import torch
from jaxtyping import Float
from rich.console import Console
from rich.progress import track
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS, JOINT, SIDES
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.recovery.model import Model
from dgsynergy.recovery.views import box_overlaps
from dgsynergy.scene import Scene

_CALIBRATED = ("wrist", "elbow", "knee", "ankle")


def aligned_errors(guess: Float[Tensor, "... n 3"], truth: Float[Tensor, "... n 3"]) -> Float[Tensor, "... n"]:
    """Distances after the best rotation, translation and scale."""
    rotation, shift, scale = roma.rigid_points_registration(guess, truth, compute_scaling=True)
    return (scale[..., None, None] * guess @ rotation.mT + shift[..., None, :] - truth).norm(dim=-1)


def _errors(body: Body, scene: Scene, photo: LabelledPhoto) -> dict[str, Tensor]:
    """Per person, or per pair for `depth_order`. Lengths are relative to the pelvis, and hands' to the wrist."""
    labels, rows = photo.bodies, photo.subjects
    if labels is None:
        raise ValueError(f"{photo.path} has no 3D labels")
    rotations = roma.rotvec_to_rotmat(torch.from_numpy(labels.pose[rows]))
    shape = torch.from_numpy(np.c_[labels.betas, labels.expression][rows])
    truth = body.skeleton(rotations.to(body.template), shape.to(body.template))
    true_vertices = body.vertices(rotations.to(body.template), shape.to(body.template), truth).cpu()
    scene = scene[rows]
    joints = torch.from_numpy(scene.joints - scene.joints[:, :1])
    offsets = joints - truth.joints.cpu()
    wrists = offsets[:, [JOINT[f"{side}_wrist"] for side in SIDES], None]
    pose = torch.from_numpy(np.c_[scene.global_orient, scene.body_pose]).view(-1, BODY_JOINTS, 3)

    gap, guessed_gap = (z[:, None] - z for z in (labels.pelvis[rows, 2], scene.joints[:, 0, 2]))
    pairs = (box_overlaps(scene.boxes, scene.boxes) > 0) & (gap >= 0.2) & (gap <= 1)
    return {
        "mpjpe_mm": 1000 * offsets[:, :BODY_JOINTS].norm(dim=-1).mean(1),
        "pa_mpjpe_mm": 1000 * aligned_errors(joints[:, :BODY_JOINTS], truth.joints[:, :BODY_JOINTS].cpu()).mean(1),
        "pve_mm": 1000 * (torch.from_numpy(scene.vertices - scene.joints[:, :1]) - true_vertices).norm(dim=-1).mean(1),
        "hand_mm": 1000 * (offsets[:, -30:].unflatten(1, (2, 15)) - wrists).norm(dim=-1).mean((1, 2)),
        "beyond_joint_limits_percent": 100.0 * ((pose - within_limits(pose)).abs().amax((1, 2)) > 0.02),
        "depth_order_percent": torch.from_numpy(100.0 * (guessed_gap[pairs] > 0)),
        "errors": offsets.norm(dim=-1),
        "uncertainty": torch.from_numpy(scene.uncertainty),
    }


def evaluate(model: Model, photos: list[LabelledPhoto]) -> dict[str, float]:
    collected = defaultdict(list)
    for photo in track([photo for photo in photos if photo.subjects], "Scoring", console=Console(stderr=True)):
        scene = model(photo.path, boxes=photo.boxes, intrinsics=photo.intrinsics)
        for name, values in _errors(model.body, scene, photo).items():
            collected[name].append(values)
    columns = {name: torch.cat(values) for name, values in collected.items()}
    errors, uncertainty = columns.pop("errors"), columns.pop("uncertainty")
    figures = {"people": len(errors), "overlapping_pairs": len(columns["depth_order_percent"])}
    scores = {name: round(float(values.mean()), 1) for name, values in columns.items() if len(values)}
    for name in _CALIBRATED:  # the least trusted fifth's error over the most trusted fifth's
        both = [JOINT[f"{side}_{name}"] for side in SIDES]
        ranked = errors[:, both].flatten()[uncertainty[:, both].flatten().argsort()]
        fifth = max(len(ranked) // 5, 1)
        scores[f"{name}_error_ratio"] = round(float(ranked[-fifth:].mean() / ranked[:fifth].mean()), 2)
    return figures | scores

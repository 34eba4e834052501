"""3D scores on our synthetic scenes, whose truth is on the open body."""

from pathlib import Path

import numpy as np
import roma
import torch

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import BODY_JOINTS, JOINT, SIDES
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.labels import BodyLabels, LabelledPhoto
from dgsynergy.data.synthetic import read_synthetic
from dgsynergy.evaluation.metrics import joint_errors, mean_error
from dgsynergy.evaluation.protocol import Answer, Columns, Protocol, Table, joined, means
from dgsynergy.evaluation.stance import looks_standing, stance, standing_row
from dgsynergy.people.boxes import box_overlaps

_CALIBRATED = ("wrist", "elbow", "knee", "ankle")


class Synthetic(Protocol):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            "synthetic", "22 joints and the mesh, relative to the pelvis; true intrinsics", read_synthetic(folder)
        )
        self.body = Body(OPEN_BODY)

    def wanted(self, photo: LabelledPhoto) -> list[int]:
        return photo.subjects

    def measure(self, photo: LabelledPhoto, answer: Answer) -> Columns:
        """Per person, or per pair for the depth order. The hands' error is relative to the wrist."""
        if not answer.found:
            return {}
        labels, scene = (photo.bodies or BodyLabels()).rows(answer.people), answer.scene[answer.found]
        rotations = roma.rotvec_to_rotmat(torch.from_numpy(labels["pose"]))
        shape = torch.from_numpy(np.c_[labels["betas"], labels["expression"]])
        truth = self.body.skeleton(rotations, shape)
        joints, vertices = (torch.from_numpy(points - scene.joints[:, :1]) for points in (scene.joints, scene.vertices))
        offsets = joints - truth.joints
        wrists = offsets[:, [JOINT[f"{side}_wrist"] for side in SIDES]].repeat_interleave(15, 1)
        pose, boxes = torch.from_numpy(scene.pose[:, :BODY_JOINTS]), photo.boxes[answer.people]

        gap, guessed_gap = (z[:, None] - z for z in (labels["pelvis"][:, 2], scene.joints[:, 0, 2]))
        pairs = (box_overlaps(boxes, boxes) > 0) & (gap >= 0.2) & (gap <= 1)
        standing = looks_standing(photo.keypoints[answer.people])
        return joint_errors(joints[:, :BODY_JOINTS], truth.joints[:, :BODY_JOINTS]) | {
            "standing": stance(scene.joints[standing]),
            "standing_truth": stance(truth.joints.numpy()[standing]),
            "pve_mm": mean_error(vertices, self.body.vertices(rotations, shape, truth)),
            "hand_mm": mean_error(offsets[:, -30:], wrists),
            "beyond_joint_limits_percent": 100.0 * ((pose - within_limits(pose)).abs().amax((1, 2)) > 0.02).numpy(),
            "depth_order_percent": 100.0 * (guessed_gap[pairs] > 0),
            "depth_gap_error_mm": 1000 * np.abs(guessed_gap - gap)[pairs],
            "errors": offsets.norm(dim=-1).numpy(),
            "uncertainty": scene.uncertainty,
        }

    def summarise(self, measured: list[Columns]) -> Table:
        if not (columns := joined(measured)):
            return {"all": {"people": 0}}
        standing = {name: standing_row(columns.pop(name)) for name in ("standing", "standing_truth")}
        errors, uncertainty = columns.pop("errors"), columns.pop("uncertainty")
        figures = {"people": len(errors), "overlapping_pairs": len(columns["depth_order_percent"])} | means(columns)
        for name in _CALIBRATED:  # the least trusted fifth's error over the most trusted fifth's
            both = [JOINT[f"{side}_{name}"] for side in SIDES]
            ranked = errors[:, both].ravel()[uncertainty[:, both].ravel().argsort()]
            fifth = max(len(ranked) // 5, 1)
            figures[f"{name}_error_ratio"] = round(float(ranked[-fifth:].mean() / ranked[:fifth].mean()), 2)
        return {"all": figures} | standing

"""Poses fitted to the real photos' 2D labels. They are model-labelled, and bring what the motion clips lack."""

import numpy as np
import roma
import torch

from dgsynergy.body.joints import BODY_JOINTS, MIRRORED_KEYPOINTS
from dgsynergy.body.model import Body
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.data.poses import Y_UP_TO_CAMERA, PoseBank
from dgsynergy.network.head import Evidence
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.regressor import Regressor
from dgsynergy.recovery.refine import Refinement
from dgsynergy.recovery.views import View

FEWEST_LIMB_POINTS = 8
LARGEST_MISS = 0.04  # metres, at any keypoint
SHARE = 0.5  # of the motion clips' weight


@torch.no_grad()
def fitted_poses(photos: list[LabelledPhoto], regressor: Regressor, body: Body, size: tuple[int, int]) -> PoseBank:
    rows = []
    for photo in photos:
        for k in photo.subjects:
            known = np.isfinite(photo.keypoints[k, :, 0])
            if known[5:].sum() >= FEWEST_LIMB_POINTS:
                view = View.facing(photo.boxes[k], photo.intrinsics, size)
                points = np.c_[np.nan_to_num(view.from_photo(photo.keypoints[k])), known]
                box = view.boxes_from_photo(photo.boxes[k])
                rows.append((box, points, view.focal))
                rows.append((box[[2, 1, 0, 3]] * [-1, 1, -1, 1], points[MIRRORED_KEYPOINTS] * [-1, 1, 1], view.focal))

    poses, weights = [], []
    columns = (torch.from_numpy(np.array(column, np.float32)).split(512) for column in zip(*rows, strict=True))
    for boxes, keypoints, focal in zip(*columns, strict=True):
        prompts = Prompts(boxes[:, None], keypoints[:, None], torch.ones(len(boxes), 1, dtype=torch.bool), focal)
        guess = regressor(prompts, Evidence.of_depth(torch.zeros(len(boxes), 1, 17)))
        fit = Refinement(body)(guess.take((slice(None), 0)), keypoints, focal)
        rotations, points = fit.rotations, fit.keypoints(body)
        misses = (points[..., :2] - keypoints[..., :2] / focal[:, None, None] * points[..., 2:]).norm(dim=-1)
        good = (misses * keypoints[..., 2]).amax(1) < LARGEST_MISS
        rotations[:, 0] = Y_UP_TO_CAMERA @ rotations[:, 0]  # the photo's camera is taken as level
        poses.append(roma.rotmat_to_rotvec(rotations[good, :BODY_JOINTS]))
        weights.append(keypoints[good, 5:, 2].mean(1) ** 2)
    weight = torch.cat(weights)
    return PoseBank(torch.cat(poses), SHARE * weight / weight.sum())

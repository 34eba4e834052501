"""From each view's heatmaps to keypoints in the photo."""

from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.people.boxes import box_overlaps
from dgsynergy.people.selection import likeness
from dgsynergy.recovery.views import View

COLLAPSED = 0.7  # likeness above which two boxes have found one person
SAME_BOX = 0.9  # boxes that overlap this much mean the same person


def in_photo(keypoints: Iterable[Float[Tensor, "17 3"]], views: list[View]) -> Float[np.ndarray, "n 17 3"]:
    placed = np.array([points.tolist() for points in keypoints]).reshape(-1, 17, 3)
    for points, view in zip(placed, views, strict=True):
        points[:, :2] = view.to_photo(points[:, :2])
    return placed


def keep_apart(heatmaps: list[Heatmaps], views: list[View], boxes: Float[np.ndarray, "n 4"]) -> list[Heatmaps]:
    """Where two boxes found one person, the less sure box looks again, away from what the other took."""
    peaks, heatmaps = in_photo(map(Heatmaps.peaks, heatmaps), views), heatmaps.copy()
    certainty = peaks[..., 2].sum(1)
    rivals = (likeness(peaks, boxes) > COLLAPSED) & (box_overlaps(boxes, boxes) < SAME_BOX)
    rivals &= certainty[:, None] < certainty
    for k in np.flatnonzero(rivals.any(1)):
        taken = peaks[rivals[k]]
        taken[..., :2] = views[k].from_photo(taken[..., :2])
        heatmaps[k] = heatmaps[k].without(torch.from_numpy(taken).to(heatmaps[k].logits))
    return heatmaps

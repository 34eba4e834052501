"""From each view's heatmaps to keypoints in the photo."""

from collections.abc import Iterable

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from dgsynergy.network.keypoints import FARTHER, NEARER, OWN, Heatmaps
from dgsynergy.people.boxes import bounds, box_overlaps
from dgsynergy.people.selection import likeness
from dgsynergy.recovery.views import View

COLLAPSED = 0.7  # likeness above which two boxes have found one person
SAME_BOX = 0.9  # boxes that overlap this much mean the same person
LEAST_OTHER = 0.03  # of a box, for someone else's pixels to count as a person in it


def in_photo(keypoints: Iterable[Float[Tensor, "17 3"]], views: list[View]) -> Float[np.ndarray, "n 17 3"]:
    placed = np.array([points.tolist() for points in keypoints]).reshape(-1, 17, 3)
    for points, view in zip(placed, views, strict=True):
        points[:, :2] = view.to_photo(points[:, :2])
    return placed


def _rivals(peaks: Float[np.ndarray, "n 17 3"], boxes: Float[np.ndarray, "n 4"]) -> Bool[np.ndarray, "n n"]:
    return (likeness(peaks, boxes) > COLLAPSED) & (box_overlaps(boxes, boxes) < SAME_BOX)


def second_choices(
    heatmaps: list[Heatmaps], views: list[View], boxes: Float[np.ndarray, "n 4"]
) -> dict[int, np.ndarray]:
    """Where two boxes found one person, the box that fits them less gets a new box around whoever else it holds."""
    peaks = in_photo(map(Heatmaps.peaks, heatmaps), views)
    rivals, fits, others = _rivals(peaks, boxes), np.zeros(len(boxes)), {}
    for k in np.flatnonzero(rivals.any(1)).tolist():
        cells, kinds = views[k].to_photo(heatmaps[k].cells.cpu().numpy()), heatmaps[k].kinds().cpu().numpy()
        own = kinds[OWN].ravel() >= kinds[OWN].max() / 2
        fits[k] = box_overlaps(boxes[[k]], bounds(cells[own])[None])[0, 0]
        inside = ((cells > boxes[k, :2]) & (cells < boxes[k, 2:])).all(1)
        blobs = cv2.connectedComponents((kinds[NEARER] + kinds[FARTHER] > 0.5).view(np.uint8))[1].ravel()
        counts = np.bincount(blobs[inside], minlength=2)[1:]
        if counts.max() > LEAST_OTHER * inside.sum():
            others[k] = bounds(cells[blobs == counts.argmax() + 1])
    yielding = (rivals & (fits[:, None] < fits)).any(1)
    return {k: box for k, box in others.items() if yielding[k] and (box[2:] - box[:2]).min() > 1}


def keep_apart(heatmaps: list[Heatmaps], views: list[View], boxes: Float[np.ndarray, "n 4"]) -> list[Heatmaps]:
    """Where two boxes still found one person, the less sure box keeps away from what the other took."""
    peaks, heatmaps = in_photo(map(Heatmaps.peaks, heatmaps), views), heatmaps.copy()
    certainty = peaks[..., 2].sum(1)
    rivals = _rivals(peaks, boxes) & (certainty[:, None] < certainty)
    for k in np.flatnonzero(rivals.any(1)):
        taken = peaks[rivals[k]]
        taken[..., :2] = views[k].from_photo(taken[..., :2])
        heatmaps[k] = heatmaps[k].without(torch.from_numpy(taken).to(heatmaps[k].logits))
    return heatmaps

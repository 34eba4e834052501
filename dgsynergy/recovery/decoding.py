"""From each view's heatmaps to keypoints in the photo."""

import numpy as np
import torch
from jaxtyping import Float

from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.people.selection import likeness
from dgsynergy.recovery.views import View, box_overlaps

COLLAPSED = 0.7  # likeness above which two boxes have found one person
SAME_BOX = 0.9  # boxes that overlap this much mean the same person


def decode(heatmaps: Heatmaps, view: View) -> Float[np.ndarray, "17 3"]:
    keypoints = heatmaps.keypoints().cpu().numpy().astype(float)
    keypoints[:, :2] = view.to_photo(keypoints[:, :2])
    return keypoints


def keep_apart(
    keypoints: Float[np.ndarray, "n 17 3"], heatmaps: list[Heatmaps], views: list[View], boxes: Float[np.ndarray, "n 4"]
) -> Float[np.ndarray, "n 17 3"]:
    """Where two boxes found one person, the less sure box looks again, away from what the other took."""
    keypoints, certainty = keypoints.copy(), keypoints[..., 2].sum(1)
    rivals = (likeness(keypoints, boxes) > COLLAPSED) & (box_overlaps(boxes, boxes) < SAME_BOX)
    rivals &= certainty[:, None] < certainty
    for k in np.flatnonzero(rivals.any(1)):
        taken = keypoints[rivals[k]]
        taken[..., :2] = views[k].from_photo(taken[..., :2])
        keypoints[k] = decode(heatmaps[k].without(torch.from_numpy(taken).to(heatmaps[k].logits)), views[k])
    return keypoints

"""Which detections are real and distinct people, judged by their keypoints."""

import numpy as np
from jaxtyping import Float

from dgsynergy.body.joints import OKS_SIGMAS

SAME_PERSON = 0.5  # likeness above which two detections are one person
LEAST_EVIDENCE = 0.3  # the detector's score times the confidence of the best few keypoints


def likeness(keypoints: Float[np.ndarray, "n 17 3"], boxes: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n n"]:
    """How well row i's confident keypoints agree with column j's: COCO's OKS, at the larger box's scale."""
    area = 0.53 * (boxes[:, 2:] - boxes[:, :2]).prod(1)
    squared = np.square(keypoints[:, None, :, :2] - keypoints[:, :, :2]).sum(-1)
    agreement = np.exp(-squared / (8 * np.maximum(area[:, None], area)[..., None] * np.square(OKS_SIGMAS)))
    weights = keypoints[:, None, :, 2]
    return (agreement * weights).sum(-1) / np.maximum(weights.sum(-1), 1e-6)


def distinct_people(
    keypoints: Float[np.ndarray, "n 17 3"], boxes: Float[np.ndarray, "n 4"], scores: Float[np.ndarray, " n"]
) -> list[int]:
    """The rows to keep, in their own order."""
    evidence = scores * np.sort(keypoints[..., 2])[:, -4:].mean(1)
    alike = likeness(keypoints, boxes) > SAME_PERSON
    kept: list[int] = []
    for k in np.argsort(-scores * keypoints[..., 2].mean(1), kind="stable"):
        if evidence[k] >= LEAST_EVIDENCE and not alike[k, kept].any():
            kept.append(int(k))
    return sorted(kept)

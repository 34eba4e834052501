"""Boxes, as left, top, right and bottom."""

import numpy as np
from jaxtyping import Float


def bounds(points: Float[np.ndarray, "... n 2"]) -> Float[np.ndarray, "... 4"]:
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def box_overlaps(boxes: Float[np.ndarray, "n 4"], others: Float[np.ndarray, "m 4"]) -> Float[np.ndarray, "n m"]:
    """Intersection over union of every pair."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    common = sides.clip(0).prod(-1)
    areas, other_areas = ((b[:, 2:] - b[:, :2]).prod(-1) for b in (boxes, others))
    return common / np.maximum(areas[:, None] + other_areas - common, 1e-9)


def padded(boxes: Float[np.ndarray, "... 4"], size: tuple[int, int]) -> Float[np.ndarray, "... 4"]:
    """From the bounds of joints to those of the body in a picture: room for the head, hands and feet."""
    extent = (boxes[..., 2:] - boxes[..., :2]).max(-1, keepdims=True)
    return (boxes + extent * np.array([-0.08, -0.12, 0.08, 0.08])).clip(0, size[::-1] * 2)


def box_around(keypoints: Float[np.ndarray, "points 3"], size: tuple[int, int]) -> Float[np.ndarray, "4"] | None:
    """None unless two confident keypoints lie apart, and near enough to the picture for the box to reach into it."""
    body = keypoints[:17]
    sure = body[body[:, 2] > max(0.3 * body[:, 2].max(), 0), :2]
    if not len(sure) or np.ptp(sure, axis=0).max() < 2:
        return None
    box = padded(bounds(sure), size)
    return box if (box[2:] > box[:2]).all() else None

"""What each cell of a view's heatmap grid shows: exactly in renders, and as far as keypoints tell in photos."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from dgsynergy.body.joints import LIMBS
from dgsynergy.network.keypoints import BACKGROUND, FARTHER, NEARER, OWN, SURFACES

Possible = Bool[np.ndarray, "rows columns surfaces"]
"""The kinds of surface that the labels leave possible."""

_LEVELS_PER_METRE = 127
_BONES = (*LIMBS, (5, 12), (6, 11), (0, 3), (0, 4))
_BOX_SLACK = 0.12  # of the longer side: some data sets draw their boxes around the joints


def encode_surfaces(person: np.ndarray, depth: Float[np.ndarray, "h w"]) -> UInt8[np.ndarray, "h w 3"]:
    """Red is the person's row plus one, or 0 for nobody. Green is the depth behind that person's pelvis."""
    levels = np.where(person >= 0, 128 + _LEVELS_PER_METRE * depth.clip(-1, 1), 0).round()
    return np.dstack([person + 1, levels, 0 * levels]).astype(np.uint8)


def rendered_surfaces(
    encoded: UInt8[np.ndarray, "h w 3"], pixels: Float[np.ndarray, "rows columns 2"], distances: np.ndarray, own: int
) -> tuple[Possible, Float[np.ndarray, "rows columns"]]:
    """The kinds at `pixels`, and the depth of the view's own person. `distances` are the people's."""
    texels = _texels(encoded, pixels)
    kinds = np.r_[BACKGROUND, np.where(distances < distances[own], NEARER, FARTHER)]
    kinds[own + 1] = OWN
    kind = kinds[texels[..., 0]]
    return np.eye(SURFACES, dtype=bool)[kind], np.where(
        kind == OWN, (texels[..., 1] - 128.0) / _LEVELS_PER_METRE, np.nan
    )


def photo_surfaces(grid: tuple[int, int], box: Float[np.ndarray, "4"], seen: Float[np.ndarray, "n 17 2"]) -> Possible:
    """From the own box and everyone's visible keypoints, in cells, with the view's own person first."""
    possible = np.ones((*grid, SURFACES), bool)
    y, x = np.mgrid[: grid[0], : grid[1]] + 0.5
    left, top, right, bottom = box + _BOX_SLACK * (box[2:] - box[:2]).max() * np.array([-1, -1, 1, 1])
    possible[(x < left) | (x > right) | (y < top) | (y > bottom), OWN] = False
    for k, points in reversed(list(enumerate(seen))):
        bones = np.zeros(grid, np.uint8)
        lines = points[np.array(_BONES)]
        cv2.polylines(bones, lines[np.isfinite(lines).all((1, 2))].astype(np.int32), False, 1)
        possible[bones > 0] = np.isin(range(SURFACES), (NEARER, FARTHER) if k else OWN)
    return possible


def with_mask(
    possible: Possible, masks: UInt8[np.ndarray, "h w 3"], pixels: Float[np.ndarray, "rows columns 2"], own: int
) -> Possible:
    """Narrowed by the own person's mask, if `masks` has one."""
    mask = _texels(masks, pixels)[..., 0] == own + 1
    if not mask.any():
        return possible
    narrowed = possible & (mask[..., None] == (np.arange(SURFACES) == OWN))
    return np.where(narrowed.any(-1, keepdims=True), narrowed, possible)  # the keypoints win where they disagree


def _texels(picture: np.ndarray, pixels: Float[np.ndarray, "rows columns 2"]) -> np.ndarray:
    return cv2.remap(picture, (pixels - 0.5).astype(np.float32), None, cv2.INTER_NEAREST)

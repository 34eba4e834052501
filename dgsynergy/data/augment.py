"""Changes to a training picture that leave its people where they are."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dgsynergy.body.joints import FACE_KEYPOINTS, LIMBS

Picture = UInt8[np.ndarray, "h w 3"]
Mask = UInt8[np.ndarray, "h w"]


def blob(size: tuple[int, int], rng: np.random.Generator) -> Mask:
    """The outline of an object in front of the view's person: a box, an ellipse, a polygon or a bar."""
    height, width = size
    mask = np.zeros(size, np.uint8)
    centre = rng.uniform([0.1, 0.1], [0.9, 1.0]) * [width, height]
    reach = rng.uniform(0.06, 0.3, 2) * height
    kind = rng.integers(4)
    if kind == 3:
        angle = rng.choice([0, 90, rng.uniform(0, 180)])
        cv2.fillPoly(mask, [cv2.boxPoints((centre, (3 * height, 1.2 * reach[0]), angle)).astype(np.int32)], 255)
    elif kind == 0:
        cv2.rectangle(mask, (centre - reach).astype(int), (centre + reach).astype(int), 255, -1)
    elif kind == 1:
        cv2.ellipse(mask, centre.astype(int), reach.astype(int), rng.uniform(0, 180), 0, 360, 255, -1)
    else:
        angles = np.sort(rng.uniform(0, 2 * np.pi, 7))
        corners = centre + np.c_[np.cos(angles), np.sin(angles)] * reach * rng.uniform(0.7, 1.5, (7, 1))
        cv2.fillPoly(mask, [corners.astype(np.int32)], 255)
    return mask


def railings(size: tuple[int, int], rng: np.random.Generator) -> Mask:
    """Thin things that cross a view: a fence, a net, branches or spokes."""
    mask, slant = np.zeros(size, np.uint8), rng.normal(0, 0.25)
    for _ in range(rng.integers(2, 9)):
        angle, centre = slant + rng.integers(2) * np.pi / 2 + rng.normal(0, 0.15), rng.uniform(0, size[::-1])
        reach = size[0] * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(mask, (centre - reach).astype(int), (centre + reach).astype(int), 255, int(rng.integers(1, 9)))
    return mask


def silhouette(size: tuple[int, int], keypoints: Float[np.ndarray, "17 2"], stature: float) -> Mask:
    """A rough cut-out of a person, drawn around their keypoints because the photos have no masks."""
    mask = np.zeros(size, np.uint8)
    known = np.isfinite(keypoints[:, 0])
    points = np.nan_to_num(keypoints).astype(np.int32)
    for a, b in LIMBS:
        if known[a] and known[b]:
            cv2.line(mask, points[a], points[b], 255, max(int(stature * (0.08 if b in (7, 8, 9, 10) else 0.11)), 1))
    trunk = [k for k in (*range(FACE_KEYPOINTS), 5, 6, 11, 12) if known[k]]
    if len(trunk) > 2:
        cv2.fillConvexPoly(mask, cv2.convexHull(points[trunk]), 255)
    if known[:FACE_KEYPOINTS].any():
        cv2.circle(mask, np.nanmean(keypoints[:FACE_KEYPOINTS], 0).astype(int), int(0.09 * stature), 255, -1)
    return mask


def paste(picture: Picture, cover: Picture, mask: Mask) -> Picture:
    alpha = cv2.blur(mask, (3, 3)).astype(np.float32) / 255
    return cv2.blendLinear(cover, picture, alpha, 1 - alpha)


def random_patch(photo: Picture, size: tuple[int, int], rng: np.random.Generator, least: float = 0.3) -> Picture:
    scale = min(photo.shape[0] / size[0], photo.shape[1] / size[1]) * rng.uniform(least, 1)
    height, width = (max(int(side * scale), 1) for side in size)
    top, left = rng.integers(photo.shape[0] - height + 1), rng.integers(photo.shape[1] - width + 1)
    return cv2.resize(photo[top : top + height, left : left + width], size[::-1])


def photometric(picture: Picture, rng: np.random.Generator) -> Picture:
    """Another camera's colour, exposure, focus, shake and noise."""
    saturation = 0.0 if rng.random() < 0.06 else rng.uniform(0.6, 1.3)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    gain = rng.uniform(0.7, 1.25) * rng.uniform(0.92, 1.08, (3, 1))
    picture = cv2.transform(picture, np.c_[gain * mix, np.full(3, rng.uniform(-15, 20))])
    if rng.random() < 0.2:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.6))
    elif rng.random() < 0.1:
        streak, end = np.zeros((9, 9), np.float32), rng.integers(-4, 5, 2)
        cv2.line(streak, 4 - end, 4 + end, 1)
        picture = cv2.filter2D(picture, -1, streak / streak.sum())
    if rng.random() < 0.15:
        grain = rng.integers(0, 256, picture.shape, np.uint8)
        picture = cv2.addWeighted(picture, 1, grain, strength := rng.uniform(0.03, 0.11), -127.5 * strength)
    return picture

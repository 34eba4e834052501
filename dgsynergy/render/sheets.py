"""Stick figures on views, and contact sheets."""

from pathlib import Path

import cv2
import numpy as np
from einops import rearrange
from jaxtyping import Float
from PIL import Image

from dgsynergy.body.joints import KEYPOINTS, LIMBS
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.images import Picture

_COLOURS = [{"l": (40, 230, 60), "r": (255, 60, 40), "n": (255, 255, 255)}[name[0]] for name in KEYPOINTS]


def draw_skeleton(
    picture: Picture, points: Float[np.ndarray, "17 2"], box: Float[np.ndarray, "4"] | None = None
) -> None:
    """In view coordinates, leaving out NaN: the left side green, the right red."""
    height, width = picture.shape[:2]

    def in_pixels(places: np.ndarray) -> np.ndarray:
        return ((np.nan_to_num(places).clip(-50, 50) * height + [width, height]) / 2).astype(int)

    pixels, shown = in_pixels(points), np.isfinite(points[:, 0])
    if box is not None:
        cv2.rectangle(picture, in_pixels(box[:2]), in_pixels(box[2:]), (255, 255, 0))
    for a, b in LIMBS:
        if shown[a] and shown[b]:
            cv2.line(picture, pixels[a], pixels[b], _COLOURS[b], 1, cv2.LINE_AA)
    for k in np.flatnonzero(shown):
        cv2.circle(picture, pixels[k], 2, _COLOURS[k], -1)


def write_sheet(path: Path, pictures: list[Picture], columns: int = 8) -> None:
    columns = min(columns, len(pictures))
    padded = pictures + [np.zeros_like(pictures[0])] * (-len(pictures) % columns)
    sheet = rearrange(np.stack(padded), "(rows columns) h w c -> (rows h) (columns w) c", columns=columns)
    with atomic_write(path) as file:
        Image.fromarray(sheet).save(file, "PNG")

"""Whom a photo's avatar is of, and the mask that a user brings."""

import operator
import os

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike
from PIL import Image

from dgsynergy.errors import ImageError
from dgsynergy.io.images import ImageSource, Photo, read_levels, read_opacity

LEAST_CLEARED = 0.1  # of the person's box


def cut_out(image: ImageSource, boxes: Float[np.ndarray, "people 4"]) -> UInt8[np.ndarray, "h w"] | None:
    """The photo's alpha channel, if it outlines one person. A screenshot's rounded corners do not, nor does a group."""
    if len(boxes) != 1 or (opacity := read_opacity(image)) is None:
        return None
    return opacity if _covered(opacity, boxes)[0] < (1 - LEAST_CLEARED) * _areas(boxes)[0] else None


def user_mask(mask: ImageSource | ArrayLike, photo: Photo) -> UInt8[np.ndarray, "h w"]:
    """At the photo's size. The person is where it is opaque, or if all of it is, where it is light."""
    name = str(mask) if isinstance(mask, str | os.PathLike) else "mask"
    levels = read_levels(mask) if isinstance(mask, str | os.PathLike | Image.Image) else np.asarray(mask).squeeze()
    levels = levels.max(-1) if levels.ndim == 3 and levels.shape[2] == 3 else levels
    if levels.ndim != 2 or levels.dtype.kind not in "buif" or not levels.size:
        raise ImageError(f"{name} must be a picture, or numbers of shape (height, width), not {levels.shape}")
    if abs(levels.shape[1] * photo.size[0] / (levels.shape[0] * photo.size[1]) - 1) > 0.01:
        sizes = (f"{width}x{height}" for height, width in (levels.shape, photo.size))
        raise ImageError("{}: it is {}, and the upright photo is {}".format(name, *sizes))
    if not (np.isfinite(levels).all() and levels.min() >= 0):
        raise ImageError(f"{name}: its values must be finite and not negative")
    if not levels.any():
        raise ImageError(f"{name}: it marks nobody. The person must be light on a black ground")
    scaled = (levels * np.float32(255 / levels.max())).round().astype(np.uint8)  # tools write 1, or 255, or a colour
    if np.count_nonzero(scaled > 0.85 * 255) < 0.6 * np.count_nonzero(scaled > 0.1 * 255):
        raise ImageError(f"{name}: it holds several shades or labels. Give one person, in one shade on black")
    return cv2.resize(scaled, photo.size[::-1])


def chosen_row(boxes: Float[np.ndarray, "people 4"], person: int | None, mask: np.ndarray | None, name: object) -> int:
    """By default the largest person, or with a mask the one whose box fits it best."""
    if not len(boxes):
        raise ImageError(f"{name}: there is nobody in it")
    if person is not None:
        if not 0 <= operator.index(person) < len(boxes):
            raise ImageError(f"{name}: there is no person {person}: it holds {len(boxes)}, counted from 0")
        return int(person)
    return int((_areas(boxes) if mask is None else _covered(mask, boxes) ** 2 / _areas(boxes)).argmax())


def _areas(boxes: Float[np.ndarray, "people 4"]) -> Float[np.ndarray, " people"]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(1)


def _covered(mask: UInt8[np.ndarray, "h w"], boxes: Float[np.ndarray, "people 4"]) -> Float[np.ndarray, " people"]:
    parts = (mask[top:bottom, left:right] for left, top, right, bottom in boxes.clip(0).round().astype(int))
    return np.array([np.count_nonzero(part > 127) for part in parts], float)

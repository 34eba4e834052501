"""Boxes around people, from an object detector."""

import cv2
import numpy as np
import torch
from jaxtyping import Float

from dgsynergy.io.images import Photo
from dgsynergy.runtime import Graph

AREA = 640 * 480  # every picture is scaled to about this many pixels
ASPECT_STEP = 4 / 3
THRESHOLD = 0.7


def detect_people(detect: Graph, photo: Photo) -> tuple[Float[np.ndarray, "n 4"], Float[np.ndarray, " n"]]:
    """Boxes as xyxy and their scores, best first."""
    height, width = photo.size
    # Each input shape costs memory for its own kernels, so pictures are stretched a little to one of a few.
    aspect = ASPECT_STEP ** np.clip(np.round(np.log(width / height) / np.log(ASPECT_STEP)), -6, 6)
    size = [32 * round((AREA * ratio) ** 0.5 / 32) for ratio in (aspect, 1 / aspect)]
    step = (height * width / AREA) ** 0.5
    small = cv2.resize(photo.reduced(step), size, interpolation=cv2.INTER_AREA if step > 1 else cv2.INTER_LINEAR)
    scores, found = (values[0].cpu().numpy() for values in detect(torch.from_numpy(small)[None]))
    centres, sides = found[:, :2], found[:, 2:]
    boxes = np.c_[centres - sides / 2, centres + sides / 2].clip(0, 1) * [width, height, width, height]
    order = np.argsort(-scores, kind="stable")
    order = order[((scores > THRESHOLD) & ((boxes[:, 2:] - boxes[:, :2]).min(1) >= 2))[order]]
    return boxes[order], scores[order]

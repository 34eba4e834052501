"""Each person's colour, in overlays, exports and the viewer alike."""

import colorsys
from collections.abc import Iterable

import numpy as np
from jaxtyping import UInt8


def person_colours(ids: Iterable[int]) -> UInt8[np.ndarray, "people 3"]:
    """Hues a golden angle apart, so that any number of neighbours differ."""
    colours = [colorsys.hsv_to_rgb((0.58 + 0.382 * person) % 1, 0.45, 1) for person in ids]
    return (255 * np.array(colours)).astype(np.uint8).reshape(-1, 3)

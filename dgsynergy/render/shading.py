"""Diffuse light on what the rasteriser saw."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8

from dgsynergy.render.raster import Surfaces


@dataclass(frozen=True)
class Light:
    towards: tuple[float, float, float]  # from the surface to the light, in the camera frame
    colour: tuple[float, float, float]


STUDIO = (Light((-0.3, -0.5, -0.8), (0.6, 0.6, 0.6)), Light((0.7, 0.1, -0.5), (0.2, 0.2, 0.2)))


def shade(
    surfaces: Surfaces,
    background: UInt8[np.ndarray, "h w 3"],
    lights: tuple[Light, ...] = STUDIO,
    ambient: float = 0.32,
    exposure: Float[np.ndarray, "h w"] | None = None,
) -> UInt8[np.ndarray, "h w 3"]:
    """`exposure` scales the light at each pixel, which is how shadows enter."""
    mask = surfaces.mask
    directions = np.array([light.towards for light in lights], np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    facing = (surfaces.normals[mask] @ directions.T).clip(0)
    light = ambient + facing @ np.array([light.colour for light in lights], np.float32)
    if exposure is not None:
        light *= exposure[mask, None]
    picture = background.copy()
    picture[mask] = (surfaces.albedo[mask] * light).clip(0, 255)
    return picture

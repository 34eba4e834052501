"""Meshes drawn over their photo, and seen from the side."""

from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from dgsynergy.camera import pinhole
from dgsynergy.render.colours import person_colours
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.render.shading import shade

Picture = UInt8[np.ndarray, "h w 3"]
OPACITY = 0.85
SIDE_VIEW_PITCH = 0.25  # radians; from a little above, people who stand abreast stay apart


def draw_over(
    picture: Picture,
    vertices: Float[np.ndarray, "people V 3"],
    faces: Int[np.ndarray, "F 3"],
    intrinsics: np.ndarray,
    ids: Iterable[int] = (0,),
) -> Picture:
    """All people share one depth buffer, so nearer ones hide farther ones."""
    meshes = [
        Mesh(points, faces, np.append(colour, np.uint8(255)).reshape(1, 1, 4))
        for points, colour in zip(vertices, person_colours(ids), strict=True)
    ]
    drawn = shade(rasterise(meshes, intrinsics, picture.shape[:2]), picture)
    return cv2.addWeighted(drawn, OPACITY, picture, 1 - OPACITY, 0)


def side_view(
    vertices: Float[np.ndarray, "people V 3"], faces: Int[np.ndarray, "F 3"], size: tuple[int, int], ids: Iterable[int]
) -> Picture:
    """The scene from the camera's right: the camera is off to the left."""
    backdrop = np.full((*size, 3), 40, np.uint8)
    if not len(vertices):
        return backdrop
    cos, sin = np.cos(SIDE_VIEW_PITCH), np.sin(SIDE_VIEW_PITCH)
    turned = vertices @ np.array([[0, 0, 1], [sin, cos, 0], [-cos, sin, 0]]).T
    low, high = turned.min((0, 1)), turned.max((0, 1))
    distance = 4 * (high - low).max()
    focal = 0.92 * distance * (size[::-1] / (high - low)[:2]).min()
    placed = turned - [*(low + high)[:2] / 2, low[2] - distance]
    return draw_over(backdrop, placed, faces, pinhole(focal, size[1], size[0]), ids)


def overlay(
    picture: Picture,
    vertices: Float[np.ndarray, "people V 3"],
    faces: Int[np.ndarray, "F 3"],
    intrinsics: np.ndarray,
    ids: Iterable[int] = (0,),
) -> Picture:
    height, width = picture.shape[:2]
    return np.hstack(
        [
            draw_over(picture, vertices, faces, intrinsics, ids),
            side_view(vertices, faces, (height, min(height, width)), ids),
        ]
    )

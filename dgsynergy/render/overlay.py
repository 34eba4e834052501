"""Meshes drawn over their photo, and seen from the side."""

import colorsys

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

from dgsynergy.camera import pinhole
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.render.shading import shade

Picture = UInt8[np.ndarray, "h w 3"]
OPACITY = 0.85
SIDE_VIEW_PITCH = 0.25  # radians; from a little above, people who stand abreast stay apart


def person_colour(index: int) -> UInt8[np.ndarray, "3"]:
    """Hues a golden angle apart, so that any number of neighbours differ."""
    return (255 * np.array(colorsys.hsv_to_rgb((0.58 + 0.382 * index) % 1, 0.45, 1))).astype(np.uint8)


def draw_over(
    picture: Picture, vertices: Float[np.ndarray, "people V 3"], faces: Int[np.ndarray, "F 3"], intrinsics: np.ndarray
) -> Picture:
    """All people share one depth buffer, so nearer ones hide farther ones."""
    meshes = [
        Mesh(points, faces, np.append(person_colour(k), np.uint8(255)).reshape(1, 1, 4), owner=k)
        for k, points in enumerate(vertices)
    ]
    drawn = shade(rasterise(meshes, intrinsics, picture.shape[:2]), picture)
    return cv2.addWeighted(drawn, OPACITY, picture, 1 - OPACITY, 0)


def side_view(
    vertices: Float[np.ndarray, "people V 3"], faces: Int[np.ndarray, "F 3"], size: tuple[int, int]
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
    return draw_over(backdrop, placed, faces, pinhole(focal, size[1], size[0]))


def overlay(
    picture: Picture, vertices: Float[np.ndarray, "people V 3"], faces: Int[np.ndarray, "F 3"], intrinsics: np.ndarray
) -> Picture:
    height, width = picture.shape[:2]
    return np.hstack(
        [draw_over(picture, vertices, faces, intrinsics), side_view(vertices, faces, (height, min(height, width)))]
    )

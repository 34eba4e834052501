"""A view is a virtual camera that turns to face one box and zooms in on it.

The network therefore sees every person on its optical axis, wherever they stand in the photo.
*View coordinates* have their origin at the view's centre, x right and y down, and run from -1 to 1 over its height.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dgsynergy.camera import apply_homography, pinhole, project
from dgsynergy.io.images import Photo
from dgsynergy.people.boxes import bounds, box_overlaps

MARGIN = 1.2
PADDING_COLOUR = (124, 116, 104)  # ImageNet's mean, which the backbone reads as zero

# A box with rounded corners: people rarely fill the corners, so its bounds stay tight when the view rolls.
_angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_OUTLINE = np.stack([np.cos(_angles), np.sin(_angles)], -1)
_OUTLINE /= np.linalg.norm(_OUTLINE, ord=3, axis=-1, keepdims=True)


def _outline(boxes: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "... 16 2"]:
    low, high = boxes[..., None, :2], boxes[..., None, 2:]
    return (low + high) / 2 + (high - low) / 2 * _OUTLINE


@dataclass(frozen=True)
class View:
    R_view_camera: Float[np.ndarray, "3 3"]
    focal: float  # in view coordinates
    intrinsics: Float[np.ndarray, "3 3"]  # of the photo
    size: tuple[int, int]  # height and width in pixels

    @classmethod
    def facing(
        cls,
        box: Float[np.ndarray, "4"],
        intrinsics: Float[np.ndarray, "3 3"],
        size: tuple[int, int],
        *,
        roll: float = 0.0,
        margin: float = MARGIN,
    ) -> "View":
        to_ray = np.linalg.inv(intrinsics)
        rays = np.c_[_outline(box), np.ones(len(_OUTLINE))] @ to_ray.T
        forward = (rays / np.linalg.norm(rays, axis=-1, keepdims=True)).mean(0)
        forward /= np.linalg.norm(forward)
        right = np.array([forward[2], 0, -forward[0]]) / np.hypot(forward[0], forward[2])
        cos, sin = np.cos(roll), np.sin(roll)
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ [right, np.cross(forward, right), forward]
        reach = np.abs(project(rays, rotation)).max(0)
        return cls(rotation, 1 / (margin * max(reach[1], reach[0] * size[0] / size[1])), intrinsics, size)

    @classmethod
    def whole(cls, photo_size: tuple[int, int], intrinsics: Float[np.ndarray, "3 3"], size: tuple[int, int]) -> "View":
        return cls.facing(np.array([0, 0, *photo_size[::-1]]), intrinsics, size, margin=1)

    @cached_property
    def homography(self) -> Float[np.ndarray, "3 3"]:
        """From the photo's pixels to view coordinates."""
        return np.diag([self.focal, self.focal, 1]) @ self.R_view_camera @ np.linalg.inv(self.intrinsics)

    def from_photo(self, points: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "... 2"]:
        return apply_homography(points, self.homography)

    def to_photo(self, points: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "... 2"]:
        return apply_homography(points, np.linalg.inv(self.homography))

    def boxes_from_photo(self, boxes: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "... 4"]:
        return bounds(self.from_photo(_outline(boxes)))

    def contains(self, points: Float[np.ndarray, "... 2"]) -> np.ndarray:
        return (np.abs(points) < [self.size[1] / self.size[0], 1]).all(-1)

    def sample(self, grid: np.ndarray, points: Float[np.ndarray, "... 2"]) -> np.ndarray:
        """The nearest cells of a grid that covers the view."""
        rows, columns = grid.shape[:2]
        x, y = np.moveaxis(((points * rows + [columns, rows]) / 2).clip(0, [columns - 1, rows - 1]).astype(int), -1, 0)
        return grid[y, x]

    def picture(self, source: Photo) -> UInt8[np.ndarray, "h w 3"]:
        height, width = self.size
        to_photo = np.linalg.inv(pinhole(height / 2, width, height) @ self.homography)
        corners = apply_homography(np.array([[0.0, 0], [width, 0], [0, height], [width, height]]), to_photo)
        photo = source.reduced(float(np.linalg.norm(corners[2] - corners[0])) / height)
        factor = round(max(source.size) / max(photo.shape[:2]))
        to_photo, corners = np.diag([1, 1, factor]) @ to_photo / factor, corners / factor
        extent = np.array(photo.shape[1::-1])
        low = np.floor(corners.min(0) - 1).clip(0, extent - 1).astype(int)
        high = np.ceil(corners.max(0) + 1).clip(low + 1, extent).astype(int)
        region = photo[low[1] : high[1], low[0] : high[0]]
        # Bilinear sampling aliases when it skips pixels, so average them first.
        step = np.linalg.norm(corners[2] - corners[0]) / height
        if step > 1.5:
            smaller = np.maximum((high - low) / step, 1).round().astype(int)
            region = cv2.resize(region, smaller, interpolation=cv2.INTER_AREA)
        scale = np.array(region.shape[1::-1]) / (high - low)
        to_region = np.eye(3)
        to_region[:2] = np.c_[np.diag(scale), -low * scale - 0.5]  # OpenCV puts pixel centres on integers
        matrix = to_region @ to_photo @ np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(region, matrix, (width, height), flags=flags, borderValue=PADDING_COLOUR)


def people_in_view(boxes: Float[np.ndarray, "people 4"], subject: int, most: int) -> list[int]:
    """The view's own person, then the neighbours who overlap them most."""
    overlaps = box_overlaps(boxes[[subject]], boxes)[0]
    nearest = np.argsort(-overlaps, kind="stable")[:most]
    return [subject, *(int(k) for k in nearest if k != subject and overlaps[k] > 0.02)][:most]

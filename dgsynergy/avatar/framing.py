"""Between a photo's camera and the cube.

Each point slides across to where its ray meets the person's own distance. The photo is then an orthographic front
view, whatever its lens.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.avatar.views import cube
from dgsynergy.io.images import Photo
from dgsynergy.network.layers import cell_centres
from dgsynergy.recovery.views import View

NEAREST = 0.4  # of the distance: limbs that reach for the camera would slide without bound


@dataclass(frozen=True)
class Framing:
    R_view_camera: Float[np.ndarray, "3 3"]
    distance: float
    half: float = 1  # of the cube's side, in metres

    @classmethod
    def around(cls, vertices: Float[Tensor, "V 3"]) -> "Framing":
        centre = cube(*vertices.aminmax(dim=0))[0].cpu().double().numpy()
        for _ in range(3):  # sliding moves the centre a little
            distance = float(np.linalg.norm(centre))
            right = np.array([centre[2], 0, -centre[0]]) / np.hypot(centre[0], centre[2])
            framing = cls(np.array([right, np.cross(centre / distance, right), centre / distance]), distance)
            middle, half = cube(*framing.to_cube(vertices).aminmax(dim=0))
            centre = framing.to_camera(middle).cpu().double().numpy()
        return cls(framing.R_view_camera, distance, float(half))

    def _slide(self, depth: Tensor) -> Tensor:
        across = (depth / self.distance).clamp(min=NEAREST)
        return torch.cat([across, across, torch.ones_like(depth)], -1)

    def to_cube(self, points: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3"]:
        points = points @ points.new_tensor(self.R_view_camera).T
        return (points / self._slide(points[..., 2:]) - points.new_tensor([0, 0, self.distance])) / self.half

    def to_camera(self, points: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3"]:
        points = self.half * points + points.new_tensor([0, 0, self.distance])
        return points * self._slide(points[..., 2:]) @ points.new_tensor(self.R_view_camera)

    def view(self, photo: Photo, side: int) -> View:
        return View(self.R_view_camera, self.distance / self.half, photo.intrinsics, (side, side))

    def pixels(self, photo: Photo, side: int) -> Float[np.ndarray, "side side 2"]:
        """Where each pixel of the front view lies in the photo."""
        return (
            self.view(photo, side)
            .to_photo(cell_centres(side, side, torch.device("cpu")).numpy())
            .reshape(side, side, 2)
        )


def resampled(grid: Float[np.ndarray, "h w"], at: Float[np.ndarray, "side side 2"]) -> Float[np.ndarray, "side side"]:
    """Bilinear, and zero outside the grid. The top-left cell's centre is at (0.5, 0.5)."""
    return cv2.remap(grid.astype(np.float32), (at - 0.5).clip(-9, 3e4).astype(np.float32), None, cv2.INTER_LINEAR)

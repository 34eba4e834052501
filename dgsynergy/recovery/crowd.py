"""The people of one photo on their way through the network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.io.images import Photo
from dgsynergy.network.discriminative import Features
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.prompts import Prompts
from dgsynergy.recovery.views import View, people_in_view


class Sighting(NamedTuple):
    """What the first pass saw in one view. Tensors have no leading axis."""

    picture: Float[Tensor, "3 h w"]
    features: Features
    heatmaps: Heatmaps | None  # None where the caller supplied the keypoints


@dataclass(frozen=True)
class Crowd:
    photo: Photo
    boxes: Float[np.ndarray, "people 4"]
    scores: Float[np.ndarray, " people"]
    keypoints: Float[np.ndarray, "people 17 3"]  # in the photo's pixels
    visibility: Float[np.ndarray, "people 17"]
    views: list[View]
    seen: list[Sighting]

    def __len__(self) -> int:
        return len(self.views)

    def only(self, rows: list[int]) -> "Crowd":
        arrays = self.boxes[rows], self.scores[rows], self.keypoints[rows], self.visibility[rows]
        return Crowd(self.photo, *arrays, [self.views[k] for k in rows], [self.seen[k] for k in rows])

    def prompts(self, subject: int, slots: int) -> Prompts:
        """One view's people, without the leading axis. Spare slots repeat the last person."""
        view, people = self.views[subject], people_in_view(self.boxes, subject, slots)
        rows = np.array(people)[np.arange(slots).clip(max=len(people) - 1)]
        keypoints = self.keypoints[rows]
        keypoints[..., :2] = view.from_photo(keypoints[..., :2]).clip(-10, 10)
        keypoints[1:, :, 2] *= view.contains(keypoints[1:, :, :2])
        return Prompts(
            torch.from_numpy(view.boxes_from_photo(self.boxes[rows]).clip(-10, 10)).float(),
            torch.from_numpy(keypoints).float(),
            torch.arange(slots) < len(people),
            torch.tensor(view.focal, dtype=torch.float32),
        )

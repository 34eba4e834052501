"""The people of one photo on their way through the network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from dgsynergy.io.images import Photo
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.features import Features
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.prompts import Prompts
from dgsynergy.recovery.views import View, people_in_view


class Sighting(NamedTuple):
    """What the first pass saw in one view. Tensors have no leading axis."""

    view: View
    picture: Float[Tensor, "3 h w"]
    features: Features
    heatmaps: Heatmaps | None  # None where the network has no 2D head


class Group(NamedTuple):
    """The people who share a pass of the network, in the first one's view."""

    rows: list[int]
    answered: int  # the rest are neighbours, whom their own passes answer


@dataclass(frozen=True)
class Crowd:
    photo: Photo
    boxes: Float[np.ndarray, "people 4"]
    scores: Float[np.ndarray, " people"]
    keypoints: Float[np.ndarray, "people points 3"]  # 17 or 133, in the photo's pixels
    visibility: Float[np.ndarray, "people 17"]
    supplied: Bool[np.ndarray, " people"]  # the keypoints are not the 2D head's
    seen: list[Sighting]

    def __len__(self) -> int:
        return len(self.seen)

    def only(self, rows: list[int]) -> "Crowd":
        arrays = self.boxes[rows], self.scores[rows], self.keypoints[rows], self.visibility[rows], self.supplied[rows]
        return Crowd(self.photo, *arrays, [self.seen[k] for k in rows])

    def groups(self, config: NetworkConfig) -> list[Group]:
        if not config.whole_image:
            return [Group(people_in_view(self.boxes, k, config.people), 1) for k in range(len(self))]
        everyone = list(range(len(self)))
        return [Group(rows := everyone[k : k + config.people], len(rows)) for k in everyone[:: config.people]]

    def keypoints_in_view(self, rows: list[int] | np.ndarray) -> Float[np.ndarray, "rows points 3"]:
        keypoints = self.keypoints[rows]
        keypoints[..., :2] = self.seen[rows[0]].view.from_photo(keypoints[..., :2]).clip(-10, 10)
        return keypoints

    def prompts(self, group: Group, slots: int) -> Prompts:
        """One view's people, without the leading axis. Spare slots repeat the last person."""
        view, rows = self.seen[group.rows[0]].view, np.array(group.rows)[np.arange(slots).clip(max=len(group.rows) - 1)]
        keypoints = self.keypoints_in_view(rows)[:, :17]
        keypoints[group.answered :, :, 2] *= view.contains(keypoints[group.answered :, :, :2])
        return Prompts(
            torch.from_numpy(view.boxes_from_photo(self.boxes[rows]).clip(-10, 10)).float(),
            torch.from_numpy(keypoints).float(),
            torch.arange(slots) < len(group.rows),
            torch.tensor(view.focal, dtype=torch.float32),
        )

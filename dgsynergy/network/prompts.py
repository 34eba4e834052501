"""What tells the network whom to recover."""

from typing import NamedTuple

from jaxtyping import Bool, Float
from torch import Tensor


def usability(confidence: Tensor) -> Tensor:
    """1 for a keypoint whose position means something, fading to 0 for a guess."""
    return ((confidence - 0.05) / 0.2).clamp(0, 1)


class Prompts(NamedTuple):
    """In view coordinates. Views with fewer people than slots leave the rest absent."""

    boxes: Float[Tensor, "views people 4"]
    keypoints: Float[Tensor, "views people 17 3"]  # x, y and a confidence from 0 to 1
    present: Bool[Tensor, "views people"]
    focal: Float[Tensor, " views"]

    @property
    def points(self) -> Float[Tensor, "views people 17 2"]:
        return self.keypoints[..., :2]

    @property
    def confidence(self) -> Float[Tensor, "views people 17"]:
        return self.keypoints[..., 2] * self.present[..., None]

    @property
    def usable(self) -> Float[Tensor, "views people 17"]:
        return usability(self.confidence)

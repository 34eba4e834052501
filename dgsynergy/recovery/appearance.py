"""The colours of a person's parts, which tell people apart after they cross."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dgsynergy.network.keypoints import OWN
from dgsynergy.recovery.crowd import Crowd

# Lines between keypoints, four for each of the head, the trunk, the upper arms, the thighs and the shins.
_LINES = np.array(
    [
        [(0, 3), (0, 4), (3, 4), (1, 2)],
        [(5, 12), (6, 11), (5, 11), (6, 12)],
        [(5, 7), (6, 8)] * 2,
        [(11, 13), (12, 14)] * 2,
        [(13, 15), (14, 16)] * 2,
    ]
)
_ALONG = np.linspace(0.15, 0.85, 8)[:, None]
_IMPORTANCE = np.array([0.4, 2, 0.7, 1, 0.7])


class Appearance(NamedTuple):
    colours: Float[np.ndarray, "parts 3"]
    weights: Float[np.ndarray, " parts"]  # how much of each part was seen

    @classmethod
    def of(cls, crowd: Crowd, k: int) -> "Appearance":
        seen, keypoints = crowd.seen[k], crowd.keypoints_in_view([k])[0]
        starts, ends = (keypoints[_LINES[..., end], None] for end in (0, 1))
        points = (starts + _ALONG * (ends - starts)).reshape(len(_LINES), -1, 3)
        weights = seen.view.contains(points[..., :2]) * np.minimum(starts, ends)[..., 2].repeat(len(_ALONG), 1)[..., 0]
        if seen.heatmaps is not None:
            weights *= seen.view.sample(seen.heatmaps.kinds()[OWN].cpu().numpy(), points[..., :2]) ** 2
        colours = np.sqrt(seen.view.sample(seen.picture.permute(1, 2, 0).numpy(), points[..., :2]))
        return cls((colours * weights[..., None]).sum(1) / (weights.sum(1)[:, None] + 1e-9), weights.mean(1))

    def distance(self, other: "Appearance") -> float:
        """Over the parts that both show. Where they share little, it tends to a middling value."""
        weights = _IMPORTANCE * np.sqrt(np.minimum(self.weights, other.weights))
        change = self.colours - other.colours
        # Light and shade change a part's brightness more than its hue.
        apart = np.linalg.norm(change - 0.6 * change.mean(1, keepdims=True), axis=1)
        return float((weights @ apart + 0.3 * 0.07) / (weights.sum() + 0.3))

    def updated(self, other: "Appearance", share: float) -> "Appearance":
        old, new = (1 - share) * self.weights, share * other.weights
        return Appearance(
            self.colours + (new / (old + new + 1e-9))[:, None] * (other.colours - self.colours), old + new
        )

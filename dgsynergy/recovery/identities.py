"""Who is who from frame to frame, by place, motion, size and colours."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from dgsynergy.recovery.appearance import Appearance

MEMORY = 2.0  # seconds for which someone who is out of sight can return
STRANGER = 9.0  # the cost above which a body is someone new


class Sight(NamedTuple):
    """A body in one frame."""

    trunk: Float[np.ndarray, "2"]  # its middle, in pixels
    metre: float  # pixels, at its distance
    box: Float[np.ndarray, "4"]
    score: float
    appearance: Appearance


@dataclass
class Identity:
    id: int
    time: float  # when last seen
    last: Sight
    appearance: Appearance
    velocity: Float[np.ndarray, "2"] = field(default_factory=lambda: np.zeros(2))  # pixels a second
    watched: float = 0.0  # seconds

    def shift(self, time: float) -> Float[np.ndarray, "2"]:
        return self.velocity * (time - self.time)

    def cost(self, sight: Sight, time: float) -> float:
        """Roughly the negative logarithm of the chance that `sight` is this person."""
        gap = time - self.time
        reach = 0.12 + gap * (0.6 if self.watched > 0.3 else 1.8)  # metres
        miss = np.linalg.norm(sight.trunk - self.last.trunk - self.shift(time)) / self.last.metre
        growth = np.log(sight.metre / self.last.metre) / (0.15 + 0.1 * gap)
        colours = self.appearance.distance(sight.appearance) / 0.03
        return float(2 * np.log1p((miss / reach) ** 2 / 2) + 0.5 * np.log(reach / 0.12) + np.log1p(growth**2) + colours)

    def see(self, sight: Sight, time: float) -> None:
        gap = time - self.time
        self.watched += gap
        share = max(gap / self.watched, 1 - np.exp(-gap / 0.5))
        self.velocity = self.velocity + share * ((sight.trunk - self.last.trunk) / gap - self.velocity)
        self.appearance = self.appearance.updated(
            sight.appearance, max(min(gap / self.watched, 0.5), min(gap / 2, 0.1))
        )
        self.time, self.last = time, sight


class Identities:
    def __init__(self) -> None:
        self.known: list[Identity] = []
        self.count = 0

    def name(self, sights: list[Sight], time: float) -> list[int]:
        self.known = [identity for identity in self.known if time - identity.time <= MEMORY]
        costs = np.array([[identity.cost(sight, time) for identity in self.known] for sight in sights])
        costs = costs.reshape(len(sights), len(self.known)).clip(max=STRANGER)
        matches = {
            row: self.known[k] for row, k in zip(*linear_sum_assignment(costs), strict=True) if costs[row, k] < STRANGER
        }
        for row, sight in enumerate(sights):
            if row in matches:
                matches[row].see(sight, time)
            else:
                matches[row] = Identity(self.count, time, sight, sight.appearance)
                self.known.append(matches[row])
                self.count += 1
        return [matches[row].id for row in range(len(sights))]

"""Who is who from frame to frame, by place, motion, size and colours."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from dgsynergy.recovery.appearance import Appearance

MEMORY = 4.0  # seconds for which someone who is out of sight can return
STRANGER = 9.0  # the cost above which a body is someone new
SPEED, AGILITY = 1.2, 0.45  # metres a second: of a newcomer, and the change in a second
SWAY, CLEAR = 0.08, 0.08  # metres: what the filter cannot foresee, and the noise of a body in clear view


class Sight(NamedTuple):
    """A body in one frame."""

    trunk: Float[np.ndarray, "2"]  # its middle, in pixels
    metre: float  # pixels, at its distance
    box: Float[np.ndarray, "4"]
    score: float
    appearance: Appearance
    spread: float  # the network's expected error of its joints, in metres

    @property
    def noise(self) -> float:
        """Of the trunk's place, in metres. A sliver of a person misplaces it by far more than a whole one."""
        return CLEAR * max(self.spread / 0.07, 1) ** 2.5


class Identity:
    """A Kalman filter on the trunk's place and velocity in the picture. Its variances are in metres."""

    def __init__(self, number: int, sight: Sight, time: float) -> None:
        self.id, self.time, self.last, self.sightings = number, time, sight, 1
        self.appearance, self.metre, self.watched = sight.appearance, sight.metre, 0.0
        self.state, self.variance = np.stack([sight.trunk, np.zeros(2)]), np.diag([sight.noise**2, SPEED**2])

    @property
    def memory(self) -> float:
        """A glimpse is soon forgotten, or one false alarm after another would add up to a person."""
        return min(MEMORY, 0.15 + 8 * self.watched)

    def _expected(self, time: float) -> tuple[Float[np.ndarray, "2 2"], Float[np.ndarray, "2 2"]]:
        gap = time - self.time
        step, jolts = np.array([[1, gap], [0, 1]]), AGILITY**2 * np.array([[gap**3 / 3, gap**2 / 2], [gap**2 / 2, gap]])
        return step @ self.state, step @ self.variance @ step.T + jolts

    def shift(self, time: float) -> Float[np.ndarray, "2"]:
        return self.state[1] * (time - self.time)

    def cost(self, sight: Sight, time: float) -> float:
        """Roughly the negative logarithm of the chance that `sight` is this person, with heavy tails."""
        state, variance = self._expected(time)
        reach = np.sqrt(variance[0, 0] + sight.noise**2 + SWAY**2)
        miss = np.linalg.norm(sight.trunk - state[0]) / self.metre / reach
        growth = np.log(sight.metre / self.metre) / (0.1 + sight.noise + 0.05 * (time - self.time))
        colours = self.appearance.distance(sight.appearance) / 0.025
        return float(2.5 * np.log1p(miss**2 / 2) + 0.7 * np.log(reach / SWAY) + np.log1p(growth**2) + colours)

    def see(self, sight: Sight, time: float) -> None:
        state, variance = self._expected(time)
        gain = variance[:, :1] / (variance[0, 0] + sight.noise**2)
        self.state, self.variance = state + gain * (sight.trunk - state[0]), variance - gain * variance[0]
        self.sightings, self.watched = self.sightings + 1, self.watched + min(time - self.time, 0.1)
        share = max(1 / self.sightings, min((time - self.time) / 2, 0.1))
        self.appearance = self.appearance.updated(sight.appearance, share)
        self.metre *= (sight.metre / self.metre) ** min(max(share, 0.15) * (CLEAR / sight.noise) ** 2, 1)
        self.time, self.last = time, sight


class Identities:
    def __init__(self) -> None:
        self.known: list[Identity] = []
        self.count, self.previous = 0, -np.inf

    def name(self, sights: list[Sight], time: float) -> list[int]:
        self.known = [one for one in self.known if one.time == self.previous or time - one.time <= one.memory]
        self.previous = time
        costs = np.array([[identity.cost(sight, time) for identity in self.known] for sight in sights])
        costs = costs.reshape(len(sights), len(self.known)).clip(max=STRANGER)
        matches = {
            row: self.known[k] for row, k in zip(*linear_sum_assignment(costs), strict=True) if costs[row, k] < STRANGER
        }
        for row, sight in enumerate(sights):
            if row in matches:
                matches[row].see(sight, time)
            else:
                matches[row] = Identity(self.count, sight, time)
                self.known.append(matches[row])
                self.count += 1
        return [matches[row].id for row in range(len(sights))]

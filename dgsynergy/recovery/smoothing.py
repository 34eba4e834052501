"""Steady motion for one person. Each frame draws on the past and the future alike, so nothing lags."""

import numpy as np
import roma
import torch
from jaxtyping import Float, Int
from scipy.linalg import solveh_banded

from dgsynergy.body.joints import FIRST_CHILD, PARENTS
from dgsynergy.body.model import Body, blend
from dgsynergy.network.regressor import Estimate

# Seconds over which a value of typical certainty is averaged.
TURNS, SIDEWAYS, DISTANCE, EXPRESSION = 0.045, 0.07, 0.35, 0.04
TENSION = 1.0
TYPICAL_ERROR = 0.08  # metres


def smooth(
    times: Float[np.ndarray, " n"], values: Float[np.ndarray, "n k"], weights: Float[np.ndarray, " n"], seconds: float
) -> Float[np.ndarray, "n k"]:
    """The curve that weighs distance from `values` against acceleration. It bridges values of weight 0."""
    if len(times) < 3:
        return values
    steps = np.diff(times)
    before, after = steps[:-1], steps[1:]
    bend = np.stack([1 / before, -1 / before - 1 / after, 1 / after]) * seconds**2 * np.sqrt(2 / (before + after))
    # Where there is little to go by, speed has a cost too, or the curve would overshoot.
    slope = (TENSION * seconds / (1 + 15 * np.minimum(weights[:-1], weights[1:]))) ** 2 / steps
    weights = weights * np.median(steps)
    bands = np.zeros((3, len(times)))
    bands[0] = weights + np.r_[slope, 0] + np.r_[0, slope]
    bands[1, :-1] = -slope
    for a in range(3):
        for b in range(a, 3):
            bands[b - a, a : a + len(before)] += bend[a] * bend[b]
    return solveh_banded(bands, weights[:, None] * values, lower=True)


def _robustly(times: np.ndarray, values: np.ndarray, weights: np.ndarray, seconds: float, outlier: float) -> np.ndarray:
    """A frame with swapped limbs lies far off the curve, and then counts for little."""
    misses = np.square(values - smooth(times, values, weights, 1.5 * seconds)).sum(1)
    return smooth(times, values, weights / (1 + misses / outlier**2), seconds)


def _stature(body: Body, shape: torch.Tensor) -> np.ndarray:
    joints = blend(body.joint_template, body.joint_directions, shape)[..., :22, :]
    return (joints[..., 1:, :] - joints[..., list(PARENTS[1:22]), :]).norm(dim=-1).sum(-1).numpy()


def steady(body: Body, times: Float[np.ndarray, " n"], seen: Int[np.ndarray, " m"], estimate: Estimate) -> Estimate:
    """A body of one shape at each of `times`, from estimates at the indices `seen`, which include both ends."""

    def at_all_times(values: np.ndarray) -> np.ndarray:
        spread_out = np.zeros((len(times), *values.shape[1:]))
        spread_out[seen] = values
        return spread_out

    rotations, shape, pelvis, spread = (part.numpy() for part in estimate)
    certainty = at_all_times((TYPICAL_ERROR / spread.clip(0.03)) ** 2)
    overall = at_all_times((TYPICAL_ERROR / spread[:, :22].mean(1).clip(0.06)) ** 5)
    betas = np.average(shape[:, :10], 0, overall[seen])
    expression = smooth(times, at_all_times(shape[:, 10:]), at_all_times(np.ones(len(seen))), EXPRESSION)
    steady_shape = torch.from_numpy(np.c_[np.tile(betas, (len(times), 1)), expression]).float()

    # A larger body fills the same pixels from farther away.
    distance = pelvis[:, 2] * _stature(body, steady_shape[0]) / _stature(body, estimate.shape)
    distances = np.exp(_robustly(times, at_all_times(np.log(distance)[:, None]), overall, DISTANCE, 0.08))
    rays = _robustly(times, at_all_times(pelvis[:, :2] / pelvis[:, 2:]), overall, SIDEWAYS, 0.1 / np.median(distance))
    turns = torch.empty(len(times), len(FIRST_CHILD), 3, 3)
    for joint, child in enumerate(FIRST_CHILD):  # one at a time, because finding the nearest rotations takes memory
        matrices = _robustly(times, at_all_times(rotations[:, joint].reshape(-1, 9)), certainty[:, child], TURNS, 0.4)
        turns[:, joint] = roma.special_procrustes(torch.from_numpy(matrices).float().unflatten(-1, (3, 3)))
    # Where nobody saw the person, the error grows with the time to the nearest sighting.
    after = np.searchsorted(seen, np.arange(len(times)))
    unseen = np.minimum(times[seen[after]] - times, times - times[seen[after - 1]]).clip(0)
    return Estimate(
        turns,
        steady_shape,
        torch.from_numpy(np.c_[rays * distances, distances]).float(),
        torch.from_numpy(spread[after] + 0.3 * unseen[:, None].clip(max=2)).float(),
    )

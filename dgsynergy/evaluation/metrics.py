"""Errors of points against their truth."""

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.body.joints import OKS_SIGMAS


def aligned_errors(guess: Float[Tensor, "... n 3"], truth: Float[Tensor, "... n 3"]) -> Float[Tensor, "... n"]:
    """Distances after the best rotation, translation and scale."""
    rotation, shift, scale = roma.rigid_points_registration(guess, truth, compute_scaling=True)
    return (scale[..., None, None] * guess @ rotation.mT + shift[..., None, :] - truth).norm(dim=-1)


def joint_errors(guess: Float[Tensor, "people n 3"], truth: Float[Tensor, "people n 3"]) -> dict[str, np.ndarray]:
    """Per person, from joints that are already relative to the pelvis."""
    guess, truth = guess.double(), truth.double()
    return {"mpjpe_mm": mean_error(guess, truth), "pa_mpjpe_mm": 1000 * aligned_errors(guess, truth).mean(1).numpy()}


def mean_error(guess: Float[Tensor, "people n 3"], truth: Float[Tensor, "people n 3"]) -> Float[np.ndarray, " people"]:
    return 1000 * torch.linalg.norm(guess - truth, dim=-1).mean(1).numpy()


def similarity(
    truth: Float[np.ndarray, "n 17 2"], boxes: Float[np.ndarray, "n 4"], guesses: Float[np.ndarray, "m 17 2"]
) -> Float[np.ndarray, "n m"]:
    """COCO's OKS over the labelled keypoints, with the box's area as the scale."""
    area = (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(1)[:, None, None]
    squared = np.square(truth[:, None] - guesses).sum(-1)
    labelled = np.isfinite(truth[:, None, :, 0]).sum(-1).clip(1)
    return np.nansum(np.exp(-squared / (8 * area * np.square(OKS_SIGMAS))), -1) / labelled

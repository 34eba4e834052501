"""Losses over the entries that have labels."""

import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.network.layers import centred


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    weights = weights.to(values.dtype).expand_as(values)
    return (values * weights).sum() / weights.sum().clamp(min=1)


def depth_loss(depth: Float[Tensor, "... 17"], truth: Float[Tensor, "... 17"], located: Tensor) -> Tensor:
    """Mean absolute error in metres, whatever each person's overall distance."""
    weights = located * torch.isfinite(truth)
    return masked_mean(centred(depth - truth.nan_to_num(), weights).abs(), weights)

"""Constants on a tensor's device. `new_tensor` and indexing by a list would both wait for a GPU to finish its work."""

from collections.abc import Sequence

import torch
from torch import Tensor


def beside(like: Tensor, values: Sequence | Tensor) -> Tensor:
    return torch.as_tensor(values).to(like.device, non_blocking=True)


def pick(tensor: Tensor, axis: int, indices: Sequence[int]) -> Tensor:
    return tensor.index_select(axis, beside(tensor, indices))

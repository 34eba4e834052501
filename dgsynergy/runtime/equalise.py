"""Even out DINOv2's channels before rounding: a few are far larger than the rest, and would take the whole range.

Each input channel of a matrix is divided by a factor and its column multiplied by it, so the result stays the same.
"""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from dgsynergy.network.discriminative import DiscriminativeBranch

STRENGTH = 0.6  # 1 would move all of the unevenness into the matrices


@torch.no_grad()
def equalise(branch: DiscriminativeBranch, pictures: Tensor, boxes: Tensor) -> None:
    """`pictures` show which channels are large."""
    largest: dict[nn.Module, Tensor] = {}
    with ExitStack() as hooks:
        for layer in branch.blocks.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(
                    layer.register_forward_pre_hook(lambda own, x: largest.update({own: x[0].abs().amax((0, 1))}))
                )
        branch(pictures, boxes)

    def widen(*layers: nn.Linear) -> Tensor:
        factors = (largest[layers[0]] / largest[layers[0]].median()).clamp(min=1) ** STRENGTH
        for layer in layers:
            layer.weight *= factors
        return factors

    for block in branch.blocks:
        attention = block.attention
        for norm, readers in (
            (block.norm1, (attention.q_proj, attention.k_proj, attention.v_proj)),
            (block.norm2, (block.mlp.fc1,)),
        ):
            factors = widen(*readers)
            norm.weight /= factors
            norm.bias /= factors
        shrink = 1 / widen(block.mlp.fc2)
        block.mlp.fc2.register_forward_pre_hook(lambda _, x, shrink=shrink: x[0] * shrink)

"""Small layers and coordinate helpers that several modules share."""

import math

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

FREQUENCIES = 5


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def cell_centres(rows: int, columns: int, device: torch.device) -> Float[Tensor, "rows*columns 2"]:
    """Where the cells of a grid over the view lie, in view coordinates."""
    y, x = ((2 * torch.arange(n, device=device) + 1 - n) / rows for n in (rows, columns))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).flatten(0, 1)


def fourier(values: Float[Tensor, "... n"]) -> Float[Tensor, "... n*2*frequencies"]:
    phases = (values[..., None] * (math.pi / 2 * 2.0 ** torch.arange(FREQUENCIES, device=values.device))).flatten(-2)
    return torch.cat([phases.sin(), phases.cos()], -1)


def box_margins(points: Float[Tensor, "cells 2"], boxes: Float[Tensor, "... 4"]) -> Float[Tensor, "... cells 4"]:
    """How far each point lies inside each side of a box."""
    return torch.cat([points - boxes[..., None, :2], boxes[..., None, 2:] - points], -1)


def squared_distances(
    points: Float[Tensor, "... 2"], cells: Float[Tensor, "*views cells 2"]
) -> Float[Tensor, "... cells"]:
    return (points[..., :1] - cells[..., None, :, 0]).square() + (points[..., 1:] - cells[..., None, :, 1]).square()


def to_tokens(grid: Float[Tensor, "b c h w"]) -> Float[Tensor, "b h*w c"]:
    return rearrange(grid, "b c h w -> b (h w) c")


def to_grid(tokens: Float[Tensor, "b h*w c"], rows: int) -> Float[Tensor, "b c h w"]:
    return rearrange(tokens, "b (h w) c -> b c h w", h=rows)


class Attention(nn.Module):
    """Pre-norm multi-head attention. It returns the update, which the caller adds."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = max(width // 48, 1)
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.key_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.output = nn.Linear(width, width)

    def forward(
        self, tokens: Float[Tensor, "b n c"], context: Float[Tensor, "b m c"], bias: Tensor | None = None
    ) -> Float[Tensor, "b n c"]:
        query = rearrange(self.query(tokens), "b n (h c) -> b h n c", h=self.heads)
        key, value = rearrange(self.key_value(context), "b m (two h c) -> two b h m c", two=2, h=self.heads)
        # At these lengths, plain products train three times faster on a CPU than PyTorch's fused kernel.
        logits = (query * query.shape[-1] ** -0.5) @ key.mT
        if bias is not None:
            logits = logits + bias[:, None].to(logits.dtype)
        return self.output(rearrange(logits.softmax(-1) @ value, "b h n c -> b n (h c)"))


class FeedForward(nn.Sequential):
    """A residual MLP."""

    def __init__(self, width: int, expansion: int = 2) -> None:
        super().__init__(nn.LayerNorm(width), mlp(width, expansion * width, width))

    def forward(self, tokens: Float[Tensor, "... c"]) -> Float[Tensor, "... c"]:
        return tokens + super().forward(tokens)


def centred(values: Float[Tensor, "... n"], weights: Float[Tensor, "... n"]) -> Float[Tensor, "... n"]:
    return values - (values * weights).sum(-1, keepdim=True) / weights.sum(-1, keepdim=True).clamp(min=1e-3)

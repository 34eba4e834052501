"""The instance-aware head: each person's queries read the fused features near that person."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.body.joints import KEYPOINTS
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.features import Tokens
from dgsynergy.network.layers import (
    FREQUENCIES,
    Attention,
    FeedForward,
    box_margins,
    cell_centres,
    fourier,
    mlp,
    squared_distances,
)
from dgsynergy.network.prompts import Prompts

QUERIES = 1 + len(KEYPOINTS)  # a person has one of their own, and one for each keypoint
_SUMMARY = 16


class Evidence(NamedTuple):
    """What the picture says about each person beyond their 2D keypoints."""

    summary: Float[Tensor, "views people width"]
    depth: Float[Tensor, "views people 17"]  # metres, up to a shift

    @classmethod
    def of_depth(cls, depth: Float[Tensor, "views people 17"]) -> "Evidence":
        """Stands in where there is no picture. Zero depths say nothing."""
        return cls(torch.zeros_like(depth[..., :1]), depth)


def location_prior(prompts: Prompts, cells: Float[Tensor, "cells 2"]) -> Float[Tensor, "views people queries cells"]:
    """M_loc as a logarithm. A keypoint's query keeps near it, the more so the surer it is; the rest keep to the box."""
    inside = F.logsigmoid(20 * box_margins(cells, prompts.boxes)).sum(-1)[:, :, None].clamp(min=-8)
    spread = 0.09 + 0.2 * (1 - prompts.confidence[..., None])
    near = (-squared_distances(prompts.points, cells) / (2 * spread**2)).clamp(min=-10)
    usable = prompts.usable[..., None]
    person = inside + (0.1 + (usable * (near / 3).exp()).amax(2, keepdim=True)).log()
    return torch.cat([person, usable * near + (1 - usable) * person], 2)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.among_people, self.into_picture = Attention(width), Attention(width)
        self.feed_forward = FeedForward(width)

    def forward(self, queries: Tensor, kinship: Tensor, fused: Tokens, prior: Tensor) -> Tensor:
        queries = queries + self.among_people(queries, queries, kinship)
        return self.feed_forward(queries + self.into_picture(queries, fused, prior))


class InstanceHead(nn.Module):
    def __init__(self, config: NetworkConfig, grid: tuple[int, int]) -> None:
        super().__init__()
        width, self.grid = config.width, grid
        self.queries = nn.Parameter(0.5 * torch.randn(QUERIES, width))
        self.place = mlp(4 * FREQUENCIES + 1, width, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(config.query_blocks))
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _SUMMARY + 1))
        self.summarise = nn.Linear(QUERIES * _SUMMARY, config.regressor_width, bias=False)
        nn.init.zeros_(self.summarise.weight)  # the regressor starts from what it learned on keypoints alone

    def forward(self, fused: Tokens, prompts: Prompts) -> Evidence:
        people = prompts.present.shape[1]
        prior = location_prior(prompts, cell_centres(*self.grid, fused.device)).flatten(1, 2)
        joints = torch.cat([fourier(prompts.points) * prompts.usable[..., None], prompts.confidence[..., None]], -1)
        centres = F.pad(fourier((prompts.boxes[..., :2] + prompts.boxes[..., 2:]) / 2), (0, 1))
        queries = (self.queries + self.place(torch.cat([centres[:, :, None], joints], 2))).flatten(1, 2)
        queries = queries + prior.softmax(-1) @ fused

        owner = torch.arange(people, device=fused.device).repeat_interleave(QUERIES)
        others = torch.where(prompts.present[:, None, owner], -2.0, -1e4)
        kinship = torch.where(owner[:, None] == owner, 0.0, others)
        for block in self.blocks:
            queries = block(queries, kinship, fused, prior)
        read = self.read(queries).unflatten(1, (people, QUERIES))
        return Evidence(self.summarise(read[..., 1:].flatten(2)), 0.3 * read[:, :, 1:, 0].float())

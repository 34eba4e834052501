"""The 2D head: COCO keypoints and the mask of the person in a box, from the shared DINOv2 features."""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.body.joints import KEYPOINTS
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.layers import (
    FREQUENCIES,
    Attention,
    FeedForward,
    box_margins,
    cell_centres,
    fourier,
    mlp,
    squared_distances,
    to_grid,
    to_tokens,
)

PEAK_RADIUS = 0.11  # in view coordinates: the heat this near the peak counts as agreeing with it
DETAIL = 64
# What a cell shows: nobody, the view's own person, or someone who stands nearer or farther.
BACKGROUND, OWN, NEARER, FARTHER, SURFACES = range(5)


class Heatmaps(NamedTuple):
    logits: Float[Tensor, "views 17 cells"]
    cells: Float[Tensor, "views cells 2"]
    located: Float[Tensor, "views 17"]  # logit: the keypoint is in the picture and can be placed
    visible: Float[Tensor, "views 17"]  # logit
    depth: Float[Tensor, "views 17"]  # metres, up to a shift; it teaches the backbone depth
    surfaces: Float[Tensor, "views surfaces rows columns"]  # logits
    surface_depth: Float[Tensor, "views rows columns"]  # metres behind the own person's pelvis

    def keypoints(self) -> Float[Tensor, "views 17 3"]:
        """Expected positions with the peaks' confidences. A torn heatmap hedges, and so misleads the regressor less."""
        with torch.autocast(self.logits.device.type, enabled=False):
            expected = self.logits.softmax(-1) @ self.cells
        return torch.cat([expected, self.peaks()[..., 2:]], -1)

    def peaks(self) -> Float[Tensor, "views 17 3"]:
        """Positions in view coordinates, and confidences. Only the highest peak counts, so two peaks never blend."""
        heat = self.logits.softmax(-1)
        rows, columns = self.surface_depth.shape[-2:]
        # Only a window around the peak matters, which is a tenth of the work.
        best, reach = heat.argmax(-1, keepdim=True), math.ceil(PEAK_RADIUS * rows)
        steps = torch.arange(-reach, reach + 1, device=heat.device)
        y, x = best // columns + steps.repeat_interleave(len(steps)), best % columns + steps.repeat(len(steps))
        inside = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
        heat = heat.gather(-1, (y * columns + x) * inside) * inside
        cells = torch.stack([2 * x + 1 - columns, 2 * y + 1 - rows], -2) / rows
        points = cells[..., len(steps) ** 2 // 2, None]
        for _ in range(2):
            near = heat * torch.sigmoid(8 * (1 - (cells - points).square().sum(-2) / PEAK_RADIUS**2))
            mass = near.sum(-1, keepdim=True)
            points = (cells * (near / mass)[..., None, :]).sum(-1, keepdim=True)
        points = points[..., 0]
        return torch.cat([points, mass * self.located.sigmoid()[..., None]], -1)

    def kinds(self) -> Float[Tensor, "views surfaces rows columns"]:
        """The chance of each kind of surface. `OWN` is the person's mask."""
        return self.surfaces.softmax(-3)

    def near(self, points: Float[Tensor, "views 17 2"]) -> "Heatmaps":
        """The heatmaps given that each keypoint lies close to a point."""
        return self._replace(logits=self.logits - squared_distances(points, self.cells) / (2 * PEAK_RADIUS**2))

    def without(self, taken: Float[Tensor, "others 17 3"]) -> "Heatmaps":
        """One view's heatmaps, cooled where other people's confident keypoints lie."""
        near = taken[..., 2:] * torch.exp(-squared_distances(taken[..., :2], self.cells) / (2 * PEAK_RADIUS**2))
        return self._replace(logits=self.logits - 8 * near.amax(0))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.attention = Attention(width)
        self.feed_forward = FeedForward(width)

    def forward(self, tokens: Tensor, rows: int) -> Tensor:
        tokens = tokens + to_tokens(self.local(to_grid(tokens, rows)))
        return self.feed_forward(tokens + self.attention(tokens, tokens))


class KeypointHead(nn.Module):
    def __init__(self, config: NetworkConfig, channels: int) -> None:
        super().__init__()
        width, count = config.keypoint_width, len(KEYPOINTS)
        self.project = nn.Linear(channels, width)
        self.prompt = mlp(4 + 4 * FREQUENCIES, 64, width)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(config.keypoint_blocks))
        self.norm = nn.LayerNorm(width)
        self.upsample = nn.Sequential(nn.Conv2d(width, 4 * DETAIL, 1), nn.PixelShuffle(2), nn.GELU())
        self.heat = nn.Sequential(nn.Conv2d(DETAIL, 4 * count, 3, padding=1), nn.PixelShuffle(2))
        self.surfaces = nn.Conv2d(DETAIL, 4 * (SURFACES + 1), 3, padding=1, bias=False)
        nn.init.zeros_(self.surfaces.weight)
        self.identity = nn.Parameter(0.5 * torch.randn(count, width))
        self.describe = mlp(2 * width + 1, width, 3)

    def forward(self, features: Float[Tensor, "views c rows columns"], boxes: Float[Tensor, "views 4"]) -> Heatmaps:
        rows, columns = features.shape[2:]
        centres = cell_centres(rows, columns, boxes.device)
        prompt = [torch.tanh(6 * box_margins(centres, boxes)), fourier(centres).expand(len(boxes), -1, -1)]
        tokens = self.project(to_tokens(features)) + self.prompt(torch.cat(prompt, -1))
        for block in self.blocks:
            tokens = block(tokens, rows)
        tokens = self.norm(tokens)
        detail = self.upsample(to_grid(tokens, rows))
        logits = self.heat(detail).flatten(2).float()
        dense = nn.functional.pixel_shuffle(self.surfaces(detail), 2).float()

        heat = logits.detach().softmax(-1).unflatten(-1, (rows, 4, columns, 4)).sum((3, 5)).flatten(2)
        whole = tokens.mean(1, keepdim=True) + self.identity
        entropy = torch.special.entr(heat).sum(-1, keepdim=True)
        described = self.describe(torch.cat([heat @ tokens, whole, entropy], -1)).float()
        cells = cell_centres(4 * rows, 4 * columns, boxes.device).expand(len(boxes), -1, -1)
        located, visible, depth = described.unbind(-1)
        return Heatmaps(logits, cells, located, visible, depth, dense[:, :SURFACES], 0.2 * dense[:, SURFACES])

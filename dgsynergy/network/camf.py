"""Cross-attention multi-level fusion: symmetric exchange between the branches, then a chain of merging units."""

import torch
from torch import nn

from dgsynergy.network.features import Tokens
from dgsynergy.network.layers import Attention, cell_centres, to_grid, to_tokens


def _positions(width: int, branches: int, grid: tuple[int, int]) -> nn.Parameter:
    """The embeddings start as smooth waves, so that neighbouring cells begin alike."""
    waves = (cell_centres(*grid, torch.device("cpu")) @ (4 * torch.randn(2, width)) + 6 * torch.rand(width)).sin()
    return nn.Parameter(0.5 * waves.repeat(branches, 1, 1))


def _unit(inputs: int, width: int, kernel: int) -> nn.Module:
    conv = nn.Conv2d(inputs * width, width, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU())


class Concatenation(nn.Module):
    """What is left without CAMF: one merging unit."""

    def __init__(self, width: int, branches: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.rows, self.positions, self.unit = grid[0], _positions(width, branches, grid), _unit(branches, width, 3)

    def forward(self, *branches: Tokens) -> Tokens:
        joined = torch.cat([tokens + place for tokens, place in zip(branches, self.positions, strict=True)], -1)
        return to_tokens(self.unit(to_grid(joined, self.rows)))


class CAMF(nn.Module):
    def __init__(self, width: int, levels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.rows, self.positions = grid[0], _positions(width, 2, grid)
        self.to_discriminative = nn.ModuleList(Attention(width) for _ in range(levels))
        self.to_generative = nn.ModuleList(Attention(width) for _ in range(levels))
        self.units = nn.ModuleList(_unit(3, width, 1) if level else _unit(2, width, 3) for level in range(levels))

    def forward(self, seen: Tokens, imagined: Tokens) -> Tokens:
        seen, imagined = seen + self.positions[0], imagined + self.positions[1]
        fused: list[Tokens] = []
        for ask_generative, ask_discriminative, unit in zip(
            self.to_discriminative, self.to_generative, self.units, strict=True
        ):
            seen, imagined = seen + ask_generative(seen, imagined), imagined + ask_discriminative(imagined, seen)
            fused = [to_tokens(unit(to_grid(torch.cat([seen, imagined, *fused], -1), self.rows)))]
        return fused[0]

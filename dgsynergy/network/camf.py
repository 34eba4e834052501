"""Cross-attention multi-level fusion: symmetric exchange between the branches, then a chain of merging units."""

import torch
from torch import nn

from dgsynergy.network.dcfl import Tokens
from dgsynergy.network.layers import Attention, cell_centres, to_grid, to_tokens


class CAMF(nn.Module):
    def __init__(self, width: int, levels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.rows = grid[0]
        # The embeddings start as smooth waves, so that neighbouring cells begin alike.
        waves = (cell_centres(*grid, torch.device("cpu")) @ (4 * torch.randn(2, width)) + 6 * torch.rand(width)).sin()
        self.positions = nn.Parameter(0.5 * waves.repeat(2, 1, 1))
        self.to_discriminative = nn.ModuleList(Attention(width) for _ in range(levels))
        self.to_generative = nn.ModuleList(Attention(width) for _ in range(levels))
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d((3 if level else 2) * width, width, 1 if level else 3, padding="same", bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            )
            for level in range(levels)
        )

    def forward(self, seen: Tokens, imagined: Tokens) -> Tokens:
        seen, imagined = seen + self.positions[0], imagined + self.positions[1]
        fused: list[Tokens] = []
        for ask_generative, ask_discriminative, unit in zip(
            self.to_discriminative, self.to_generative, self.units, strict=True
        ):
            seen, imagined = seen + ask_generative(seen, imagined), imagined + ask_discriminative(imagined, seen)
            fused = [to_tokens(unit(to_grid(torch.cat([seen, imagined, *fused], -1), self.rows)))]
        return fused[0]

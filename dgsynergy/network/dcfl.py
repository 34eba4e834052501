"""Diverse-consistent feature learning: each branch borrows from the other's dictionary."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.network.features import Features, Tokens
from dgsynergy.network.layers import Attention, to_tokens


def fcc(x: Tokens, y: Tokens) -> Float[Tensor, ""]:
    """Feature cross-correlation: Pearson's, after removing each channel's spatial mean."""
    x, y = ((t.float() - t.float().mean(1, keepdim=True)).flatten(1) for t in (x, y))
    return F.cosine_similarity(x, y).mean()


def alignment_loss(discriminative: Tokens, generative: Tokens, fused: Tokens) -> Float[Tensor, ""]:
    """The anchor gets no gradient, or all three could collapse onto one pattern."""
    return 2 - fcc(discriminative, fused.detach()) - fcc(generative, fused.detach())


def _projection(channels: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(channels, width), nn.LayerNorm(width))


class Projections(nn.ModuleList):
    """What is left without DCFL: each branch at the common width."""

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__(_projection(count, width) for count in channels)

    def forward(self, *branches: Features) -> tuple[Tokens, ...]:
        return tuple(project(to_tokens(features.values)) for project, features in zip(self, branches, strict=True))


class Dictionary(nn.Module):
    """Learnable atoms. Each gathers the features that resemble it, where its branch's attention map points."""

    def __init__(self, channels: int, maps: int, width: int, atoms: int) -> None:
        super().__init__()
        self.project = _projection(channels, width)
        self.atoms = nn.Parameter(0.5 * torch.randn(atoms, width))
        self.guide = nn.Linear(maps, atoms, bias=False)

    def forward(self, features: Features) -> tuple[Tokens, Float[Tensor, "views atoms width"]]:
        tokens = self.project(to_tokens(features.values))
        affinity = tokens @ self.atoms.T * tokens.shape[-1] ** -0.5 + self.guide(to_tokens(features.attention))
        return tokens, self.atoms + affinity.mT.softmax(-1) @ tokens


class DCFL(nn.Module):
    def __init__(self, explicit: Dictionary, implicit: Dictionary, width: int) -> None:
        super().__init__()
        self.explicit, self.implicit = explicit, implicit
        self.borrow_implicit, self.borrow_explicit = Attention(width), Attention(width)

    def forward(self, discriminative: Features, generative: Features) -> tuple[Tokens, Tokens]:
        (seen, explicit), (imagined, implicit) = self.explicit(discriminative), self.implicit(generative)
        return seen + self.borrow_implicit(seen, implicit), imagined + self.borrow_explicit(imagined, explicit)

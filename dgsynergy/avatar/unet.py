"""LGM's asymmetric U-Net. It treats each view alone, but for self-attention over all of them in its coarse levels."""

from typing import NamedTuple

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from dgsynergy.avatar.config import AvatarConfig

_SKIP = 0.5**0.5


class Maps(NamedTuple):
    output: Float[Tensor, "batch views channels h w"]
    hidden: list[Tensor]  # of the middle block and each level on the way up, which the supervisor guides


class _Norm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # float32 copies of these maps would cost most of the time
            return F.group_norm(x, self.num_groups, self.weight.to(x.dtype), self.bias.to(x.dtype))


def _convolution(inputs: int, outputs: int, groups: int) -> nn.Sequential:
    return nn.Sequential(_Norm(groups, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, groups: int, attends: bool) -> None:
        super().__init__()
        self.residual = nn.Sequential(_convolution(inputs, width, groups), _convolution(width, width, groups))
        self.shortcut = nn.Conv2d(inputs, width, 1) if inputs != width else nn.Identity()
        self.heads = min(width // 32, 16) or 1 if attends else 0
        if attends:
            self.norm, self.project = _Norm(groups, width), nn.Linear(width, 3 * width, bias=False)
            self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor, views: int) -> Tensor:
        x = (self.shortcut(x) + self.residual(x)) * _SKIP
        if not self.heads:
            return x
        tokens = self.project(rearrange(self.norm(x), "(b v) c h w -> b (v h w) c", v=views))
        attended = F.scaled_dot_product_attention(*rearrange(tokens, "b n (k a c) -> k b a n c", k=3, a=self.heads))
        update = self.mix(attended.transpose(1, 2).flatten(2))
        return (x + rearrange(update, "b (v h w) c -> (b v) c h w", v=views, h=x.shape[2])) * _SKIP


class UNet(nn.Module):
    def __init__(self, config: AvatarConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        groups, levels, width = config.groups, len(config.down), config.down[0]
        self.enter = nn.Sequential(nn.PixelUnshuffle(config.patch), nn.Conv2d(inputs * config.patch**2, width, 3, 1, 1))
        self.down, self.halve, self.up, self.enlarge = (nn.ModuleList() for _ in range(4))
        skips = [width]
        for level, wanted in enumerate(config.down):
            attends, widths = level >= levels - config.attended, [width, *[wanted] * (config.layers - 1)]
            self.down.append(nn.ModuleList(_Block(given, wanted, groups, attends) for given in widths))
            width = wanted
            skips += [width] * (config.layers + (level < levels - 1))
            if level < levels - 1:
                self.halve.append(nn.Conv2d(width, width, 3, 2, 1))
        self.middle = nn.ModuleList(_Block(width, width, groups, attends) for attends in (True, False))
        for level, wanted in enumerate(config.up):
            widths = [given + skips.pop() for given in (width, *[wanted] * config.layers)]
            self.up.append(nn.ModuleList(_Block(given, wanted, groups, level < config.attended) for given in widths))
            width = wanted
            if level < len(config.up) - 1:
                self.enlarge.append(nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, 1, 1)))
        self.checkpointing = False  # recompute each block in the backward pass, to save memory
        self.leave = _convolution(width, outputs, groups)

    def forward(self, pictures: Float[Tensor, "batch views channels side side"]) -> Maps:
        views = pictures.shape[1]

        def run(block: nn.Module, x: Tensor) -> Tensor:
            return checkpoint(block, x, views, use_reentrant=False) if self.checkpointing else block(x, views)

        skips = [x := self.enter(pictures.flatten(0, 1))]
        for level, blocks in enumerate(self.down):
            skips += [x := run(block, x) for block in blocks]  # type: ignore[attr-defined]
            if level < len(self.halve):
                skips.append(x := self.halve[level](x))
        for block in self.middle:
            x = run(block, x)
        hidden = [x]
        for level, blocks in enumerate(self.up):
            for block in blocks:  # type: ignore[attr-defined]
                x = run(block, torch.cat([x, skips.pop()], 1))
            hidden.append(x)
            if level < len(self.enlarge):
                x = self.enlarge[level](x)
        return Maps(self.leave(x).unflatten(0, (-1, views)), hidden)

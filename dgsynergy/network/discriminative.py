"""The discriminative branch: a frozen DINOv2 with low-rank adapters."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from transformers import AutoModel

from dgsynergy.hub import DATA_ONLY, pretrained, release_file
from dgsynergy.network.config import PATCH, NetworkConfig
from dgsynergy.network.features import Features, normalise
from dgsynergy.network.layers import box_margins, cell_centres, to_grid


class Adapted(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.adapter_down = nn.Parameter(torch.randn(rank, base.in_features) * base.in_features**-0.5)
        self.adapter_up = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.base(tokens) + F.linear(F.linear(tokens, self.adapter_down), self.adapter_up)


class DiscriminativeBranch(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        dino = pretrained(AutoModel, config.backbone, attn_implementation="eager", **DATA_ONLY)
        dino.requires_grad_(False)
        self.embeddings = dino.embeddings
        self.blocks = dino.encoder.layer[: max(config.taps)]
        self.taps, self.patch_share = config.taps, config.patch_share
        self.checkpointing = False  # recompute each block in the backward pass, to save memory
        self.channels: int = len(config.taps) * dino.config.hidden_size
        self.maps: int = dino.config.num_attention_heads
        adapted = self.blocks[config.frozen_blocks :]
        for name, layer in list(adapted.named_modules()):
            if isinstance(layer, nn.Linear):
                adapted.set_submodule(name, Adapted(layer, config.adapter_rank))

    @torch.no_grad()
    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        """Fold the adapters into the backbone and cast its matrices once, so that no call pays for either."""
        for name, layer in list(self.named_modules()):
            if isinstance(layer, Adapted):
                layer.base.weight += layer.adapter_up @ layer.adapter_down
                self.set_submodule(name, layer.base)
        for layer in self.blocks.modules():
            if isinstance(layer, nn.Linear):
                layer.to(dtype)
        release_file(self)

    def forward(self, pictures: Float[Tensor, "views 3 h w"], boxes: Float[Tensor, "views 4"]) -> Features:
        """F_d, and M_e: where each head of the last block's class token attends. Both are zero far from the box."""
        rows, columns = (side // PATCH for side in pictures.shape[2:])
        outside = (-8 * box_margins(cell_centres(rows, columns, boxes.device), boxes)).logsumexp(-1)
        # Symmetric patches tie, and runtimes break ties differently, so the index decides.
        rank = (64 * outside).round() * rows * columns + torch.arange(rows * columns, device=boxes.device)
        kept = rank.topk(round(self.patch_share * rows * columns), largest=False).indices[..., None]

        def spread_out(values: Tensor) -> Tensor:
            blank = values.new_zeros(len(values), rows * columns, values.shape[-1])
            return to_grid(blank.scatter(1, kept.expand_as(values), values), rows)

        tokens, tapped, maps = self.embeddings(normalise(pictures)), [], []
        tokens = torch.cat([tokens[:, :1], tokens[:, 1:].take_along_dim(kept, 1)], 1)
        with self.blocks[-1].attention.register_forward_hook(lambda _, __, output: maps.append(output[1])):
            for depth, block in enumerate(self.blocks, 1):
                tokens = checkpoint(block, tokens, use_reentrant=False) if self.checkpointing else block(tokens)
                if depth in self.taps:
                    tapped.append(F.layer_norm(tokens[:, 1:], tokens.shape[-1:]))
        attention = maps[0][:, :, 0, 1:].detach()
        attention = attention / attention.amax(-1, keepdim=True).clamp(min=1e-6)
        return Features(spread_out(torch.cat(tapped, -1)), spread_out(attention.mT))

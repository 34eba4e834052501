"""timm's Muon, with matrices of one shape updated together. One at a time, they keep a GPU waiting."""

from collections import defaultdict
from typing import Any

import torch
from timm.optim import Muon
from timm.optim.muon import muon

_SETTINGS = "lr weight_decay momentum nesterov ns_steps ns_coefficients eps safety_factor adjust_lr_fn scale_eps"


class BatchedMuon(Muon):
    def __init__(self, groups: list[dict], weight_decay: float) -> None:
        super().__init__(groups, weight_decay=weight_decay, momentum=0.9, nesterov=True)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            alike = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None and self.state[matrix].get("use_muon"):  # timm's first step decides
                    alike[matrix.shape].append(matrix)
            for matrices in alike.values():
                self._update(matrices, group)
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, matrices: list, group: dict) -> None:
        momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
        stacks = [torch.stack(tensors) for tensors in (matrices, [matrix.grad for matrix in matrices], momenta)]
        # timm can treat a kernel's taps as separate matrices, so the stack goes in as one such kernel.
        kernels = ([stack.flatten(2).permute(1, 2, 0)] for stack in stacks)
        muon(
            *kernels, **{name: group[name] for name in _SETTINGS.split()}, conv_mode="batched", normalize_spatial=False
        )
        torch._foreach_copy_([*matrices, *momenta], [*stacks[0], *stacks[2]])
        for matrix in matrices:
            matrix.grad = None  # so that timm's step passes over it

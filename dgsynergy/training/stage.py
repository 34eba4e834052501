"""What all training stages share: which parts learn, the optimiser, and the checkpoints."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import lightning
import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.muon import BatchedMuon

CHECKPOINT_VERSION = 2


def within(name: str, parts: Iterable[str]) -> bool:
    return name.startswith(tuple(f"{part}." for part in parts))


class Feed(Protocol):
    """Makes a process's batches, on the CPU and in the data workers."""

    def __call__(self, indices: range, seed: int) -> Sample: ...


class Stage(lightning.LightningModule):
    parts: tuple[str, ...]  # the network's modules that this stage trains
    needs: tuple[str, ...] = ()  # those that an earlier stage must have trained
    network: Any
    own: set[str]  # the tensors that a weights file may hold

    def __init__(self, config: TrainConfig) -> None:
        super().__init__()
        self.config = config
        self.strict_loading = False  # checkpoints leave out what comes from the Hub
        self.frozen = [part for part, factor in config.rate_factors.items() if factor <= 0]

    def start(self, files: list[tuple[Path, dict[str, Tensor]]], optional: tuple[str, ...] = ()) -> None:
        """Load the starting weights into `network`, and choose what learns. It may lack the `optional` parts."""
        config, shapes = self.config, {name: t.shape for name, t in self.network.state_dict().items()}
        modules = dict(self.network.named_modules())
        if unknown := [part for part in (*config.rate_factors, *config.fresh) if part not in (*modules, *optional)]:
            raise SetupError(f"the network has no part {unknown[0]!r}: choose from {', '.join(self.parts)}")
        self.inherited = {name for name in self.own if within(name, config.fresh)}
        left_out = [*config.fresh, *(part for part in optional if part not in modules)]
        for path, stored in files:
            tensors = {name: value for name, value in stored.items() if not within(name, left_out)}
            if any(name not in self.own or shapes[name] != value.shape for name, value in tensors.items()):
                raise SetupError(f"{path} holds a network of other sizes than the config's")
            self.network.load_state_dict(tensors, strict=False)
            self.inherited |= set(tensors)
        for part in self.needs:
            if any(within(name, [part]) for name in self.own) and not self.inherits(part):
                raise SetupError(f"the {config.stage} stage needs a trained {part}: add its weights to `start_from`")
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in self.own and self._learns(name))
        if self.parts and not any(parameter.requires_grad for parameter in self.network.parameters()):
            raise SetupError(f"the {config.stage} stage has nothing to train in this network")
        self.network.train()

    def inherits(self, part: str) -> bool:
        return any(within(name, [part]) for name in self.inherited)

    def feed(self) -> Feed:
        raise NotImplementedError

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        """Weighted terms, which are summed."""
        raise NotImplementedError

    def draw(self, batch: Sample) -> list[UInt8[np.ndarray, "h w 3"]]:
        """One picture per sample that shows what the network makes of it."""
        raise NotImplementedError

    def save_weights(self, path: Path) -> None:
        raise NotImplementedError

    def training_step(self, batch: Sample, _: int) -> Tensor:
        torch.manual_seed(self.config.seed_at(self.global_step, self.global_rank))  # each process draws its own noise
        losses = self.losses(batch)
        total = torch.stack([value.float() for value in losses.values()]).sum()
        if (self.global_step + 1) % self.config.log_every == 0:  # logging waits for a GPU
            self.log_dict(losses)
            self.log("loss", total, prog_bar=True)
        return total

    def configure_optimizers(self) -> Any:
        config, learning = self.config, [(n, p) for n, p in self.network.named_parameters() if p.requires_grad]
        groups = [
            {"params": chosen, "lr": config.learning_rate * config.rate_factors.get(part, 1)}
            for part in self.parts
            if (chosen := [parameter for name, parameter in learning if within(name, [part])])
        ]
        # Muon orthogonalises the updates of matrices, which suits runs of a few thousand steps.
        kind = BatchedMuon if config.optimizer == "muon" else torch.optim.AdamW
        optimizer = kind(groups, weight_decay=config.weight_decay)

        def factor(step: int) -> float:
            return min((step + 1) / config.warmup, 1, (config.steps - step) / max(config.decay_share * config.steps, 1))

        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor), "interval": "step"}]

    def trained_tensors(self) -> dict[str, Tensor]:
        tensors = self.network.state_dict().items()
        return {name: t for name, t in tensors if name in self.own and (name in self.inherited or self._learns(name))}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {f"network.{name}": value for name, value in self.trained_tensors().items()}
        checkpoint["dgsynergy"] = {"format_version": CHECKPOINT_VERSION, "recipe": self.config.recipe}

    def _learns(self, name: str) -> bool:
        return within(name, self.parts) and not within(name, self.frozen)

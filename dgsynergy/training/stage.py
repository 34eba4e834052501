"""What all training stages share: which parts learn, the optimiser, and the weights that a stage leaves."""

from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from jaxtyping import UInt8
from timm.optim import Muon
from torch import Tensor

from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.network.model import Network
from dgsynergy.network.weights import read_weights, write_weights
from dgsynergy.training.config import TrainConfig


class Stage(lightning.LightningModule):
    parts: tuple[str, ...]  # the network's modules that this stage trains
    needs: tuple[str, ...] = ()  # those that an earlier stage must have trained
    reads_pictures = True

    def __init__(self, config: TrainConfig) -> None:
        super().__init__()
        self.config = config
        self.network = Network(config.network)
        self.strict_loading = False  # checkpoints leave out the Hub's backbone
        own = self.network.own_tensors()
        self.inherited: set[str] = set()
        for path in config.start_from:
            tensors = read_weights(Path(path))[1]
            if any(name not in own or own[name].shape != value.shape for name, value in tensors.items()):
                raise SetupError(f"{path} holds a network of other sizes than the config's `network`")
            self.network.load_state_dict(tensors, strict=False)
            self.inherited |= set(tensors)
        for part in self.needs:
            if not self.inherits(part):
                raise SetupError(f"the {config.stage} stage needs a trained {part}: add its weights to `start_from`")
        self.learning = [part for part in self.parts if config.rate_factors.get(part, 1) > 0]
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in own and self._learns(name))
        self.network.train()

    def inherits(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self.inherited)

    def seed_for(self, batch: Sample) -> int:
        return (self.config.seed * 1_000_003 + int(batch["step"])) * self.config.devices + self.global_rank

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        """Weighted terms, which are summed."""
        raise NotImplementedError

    def draw(self, batch: Sample) -> list[UInt8[np.ndarray, "h w 3"]]:
        """One picture per sample that shows what the network makes of it."""
        raise NotImplementedError

    def training_step(self, batch: Sample, _: int) -> Tensor:
        losses = self.losses(batch)
        total = torch.stack([value.float() for value in losses.values()]).sum()
        self.log_dict(losses)
        self.log("loss", total, prog_bar=True)
        return total

    def configure_optimizers(self) -> Any:
        config = self.config
        groups = [
            {
                "params": [p for p in self.network.get_submodule(part).parameters() if p.requires_grad],
                "lr": config.learning_rate * config.rate_factors.get(part, 1),
            }
            for part in self.learning
        ]
        # Muon orthogonalises the updates of matrices, which suits runs of a few thousand steps.
        optimizer = Muon(groups, weight_decay=config.weight_decay, momentum=0.9, nesterov=True)

        def factor(step: int) -> float:
            return min((step + 1) / config.warmup, 1, (config.steps - step) / max(config.decay_share * config.steps, 1))

        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor), "interval": "step"}]

    def trained_tensors(self) -> dict[str, Tensor]:
        own = self.network.own_tensors()
        return {name: value for name, value in own.items() if name in self.inherited or self._learns(name)}

    def save_weights(self) -> None:
        write_weights(Path(self.config.output) / "weights.safetensors", self.config.network, self.trained_tensors())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {f"network.{name}": value for name, value in self.trained_tensors().items()}
        checkpoint["dgsynergy"] = {"format_version": 1, "stage": self.config.stage}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["dgsynergy"]["stage"] != self.config.stage:
            raise SetupError(f"{self.config.output} holds a run of another stage: choose another `output`")

    def _learns(self, name: str) -> bool:
        return any(name.startswith(f"{part}.") for part in self.learning)

"""What all training stages share: which parts learn, the optimiser, and the weights that a stage leaves."""

from collections.abc import Iterable
from functools import partial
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
from dgsynergy.network.weights import Weights, read_weights, write_weights
from dgsynergy.training.config import TrainConfig

CHECKPOINT_VERSION = 2
_OPTIONAL = (
    "keypoints",
    "keypoints.surfaces",
    "generative",
    "generative.controlnet",
    "generative.prompt",
)  # some networks lack these


def _within(name: str, parts: Iterable[str]) -> bool:
    return name.startswith(tuple(f"{part}." for part in parts))


class Stage(lightning.LightningModule):
    parts: tuple[str, ...]  # the network's modules that this stage trains
    needs: tuple[str, ...] = ()  # those that an earlier stage must have trained
    reads_pictures = True

    def __init__(self, config: TrainConfig) -> None:
        super().__init__()
        self.config = config
        starts = [(path, read_weights(path)) for path in config.starting_weights]
        for path, start in starts:
            if start.config.preset != config.network.preset:
                raise SetupError(
                    f"{path} is of the {start.config.preset} preset, and this config is {config.network.preset}: "
                    "change `start_from`, or give the config those weights' `network`"
                )
        self.network = Network(config.network)
        self.strict_loading = False  # checkpoints leave out what comes from the Hub
        own, modules = self.network.own_tensors(), dict(self.network.named_modules())
        if unknown := [
            part for part in (*config.rate_factors, *config.fresh) if part not in modules and part not in _OPTIONAL
        ]:
            raise SetupError(f"the network has no part {unknown[0]!r}: choose from {', '.join(self.parts)}")
        self.trained_on = {key for _, start in starts for key in start.trained_on.tolist()}
        self.inherited = {name for name in own if _within(name, config.fresh)}
        left_out = [*config.fresh, *(part for part in _OPTIONAL if part not in modules)]
        for path, start in starts:
            tensors = {name: value for name, value in start.tensors.items() if not _within(name, left_out)}
            if any(name not in own or own[name].shape != value.shape for name, value in tensors.items()):
                raise SetupError(f"{path} holds a network of other sizes than the config's `network`")
            self.network.load_state_dict(tensors, strict=False)
            self.inherited |= set(tensors)
        for part in self.needs:
            if any(_within(name, [part]) for name in own) and not self.inherits(part):
                raise SetupError(f"the {config.stage} stage needs a trained {part}: add its weights to `start_from`")
        self.frozen = [part for part, factor in config.rate_factors.items() if factor <= 0]
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in own and self._learns(name))
        if self.parts and not any(parameter.requires_grad for parameter in self.network.parameters()):
            raise SetupError(f"the {config.stage} stage has nothing to train in this network")
        if config.gradient_checkpointing:
            self.network.discriminative.checkpointing = True
            for name in ("generative.denoiser", "generative.controlnet") if "generative" in modules else ():
                modules[name].enable_gradient_checkpointing()
        self.network.train()

    def inherits(self, part: str) -> bool:
        return any(_within(name, [part]) for name in self.inherited)

    def seed_for(self, batch: Sample) -> int:
        return (self.config.seed * 1_000_003 + int(batch["step"])) * self.config.processes + self.global_rank

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        """Weighted terms, which are summed."""
        raise NotImplementedError

    def draw(self, batch: Sample) -> list[UInt8[np.ndarray, "h w 3"]]:
        """One picture per sample that shows what the network makes of it."""
        raise NotImplementedError

    def training_step(self, batch: Sample, _: int) -> Tensor:
        torch.manual_seed(self.seed_for(batch))  # each process draws its own noise
        losses = self.losses(batch)
        total = torch.stack([value.float() for value in losses.values()]).sum()
        self.log_dict(losses)
        self.log("loss", total, prog_bar=True)
        return total

    def configure_optimizers(self) -> Any:
        config = self.config
        groups = [
            {
                "params": chosen,
                "lr": config.learning_rate * config.rate_factors.get(part, 1),
            }
            for part in self.parts
            if (
                chosen := [
                    p for name, p in self.network.named_parameters() if p.requires_grad and _within(name, [part])
                ]
            )
        ]
        # Muon orthogonalises the updates of matrices, which suits runs of a few thousand steps.
        kind = partial(Muon, momentum=0.9, nesterov=True) if config.optimizer == "muon" else torch.optim.AdamW
        optimizer = kind(groups, weight_decay=config.weight_decay)

        def factor(step: int) -> float:
            return min((step + 1) / config.warmup, 1, (config.steps - step) / max(config.decay_share * config.steps, 1))

        return [optimizer], [{"scheduler": torch.optim.lr_scheduler.LambdaLR(optimizer, factor), "interval": "step"}]

    def trained_tensors(self) -> dict[str, Tensor]:
        own = self.network.own_tensors()
        return {name: value for name, value in own.items() if name in self.inherited or self._learns(name)}

    def save_weights(self) -> None:
        weights = Weights(
            self.config.network, self.trained_tensors(), torch.tensor(sorted(self.trained_on), dtype=torch.int64)
        )
        write_weights(Path(self.config.output) / "weights.safetensors", weights)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = {f"network.{name}": value for name, value in self.trained_tensors().items()}
        checkpoint["dgsynergy"] = {"format_version": CHECKPOINT_VERSION, "recipe": self.config.recipe}

    def _learns(self, name: str) -> bool:
        return _within(name, self.parts) and not _within(name, self.frozen)

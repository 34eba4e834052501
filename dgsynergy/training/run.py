"""One training run: its batches, its checkpoints and its reports."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from dgsynergy import SHIPPED_AVATAR, SHIPPED_WEIGHTS
from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import overwritten
from dgsynergy.network.config import NetworkConfig
from dgsynergy.precision import fast_dtype
from dgsynergy.render.sheets import write_sheet
from dgsynergy.training import avatar_stages
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.full_stage import FullStage
from dgsynergy.training.generative_stages import AutoencoderStage, ControlNetStage, DenoiserStage
from dgsynergy.training.keypoint_stage import KeypointStage
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.stage import CHECKPOINT_VERSION, Feed, Stage

WEIGHTS = "weights.safetensors"
_VERSION_1_VIEW = {"view": (224, 168), "patch_share": 0.705}  # those checkpoints do not record theirs
DRAWN = 32  # samples on a sheet
STAGES: dict[str, type[Stage]] = {
    "autoencoder": AutoencoderStage,
    "denoiser": DenoiserStage,
    "controlnet": ControlNetStage,
    "lifting": LiftingStage,
    "keypoints": KeypointStage,
    "full": FullStage,
    **avatar_stages.STAGES,
}


class Batches(IterableDataset):
    """Step n always gets the same samples, so a resumed run carries on where it stopped."""

    def __init__(self, config: TrainConfig, feed: Feed, rank: int, first_step: int) -> None:
        self.config, self.feed, self.rank, self.first_step = config, feed, rank, first_step

    def batch(self, step: int) -> Sample:
        config = self.config
        indices = range(step * config.batch + self.rank, (step + 1) * config.batch, config.processes)
        return self.feed(indices, config.seed_at(step, self.rank))

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        offset, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(self.batch, range(self.first_step + offset, self.config.steps, stride))


class _Data(lightning.LightningDataModule):
    """A process learns its rank only once the run has started."""

    def __init__(self, config: TrainConfig, feed: Feed, first_step: int, device: torch.device) -> None:
        super().__init__()
        self.config, self.feed, self.first_step, self.pinned = config, feed, first_step, device.type == "cuda"

    def train_dataloader(self) -> DataLoader:
        batches = Batches(self.config, self.feed, self.trainer.global_rank, self.first_step)  # type: ignore[union-attr]
        return DataLoader(batches, batch_size=None, num_workers=self.config.data.workers, pin_memory=self.pinned)


class _Report(lightning.Callback):
    """Times the steps, and writes the weights and a sheet of answers with every checkpoint."""

    def __init__(self) -> None:
        self.steps, self.waiting, self.first, self.latest = -1, 0.0, 0.0, 0.0

    def on_train_batch_start(self, *_: Any) -> None:
        self.waiting += time.perf_counter() - self.latest if self.steps >= 0 else 0

    def on_train_batch_end(self, trainer: lightning.Trainer, stage: Any, _: Any, batch: Sample, __: int) -> None:
        step, config = trainer.global_step, stage.config
        if trainer.is_global_zero and (step % config.checkpoint_every == 0 or step == config.steps):
            stage.save_weights(Path(config.output) / WEIGHTS)
            stage.eval()
            few = {name: values[:DRAWN] for name, values in batch.items()}
            with torch.no_grad(), torch.compiler.set_stance("force_eager"):
                write_sheet(Path(config.output) / "samples" / f"{step:06d}.png", stage.draw(few))
            stage.train()
        self.steps, self.latest = self.steps + 1, time.perf_counter()
        self.first = self.first or self.latest  # the first step pays for starting up

    def on_train_end(self, trainer: lightning.Trainer, stage: Any) -> None:
        if trainer.is_global_zero and self.steps > 0:
            elapsed = self.latest - self.first
            rate = self.steps * stage.config.batch / elapsed
            print(f"\n{rate:.1f} samples a second; {self.waiting / elapsed:.1%} of the time went to waiting for data")


def _with_its_view(network: NetworkConfig, began: dict) -> NetworkConfig:
    """A config that leaves the view to the defaults means those of the release that began the run."""
    defaults = NetworkConfig()
    left = [name for name in _VERSION_1_VIEW if np.array_equal(getattr(network, name), getattr(defaults, name))]
    return replace(network, **{name: began[name] for name in left})


def _resumed(config: TrainConfig, checkpoint: Path) -> tuple[TrainConfig, int]:
    try:
        stored = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)
        header = stored["dgsynergy"]
    except (RuntimeError, KeyError, OSError, UnpicklingError) as error:
        raise SetupError(f"{checkpoint} is not a whole checkpoint: remove it, or choose another `output`") from error
    if header["format_version"] > CHECKPOINT_VERSION:
        raise SetupError(f"{checkpoint} was written by a newer dgsynergy: upgrade the package")
    recipe = header["recipe"] if header["format_version"] > 1 else {"stage": header["stage"]}
    if "keypoints.surfaces" in recipe.get("rate_factors", ["keypoints.surfaces"]):
        # Runs that began at version 1 have no optimiser state for the mask layer.
        config = replace(config, rate_factors={"keypoints.surfaces": 0.0} | config.rate_factors)
    config = replace(config, network=_with_its_view(config.network, recipe.get("network", _VERSION_1_VIEW)))
    if changed := [name for name, value in recipe.items() if config.recipe[name] != value]:
        raise SetupError(f"{config.output} holds a run with another `{changed[0]}`: choose another `output`")
    print(f"{checkpoint} is at step {stored['global_step']} of {config.steps}")
    return config, stored["global_step"]


def train(config: TrainConfig) -> Path:
    """Run one stage, or carry on from the checkpoint in its output folder. Returns its weights file."""
    if config.stage not in STAGES:
        raise SetupError(f"unknown stage {config.stage!r}: choose from {', '.join(STAGES)}")
    output = Path(config.output)
    weights, checkpoint = output / WEIGHTS, output / "last.ckpt"
    shipped = SHIPPED_AVATAR if config.stage in avatar_stages.STAGES else SHIPPED_WEIGHTS
    if overwritten([weights], config.starting_weights(shipped)):
        raise SetupError(f"this run would overwrite {weights}, which it starts from: choose another `output`")
    device = torch.device("cuda" if config.accelerator != "cpu" and torch.cuda.is_available() else "cpu")
    if config.accelerator in ("gpu", "cuda") and device.type == "cpu":
        raise SetupError("PyTorch finds no GPU: leave `accelerator` out to train on the CPU")
    config, first_step = _resumed(config, checkpoint) if checkpoint.exists() else (config, 0)
    lightning.seed_everything(config.seed, verbose=False)
    stage = STAGES[config.stage](config)
    data = _Data(config, stage.feed(), first_step, device)

    saver = ModelCheckpoint(output, "last", every_n_train_steps=config.checkpoint_every, enable_version_counter=False)
    native = "bf16-mixed" if fast_dtype(device) == torch.bfloat16 else "32-true"
    trainer = lightning.Trainer(
        accelerator=device.type,
        devices=config.devices,
        num_nodes=config.nodes,
        precision=config.precision or native,  # type: ignore[arg-type]
        max_steps=config.steps,
        limit_train_batches=config.steps,
        max_epochs=-1,
        benchmark=True,
        gradient_clip_val=2.0,
        logger=CSVLogger(output, "logs", flush_logs_every_n_steps=20),
        log_every_n_steps=config.log_every,
        callbacks=[_Report(), saver],
        enable_model_summary=False,
    )
    with warnings.catch_warnings():
        # `Batches` does resume, and the folder holds this run's own logs.
        warnings.filterwarnings("ignore", ".*(dataloader is not resumable|exists and is not empty|in eval mode)")
        resume = checkpoint if checkpoint.exists() else None
        try:
            trainer.fit(stage, datamodule=data, ckpt_path=resume, weights_only=True)
        except SetupError as error:  # a data worker puts its traceback before the message
            raise SetupError(str(error).rpartition("SetupError: ")[2].strip()) from error
    if first_step < config.steps and config.steps % config.checkpoint_every:
        trainer.save_checkpoint(checkpoint, weights_only=False)
    return weights

"""One training run: its batches, its checkpoints and its pictures."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, IterableDataset, default_collate, get_worker_info

from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.precision import fast_dtype
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.full_stage import FullStage
from dgsynergy.training.generative_stages import AutoencoderStage, ControlNetStage, DenoiserStage
from dgsynergy.training.keypoint_stage import KeypointStage
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.sheets import write_sheet
from dgsynergy.training.sources import view_samples
from dgsynergy.training.stage import Stage

STAGES: dict[str, type[Stage]] = {
    "autoencoder": AutoencoderStage,
    "denoiser": DenoiserStage,
    "controlnet": ControlNetStage,
    "lifting": LiftingStage,
    "keypoints": KeypointStage,
    "full": FullStage,
}


class _Batches(IterableDataset):
    """Step n always gets the same samples, so a resumed run carries on where it stopped."""

    def __init__(self, stage: Stage, rank: int, first_step: int) -> None:
        self.config, self.rank, self.first_step = stage.config, rank, first_step
        self.samples = view_samples(stage.config) if stage.reads_pictures else None

    def batch(self, step: int) -> Sample:
        batch: Sample = {"step": torch.tensor(step)}
        if self.samples is not None:
            indices = range(step * self.config.batch, (step + 1) * self.config.batch)
            batch |= default_collate([self.samples[k] for k in indices[self.rank :: self.config.devices]])
        return batch

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        offset, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(self.batch, range(self.first_step + offset, self.config.steps, stride))


class _Report(lightning.Callback):
    """Writes the weights and a sheet of answers with every checkpoint."""

    def on_train_batch_end(self, trainer: lightning.Trainer, stage: Any, _: Any, batch: Sample, __: int) -> None:
        step, config = trainer.global_step, stage.config
        if trainer.is_global_zero and (step % config.checkpoint_every == 0 or step == config.steps):
            stage.save_weights()
            stage.eval()
            with torch.no_grad():
                write_sheet(Path(config.output) / "samples" / f"{step:06d}.png", stage.draw(batch))
            stage.train()


def train(config: TrainConfig) -> Path:
    """Run one stage, or carry on from the checkpoint in its output folder. Returns its weights file."""
    if config.stage not in STAGES:
        raise SetupError(f"unknown stage {config.stage!r}: choose from {', '.join(STAGES)}")
    output = Path(config.output)
    weights, checkpoint = output / "weights.safetensors", output / "last.ckpt"
    if weights.resolve() in [Path(path).resolve() for path in config.start_from]:
        raise SetupError(f"this run would overwrite {weights}, which it starts from: choose another `output`")
    lightning.seed_everything(config.seed, verbose=False)
    stage = STAGES[config.stage](config)
    first_step = torch.load(checkpoint, "cpu", weights_only=True)["global_step"] if checkpoint.exists() else 0
    if config.compile:
        for block in stage.network.discriminative.blocks[:-1]:  # the last one carries a hook
            block.compile()

    device = torch.device("cuda" if config.accelerator != "cpu" and torch.cuda.is_available() else "cpu")
    saver = ModelCheckpoint(output, "last", every_n_train_steps=config.checkpoint_every, enable_version_counter=False)
    trainer = lightning.Trainer(
        accelerator=device.type,
        devices=config.devices,
        precision="bf16-mixed" if fast_dtype(device) == torch.bfloat16 else "32-true",
        max_steps=config.steps,
        limit_train_batches=config.steps,
        max_epochs=1,
        gradient_clip_val=2.0,
        logger=CSVLogger(output, "logs", flush_logs_every_n_steps=20),
        log_every_n_steps=min(5, config.steps),
        callbacks=[_Report(), saver],
        enable_model_summary=False,
    )
    loader = DataLoader(
        _Batches(stage, trainer.global_rank, first_step), batch_size=None, num_workers=config.data.workers
    )
    with warnings.catch_warnings():
        # `_Batches` does resume, and the folder holds this run's own logs.
        warnings.filterwarnings("ignore", ".*(dataloader is not resumable|exists and is not empty)")
        trainer.fit(stage, loader, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
    return weights

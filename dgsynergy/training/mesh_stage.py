"""What the stages of the mesh network share: its weights files and its batches."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import default_collate

from dgsynergy import OPEN_BODY, SHIPPED_WEIGHTS
from dgsynergy.body.model import Body
from dgsynergy.data.poses import Dice, PoseBank
from dgsynergy.data.samples import Sample, ViewSamples
from dgsynergy.data.skeletons import noisy_keypoints, skeleton_samples
from dgsynergy.errors import SetupError
from dgsynergy.network.model import Network
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.weights import Weights, read_weights, write_weights
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.sources import view_samples
from dgsynergy.training.stage import Stage

LIFTING = "lifting."  # what the keys of a batch's keypoint-only samples begin with
_OPTIONAL = ("keypoints", "keypoints.surfaces", "generative", "generative.controlnet", "generative.prompt")


def prompts_of(batch: Sample) -> Prompts:
    """The labels, with the errors that a 2D estimator would add."""
    return Prompts(batch["boxes"], batch["prompt"], batch["present"] > 0, batch["focal"])


@dataclass(frozen=True)
class _MeshFeed:
    views: ViewSamples | None
    lifted: int
    bank: PoseBank | None
    body: Body
    aspect: float

    def __call__(self, indices: range, seed: int) -> Sample:
        batch: Sample = {}
        if self.views is not None:
            batch = default_collate([self.views[k] for k in indices])
            boxes, keypoints, located = (batch[name].flatten(0, 1) for name in ("boxes", "keypoints", "located"))
            metre = (boxes[:, 2:] - boxes[:, :2]).amax(1) / 1.6
            noisy = noisy_keypoints(keypoints, located > 0, metre, Dice(len(boxes), seed))
            batch["prompt"] = noisy.unflatten(0, batch["present"].shape)
        if self.bank is not None:
            samples = skeleton_samples(self.body, self.bank, self.aspect, Dice(self.lifted, seed))
            batch |= {LIFTING + name: values for name, values in samples.items()}
        return batch


class MeshStage(Stage):
    network: Network
    reads_pictures = True
    lifted = 0  # keypoint-only samples in a step

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        starts = [(path, read_weights(path)) for path in config.starting_weights(SHIPPED_WEIGHTS)]
        for path, start in starts:
            if start.config.preset != config.network.preset:
                raise SetupError(
                    f"{path} is of the {start.config.preset} preset, and this config is {config.network.preset}: "
                    "change `start_from`, or give the config those weights' `network`"
                )
        self.views = view_samples(config) if self.reads_pictures else None
        self.trained_on = {key for _, start in starts for key in start.trained_on.tolist()}
        self.trained_on |= self.views.keys() if self.views is not None else set()
        self.network = Network(config.network)
        self.own = set(self.network.own_tensors())
        self.start([(path, start.for_grid(config.network.grid)) for path, start in starts], _OPTIONAL)
        if config.gradient_checkpointing:
            self.network.discriminative.checkpointing = True
            if "generative" in config.network.branches:
                self.network.generative.denoiser.enable_gradient_checkpointing()
                self.network.generative.controlnet.enable_gradient_checkpointing()
        if config.compile:
            for block in self.network.discriminative.blocks[:-1]:  # the last one carries a hook
                block.compile()

    def feed(self) -> _MeshFeed:
        config, (height, width) = self.config, self.config.network.view
        bank = PoseBank.load(*map(Path, config.data.poses)) if self.lifted else None
        return _MeshFeed(self.views, self.lifted // config.processes, bank, Body(OPEN_BODY), width / height)

    def save_weights(self, path: Path) -> None:
        photos = torch.tensor(sorted(self.trained_on), dtype=torch.int64)
        write_weights(path, Weights(self.config.network, self.trained_tensors(), photos))

"""The stage in which the regressor learns bodies from keypoints alone."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import Body
from dgsynergy.data.poses import Dice, PoseBank
from dgsynergy.data.samples import Sample
from dgsynergy.data.skeletons import skeleton_samples
from dgsynergy.network.head import Evidence
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.regressor import Estimate
from dgsynergy.training.body_losses import body_losses
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.sheets import meshes, skeletons
from dgsynergy.training.stage import Stage


class LiftingStage(Stage):
    parts: tuple[str, ...] = ("regressor",)
    reads_pictures = False

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self.body = Body(OPEN_BODY)
        self.on_cpu = (Body(OPEN_BODY),)  # in a tuple, so that Lightning leaves it where the samples are drawn
        if config.stage == "lifting" or config.lifting_batch:
            self.bank = PoseBank.load(*(Path(path) for path in config.data.poses))

    def lift(self, count: int, batch: Sample) -> tuple[Estimate, Sample]:
        height, width = self.config.network.view
        dice = Dice(count // self.config.processes, self.seed_for(batch))
        with torch.autocast("cpu", enabled=False):
            samples = skeleton_samples(self.on_cpu[0], self.bank, width / height, dice)
        samples = {name: values.to(self.device) for name, values in samples.items()}
        prompts = Prompts(samples["boxes"], samples["prompt"], samples["present"] > 0, samples["focal"])
        return self.network.regressor(prompts, Evidence.of_depth(samples["depth_cue"])), samples

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        return body_losses(self.body, *self.lift(self.config.batch, batch))

    def draw(self, batch: Sample) -> list[np.ndarray]:
        estimate, samples = self.lift(16, batch)
        samples["picture"] = torch.zeros(len(estimate.pelvis), 3, *self.config.network.view, dtype=torch.uint8)
        return meshes(skeletons(samples, samples["prompt"][:, 0]), self.body, estimate, samples["focal"])

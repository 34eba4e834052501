"""The stage in which the regressor learns bodies from keypoints alone."""

import numpy as np
import torch
from torch import Tensor

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import Body
from dgsynergy.data.samples import Sample
from dgsynergy.network.head import Evidence
from dgsynergy.network.regressor import Estimate
from dgsynergy.training.body_losses import body_losses
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.mesh_stage import LIFTING, MeshStage, prompts_of
from dgsynergy.training.sheets import meshes, skeletons


class LiftingStage(MeshStage):
    parts: tuple[str, ...] = ("regressor",)
    reads_pictures = False

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self.body = Body(OPEN_BODY)
        self.lifted = config.lifting_batch if self.reads_pictures else config.batch

    def lift(self, batch: Sample) -> tuple[Estimate, Sample]:
        samples = {name.removeprefix(LIFTING): values for name, values in batch.items() if name.startswith(LIFTING)}
        return self.network.regressor(prompts_of(samples), Evidence.of_depth(samples["depth_cue"])), samples

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        return body_losses(self.body, *self.lift(batch))

    def draw(self, batch: Sample) -> list[np.ndarray]:
        estimate, samples = self.lift(batch)
        samples["picture"] = torch.zeros(len(estimate.pelvis), 3, *self.config.network.view, dtype=torch.uint8)
        return meshes(skeletons(samples, samples["prompt"][:, 0]), self.body, estimate, samples["focal"])

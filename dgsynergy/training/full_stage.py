"""The stage that trains the whole network, around its frozen autoencoder and denoiser."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from dgsynergy.data.samples import Sample
from dgsynergy.network.dcfl import alignment_loss
from dgsynergy.network.head import Evidence
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.model import Output
from dgsynergy.network.prompts import Prompts
from dgsynergy.training.body_losses import body_losses, prior_loss
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.keypoint_stage import keypoint_losses
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.masked import depth_loss
from dgsynergy.training.mesh_stage import prompts_of
from dgsynergy.training.sheets import meshes, to_picture

LABEL_PROMPT_EVERY = 5  # one view in so many is prompted by labels, as users' keypoints prompt them


class FullStage(LiftingStage):
    parts = (
        *("discriminative", "keypoints", "generative.controlnet", "generative.prompt"),
        *("dcfl", "camf", "head", "regressor"),
    )
    needs = ("generative.autoencoder", "generative.denoiser")
    reads_pictures = True

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self.teacher = deepcopy(self.network.regressor).requires_grad_(False) if config.prior_weight else None

    def _answer(self, batch: Sample) -> tuple[Heatmaps | None, Output]:
        pictures, heatmaps = batch["picture"] / 255, None
        features = self.network.discriminative(pictures, batch["boxes"][:, 0])
        prompts = prompts_of(batch)
        if self.config.network.keypoint_blocks:
            heatmaps = self.network.keypoints(features.values, batch["boxes"][:, 0])
            own = (torch.arange(len(pictures), device=self.device) + self.global_step) % LABEL_PROMPT_EVERY > 0
            first = heatmaps.keypoints().detach().where(own[:, None, None], prompts.keypoints[:, 0])
            prompts = prompts._replace(keypoints=torch.cat([first[:, None], prompts.keypoints[:, 1:]], 1))
        return heatmaps, self.network(pictures, features, prompts)

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        config, (heatmaps, output) = self.config, self._answer(batch)
        located, depth = batch["located"] * batch["present"][..., None], batch["keypoints3d"][..., 2]
        losses = {name: 0.3 * value for name, value in body_losses(self.body, output.estimate, batch).items()}
        losses["query_depth"] = 5 * depth_loss(output.evidence.depth, depth, located)
        if heatmaps is not None:
            losses |= keypoint_losses(heatmaps, batch)
        if config.network.fusion == "dcfl":
            losses["align"] = config.align_weight * alignment_loss(*output.aligned)
        if config.lifting_batch:  # keypoint-only samples keep the regressor's prior broad, where pictures narrow it
            lifted = body_losses(self.body, *self.lift(batch))
            losses["lifting"] = 0.6 * torch.stack(list(lifted.values())).sum()
        if self.teacher is not None:
            keypoints = torch.cat([batch["keypoints"].nan_to_num(), batch["located"][..., None]], -1)
            prompts = Prompts(batch["boxes"], keypoints, batch["present"] > 0, batch["focal"])
            cue = 0.8 * (depth - depth.nanmean(-1, keepdim=True))
            cue = cue.where(cue.isfinite(), output.evidence.depth.detach() * config.prior_reads_depth)
            losses["prior"] = config.prior_weight * prior_loss(
                output.estimate, self.teacher(prompts, Evidence.of_depth(cue)), batch
            )
        return losses

    def draw(self, batch: Sample) -> list[np.ndarray]:
        pictures = [to_picture(picture) for picture in batch["picture"]]
        return meshes(pictures, self.body, self._answer(batch)[1].estimate, batch["focal"])

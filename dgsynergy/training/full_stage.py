"""The stage that trains the whole network, around its frozen autoencoder and denoiser."""

import numpy as np
import torch
from torch import Tensor

from dgsynergy.data.samples import Sample
from dgsynergy.network.dcfl import alignment_loss
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.model import Output
from dgsynergy.training.body_losses import NEIGHBOUR_WEIGHT, body_losses
from dgsynergy.training.keypoint_stage import keypoint_losses
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.masked import depth_loss
from dgsynergy.training.prompting import label_prompts
from dgsynergy.training.sheets import meshes, to_picture

LABEL_PROMPT_SHARE = 0.2  # of views are prompted by labels, as users' keypoints prompt them


class FullStage(LiftingStage):
    parts = (
        *("discriminative", "keypoints", "generative.controlnet", "generative.prompt"),
        *("dcfl", "camf", "head", "regressor"),
    )
    needs = ("generative.autoencoder", "generative.denoiser")
    reads_pictures = True

    def _answer(self, batch: Sample) -> tuple[Heatmaps, Output]:
        pictures = batch["picture"] / 255
        features = self.network.discriminative(pictures, batch["boxes"][:, 0])
        heatmaps = self.network.keypoints(features.values, batch["boxes"][:, 0])
        prompts = label_prompts(batch, self.seed_for(batch))
        labelled = int(LABEL_PROMPT_SHARE * len(pictures))
        prompts.keypoints[labelled:, 0] = heatmaps.keypoints()[labelled:].detach()
        return heatmaps, self.network(pictures, features, prompts)

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        heatmaps, output = self._answer(batch)
        located = batch["located"] * batch["present"][..., None]
        located[:, 1:] *= NEIGHBOUR_WEIGHT
        # Keypoint-only samples keep the regressor's prior broad, where pictures alone would narrow it.
        lifted = body_losses(self.body, *self.lift(self.config.lifting_batch, batch))
        return {
            **keypoint_losses(heatmaps, batch),
            **{name: 0.3 * value for name, value in body_losses(self.body, output.estimate, batch).items()},
            "query_depth": 5 * depth_loss(output.evidence.depth, batch["keypoints3d"][..., 2], located),
            "align": self.config.align_weight * alignment_loss(*output.aligned),
            "lifting": 0.6 * torch.stack(list(lifted.values())).sum(),
        }

    def draw(self, batch: Sample) -> list[np.ndarray]:
        pictures = [to_picture(picture) for picture in batch["picture"]]
        return meshes(pictures, self.body, self._answer(batch)[1].estimate, batch["focal"])

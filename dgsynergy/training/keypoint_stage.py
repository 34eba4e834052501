"""The stage that teaches the backbone's adapters and the 2D head."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import OKS_SIGMAS
from dgsynergy.data.samples import Sample
from dgsynergy.network.keypoints import BACKGROUND, Heatmaps
from dgsynergy.network.layers import squared_distances
from dgsynergy.tensors import beside
from dgsynergy.training.masked import depth_loss, masked_mean
from dgsynergy.training.mesh_stage import MeshStage
from dgsynergy.training.sheets import skeletons


def keypoint_losses(heatmaps: Heatmaps, batch: Sample) -> dict[str, Tensor]:
    points, located, visible = (batch[name][:, 0] for name in ("keypoints", "located", "visible"))
    # Wider targets for the joints that people label less exactly.
    spread = 0.018 + 0.2 * beside(points, OKS_SIGMAS)[:, None]
    target = (-squared_distances(points.nan_to_num(), heatmaps.cells) / (2 * spread**2)).softmax(-1)
    divergence = F.kl_div(heatmaps.logits.log_softmax(-1), target, reduction="none").sum(-1)
    placed = F.binary_cross_entropy_with_logits(heatmaps.located, located, reduction="none")
    seen = F.binary_cross_entropy_with_logits(heatmaps.visible, visible.nan_to_num(), reduction="none")
    possible, depth = batch["surfaces"], batch["surface_depth"]
    surprise = -heatmaps.surfaces.log_softmax(1).masked_fill(~possible, -1e4).logsumexp(1)
    # People are few of the cells, and all that matters.
    labelled = ~possible.all(1) * torch.where(possible[:, BACKGROUND], 1, 3)
    return {
        "surfaces": 1.5 * masked_mean(surprise, labelled),
        "surface_depth": 4 * masked_mean((heatmaps.surface_depth - depth.nan_to_num()).abs(), torch.isfinite(depth)),
        "heatmaps": masked_mean(divergence, located),
        "located": 0.4 * masked_mean(placed, batch["covered"]),
        "visible": 0.3 * masked_mean(seen, torch.isfinite(visible)),
        "keypoint_depth": 5 * depth_loss(heatmaps.depth, batch["keypoints3d"][:, 0, :, 2], located),
    }


class KeypointStage(MeshStage):
    parts = ("discriminative", "keypoints")

    def _heatmaps(self, batch: Sample) -> Heatmaps:
        features = self.network.discriminative(batch["picture"] / 255, batch["boxes"][:, 0])
        return self.network.keypoints(features.values, batch["boxes"][:, 0])

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        return keypoint_losses(self._heatmaps(batch), batch)

    def draw(self, batch: Sample) -> list[np.ndarray]:
        return skeletons(batch, self._heatmaps(batch).keypoints())

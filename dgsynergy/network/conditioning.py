"""The two ways in which 2D keypoints steer the denoiser: dense heatmaps and sparse prompt tokens."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.body.joints import KEYPOINTS
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.layers import FREQUENCIES, cell_centres, fourier, mlp, squared_distances
from dgsynergy.network.prompts import Prompts


def pose_heatmaps(prompts: Prompts, rows: int, columns: int) -> Float[Tensor, "views 17 rows columns"]:
    """One Gaussian per keypoint, as high as its confidence. People merge by maximum."""
    spread = 2 / rows  # one cell
    distances = squared_distances(prompts.points, cell_centres(rows, columns, prompts.boxes.device))
    heat = prompts.confidence[..., None] * torch.exp(-distances / (2 * spread**2))
    return heat.amax(1).unflatten(-1, (rows, columns))


class JointPrompt(nn.Module):
    """Takes the place of the text encoder. Unseen joints become one shared blank token."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        width = config.prompt_width
        self.lift = mlp(4 * FREQUENCIES, 2 * width, width)
        self.joint = nn.Parameter(0.5 * torch.randn(len(KEYPOINTS), width))
        self.person = nn.Parameter(0.2 * torch.randn(config.people, 1, width))
        self.blank = nn.Parameter(torch.zeros(width))

    def forward(self, prompts: Prompts) -> Float[Tensor, "views people*17 width"]:
        tokens = self.lift(fourier(prompts.points)) + self.joint + self.person
        return (self.blank + prompts.usable[..., None] * (tokens - self.blank)).flatten(1, 2)

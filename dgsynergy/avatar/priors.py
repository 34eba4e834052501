"""From the photo: a fine mask of the person, and their normal maps from the front and the back."""

from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.unet import UNet
from dgsynergy.avatar.views import Drawing, Pictures

Map = Float[Tensor, "batch 1 side side"]


class Sight(NamedTuple):
    """The photo in the front view."""

    photo: Float[Tensor, "batch 3 side side"]  # from 0 to 1
    rough: Map  # the mesh network's mask, or the user's
    framed: Map  # 1 inside the photo's edges


class Priors(NamedTuple):
    seen: Map  # logit: the pixel shows the person
    whole: Map  # logit: it would, if nothing hid them
    normals: Float[Tensor, "batch 2 3 side side"]  # of the front and the back, both as the front view lays them out

    def maps(self) -> Pictures:
        """Normals and opacity, for the front view and the back view."""
        opacity = self.whole.sigmoid()
        front, back = (torch.cat([normals * opacity, opacity], 1) for normals in self.normals.unbind(1))
        return torch.stack([front, back.flip(-1)], 1)


class PriorNetwork(nn.Module):
    """One U-Net, whose outputs correct the rough mask and the body's own normals."""

    def __init__(self, config: AvatarConfig) -> None:
        super().__init__()
        widths = config.prior_widths
        self.unet = UNet(replace(config, patch=2, down=widths, up=widths[::-1], layers=1, attended=1, groups=8), 15, 48)
        self.finish = nn.Sequential(nn.Conv2d(12 + 4, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 8, 1))

    def forward(self, sight: Sight, body: Drawing) -> Priors:
        shown = torch.cat([4 * sight.photo - 2, 2 * sight.rough - 1], 1)
        front, back, outline = body.colours[:, 0], body.colours[:, 1, :3].flip(-1), body.opacity[:, 0]
        cells = self.unet(torch.cat([shown, sight.framed, front, back, outline], 1)[:, None]).output[:, 0]
        output = self.finish(torch.cat([F.pixel_shuffle(cells, 2), shown.to(cells)], 1)).float()
        normals = output[:, 2:].unflatten(1, (2, 3)) + torch.stack([front[:, :3], back], 1)
        seen = 4 * (output[:, :1] + sight.rough - 0.5) - 20 * (1 - sight.framed)
        return Priors(seen, 4 * (output[:, 1:2] + outline - 0.5), F.normalize(normals, dim=2, eps=1e-3))

"""Online Animation Augmentation: a scan in another pose, by plain skinning or by a network that corrects it."""

from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.template import DISC, INSET, OPACITY, Template, Vertices
from dgsynergy.avatar.unet import UNet
from dgsynergy.avatar.views import RAYS, Drawing, Head, body_drawing, cube, read, read_width, with_rays
from dgsynergy.body.model import Skeleton, rotate
from dgsynergy.render.splats import Gaussians


class Cloud(NamedTuple):
    """A scan's outer surface as evenly spread points."""

    points: Float[Tensor, "batch n 3"]
    normals: Float[Tensor, "batch n 3"]
    colours: Float[Tensor, "batch n 3"]
    spacing: Float[Tensor, "batch n 1"]

    def gaussians(self, colours: Float[Tensor, "batch n c"]) -> Gaussians:
        flat = torch.eye(3, device=colours.device) - self.normals[..., None] * self.normals[..., None, :]
        means, opacities = self.points - INSET * self.spacing * self.normals, torch.full_like(colours[..., 0], OPACITY)
        return Gaussians(means, DISC * self.spacing[..., None] * flat, opacities, colours)

    def within(self, centre: Float[Tensor, "batch 1 3"], half: Float[Tensor, "batch 1 1"]) -> "Cloud":
        return self._replace(points=(self.points - centre) / half, spacing=self.spacing / half)


def cube_around(points: Float[Tensor, "batch n 3"]) -> tuple[Tensor, Tensor]:
    return cube(*points.aminmax(dim=1, keepdim=True))


def skinned(scan: Cloud, nearest: Int[Tensor, "batch n"], weights: Tensor, source: Skeleton, target: Skeleton) -> Cloud:
    """Each point moves as the body vertex that is `nearest` to it in the scan's own pose."""
    with torch.autocast(weights.device.type, enabled=False):
        turns = target.orientations @ source.orientations.mT
        moves = torch.cat([turns.flatten(-2), target.joints - rotate(turns, source.joints)], -1)
        turn, shift = (weights @ moves).take_along_dim(nearest[..., None], 1).split([9, 3], -1)
    turn = turn.unflatten(-1, (3, 3))
    return scan._replace(
        points=rotate(turn, scan.points) + shift, normals=F.normalize(rotate(turn, scan.normals), dim=-1)
    )


class AnimationNetwork(nn.Module):
    """It sees four colour views of the scan and four normal maps of the body in the new pose."""

    def __init__(self, config: AvatarConfig) -> None:
        super().__init__()
        self.config = config
        self.unet = UNet(config, 3 + RAYS + 4 * config.guides, config.features)
        self.head = Head(config, 2 * read_width(config) + 6, 7)

    def forward(self, template: Template, scan: Cloud, moved: Cloud, nearest: Tensor, body: Vertices) -> Cloud:
        """`moved` is the scan after plain skinning, and `body` the one that drove it. All are in metres."""
        config, places, (centre, half) = self.config, template.places[nearest], cube_around(body)
        before, after = scan.within(*cube_around(scan.points)), moved.within(centre, half)
        source = Drawing.of(before.gaussians(torch.cat([2 * scan.colours - 1, places], -1)), config.side)
        target = body_drawing(template, (body - centre) / half, config)
        views = torch.cat([torch.cat([drawn.colours, drawn.opacity], 2) for drawn in (source, target)], 1)
        features = self.unet(with_rays(views if config.guides else views[:, :, :3], [0, 1, 2, 3] * 2)).output
        shift, tilt, growth = self.head(
            places,
            read(features[:, :4], source.nearest, before.points, before.normals),
            read(features[:, 4:], target.nearest, after.points, after.normals),
            moved.normals,
            20 * (moved.points - body.take_along_dim(nearest[..., None], 1)).clamp(-0.2, 0.2),
        ).split([3, 3, 1], -1)
        normals, spacing = F.normalize(moved.normals + 0.3 * tilt, dim=-1), moved.spacing * (0.5 * growth.tanh()).exp()
        return Cloud(moved.points + 0.02 * shift, normals, moved.colours, spacing)

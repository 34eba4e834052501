"""The avatar's four orthographic views: front, back and both sides.

The networks work in a *cube* from -1 to 1 around the person, with the photo's axes: x right, y down, z away.
A normal map holds normals in the cube's axes, whichever view it is, and is zero where there is nobody.
"""

import math
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.template import Template, Vertices
from dgsynergy.network.layers import mlp
from dgsynergy.render.splats import Gaussians, splat
from dgsynergy.tensors import beside

Pictures = Float[Tensor, "batch views channels side side"]
RAYS = 6


def cameras(yaws: Float[Tensor, " views"], pitches: Tensor | None = None) -> Float[Tensor, "views 3 3"]:
    pitches = 0 * yaws if pitches is None else pitches
    right = torch.stack([yaws.cos(), 0 * yaws, yaws.sin()], -1)
    forward = torch.stack([-yaws.sin() * pitches.cos(), pitches.sin(), yaws.cos() * pitches.cos()], -1)
    return torch.stack([right, torch.linalg.cross(forward, right), forward], -2)


FOUR = cameras(math.pi * torch.tensor([0, 1, 0.5, 1.5])).round()


def cube(low: Float[Tensor, "... 3"], high: Float[Tensor, "... 3"]) -> tuple[Tensor, Tensor]:
    """The centre and half side of the cube around a body's bounds, with room for clothes and hair."""
    return (low + high) / 2, 0.52 * (high - low).amax(-1, keepdim=True) + 0.08


def with_rays(pictures: Pictures, views: list[int]) -> Pictures:
    """Each pixel's Plücker ray. `views` says which of the four each picture is."""
    turns, side = beside(pictures, FOUR[views]), pictures.shape[-1]
    steps = (2 * torch.arange(side, device=pictures.device) + 1) / side - 1
    right, down, forward = turns[..., None, None].unbind(1)
    moment = right * steps[:, None] - down * steps
    rays = torch.cat([moment, forward.expand_as(moment)], 1).to(pictures)
    return torch.cat([pictures, rays.expand(len(pictures), -1, -1, -1, -1)], 2)


def sample(maps: Float[Tensor, "batch c h w"], points: Float[Tensor, "batch n 2"]) -> Float[Tensor, "batch n c"]:
    return F.grid_sample(maps.float(), points[:, None], padding_mode="border", align_corners=False)[:, :, 0].mT


class Drawing(NamedTuple):
    """A surface from the four sides. Every map is multiplied by the opacity."""

    colours: Pictures
    depth: Pictures  # along each view's axis
    opacity: Pictures

    @classmethod
    def of(cls, gaussians: Gaussians, side: int) -> "Drawing":
        colours = torch.cat([gaussians.colours, gaussians.means[..., ::2]], -1)
        drawn = splat(gaussians._replace(colours=colours), beside(colours, FOUR), side)
        depth = (drawn[:, :, -3:-1] * beside(colours, FOUR[:, 2, ::2, None, None])).sum(2, keepdim=True)
        return cls(drawn[:, :, :-3], depth, drawn[:, :, -1:])

    @property
    def nearest(self) -> Pictures:
        """The depth, with nothing as far away."""
        return (self.depth / self.opacity.clamp(min=0.3)).where(self.opacity > 0.3, 2.0)


def body_drawing(template: Template, vertices: Vertices, config: AvatarConfig) -> Drawing:
    """Its colours are the normals, then the places at rest."""
    sites, normals = template.sites(config.atlas), template.normals(vertices)
    colours = sites.of(torch.cat([normals, template.places.expand_as(normals)], -1))
    return Drawing.of(sites.discs(vertices, normals, colours), config.side)


def read(maps: Pictures, nearest: Pictures, points: Tensor, normals: Tensor) -> Float[Tensor, "batch n values"]:
    """For each point and view: the maps where it projects, how squarely it faces the view, and whether it is hidden."""
    values = []
    for view, (x, y, z) in enumerate(beside(points, FOUR)):
        at = torch.stack([(points * x).sum(-1), (points * y).sum(-1)], -1)
        hidden = (points * z).sum(-1, keepdim=True) - sample(nearest[:, view], at)
        values += [sample(maps[:, view], at), (normals * z).sum(-1, keepdim=True), (12 * hidden.clamp(min=0)).tanh()]
    return torch.cat([part.to(maps.dtype) for part in values], -1)


def read_width(config: AvatarConfig) -> int:
    return len(FOUR) * (config.features + 2)


class Head(nn.Module):
    """From what the views say of a point, and its place at rest, to that point's outputs. It starts at zero."""

    def __init__(self, config: AvatarConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        width = config.head_width
        self.hidden, self.output = mlp(inputs + 9, width, width), nn.Linear(width, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, places: Float[Tensor, "batch n 3"], *values: Tensor) -> Float[Tensor, "batch n outputs"]:
        places = places.expand(len(values[0]), -1, -1)
        parts = *values, places, places.abs(), (6 * places).cos()
        return self.output(F.gelu(self.hidden(torch.cat([part.to(values[0].dtype) for part in parts], -1)))).float()

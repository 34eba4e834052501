"""Cascading Gaussian Texturing: the photo where the surface is seen, and the network's colours where it is not."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.geometry import Shape
from dgsynergy.avatar.priors import Map
from dgsynergy.avatar.template import NECK, Sites, Template
from dgsynergy.avatar.unet import UNet
from dgsynergy.avatar.views import FOUR, RAYS, Drawing, Head, Pictures, read, read_width, sample, with_rays
from dgsynergy.render.splats import splat
from dgsynergy.tensors import beside

Photo = Float[Tensor, "batch 3 h h"]


def filled(picture: Tensor, known: Map) -> Tensor:
    """What is not known takes the colour of the nearest pixels that are, so nothing of it survives."""
    levels = [torch.cat([picture * known, known], 1)]
    while levels[-1].shape[-1] > 1:
        levels.append(F.avg_pool2d(levels[-1], 2, ceil_mode=True))
    result = levels[-1][:, :-1] / levels[-1][:, -1:].clamp(min=1e-9)
    for depth, level in reversed(list(enumerate(levels[:-1]))):
        own, weight = level[:, :-1] / level[:, -1:].clamp(min=1e-9), (level[:, -1:] * 2**depth).clamp(max=1)
        result = F.interpolate(result, level.shape[-2:], mode="bilinear").lerp(own, weight)
    return result


@dataclass(frozen=True)
class _Projector:
    photo: Photo  # of the person alone
    trusted: Map
    nearest: Map

    def __call__(self, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The photo's colour on each point's ray, whether that is the person's, and whether it is this point's."""
        at = points[..., :2]
        trusted, clear = sample(self.trusted, at), (0.045 - points[..., 2:] + sample(self.nearest, at)) / 0.02
        return sample(self.photo, at), trusted, trusted * clear.clamp(0, 1) * (-5 * normals[..., 2:] - 0.5).clamp(0, 1)


@dataclass(frozen=True)
class Painter:
    """Colours any sites of one shape: the Gaussians', or a texture's."""

    head: Head
    features: Pictures
    nearest: Pictures
    project: _Projector
    blurred: Photo
    vertices: Float[Tensor, "batch V 12"]  # position, normal, place at rest, and the colour that kindred parts show

    def photographed(self) -> tuple[Float[Tensor, "batch V 3"], Float[Tensor, "batch V 1"]]:
        """Each vertex's colour in the photo, and whether it is seen there."""
        return self.project(self.vertices[..., :3], self.vertices[..., 3:6])[::2]

    def __call__(self, sites: Sites, layer: Float[Tensor, "batch V 4"] | None = None) -> Float[Tensor, "batch n 3"]:
        """`layer` goes over the network's colours, and under the photo's."""
        points, normals, places, kindred = sites.of(self.vertices).split(3, -1)
        through, trusted, seen = self.project(points, normals)
        views = read(self.features, self.nearest, points, normals), sample(self.features[:, -1], points[..., :2])
        output = self.head(places, *views, 4 * through - 2, 4 * kindred - 2, trusted, seen)
        shares, own, light = output.split([3, 3, 1], -1)
        # A pattern may carry on from the front of a shirt to its back, but a face must not.
        head = (places[..., 1:2] > NECK) * (5 * normals[..., 2:]).clamp(0, 1)
        choices = torch.stack([through.lerp(sample(self.blurred, points[..., :2]), head), kindred, own.sigmoid()], -1)
        guess = (choices * (2 * shares).softmax(-1)[..., None, :]).sum(-1) * (1 + 0.3 * light.tanh())
        if layer is not None:
            over, opacity = sites.of(layer).split([3, 1], -1)
            guess = over + (1 - opacity) * guess
        return guess.lerp(through, seen)


class TextureNetwork(nn.Module):
    def __init__(self, config: AvatarConfig) -> None:
        super().__init__()
        self.config = config
        self.unet = UNet(config, 3 + RAYS + 8 * config.guides, config.features)
        self.head = Head(config, read_width(config) + config.features + 8, 7)

    def forward(
        self, template: Template, shape: Shape, photo: Photo, seen: Map, maps: Pictures | None = None
    ) -> Painter:
        """`photo` may be finer than the views. `maps` stand in for the renders of the geometry's own normals."""
        side, sites = self.config.side, template.sites(self.config.atlas)
        with torch.autocast(photo.device.type, enabled=False):
            gaussians = shape.gaussians(template, self.config.atlas)
            drawn = Drawing.of(gaussians, side)
            # An outline's pixels are part background, and a limb's edge part what lies behind it.
            trusted = (4 * F.avg_pool2d(seen, 3, 1, 1) - 3).clamp(0, 1) * (seen > 0.8)
            small = filled(F.interpolate(photo, side, mode="area"), trusted)
            fill, known = (F.interpolate(part, photo.shape[-1], mode="bilinear") for part in (small, trusted))
            project = _Projector(fill.lerp(photo, known), trusted, -F.max_pool2d(-drawn.nearest[:, 0], 3, 1, 1))
            through, _, shows = project(shape.vertices, shape.normals)
            kindred = template.pooled(through, shows + 1e-6, kindred=True)
            places = template.places.expand_as(kindred)

            inputs, fifth = drawn.colours if maps is None else maps, 4 * small - 2
            if self.config.guides:
                through, _, shows = project(sites.of(shape.vertices), sites.of(shape.normals))
                colours = torch.cat([4 * sites.of(kindred).lerp(through, shows) - 2, shows, sites.of(places)], -1)
                guides = splat(gaussians._replace(colours=colours), beside(colours, FOUR), side)
                inputs = torch.cat([inputs, guides], 2)
                fifth = torch.cat([fifth * trusted, fifth, trusted, guides[:, 0, 4:]], 1)
        features = self.unet(with_rays(torch.cat([inputs, fifth[:, None]], 1), [0, 1, 2, 3, 0])).output
        vertices = torch.cat([shape.vertices, shape.normals, places, kindred], -1)
        return Painter(self.head, features, drawn.nearest, project, F.avg_pool2d(small, 9, 1, 4), vertices)

"""United Geometry Learning: four normal maps move the body's surface out to the clothes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.template import Template, Vertices
from dgsynergy.avatar.unet import UNet
from dgsynergy.avatar.views import RAYS, Drawing, Head, Pictures, read, read_width, with_rays
from dgsynergy.render.splats import Gaussians


class Shape(NamedTuple):
    vertices: Vertices
    normals: Vertices  # the mesh's own
    shading: Vertices  # the Gaussians' normals, which can hold folds that the mesh does not
    hidden: list[Tensor]

    def gaussians(self, template: Template, atlas: int) -> Gaussians:
        sites = template.sites(atlas)
        return sites.discs(self.vertices, self.normals, sites.of(self.shading))


class GeometryNetwork(nn.Module):
    def __init__(self, config: AvatarConfig) -> None:
        super().__init__()
        self.config = config
        self.unet = UNet(config, 3 + RAYS + 9 * config.guides, config.features)
        self.head = Head(config, read_width(config) + 3, 11)

    def forward(self, maps: Pictures, template: Template, anchors: Vertices, body: Drawing) -> Shape:
        """`maps` hold normals and opacity. `body` is the drawing of `anchors`."""
        inputs = torch.cat([maps, *body], 2) if self.config.guides else maps[:, :, :3]
        features, hidden = self.unet(with_rays(inputs, [0, 1, 2, 3]))
        normals = template.normals(anchors)
        output = self.head(template.places[None], read(features, body.nearest, anchors, normals), normals)

        with torch.autocast(anchors.device.type, enabled=False):
            broad, sureness, outward, fine, tilt = output.split([3, 1, 1, 3, 3], -1)
            local = 0.03 * outward * template.smoothed(normals, 2) + 0.015 * fine
            offsets = template.pooled(0.06 * broad, (2 * sureness.tanh()).exp())
            vertices = anchors + offsets + template.smoothed(template.freedom * local, 2)
            normals = template.normals(vertices)
            return Shape(vertices, normals, F.normalize(normals + 0.3 * tilt.tanh(), dim=-1), hidden)

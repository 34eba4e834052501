"""Plain clothes where the photo shows none. The networks would spread the face's and arms' colour over the body."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.avatar.template import NECK, Template

ENOUGH = 0.1  # of a garment's surface, for the photo to tell what it looks like
SKIN_SPREAD = 0.06  # how far skin strays from the face, in each channel's share of the colour
# A top and trousers: the heights at rest that show each, those that it covers, its half width, and its colour.
_GARMENTS = (
    ((-0.28, 0.07), (-0.35, 0.07), 0.3, (0.42, 0.44, 0.48)),
    ((-0.6, -0.35), (-1.22, -0.31), 0.5, (0.15, 0.17, 0.23)),
)


def _between(values: Tensor, low: float, high: float) -> Tensor:
    return (torch.minimum(values - low, high - values) / 0.03).clamp(0, 1)


def plain_clothes(template: Template, colours: Tensor, seen: Float[Tensor, "V 1"]) -> Float[Tensor, "V 4"]:
    """Each vertex's colour times its opacity, and that opacity. `colours` are the photo's, where `seen`."""
    x, y, z = template.body.template.split(1, -1)
    weights, area = seen * template.area[:, None], template.area[:, None]
    face = (colours * weights * ((template.places[:, 1:2] > NECK) & (y < 0.3) & (z > 0.05))).sum(0)
    gap = F.normalize(colours, p=1, dim=-1) - F.normalize(face, p=1, dim=-1)
    skin = torch.exp(-gap.square().sum(-1, keepdim=True) / (2 * SKIN_SPREAD**2))
    skin = skin * (face[0] > 1.1 * face[2])  # in a black-and-white photo, everything would match
    layer = torch.zeros_like(F.pad(colours, (0, 1)))
    for shown, covered, half_width, plain in _GARMENTS:
        zone = _between(y, *shown) * (x.abs() < 0.6 * half_width)
        # A little skin is most often a hand or an arm. A lot of it is bare, or cloth of that colour.
        evidence = (weights * zone * (1 - 0.6 * skin)).sum() / (area * zone).sum()
        cloth, prior = weights * zone * (1 - skin) ** 2, 0.04 * (area * zone).sum()
        colour = ((colours * cloth).sum(0) + prior * colours.new_tensor(plain)) / (cloth.sum() + prior)
        opacity = (2 - 2 * evidence / ENOUGH).clamp(0, 1) * _between(y, *covered) * _between(x, -half_width, half_width)
        layer = layer.lerp(F.pad(colour, (0, 1), value=1).expand_as(layer), opacity)
    return layer

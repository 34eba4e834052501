"""Losses between surfaces, and between their renders."""

import timm
import torch
from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.avatar.animation import Cloud
from dgsynergy.avatar.template import Template, Vertices
from dgsynergy.avatar.views import Pictures
from dgsynergy.network.features import normalise

SAMPLES = 8192  # of each surface


class ResNetDistance(nn.Module):
    """A perceptual distance from a ResNet's early features. It is not LPIPS."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(0, 1, 2))

    def forward(self, a: Float[Tensor, "batch 3 h w"], b: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, " batch"]:
        pairs = zip(*(self.resnet(normalise(pictures)) for pictures in (a, b)), strict=True)
        return sum((x - y).abs().mean((1, 2, 3)) / y.abs().mean() for x, y in pairs) / 3  # type: ignore[return-value]


def render_losses(guess: Pictures, truth: Pictures, perceptual: nn.Module) -> dict[str, Tensor]:
    """Renders hold three channels from -1 to 1 and the opacity. The front and the back also get the perceptual loss."""
    errors = (guess - truth).square()
    pictures = (0.5 + 0.5 * renders[:, :2, :3].flatten(0, 1) for renders in (guess, truth))
    return {
        "mse": 10 * errors[:, :, :3].mean(),
        "mask": 10 * errors[:, :, 3:].mean(),
        "perceptual": perceptual(*pictures).mean(),
    }


def surface_losses(points: Tensor, normals: Tensor, weights: Float[Tensor, "1 n"], scan: Cloud) -> dict[str, Tensor]:
    """Chamfer distance both ways. Samples lie apart even on one surface, so it is mostly taken along the normal."""
    with torch.autocast(points.device.type, enabled=False):
        chosen = torch.randint(scan.points.shape[1], (points.shape[1],), device=points.device)
        targets, facing = scan.points[:, chosen], scan.normals[:, chosen]
        with torch.no_grad():
            # A surface that faces the other way is the wrong match, however near.
            ours, theirs = (torch.cat([p, 0.02 * n], -1) for p, n in ((points, normals), (targets, facing)))
            ours = torch.cat([-2 * ours, ours.square().sum(-1, keepdim=True), torch.ones_like(ours[..., :1])], -1)
            theirs = torch.cat([theirs, torch.ones_like(theirs[..., :1]), theirs.square().sum(-1, keepdim=True)], -1)
            matches = [((squares := a @ b.T).argmin(1), squares.argmin(0)) for a, b in zip(ours, theirs, strict=True)]
            there, back = (torch.stack(rows)[..., None] for rows in zip(*matches, strict=True))

        def distance(gap: Tensor, normal: Tensor) -> Tensor:
            return 0.7 * (gap * normal).sum(-1).abs() + 0.3 * (gap.square().sum(-1) + 1e-4).sqrt()

        matched = facing.take_along_dim(there, 1)
        outward = (weights * distance(points - targets.take_along_dim(there, 1), matched)).mean()
        inward = distance(points.take_along_dim(back, 1) - targets, facing).mean()
        return {
            "surface": 25 * (outward + inward),
            "normals": 0.5 * (weights * (1 - (normals * matched).sum(-1))).mean(),
        }


def mesh_losses(template: Template, vertices: Vertices, anchors: Vertices, true_body: Vertices) -> dict[str, Tensor]:
    with torch.autocast(vertices.device.type, enabled=False):
        offsets = vertices - anchors
        ends = offsets.index_select(1, template.edges[0]) - offsets.index_select(1, template.edges[1])
        lengths = (anchors.index_select(1, template.edges[0]) - anchors.index_select(1, template.edges[1])).norm(dim=-1)
        return {
            # The nearest point of a scan can be on another limb, so each part is also drawn to its true place.
            "parts": 4 * ((template.parts @ (vertices - true_body)).square().sum(-1) + 4e-4).sqrt().mean(),
            "stretch": 0.3 * (ends.square().sum(-1) / (lengths + 0.003) ** 2).mean(),
        }

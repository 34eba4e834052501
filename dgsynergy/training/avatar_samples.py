"""From a batch of scans to what the avatar's networks see and should make. It all runs on the training device."""

from typing import NamedTuple

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.avatar.animation import Cloud, cube_around, skinned
from dgsynergy.avatar.network import AvatarNetwork
from dgsynergy.avatar.priors import Map, Sight
from dgsynergy.avatar.template import Vertices
from dgsynergy.body.model import Body, Skeleton
from dgsynergy.data.samples import Sample
from dgsynergy.recovery.views import PADDING_COLOUR
from dgsynergy.tensors import beside
from dgsynergy.training.config import SatConfig


class Subjects(NamedTuple):
    """In the cube."""

    scan: Cloud  # its colours hold their light
    true_body: Vertices
    anchors: Vertices  # the recovered body


def _uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(len(like), *shape, device=like.device)


def _smooth_noise(like: Tensor, channels: int, cells: int, side: int) -> Tensor:
    return F.interpolate(torch.randn(len(like), channels, cells, cells, device=like.device), side, mode="bicubic")


def cloud_of(batch: Sample, prefix: str = "") -> Cloud:
    points, normals, colours, spacing = (batch[prefix + name].float() for name in Cloud._fields)
    return Cloud(points, F.normalize(normals, dim=-1), colours / 255, spacing[:, None].expand(-1, points.shape[1], -1))


def posed(body: Body, pose: Tensor, shape: Tensor) -> tuple[Skeleton, Vertices]:
    with torch.autocast(pose.device.type, enabled=False):
        rotations = roma.rotvec_to_rotmat(pose)
        skeleton = body.skeleton(rotations, shape)
        return skeleton, body.vertices(rotations, shape, skeleton)


def reposed(network: AvatarNetwork, batch: Sample, *, corrected: bool) -> Cloud:
    """Each scan in its target's pose."""
    template, scan, nearest = network.template, cloud_of(batch), batch["nearest"].long()
    (source, _), (target, body) = (
        posed(template.body, batch[name], batch["shape"]) for name in ("pose", "target.pose")
    )
    moved = skinned(scan, nearest, template.body.weights, source, target)
    return network.animation(template, scan, moved, nearest, body) if corrected else moved


@torch.no_grad()
def subjects(network: AvatarNetwork, batch: Sample, sat: SatConfig) -> Subjects:
    """With augmentation, some scans take their target's pose, and the errors of that target's recovered body."""
    scan, pose, shape, body = cloud_of(batch), batch["pose"], batch["shape"], network.template.body
    guess = [batch[f"guessed_{name}"] for name in ("pose", "shape", "place")]
    if sat.augmentation != "none":
        some = {name: values[1 :: sat.augment_every] for name, values in batch.items()}
        errors = some["target.guessed_shape"] - some["target.shape"]
        new = some["target.pose"], some["target.guessed_pose"], some["shape"] + errors, some["target.guessed_place"]
        scan, (pose, *guess) = Cloud(*(part.clone() for part in scan)), (part.clone() for part in (pose, *guess))
        moved = reposed(network, some, corrected=sat.augmentation == "animation")
        for whole, part in zip((*scan, pose, *guess), (*moved, *new), strict=True):
            whole[1 :: sat.augment_every] = part

    with torch.autocast(pose.device.type, enabled=False):
        # Bodies from real photos are less exact than those from renders.
        slip = torch.randn_like(pose) * _uniform(pose, 0, 0.2, 1, 1) ** 2
        true, anchors = posed(body, pose, shape)[1], posed(body, guess[0] + slip, guess[1])[1]
        anchors = anchors * guess[2][:, None, 2:] + F.pad(guess[2][:, None, :2], (0, 1))
        # A body's distance and lean are the mesh network's to judge, so the recovered one is given the true ones.
        plane = F.pad(anchors[..., :2], (0, 1), value=1)
        weighted = (plane * network.template.area[:, None]).mT
        lean = plane @ torch.linalg.solve_ex(weighted @ plane, weighted @ (true - anchors)[..., 2:]).result
        anchors = anchors + F.pad(lean, (2, 0))
        centre, half = cube_around(anchors)
        centre, half = centre + _uniform(pose, -0.03, 0.03, 1, 3), half * _uniform(pose, 0.98, 1.08, 1, 1)
        scan = scan._replace(colours=scan.colours.where(batch["lit"][:, None], _lit(scan))).within(centre, half)
        return Subjects(scan, (true - centre) / half, (anchors - centre) / half)


def _lit(scan: Cloud) -> Float[Tensor, "batch n 3"]:
    """The back gets the front's light, mirrored: an avatar is seen from every side."""
    like = scan.points
    towards = F.normalize(torch.randn_like(like[:, :3]) * 0.55 + beside(like, [0, -0.6, -0.6]), dim=-1)
    power = _uniform(like, 0, 1, 3, 1) * beside(like, [[0.7], [0.3], [0.15]]) * _uniform(like, 0.85, 1.1, 3, 3)
    mirrored = torch.cat([scan.normals[..., :2], -scan.normals[..., 2:].abs()], -1)
    waves = (
        (like @ (25 * torch.randn_like(like[:, :12])).mT + _uniform(like, 0, 6.3, 1, 12)).sin().mean(-1, keepdim=True)
    )
    light = _uniform(like, 0.35, 0.8, 1, 1) + (mirrored @ towards.mT).clamp(min=0) @ power
    colours = scan.colours * light * (1 + waves * _uniform(like, 0, 0.7, 1, 1) ** 2)
    colours = colours.mean(-1, keepdim=True).lerp(colours, _uniform(like, 0.5, 1.3, 1, 1))
    return (colours + _uniform(like, 0, 0.35, 1, 1) ** 2 * _uniform(like, 0.7, 1, 1, 3)).clamp(0, 1)


def disguised(front: Float[Tensor, "batch 4 side side"], batch: Sample) -> Float[Tensor, "batch 4 side side"]:
    """With a real photo's grain and patterns. Otherwise all that looks real would be learned as background."""
    pattern = batch["before"].roll(1, 0).permute(0, 3, 1, 2) / 255
    detail = (pattern - F.avg_pool2d(pattern, 9, 1, 4, count_include_pad=False)) * _uniform(
        front, -0.3, 1, 1, 1, 1
    ).relu()
    colours = front[:, :3].lerp(pattern * front[:, 3:], _uniform(front, -0.9, 0.75, 1, 1, 1).relu())
    return torch.cat([colours + detail * front[:, 3:], front[:, 3:]], 1)


@torch.no_grad()
def photographed(front: Float[Tensor, "batch 4 side side"], batch: Sample) -> tuple[Sight, Map]:
    """Front renders as photos, among other people and things, and the mask of what still shows of each person."""
    side = front.shape[-1]
    steps = (2 * torch.arange(side, device=front.device) + 1) / side - 1
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)

    def chance(share: float) -> Tensor:
        return _uniform(front, 0, 1, 1, 1, 1) < share

    def neighbour(shift: int, share: float) -> Tensor:
        place = torch.cat(
            [_uniform(front, 0.15, 0.5, 1, 1, 1) * (2 * chance(0.5) - 1), _uniform(front, -0.3, 0.1, 1, 1, 1)], -1
        )
        return F.grid_sample(front.roll(shift, 0), grid + place, align_corners=False) * chance(share)

    photo, before = (batch[name].permute(0, 3, 1, 2) / 255 for name in ("behind", "before"))
    cover = F.avg_pool2d(batch["cover"][:, None] / 255, 3, 1, 1)
    seen, others = torch.zeros_like(cover), torch.zeros_like(cover)
    for layer in (neighbour(1, 0.3), front, neighbour(-1, 0.12), torch.cat([before * cover, cover], 1)):
        clear = 1 - layer[:, 3:]
        photo = photo * clear + layer[:, :3]
        seen, others = (
            seen * clear + layer[:, 3:] * (layer is front),
            others * clear + layer[:, 3:] * (layer is not front),
        )
    x, y = grid.unbind(-1)
    framed = (y < _uniform(front, -0.2, 1, 1, 1, 1)) | chance(0.75)
    framed = (framed & (((2 * chance(0.5) - 1) * x < _uniform(front, 0.1, 0.6, 1, 1, 1)) | chance(0.85))).float()
    small = F.interpolate(F.interpolate(photo, side * 2 // 5, mode="area"), side, mode="bilinear")
    photo = photo + (small - photo) * _uniform(front, -0.5, 1, 1, 1, 1)  # from sharpened to a person of few pixels
    photo = (photo + torch.randn_like(photo) * _uniform(front, 0, 0.17, 1, 1, 1) ** 2).clamp(0, 1)
    photo, seen = photo * framed + (1 - framed) * beside(front, PADDING_COLOUR)[:, None, None] / 255, seen * framed

    # The mesh network's mask is coarse, a little out of place, unsure in patches, and leaks onto what is near.
    warp = _smooth_noise(front, 2, 12, side).permute(0, 2, 3, 1) * _uniform(front, 0, 0.018, 1, 1, 1)
    rough = F.grid_sample(seen + others * _uniform(front, 0, 0.75, 1, 1, 1) ** 3, grid + warp, align_corners=False)
    rough = F.interpolate(F.avg_pool2d(F.interpolate(rough, side // 3, mode="area"), 3, 1, 1), side, mode="bilinear")
    doubt = _smooth_noise(front, 1, 14, side) * _uniform(front, 0, 1.6, 1, 1, 1) + _uniform(front, -0.7, 0.7, 1, 1, 1)
    rough = (rough.logit(0.01) * _uniform(front, 0.8, 1.5, 1, 1, 1) + doubt).sigmoid().where(chance(0.9), seen)
    return Sight(photo, rough * framed, framed), seen

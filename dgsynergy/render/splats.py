"""A differentiable renderer of 3D Gaussians. Cameras are orthographic and see the square from -1 to 1."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

# These are gsplat's rules, so that both renderers give one picture.
FAINTEST, DENSEST, SPENT = 1 / 255, 0.999, 1e-4
BLUR = 0.1  # square pixels added to each Gaussian, so that none falls between the pixels


class Gaussians(NamedTuple):
    means: Float[Tensor, "... n 3"]
    axes: Float[Tensor, "... n 3 k"]  # the covariance is axes @ axes.T; two columns make a flat disc
    opacities: Float[Tensor, "... n"]
    colours: Float[Tensor, "... n channels"]


def splat(
    gaussians: Gaussians, R_view_world: Float[Tensor, "views 3 3"], side: int
) -> Float[Tensor, "batch views channels+1 side side"]:
    """Colours over black, then the opacity. `gaussians` have one batch axis."""
    with torch.autocast(gaussians.means.device.type, enabled=False):
        draw = _with_gsplat if gaussians.means.is_cuda and find_spec("gsplat") else _with_numba
        return draw(gaussians, R_view_world.to(gaussians.means), side).movedim(-1, 2)


def _with_gsplat(gaussians: Gaussians, R_view_world: Tensor, side: int) -> Tensor:
    from gsplat import rasterization

    means, axes, opacities, colours = (part.float() for part in gaussians)
    eye = torch.eye(4, device=means.device)
    cameras = F.pad(R_view_world, (0, 1, 0, 1)) + eye[:, 2:3] * eye[3] * 10 + eye[:, 3:] * eye[3]  # from 10 away
    lens = torch.cat([side / 2 * (eye[:2, :3] + eye[2, :3]), eye[2:3, :3]])
    leading = (len(means), len(cameras), -1, -1)
    picture, opacity, _ = rasterization(
        *(means, None, None, opacities, colours, cameras.expand(leading), lens.expand(leading), side, side),
        covars=(axes[..., None, :] * axes[..., None, :, :]).sum(-1),
        camera_model="ortho",
        eps2d=BLUR,
        packed=False,
    )
    return torch.cat([picture, opacity], -1)


def _with_numba(gaussians: Gaussians, R_view_world: Tensor, side: int) -> Tensor:
    means, axes, opacities, colours = (part.to(gaussians.means.dtype) for part in gaussians)
    placed = means[:, None] @ R_view_world.mT
    x, y = torch.einsum("vij,bnjk->ikbvn", side / 2 * R_view_world[:, :2], axes)
    xx, xy, yy = (x * x).sum(0) + BLUR, (x * y).sum(0), (y * y).sum(0) + BLUR
    area, centres = xx * yy - xy * xy, side / 2 * (placed[..., :2] + 1) - 0.5
    blobs = torch.stack([*centres.unbind(-1), yy / area, -xy / area, xx / area, opacities[:, None].expand_as(xx)], -1)
    order = placed[..., 2].detach().cpu().numpy().argsort(-1)
    return _Composite.apply(blobs.cpu(), F.pad(colours, (0, 1), value=1).cpu(), order, side).to(means.device)


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, blobs: Tensor, colours: Tensor, order: np.ndarray, side: int) -> Tensor:
        pictures = blobs.new_zeros(*blobs.shape[:2], side, side, colours.shape[-1])
        context.order = order
        context.save_for_backward(blobs, colours, pictures)
        _each_view(order, blobs, colours, pictures, pictures, blobs, colours, backward=False)
        return pictures

    @staticmethod
    def backward(context: Any, by_picture: Tensor) -> tuple[Tensor, Tensor, None, None]:
        blobs, colours, pictures = context.saved_tensors
        by_blob, by_colour = blobs.new_zeros(blobs.shape), colours.new_zeros(colours.shape)
        _each_view(context.order, blobs, colours, pictures.clone(), by_picture, by_blob, by_colour, backward=True)
        return by_blob, by_colour, None, None


def _each_view(order: np.ndarray, *tensors: Tensor, backward: bool) -> None:
    blobs, colours, pictures, by_picture, by_blob, by_colour = (part.detach().contiguous().numpy() for part in tensors)
    for at in np.ndindex(order.shape[:2]):
        gradients = by_picture[at], by_blob[at], by_colour[at[0]]
        _sweep(order[at], blobs[at], colours[at[0]], pictures[at], *gradients, backward)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sweep(
    order: np.ndarray,
    blobs: np.ndarray,
    colours: np.ndarray,
    picture: np.ndarray,
    by_picture: np.ndarray,
    by_blob: np.ndarray,
    by_colour: np.ndarray,
    backward: bool,
) -> None:
    """Front to back. The backward pass peels the finished picture, which leaves what lies behind each Gaussian."""
    side = len(picture)
    clear = np.ones((side, side), picture.dtype)
    for k in order:
        u, v, a, b, c, opacity = blobs[k, 0], blobs[k, 1], blobs[k, 2], blobs[k, 3], blobs[k, 4], blobs[k, 5]
        if opacity < FAINTEST:
            continue
        limit = np.log(opacity / FAINTEST)
        wide, high = np.sqrt(2 * limit * c / (a * c - b * b)), np.sqrt(2 * limit * a / (a * c - b * b))
        for y in range(max(int(np.ceil(v - high)), 0), min(int(np.floor(v + high)) + 1, side)):
            for x in range(max(int(np.ceil(u - wide)), 0), min(int(np.floor(u + wide)) + 1, side)):
                dx, dy = x - u, y - v
                power = 0.5 * (a * dx * dx + c * dy * dy) + b * dx * dy
                if power > limit or clear[y, x] == 0:
                    continue
                alpha = min(opacity * np.exp(-power), DENSEST)
                before, after = clear[y, x], clear[y, x] * (1 - alpha)
                clear[y, x] = after if after > SPENT else 0
                if after <= SPENT:
                    continue
                if not backward:
                    for channel in range(colours.shape[1]):
                        picture[y, x, channel] += before * alpha * colours[k, channel]
                    continue
                by_alpha = 0.0
                for channel in range(colours.shape[1]):
                    picture[y, x, channel] -= before * alpha * colours[k, channel]
                    by_colour[k, channel] += before * alpha * by_picture[y, x, channel]
                    gain = before * colours[k, channel] - picture[y, x, channel] / (1 - alpha)
                    by_alpha += gain * by_picture[y, x, channel]
                by_power = -alpha * by_alpha if alpha < DENSEST else 0.0
                by_blob[k, 0] -= by_power * (a * dx + b * dy)
                by_blob[k, 1] -= by_power * (c * dy + b * dx)
                by_blob[k, 2] += by_power * 0.5 * dx * dx
                by_blob[k, 3] += by_power * dx * dy
                by_blob[k, 4] += by_power * 0.5 * dy * dy
                by_blob[k, 5] -= by_power / opacity

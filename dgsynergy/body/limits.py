"""How far the body's joints turn, as bounds on each axis-angle component in radians."""

import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.body.joints import FINGERS, JOINTS
from dgsynergy.tensors import beside

_FREE = (-4.0, 4.0)
# Central and left joints; the right ones mirror them.
_RANGES = {
    "pelvis": (_FREE, _FREE, _FREE),
    "hip": ((-2.6, 0.9), (-1.0, 1.4), (-0.8, 1.7)),
    "knee": ((-0.2, 2.8), (-0.5, 0.5), (-0.5, 0.5)),
    "ankle": ((-0.8, 1.1), (-0.7, 0.7), (-0.6, 0.6)),
    "foot": ((-0.6, 0.4), (-0.2, 0.2), (-0.2, 0.2)),
    "spine1": ((-0.6, 1.0), (-0.5, 0.5), (-0.5, 0.5)),
    "spine2": ((-0.5, 0.8), (-0.45, 0.45), (-0.4, 0.4)),
    "spine3": ((-0.4, 0.5), (-0.35, 0.35), (-0.3, 0.3)),
    "neck": ((-0.7, 0.8), (-0.8, 0.8), (-0.5, 0.5)),
    "head": ((-0.7, 0.8), (-0.8, 0.8), (-0.5, 0.5)),
    "collar": ((-0.3, 0.3), (-0.5, 0.4), (-0.45, 0.7)),
    "shoulder": ((-2.2, 1.8), (-2.1, 1.2), (-1.8, 1.7)),
    "elbow": ((-0.9, 0.9), (-2.8, 0.25), (-0.7, 0.7)),
    "wrist": ((-1.5, 1.3), (-0.6, 0.6), (-1.1, 1.1)),
    "jaw": ((-0.05, 0.5), (-0.1, 0.1), (-0.1, 0.1)),
    "eye": ((-0.5, 0.5), (-0.6, 0.6), (-0.1, 0.1)),
    **{
        f"{finger}{k}": ((-0.4, 0.4), (-0.5, 0.5), (-1.7, 0.4 if k == 1 else 0.15))
        for finger in FINGERS
        for k in (1, 2, 3)
    },
    **{f"thumb{k}": ((-0.7, 1.3), (-0.7, 1.1), (-0.8, 0.7)) for k in (1, 2, 3)},
}


def _bounds(name: str) -> Tensor:
    bounds = torch.tensor(_RANGES[name.rpartition("_")[2]])
    if name.startswith("right"):
        bounds[1:] = -bounds[1:].flip(-1)
    return bounds


_LIMITS = torch.stack([_bounds(name) for name in JOINTS])


def within_limits(pose: Float[Tensor, "... joints 3"]) -> Float[Tensor, "... joints 3"]:
    """For the body's 22 joints, or all 55."""
    return pose.clamp(*beside(pose, _LIMITS[: pose.shape[-2]]).unbind(-1))

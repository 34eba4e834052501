"""What the branches take and give."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor

from dgsynergy.tensors import beside

Tokens = Float[Tensor, "views cells width"]


class Features(NamedTuple):
    """What a branch sees, and where it looked."""

    values: Float[Tensor, "views channels rows columns"]
    attention: Float[Tensor, "views maps rows columns"]


def normalise(pictures: Float[Tensor, "b 3 h w"]) -> Float[Tensor, "b 3 h w"]:
    """From [0, 1] to ImageNet's statistics, which the Hub models expect."""
    mean, spread = beside(pictures, [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (pictures - mean) / spread

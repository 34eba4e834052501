"""This process's share of the work under torchrun."""

import os
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Rank(NamedTuple):
    number: int = 0
    of: int = 1
    local: int = 0  # on its own machine, which picks its GPU
    on_node: int = 1

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.number :: self.of]


def this_rank() -> Rank:
    """Other schedulers set RANK too, for jobs that are not meant to skip any input."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Rank()
    return Rank(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))

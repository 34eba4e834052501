"""One function over many numbers, in several processes."""

from collections.abc import Callable
from typing import Any

from rich.progress import track
from torch.utils.data import DataLoader


def in_workers(function: Callable[[int], None], numbers: range, workers: int, description: str) -> None:
    jobs: Any = numbers
    work: Any = function
    for _ in track(DataLoader(jobs, None, num_workers=workers, collate_fn=work), description):
        pass

"""One function over many jobs, in several processes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rich.progress import track
from torch.utils.data import DataLoader

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_workers(function: Callable[[Job], Result], jobs: Sequence[Job], workers: int, description: str) -> list[Result]:
    dataset: Any = jobs
    work: Any = function
    return list(track(DataLoader(dataset, None, num_workers=workers, collate_fn=work), description))

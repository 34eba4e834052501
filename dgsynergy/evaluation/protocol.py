"""What every way of scoring provides."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.scene import Scene

Columns = dict[str, np.ndarray]
Table = dict[str, dict[str, float]]  # figures by subset


class Answer(NamedTuple):
    """The recovered bodies, and for those that match a labelled person, their rows on both sides."""

    scene: Scene
    found: list[int]
    people: list[int]


@dataclass
class Protocol:
    name: str
    method: str
    photos: list[LabelledPhoto]
    notes: list[str] = field(default_factory=list)

    def wanted(self, photo: LabelledPhoto) -> list[int]:
        """The people to be found."""
        raise NotImplementedError

    def measure(self, photo: LabelledPhoto, answer: Answer) -> Columns:
        raise NotImplementedError

    def badness(self, columns: Columns) -> Float[np.ndarray, " matched"]:
        return columns["mpjpe_mm"]

    def summarise(self, measured: list[Columns]) -> Table:
        """From each photo's columns, in order. A photo that could not be read has none."""
        raise NotImplementedError


def joined(measured: list[Columns]) -> Columns:
    names = dict.fromkeys(name for columns in measured for name in columns)
    return {name: np.concatenate([columns[name] for columns in measured if name in columns]) for name in names}


def means(columns: Columns) -> dict[str, float]:
    return {name: round(float(values.mean()), 1) for name, values in columns.items() if len(values)}

"""Keypoints from other models and from files, behind one interface."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from dgsynergy.errors import SetupError
from dgsynergy.io.images import Photo
from dgsynergy.people.estimators import ESTIMATORS, Estimator
from dgsynergy.people.keypoint_files import CocoResults, OpenPoseFolder

Choice = str | os.PathLike | Callable[[np.ndarray, np.ndarray], ArrayLike]


class KeypointSource(Protocol):
    def people(self, photo: Photo) -> np.ndarray | None:
        """Boxes, if the source knows who is in the photo. Otherwise the detector finds them."""

    def __call__(self, photo: Photo, boxes: np.ndarray) -> ArrayLike:
        """For each xyxy box, 17 or 133 keypoints: x, y and confidence."""


@dataclass(frozen=True)
class _TopDown:
    estimate: Estimator

    def people(self, photo: Photo) -> None:
        return None

    def __call__(self, photo: Photo, boxes: np.ndarray) -> ArrayLike:
        return self.estimate(photo.pixels, boxes)


def open_source(choice: Choice, device: torch.device) -> KeypointSource:
    """From a function, a library's name with an optional `:MODEL`, a COCO results file or an OpenPose folder."""
    if callable(choice):
        return _TopDown(choice)
    if not isinstance(choice, str | os.PathLike):
        raise ValueError("keypoints must be a name, a path or a function; pass arrays when you call the model")
    library, _, model = choice.partition(":") if isinstance(choice, str) else ("", "", "")
    if library.lower() in ESTIMATORS:
        try:
            return _TopDown(ESTIMATORS[library.lower()](model, device))
        except ImportError as error:
            raise SetupError(f"keypoints from {library} need a package that does not import: {error}") from error
    if not Path(choice).exists():
        raise SetupError(f"no keypoints at {choice}: give a JSON file, a folder, or one of {', '.join(ESTIMATORS)}")
    return OpenPoseFolder(Path(choice)) if Path(choice).is_dir() else CocoResults(Path(choice))

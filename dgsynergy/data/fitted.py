"""The cache of 3D keypoints that `training/self_labels.py` fits to photos with 2D labels alone."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from safetensors.numpy import load_file, save

from dgsynergy.data.labels import BodyLabels, LabelledPhoto
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write

Fitted = dict[bytes, Float[np.ndarray, "17 3"]]


def person_key(photo: LabelledPhoto, row: int) -> bytes:
    """It covers all that a fit rests on, so a corrected label never keeps its old fit."""
    numbers = (photo.intrinsics, photo.boxes[row], np.nan_to_num(photo.keypoints[row]))
    return hashlib.sha256(photo.name.encode() + b"".join(part.tobytes() for part in numbers)).digest()


def write_fitted(path: Path, fitted: Fitted) -> None:
    keys = np.array([list(key) for key in fitted], np.uint8)
    with atomic_write(path) as file:
        file.write(save({"keys": keys, "keypoints": np.array(list(fitted.values()), np.float32)}))


def read_fitted(path: Path) -> Fitted:
    if not path.is_file():
        raise SetupError(f"no fitted keypoints at {path}: run `dgsynergy prepare labels` first")
    file = load_file(path)
    return dict(zip(map(bytes, file["keys"]), file["keypoints"], strict=True))


def with_fitted(photo: LabelledPhoto, fitted: Fitted) -> LabelledPhoto:
    if photo.bodies is not None or not fitted:
        return photo
    unknown = np.full((17, 3), np.nan)
    keypoints = np.array([fitted.get(person_key(photo, row), unknown) for row in range(len(photo.boxes))])
    return replace(photo, bodies=BodyLabels(keypoints=keypoints))

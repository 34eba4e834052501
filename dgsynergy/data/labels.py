"""One labelled picture, whichever data set it comes from. NaN marks what the data set does not say."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from dgsynergy.body.joints import BODY_JOINTS
from dgsynergy.errors import ImageError
from dgsynergy.io.images import Picture, read_image
from dgsynergy.people.boxes import bounds, padded

FEWEST_KEYPOINTS = 4
SMALLEST_PERSON = 32  # pixels
EVERY_KEYPOINT = np.ones(17, bool)
_BODY_SHAPES = {
    "pose": (55, 3),
    "betas": (10,),
    "expression": (10,),
    "pelvis": (3,),
    "keypoints": (17, 3),
    "joints": (BODY_JOINTS, 3),
}


@dataclass(frozen=True, slots=True)
class BodyLabels:
    """3D truth in the camera frame. Shapes are the open body's."""

    pose: Float[np.ndarray, "people 55 3"] | None = None
    betas: Float[np.ndarray, "people 10"] | None = None
    expression: Float[np.ndarray, "people 10"] | None = None
    pelvis: Float[np.ndarray, "people 3"] | None = None
    keypoints: Float[np.ndarray, "people 17 3"] | None = None
    joints: Float[np.ndarray, "people 22 3"] | None = None  # for data sets whose poses are not SMPL-X's

    def rows(self, people: list[int]) -> dict[str, np.ndarray]:
        return {
            name: np.full((len(people), *shape), np.nan) if (values := getattr(self, name)) is None else values[people]
            for name, shape in _BODY_SHAPES.items()
        }


@dataclass(frozen=True, slots=True)
class SmplLabels:
    """Gendered SMPL, for scoring. The root's rotation is in the camera frame."""

    pose: Float[np.ndarray, "people 24 3"]
    betas: Float[np.ndarray, "people 10"]
    female: Bool[np.ndarray, " people"]


@dataclass(frozen=True, slots=True)
class LabelledPhoto:
    path: Path
    intrinsics: Float[np.ndarray, "3 3"]
    boxes: Float[np.ndarray, "people 4"]
    keypoints: Float[np.ndarray, "people 17 2"]
    visible: Float[np.ndarray, "people 17"]
    covered: Bool[np.ndarray, "17"]  # the keypoints that the data set labels at all
    subjects: list[int]  # the people labelled well enough to centre a view on
    bodies: BodyLabels | None = None
    surfaces: Path | None = None  # a picture from `encode_surfaces`
    smpl: SmplLabels | None = None
    sideways: bool = False  # the file must be turned clockwise to fit the labels
    size: tuple[int, int] | None = None  # the height and width that the labels state
    name: str = ""  # the same in every copy of a data set that we can score
    masks: Path | None = None  # a picture of the rows, counted from 1, of those people who have a mask

    @property
    def key(self) -> int:
        return int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:8], "little", signed=True)

    def turned(self, pixels: Picture) -> Picture:
        if self.size and np.abs(np.subtract(pixels.shape[:2], self.size)).max() > 1:
            sizes = (f"{width}x{height}" for height, width in (pixels.shape[:2], self.size))
            raise ImageError("{}: it is {} when upright, but its labels are for {}".format(self.path, *sizes))
        return np.ascontiguousarray(np.rot90(pixels, -1)) if self.sideways else pixels

    def read(self) -> Picture:
        return self.turned(read_image(self.path))


def fit_subjects(boxes: Float[np.ndarray, "... 4"], labelled: Bool[np.ndarray, "... 17"]) -> Bool[np.ndarray, "..."]:
    sides = boxes[..., 2:] - boxes[..., :2]
    return (labelled.sum(-1) >= FEWEST_KEYPOINTS) & (sides.max(-1) >= SMALLEST_PERSON) & (sides.min(-1) > 1)


def framed(
    joints: Float[np.ndarray, "... n 2"], keypoints: Float[np.ndarray, "... 17 2"], size: tuple[int, int]
) -> tuple[Float[np.ndarray, "... 4"], Bool[np.ndarray, "..."]]:
    """Boxes for data sets that have none, and who shows enough to be a subject."""
    boxes = padded(bounds(joints), size)
    return boxes, fit_subjects(boxes, np.asarray(((keypoints >= 0) & (keypoints <= size[::-1])).all(-1)))

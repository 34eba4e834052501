"""One labelled picture, whichever data set it comes from. NaN marks what the data set does not say."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float


@dataclass(frozen=True)
class BodyLabels:
    """3D truth on the open body, in the camera frame."""

    pose: Float[np.ndarray, "people 55 3"]
    betas: Float[np.ndarray, "people 10"]
    expression: Float[np.ndarray, "people 10"]
    pelvis: Float[np.ndarray, "people 3"]
    keypoints: Float[np.ndarray, "people 17 3"]


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    intrinsics: Float[np.ndarray, "3 3"]
    boxes: Float[np.ndarray, "people 4"]
    keypoints: Float[np.ndarray, "people 17 2"]
    visible: Float[np.ndarray, "people 17"]
    covered: Bool[np.ndarray, "17"]  # the keypoints that the data set labels at all
    subjects: list[int]  # the people labelled well enough to centre a view on
    bodies: BodyLabels | None = None

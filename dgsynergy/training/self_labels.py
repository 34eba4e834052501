"""Model-labelled 3D for real photos: the whole network's bodies, fitted to the photos' 2D labels.

Known bone lengths and true 2D points fix most of a limb's depth, so these fits know more than the network does alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import BODY_JOINTS, FACE_KEYPOINTS, MIRRORED_KEYPOINTS
from dgsynergy.data.fitted import Fitted, person_key
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.data.poses import PoseBank
from dgsynergy.errors import SetupError
from dgsynergy.io.images import Photo
from dgsynergy.recovery.decoding import in_photo
from dgsynergy.recovery.loading import load
from dgsynergy.recovery.model import Model
from dgsynergy.training.fits import photo_bank
from dgsynergy.training.workers import in_workers

FEWEST_LIMB_POINTS = 6
WHOLE = 10  # placed limb points, for a pose to join the bank
LABEL_CONFIDENCE = 0.9  # labellers are a few centimetres off
SURE = 0.5  # the 2D head's confidence above which its keypoint stands in for a missing label
LARGEST_MISS = 0.07  # metres, at any keypoint


class Fit(NamedTuple):
    row: int  # among the photo's people
    keypoints: Float[np.ndarray, "17 3"]  # in the camera frame; NaN where nothing in the picture placed them
    rotations: Float[np.ndarray, "2 22 3 3"]  # in the photo and in its mirror image


@dataclass(frozen=True)
class Labeller:
    weights: Path

    @cached_property
    def model(self) -> Model:
        """Each worker loads its own."""
        return load(self.weights, body=OPEN_BODY, device="cpu")

    def __call__(self, photo: LabelledPhoto) -> list[Fit]:
        labelled = np.isfinite(photo.keypoints[..., 0])
        rows = [k for k in photo.subjects if labelled[k, FACE_KEYPOINTS:].sum() >= FEWEST_LIMB_POINTS]
        if not rows:
            return []
        pixels, boxes, labels = photo.read(), photo.boxes[rows], photo.keypoints[rows]
        width, intrinsics = pixels.shape[1], photo.intrinsics.copy()
        points, pose, placed = self._fit(replace(Photo.of(pixels), intrinsics=photo.intrinsics), boxes, labels)
        # The mirror image's errors are partly its own, so the mean of both is the better label.
        intrinsics[0, 2] = width - intrinsics[0, 2]
        other_points, other_pose, other_placed = self._fit(
            replace(Photo.of(pixels[:, ::-1].copy()), intrinsics=intrinsics),
            boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0],
            labels[:, MIRRORED_KEYPOINTS] * [-1, 1] + [width, 0],
        )
        points = (points + other_points[:, MIRRORED_KEYPOINTS] * [-1, 1, 1]) / 2
        rays = (labels - photo.intrinsics[:2, 2]) / photo.intrinsics.diagonal()[:2]
        misses = np.nanmax(np.linalg.norm(points[..., :2] - rays * points[..., 2:], axis=-1), 1)
        points[~(placed & other_placed[:, MIRRORED_KEYPOINTS])] = np.nan
        fits = map(Fit, rows, points, np.stack([pose, other_pose], 1))
        return [fit for fit, miss in zip(fits, misses, strict=True) if miss < LARGEST_MISS]

    def _fit(
        self, photo: Photo, boxes: Float[np.ndarray, "n 4"], labels: Float[np.ndarray, "n 17 2"]
    ) -> tuple[Float[np.ndarray, "n 17 3"], Float[np.ndarray, "n 22 3 3"], Bool[np.ndarray, "n 17"]]:
        """Keypoints, rotations, and which keypoints a label or the 2D head placed."""
        model, labelled = self.model, np.isfinite(labels[..., :1])
        given = np.concatenate([np.nan_to_num(labels), LABEL_CONFIDENCE * labelled], -1)
        with model.inferring():
            crowd = model.finder(photo, boxes, given)
            own = [k for k, seen in enumerate(crowd.seen) if seen.heatmaps is not None]
            found = in_photo(
                (s.heatmaps.keypoints() for s in crowd.seen if s.heatmaps), [crowd.seen[k].view for k in own]
            )
            given[own] = np.where(labelled[own], given[own], found)
            fit = model.solver([replace(crowd, keypoints=given)])[0]
            return fit.keypoints(model.body).numpy(), fit.rotations[:, :BODY_JOINTS].numpy(), given[..., 2] > SURE


def self_labels(photos: list[LabelledPhoto], weights: Path, workers: int) -> tuple[Fitted, PoseBank]:
    results = in_workers(Labeller(weights), photos, workers, "Fitting bodies")
    fits = {person_key(photo, fit.row): fit for photo, some in zip(photos, results, strict=True) for fit in some}
    whole = [fit for fit in fits.values() if np.isfinite(fit.keypoints[FACE_KEYPOINTS:, 0]).sum() >= WHOLE]
    if not whole:
        raise SetupError("no whole body fits the labels: `data.sources` needs photos with COCO keypoints")
    rotations = torch.from_numpy(np.concatenate([fit.rotations for fit in whole]))
    return {key: fit.keypoints for key, fit in fits.items()}, photo_bank(rotations, torch.ones(len(rotations)))

"""Training samples: augmented views of labelled people, each a pure function of its index."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import roma
import torch
from torch import Tensor

from dgsynergy.body.joints import MIRRORED_KEYPOINTS
from dgsynergy.data import augment
from dgsynergy.data.labels import BodyLabels, LabelledPhoto
from dgsynergy.io.images import read_image
from dgsynergy.recovery.views import MARGIN, View, people_in_view

Sample = dict[str, Tensor]
"""One view, with the view's own person first. NaN marks what is unknown; `present` marks the slots in use.

picture (3, h, w) uint8; focal (); covered (17,); and per person: present, boxes (4), keypoints (17, 2),
located (17), visible (17), rotations (55, 3, 3), betas (10), expression (10), pelvis (3), keypoints3d (17, 3).
"""


@dataclass(frozen=True)
class Source:
    photos: list[LabelledPhoto]
    weight: float


class ViewSamples:
    def __init__(
        self, sources: list[Source], occluders: list[Path], size: tuple[int, int], people: int, seed: int, kept: int = 0
    ) -> None:
        self.subjects = [[(photo, k) for photo in source.photos for k in photo.subjects] for source in sources]
        self.shares = np.array([source.weight for source in sources]) / sum(source.weight for source in sources)
        self.occluders, self.size, self.people, self.seed = occluders, size, people, seed
        self.kept = kept

    @cached_property
    def read(self) -> Callable[[Path], augment.Picture]:
        return lru_cache(self.kept)(read_image)

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        photo, subject = self._pick(rng)
        image, boxes = self.read(photo.path), photo.boxes.copy()
        if rng.random() < 0.12:
            image, boxes = _cut_below(image, boxes, photo.keypoints[subject], subject, rng)
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes += sides * rng.normal(0, 0.03, boxes.shape).clip(-0.1, 0.1)

        # Rolling a real photo's view teaches the 2D head rare poses; the labels turn with it.
        roll = rng.normal(0, 0.35) if rng.random() < 0.35 else 0.0
        aim = boxes[subject] + np.tile(rng.normal(0, 0.025, 2), 2) * sides[subject]
        view = View.facing(aim, photo.intrinsics, self.size, roll=roll, margin=MARGIN * rng.uniform(0.9, 1.15))
        order = list(range(17))
        # SMPL-X's rest pose is not symmetric, so mirrored 3D labels would be wrong.
        if photo.bodies is None and rng.random() < 0.5:
            view, order = replace(view, R_view_camera=view.R_view_camera * [[-1], [1], [1]]), MIRRORED_KEYPOINTS

        people = people_in_view(boxes, subject, self.people)
        in_photo = photo.keypoints[people][:, order]
        keypoints = view.from_photo(in_photo)
        located = view.contains(keypoints) & ((in_photo >= 0) & (in_photo <= image.shape[1::-1])).all(-1)
        picture, hidden = self._occlude(view.picture(image), rng)
        x, y = np.moveaxis(self._to_pixels(np.where(located[..., None], keypoints, 0)).astype(int), -1, 0)
        visible = np.where((hidden[y, x] > 0) | ~located, 0, photo.visible[people][:, order])

        labels = {
            "present": np.ones(len(people)),
            "boxes": view.boxes_from_photo(boxes[people]),
            "keypoints": keypoints,
            "located": located,
            "visible": np.where(photo.covered, visible, np.nan),
            **_bodies_in_view(photo.bodies, people, view),
        }
        slots = np.arange(self.people).clip(max=len(people) - 1)  # spare slots repeat the last person
        sample = {name: torch.from_numpy(values[slots]).float() for name, values in labels.items()}
        sample["present"][len(people) :] = 0
        return sample | {
            "picture": torch.from_numpy(augment.photometric(picture, rng)).permute(2, 0, 1),
            "focal": torch.tensor(view.focal, dtype=torch.float32),
            "covered": torch.from_numpy(photo.covered),
        }

    def _pick(self, rng: np.random.Generator) -> tuple[LabelledPhoto, int]:
        subjects = self.subjects[rng.choice(len(self.shares), p=self.shares)]
        return subjects[rng.integers(len(subjects))]

    def _to_pixels(self, points: np.ndarray) -> np.ndarray:
        return (points * self.size[0] + self.size[::-1]) / 2

    def _occlude(self, picture: augment.Picture, rng: np.random.Generator) -> tuple[augment.Picture, augment.Mask]:
        chance = rng.random()
        if chance < 0.15:
            cover, mask = self._passer_by(rng)
        elif chance < 0.42 and self.occluders:
            cover = augment.random_patch(self.read(self.occluders[rng.integers(len(self.occluders))]), self.size, rng)
            mask = augment.blob(self.size, rng)
        else:
            return picture, np.zeros(self.size, np.uint8)
        return augment.paste(picture, cover, mask), mask

    def _passer_by(self, rng: np.random.Generator) -> tuple[augment.Picture, augment.Mask]:
        """Another labelled person, cut out and set off-centre."""
        photo, k = self._pick(rng)
        box = photo.boxes[k]
        shift = (box[2:] - box[:2]).max() * np.array(
            [rng.choice([-1, 1]) * rng.uniform(0.12, 0.4), rng.normal(-0.1, 0.2)]
        )
        margin = MARGIN * rng.uniform(0.8, 1.3)
        view = View.facing(box + np.tile(shift, 2), photo.intrinsics, self.size, margin=margin)
        points = self._to_pixels(view.from_photo(photo.keypoints[k]))
        return view.picture(self.read(photo.path)), augment.silhouette(self.size, points, self.size[0] / margin)


def _cut_below(
    image: augment.Picture, boxes: np.ndarray, keypoints: np.ndarray, subject: int, rng: np.random.Generator
) -> tuple[augment.Picture, np.ndarray]:
    """End the photo part of the way down a person, unless too little of them would remain."""
    top, bottom = boxes[subject, 1::2]
    edge = int(top + (bottom - top) * rng.uniform(0.3, 0.8))
    above = keypoints[keypoints[:, 1] < edge]
    if len(above) < 4 or edge < max(top, 0) + 32:
        return image, boxes
    boxes[:, 1::2] = np.minimum(boxes[:, 1::2], [edge - 1, edge])
    spare = 0.25 * (edge - top)
    left, right = boxes[subject, ::2]
    boxes[subject, ::2] = np.clip(
        [above[:, 0].min() - spare, above[:, 0].max() + spare], [left, left + 2], [right - 2, right]
    )
    return image[:edge], boxes


def _bodies_in_view(bodies: BodyLabels | None, people: list[int], view: View) -> dict[str, np.ndarray]:
    if bodies is None:
        shapes = {"rotations": (55, 3, 3), "betas": (10,), "expression": (10,), "pelvis": (3,), "keypoints3d": (17, 3)}
        return {name: np.full((len(people), *shape), np.nan) for name, shape in shapes.items()}
    rotations = roma.rotvec_to_rotmat(torch.from_numpy(bodies.pose[people])).numpy()
    rotations[:, 0] = view.R_view_camera @ rotations[:, 0]
    return {
        "rotations": rotations,
        "betas": bodies.betas[people],
        "expression": bodies.expression[people],
        "pelvis": bodies.pelvis[people] @ view.R_view_camera.T,
        "keypoints3d": bodies.keypoints[people] @ view.R_view_camera.T,
    }

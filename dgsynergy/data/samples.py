"""Training samples: augmented views of labelled people, each a pure function of its index."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
import roma
import torch
from torch import Tensor

from dgsynergy.body.joints import MIRRORED_KEYPOINTS
from dgsynergy.data import augment
from dgsynergy.data.labels import BodyLabels, LabelledPhoto
from dgsynergy.data.surfaces import photo_surfaces, rendered_surfaces, with_mask
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.images import Photo, read_image
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.keypoints import BACKGROUND, NEARER, SURFACES
from dgsynergy.network.layers import cell_centres
from dgsynergy.recovery.views import MARGIN, PADDING_COLOUR, View, people_in_view

NEIGHBOUR_WEIGHT = 0.15
ATTEMPTS = 50  # at finding a readable picture

Sample = dict[str, Tensor]
"""One view, with the view's own person first. NaN marks what is unknown; `present` weighs each slot, 0 if unused.

picture (3, h, w) uint8; focal (); covered (17,); and per person: present, boxes (4), keypoints (17, 2),
located (17), visible (17), rotations (55, 3, 3), betas (10), expression (10), pelvis (3), keypoints3d (17, 3),
joints (22, 3).
Per heatmap cell: surfaces (4), the kinds that the labels leave possible; and surface_depth.
"""


@dataclass(frozen=True)
class Source:
    photos: list[LabelledPhoto]
    weight: float


class ViewSamples:
    def __init__(
        self, sources: list[Source], occluders: list[Path], network: NetworkConfig, seed: int, kept: int = 0
    ) -> None:
        self.subjects = [[(photo, k) for photo in source.photos for k in photo.subjects] for source in sources]
        self.shares = np.array([source.weight for source in sources]) / sum(source.weight for source in sources)
        self.occluders, self.size, self.people = occluders, network.view, network.people
        self.seed, self.kept = seed, kept
        self.whole_image, self.grid = network.whole_image, (4 * network.grid[0], 4 * network.grid[1])
        self.unreadable: set[str] = set()

    @cached_property
    def read(self) -> Callable[[Path], augment.Picture]:
        return lru_cache(self.kept)(read_image)

    def keys(self) -> set[int]:
        return {photo.key for subjects in self.subjects for photo, _ in subjects if photo.name}

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        for _ in range(ATTEMPTS):
            try:
                return self._sample(rng)
            except ImageError as error:
                if str(error) not in self.unreadable:
                    print(f"dgsynergy: skipping {error}", file=sys.stderr)
                self.unreadable.add(str(error))
        raise SetupError(f"{ATTEMPTS} pictures in a row could not be read: check the sources' `images`")

    def _sample(self, rng: np.random.Generator) -> Sample:
        photo, subject = self._pick(rng)
        image, boxes = photo.turned(self.read(photo.path)), photo.boxes.copy()
        frame = np.array([0, 0, *image.shape[1::-1]])
        if rng.random() < 0.17:
            image, boxes, frame = _cut(image, boxes, photo.keypoints[subject], subject, rng)
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes += sides * rng.normal(0, 0.03, boxes.shape).clip(-0.1, 0.1)

        # Rolling a real photo's view teaches the 2D head rare poses; the labels turn with it.
        roll = rng.choice([0, rng.normal(0, 0.35), rng.uniform(-np.pi, np.pi)], p=[0.6, 0.32, 0.08])
        aim = boxes[subject] + np.tile(rng.normal(0, 0.025, 2), 2) * sides[subject]
        margin, people = MARGIN, people_in_view(boxes, subject, self.people)
        if self.whole_image:
            aim, margin = frame, 1
            people = [subject, *(k for k in rng.permutation(photo.subjects).tolist() if k != subject)][: self.people]
        view = View.facing(aim, photo.intrinsics, self.size, roll=roll, margin=margin * rng.uniform(0.9, 1.15))
        order = list(range(17))
        # SMPL-X's rest pose is not symmetric, so mirrored 3D labels would be wrong.
        if photo.bodies is None and rng.random() < 0.5:
            view, order = replace(view, R_view_camera=view.R_view_camera * [[-1], [1], [1]]), MIRRORED_KEYPOINTS

        in_photo = photo.keypoints[people][:, order]
        keypoints = view.from_photo(in_photo)
        located = view.contains(keypoints) & _inside(in_photo, frame)
        picture, hidden, cover = self._occlude(view.picture(Photo.of(image)), rng)
        visible = np.where(
            (view.sample(hidden, np.nan_to_num(keypoints)) > 0) | ~located, 0, photo.visible[people][:, order]
        )

        labels = {
            "present": np.where(np.arange(len(people)) > 0, 1 if self.whole_image else NEIGHBOUR_WEIGHT, 1),
            "boxes": view.boxes_from_photo(boxes[people]),
            "keypoints": keypoints,
            "located": located,
            "visible": np.where(photo.covered, visible, np.nan),
            **_bodies_in_view(photo.bodies or BodyLabels(), people, view),
        }
        possible, depth = self._surfaces(photo, people, view, frame)
        covered = cv2.resize(hidden, self.grid[::-1], interpolation=cv2.INTER_AREA) > 127
        possible[covered], depth[covered] = np.isin(range(SURFACES), cover), np.nan
        slots = np.arange(self.people).clip(max=len(people) - 1)  # spare slots repeat the last person
        sample = {name: torch.from_numpy(values[slots]).float() for name, values in labels.items()}
        sample["present"][len(people) :] = 0
        return sample | {
            "picture": torch.from_numpy(augment.photometric(picture, rng)).permute(2, 0, 1),
            "focal": torch.tensor(view.focal, dtype=torch.float32),
            "covered": torch.from_numpy(photo.covered),
            "surfaces": torch.from_numpy(possible).permute(2, 0, 1),
            "surface_depth": torch.from_numpy(depth).float(),
        }

    def _surfaces(
        self, photo: LabelledPhoto, people: list[int], view: View, frame: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        rows, columns = self.grid
        pixels = view.to_photo(cell_centres(rows, columns, torch.device("cpu")).numpy()).reshape(rows, columns, 2)
        if photo.surfaces and photo.bodies:
            distances = photo.bodies.rows(list(range(len(photo.boxes))))["pelvis"][:, 2]
            possible, depth = rendered_surfaces(read_image(photo.surfaces), pixels, distances, people[0])
        else:
            seen = np.where(photo.visible[people, :, None] == 0, np.nan, view.from_photo(photo.keypoints[people]))
            box = view.boxes_from_photo(photo.boxes[people[0]]).reshape(2, 2)
            box, seen = ((points * rows + [columns, rows]) / 2 for points in (box, seen))
            possible, depth = photo_surfaces(self.grid, box.ravel(), seen), np.full(self.grid, np.nan)
            if photo.masks:
                possible = with_mask(possible, self.read(photo.masks), pixels, people[0])
        cut = ~_inside(pixels, frame)
        possible[cut], depth[cut] = np.arange(SURFACES) == BACKGROUND, np.nan
        return possible, depth

    def _pick(self, rng: np.random.Generator) -> tuple[LabelledPhoto, int]:
        subjects = self.subjects[rng.choice(len(self.shares), p=self.shares)]
        return subjects[rng.integers(len(subjects))]

    def _to_pixels(self, points: np.ndarray) -> np.ndarray:
        return (points * self.size[0] + self.size[::-1]) / 2

    def _occlude(self, picture: augment.Picture, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """The picture, the mask of what now covers it, and the kinds of surface that the cover may show."""
        chance, kinds = rng.random(), [BACKGROUND]
        if chance < 0.15:
            cover, mask = self._passer_by(rng)
            kinds.append(NEARER)
        elif chance < 0.55:
            path = self.occluders[rng.integers(len(self.occluders))] if self.occluders else self._pick(rng)[0].path
            cover = augment.random_patch(self.read(path), self.size, rng)
            mask = (augment.blob if chance < 0.48 else augment.railings)(self.size, rng)
        else:
            return picture, np.zeros(self.size, np.uint8), kinds
        return augment.paste(picture, cover, mask), mask, kinds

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
        return view.picture(Photo.of(photo.turned(self.read(photo.path)))), augment.silhouette(
            self.size, points, self.size[0] / margin
        )


def _cut(
    image: augment.Picture, boxes: np.ndarray, keypoints: np.ndarray, subject: int, rng: np.random.Generator
) -> tuple[augment.Picture, np.ndarray, np.ndarray]:
    """End the photo part of the way across a person, unless too little of them would remain. Also gives its frame."""
    whole, side = np.array([0, 0, *image.shape[1::-1]]), rng.choice(4, p=[0.14, 0.22, 0.14, 0.5])
    frame, box = whole.copy(), boxes[subject]
    frame[side] = np.clip(box[side - 2] + (box[side] - box[side - 2]) * rng.uniform(0.25, 0.8), 0, whole[2 + side % 2])
    kept, cut = keypoints[_inside(keypoints, frame)], boxes.clip(np.tile(frame[:2], 2), np.tile(frame[2:], 2))
    if len(kept) < 3 or (sides := cut[subject, 2:] - cut[subject, :2]).min() < 16 or sides.max() < 32:
        return image, boxes, whole
    spare = 0.25 * sides.max()
    cut[subject] = np.r_[kept.min(0) - spare, kept.max(0) + spare].clip(*np.tile(cut[subject].reshape(2, 2), 2))
    cut[:, 2:] = np.maximum(cut[:, 2:], cut[:, :2] + 2)
    left, top, right, bottom = frame
    shown = cv2.copyMakeBorder(
        image[top:bottom, left:right], top, 0, left, 0, cv2.BORDER_CONSTANT, value=PADDING_COLOUR
    )
    return shown, cut, frame


def _inside(points: np.ndarray, frame: np.ndarray) -> np.ndarray:
    within = (points >= frame[:2]) & (points <= frame[2:])
    return within[..., 0] & within[..., 1]


def _bodies_in_view(bodies: BodyLabels, people: list[int], view: View) -> dict[str, np.ndarray]:
    labels = bodies.rows(people)
    rotations = roma.rotvec_to_rotmat(torch.from_numpy(labels["pose"])).numpy()
    rotations[:, 0] = view.R_view_camera @ rotations[:, 0]
    pelvis, keypoints, joints = (labels[name] @ view.R_view_camera.T for name in ("pelvis", "keypoints", "joints"))
    shape = {name: labels[name] for name in ("betas", "expression")}
    return {"rotations": rotations, "pelvis": pelvis, "keypoints3d": keypoints, "joints": joints} | shape

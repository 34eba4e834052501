"""Synthetic pictures with exact 3D truth: dressed people, close together, in front of photos."""

from pathlib import Path

import cv2
import numpy as np
import roma
import torch
from jaxtyping import Float, UInt8
from PIL import Image

from dgsynergy.body.joints import FACE_KEYPOINTS
from dgsynergy.body.model import Body, Skeleton
from dgsynergy.camera import pinhole, project
from dgsynergy.data.augment import Picture, random_patch
from dgsynergy.data.labels import EVERY_KEYPOINT, BodyLabels, LabelledPhoto
from dgsynergy.data.poses import Dice, PoseBank, random_cameras, random_people
from dgsynergy.data.surfaces import encode_surfaces
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.people.boxes import bounds
from dgsynergy.render.raster import Mesh, Surfaces, rasterise
from dgsynergy.render.shading import Light, shade

SIDE = 320
SUPERSAMPLING = 1.5
# How far below the visible surface each keypoint may lie and still count as seen, in metres.
_FLESH = np.array([0.03, 0.03, 0.03, 0.04, 0.04, 0.14, 0.14, 0.1, 0.1, 0.08, 0.08, 0.2, 0.2, 0.12, 0.12, 0.12, 0.12])
_BODY_FIELDS = {
    "pose": "pose",
    "betas": "betas",
    "expression": "expression",
    "pelvis": "pelvis",
    "keypoints": "keypoints3d",
}


class Studio:
    def __init__(self, body: Body, wardrobe: Wardrobe, bank: PoseBank, backgrounds: list[np.ndarray]) -> None:
        self.body, self.wardrobe, self.bank, self.backgrounds = body, wardrobe, bank, backgrounds

    def shoot(self, seed: int) -> tuple[Picture, Picture, dict[str, np.ndarray]]:
        """A picture, its encoded surfaces, and the labels of the people who show in it."""
        rng = np.random.default_rng(seed)
        dice = Dice(rng.choice([1, 2, 3], p=[0.4, 0.45, 0.15]), seed)
        rotations, shape = random_people(self.bank, dice)
        places = _stand_together(self.body.skeleton(rotations, shape), rng)
        R_camera_world = random_cameras(dice)[0]
        rotations[:, 0] = R_camera_world @ rotations[:, 0]
        skeleton = self.body.skeleton(rotations, shape)
        pelvis = places @ R_camera_world.T
        focal = SIDE * np.exp(rng.uniform(np.log(1.2), np.log(6)))
        pelvis += _framing((skeleton.joints + pelvis[:, None]).numpy(), focal, rng)
        keypoints3d = (self.body.keypoints(rotations, shape, skeleton) + pelvis[:, None]).numpy()

        meshes = []
        for k in range(dice.count):
            meshes += self.wardrobe.dress(Skeleton(*(part[k] for part in skeleton)), shape[k], pelvis[k], k, rng)
        if rng.random() < 0.25:
            meshes.append(self._obstacle(pelvis[0].numpy(), dice.count, rng))
        large = int(SIDE * SUPERSAMPLING)
        surfaces = rasterise(meshes, pinhole(focal * SUPERSAMPLING, large, large), (large, large))
        picture = cv2.resize(self._light(surfaces, rng), (SIDE, SIDE), interpolation=cv2.INTER_AREA)

        intrinsics = pinhole(focal, SIDE, SIDE)
        pixels = project(keypoints3d, intrinsics) * SUPERSAMPLING
        x, y = np.moveaxis(pixels.clip(0, large - 1).astype(int), -1, 0)
        visible = (surfaces.owner[y, x] == np.arange(dice.count)[:, None]) & ((pixels >= 0) & (pixels < large)).all(-1)
        visible &= keypoints3d[..., 2] - surfaces.depth[y, x] < _FLESH
        boxes = np.array([cv2.boundingRect((surfaces.owner == k).view(np.uint8)) for k in range(dice.count)])
        labels = {
            "boxes": np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] / SUPERSAMPLING,
            "visible": visible,
            "pose": roma.rotmat_to_rotvec(rotations).numpy(),
            "betas": shape[:, :10].numpy(),
            "expression": shape[:, 10:].numpy(),
            "pelvis": pelvis.numpy(),
            "keypoints3d": keypoints3d,
            "focal": np.full(dice.count, focal),
        }
        shown = boxes[:, 2:].min(1) > 12
        rows = np.r_[np.where(shown, shown.cumsum() - 1, -1), -1, -1]  # the obstacle and the background are nobody
        owner, depth = (cv2.resize(a, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST_EXACT) for a in surfaces[1::-1])
        encoded = encode_surfaces(rows[owner], depth - np.r_[pelvis[:, 2].numpy(), 0, 0][owner])
        return picture, encoded, {name: values[shown] for name, values in labels.items()}

    def _background(self, size: tuple[int, int], rng: np.random.Generator) -> UInt8[np.ndarray, "h w 3"]:
        patch = random_patch(self.backgrounds[rng.integers(len(self.backgrounds))], size, rng, least=0.5)
        return cv2.flip(patch, 1) if rng.random() < 0.5 else patch

    def _obstacle(self, pelvis: Float[np.ndarray, "3"], owner: int, rng: np.random.Generator) -> Mesh:
        """A board in front of the first person, like a table, a wall or a sign."""
        square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        corners = square * rng.uniform([0.15, 0.15], [0.8, 0.5]) + rng.normal(0, 0.06, (4, 2))
        centre = pelvis + rng.normal([0, 0.4, -0.45], [0.3, 0.3, 0.05])
        faces = np.array([[0, 1, 2], [0, 2, 3]])
        texture = cv2.cvtColor(self._background((128, 128), rng), cv2.COLOR_RGB2RGBA)
        return Mesh(np.c_[corners, np.zeros(4)] + centre, faces, texture, (square[faces] + 1) / 2, owner)

    def _light(self, surfaces: Surfaces, rng: np.random.Generator) -> UInt8[np.ndarray, "h w 3"]:
        size = surfaces.depth.shape
        lights = tuple(
            Light(tuple(rng.normal([0, -0.7, -0.5], [0.8, 0.4, 0.5])), tuple(power * rng.uniform(0.85, 1.1, 3)))
            for power in (rng.uniform(0.3, 0.9), rng.uniform(0, 0.35))
        )
        # What lies just behind something nearer is darker, a cheap stand-in for cast shadows.
        mask, depth = surfaces.mask.astype(np.float32), np.where(surfaces.mask, surfaces.depth, np.float32(0))
        near, share = (np.roll(cv2.blur(a, (21, 21)), 4, 0) for a in (depth, mask))
        shadow = ((depth * share - near) * 15).clip(0, 1) * rng.uniform(0.1, 0.6)
        folds = cv2.resize(rng.normal(1, rng.uniform(0, 0.1), (60, 40)).astype(np.float32), size[::-1])
        return shade(surfaces, self._background(size, rng), lights, rng.uniform(0.3, 0.7), (1 - shadow) * folds)


def _stand_together(skeleton: Skeleton, rng: np.random.Generator) -> torch.Tensor:
    """Pelvis positions on one floor, near enough to overlap in the picture."""
    places = np.zeros((len(skeleton.joints), 3), np.float32)
    angle = rng.uniform(0, 2 * np.pi)
    for k in range(1, len(places)):
        angle += rng.uniform(1.5, 4.5)
        places[k, ::2] = rng.uniform(0.4, 1.1) * np.array([0.8 * np.cos(angle), np.sin(angle)])
    places[:, 1] = -skeleton.joints[..., 1].amin(1).numpy()
    return torch.from_numpy(places)


def _framing(joints: Float[np.ndarray, "people 55 3"], focal: float, rng: np.random.Generator) -> torch.Tensor:
    """The shift that frames everyone, or now and then only the first person's upper body."""
    box = bounds(joints[..., :2].reshape(-1, 2))
    centre, extent = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).max() + 0.3
    if rng.random() < 0.25:
        extent = rng.uniform(0.6, 1.4)
        centre = joints[0, 15, :2] + rng.normal([0, extent / 2 - 0.25], [0.15, 0.05])
    distance = max(focal * extent * rng.uniform(1, 1.25) / SIDE, 0.6 + joints[0, 0, 2] - joints[..., 2].min())
    return torch.tensor([*-centre, distance - joints[0, 0, 2]], dtype=torch.float32)


def write_scene(folder: Path, studio: Studio, seed: int) -> None:
    """The labels are written last, so that a scene counts only once it is whole."""
    if (folder / f"{seed:07d}.npz").exists():
        return
    picture, surfaces, labels = studio.shoot(seed)
    with atomic_write(folder / f"{seed:07d}.jpg") as file:
        Image.fromarray(picture).save(file, "JPEG", quality=60 + seed % 35)
    with atomic_write(folder / f"{seed:07d}.png") as file:
        Image.fromarray(surfaces).save(file, "PNG", compress_level=1)
    with atomic_write(folder / f"{seed:07d}.npz") as file:
        np.savez(file, allow_pickle=False, **labels)


def read_synthetic(folder: Path) -> list[LabelledPhoto]:
    photos = []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            labels = dict(file)
        if not len(labels["boxes"]):
            continue
        intrinsics, visible = pinhole(labels["focal"][0], SIDE, SIDE), labels["visible"]
        keypoints = project(labels["keypoints3d"], intrinsics)
        keypoints[:, :FACE_KEYPOINTS][~visible[:, :FACE_KEYPOINTS]] = np.nan  # as COCO leaves unseen faces unlabelled
        bodies = BodyLabels(**{field: labels[key] for field, key in _BODY_FIELDS.items()})
        subjects = np.flatnonzero(visible.sum(1) >= 5).tolist()
        photos.append(
            LabelledPhoto(
                path.with_suffix(".jpg"),
                intrinsics,
                labels["boxes"],
                keypoints,
                visible,
                EVERY_KEYPOINT,
                subjects,
                bodies,
                path.with_suffix(".png") if path.with_suffix(".png").exists() else None,
            )
        )
    if not photos:
        raise SetupError(f"no synthetic scenes in {folder}: run `dgsynergy prepare` first")
    return photos

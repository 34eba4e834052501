"""Scans as the avatar's stages read them: evenly spread points, and the body that a photo of them gives."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np
import roma
import torch
from scipy.spatial import KDTree

from dgsynergy.body.joints import JOINT, SIDES
from dgsynergy.body.model import Body
from dgsynergy.camera import pinhole
from dgsynergy.data.poses import Dice, PoseBank, random_cameras, random_people, to_front, turn
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.errors import SetupError
from dgsynergy.render.raster import Surfaces, rasterise

if TYPE_CHECKING:
    from dgsynergy.recovery.model import Model

POINTS = 40_960
DISTANCE = 20  # metres, from which a photo is all but orthographic
PAIRED = 1000  # the first so many synthetic scans come as two poses of one person
_SCAN_SEEDS = 20_000_000  # apart from the scenes'
_LOOKS = [(0, 0), (math.pi, 0), *((k * math.pi / 3 + math.pi / 6, 0.6 * (-1) ** k) for k in range(6))]


@dataclass(frozen=True)
class Tailor:
    """Synthetic scans, each a pure function of its number."""

    body: Body
    wardrobe: Wardrobe
    bank: PoseBank

    def scans(self, count: int) -> list[ScanFile]:
        people = [k - k % 2 * (k < PAIRED) for k in range(count)]
        return [ScanFile(f"synthetic_{k}", str(one), partial(self._scan, k, one)) for k, one in enumerate(people)]

    def _scan(self, number: int, person: int) -> Scan:
        dice = Dice(1, _SCAN_SEEDS + number)
        rotations = random_people(self.bank, dice)[0][0]
        shape = random_people(self.bank, Dice(1, _SCAN_SEEDS + person))[1][0]
        if dice.chance(0.1):  # people who pose for an avatar stand straight, with their arms out
            pose, droop = 0.03 * dice.normal(22, 3)[0], dice.uniform(-0.2, 1.1)[0]
            pose[[JOINT[f"{side}_shoulder"] for side in SIDES], 2] += droop * torch.tensor([-1, 1])
            rotations[:22] = roma.rotvec_to_rotmat(pose)
        rotations[0] = to_front(rotations[0]) @ rotations[0]
        rng = np.random.default_rng(_SCAN_SEEDS + person)
        meshes = self.wardrobe.dress(self.body.skeleton(rotations, shape), shape, torch.zeros(3), 0, rng)
        return Scan(meshes, False, roma.rotmat_to_rotvec(rotations).numpy(), np.zeros(3), shape.numpy())


def randomly_seen(file: ScanFile, seed: int) -> Scan:
    """In a random camera's axes, most often seen from the front, with the pelvis at the origin."""
    scan, dice = file.read(), Dice(1, seed)
    if scan.pelvis is None:
        raise SetupError(f"the scan {file.name} has no SMPL-X fit, which training needs")
    yaw = torch.where(dice.chance(0.65), 0.5 * dice.normal(), dice.uniform(-math.pi, math.pi))
    rotation = (random_cameras(dice) @ turn("y", yaw))[0].double().numpy()
    return scan.moved(rotation, -rotation @ scan.pelvis)


def _from_afar(scan: Scan, rotation: np.ndarray, reach: float, side: int) -> tuple[Surfaces, np.ndarray]:
    intrinsics = pinhole(side / 2 * DISTANCE / reach, side, side)
    return rasterise(scan.moved(rotation, np.array([0, 0, DISTANCE])).meshes, intrinsics, (side, side)), intrinsics


def scan_bodies(scan: Scan, model: "Model") -> dict[str, np.ndarray]:
    """The scan's own body, and the one recovered from its photo, brought to the same distance."""
    surfaces, intrinsics = _from_afar(scan, np.eye(3), 1.1 * np.abs(scan.bounds).max(), 384)
    x, y, width, height = cv2.boundingRect(surfaces.mask.view(np.uint8))
    person = model(scan.picture(surfaces), boxes=[[x, y, x + width, y + height]], intrinsics=intrinsics)[0]
    scale = DISTANCE / person.joints[0, 2]
    size = 1 / scale if scan.shape is None else 1  # a scan that borrows the recovered shape takes its size too
    return {
        "pose": np.asarray(scan.pose),
        "shape": person.shape if scan.shape is None else scan.shape,  # official betas do not carry over
        "guessed_pose": person.pose,
        "guessed_shape": person.shape,
        "guessed_place": size * scale * np.r_[person.joints[0, :2], 1],
        "size": np.array(size),
    }


def scan_cloud(scan: Scan, body_vertices: np.ndarray) -> dict[str, np.ndarray]:
    """What eight cameras see of a scan, which leaves out the layers under its clothes."""
    bounds, seen = scan.bounds, []
    reach = 1.1 * np.abs(bounds).max()
    for yaw, pitch in _LOOKS:
        rotation = (turn("x", torch.tensor(float(pitch))) @ turn("y", torch.tensor(float(yaw)))).double().numpy()
        surfaces, intrinsics = _from_afar(scan, rotation, reach, 352)
        at = np.nonzero(surfaces.mask)
        rays = np.c_[at[1] + 0.5, at[0] + 0.5, np.ones(len(at[0]))] @ np.linalg.inv(intrinsics).T
        points = (rays * surfaces.depth[at][:, None] - [0, 0, DISTANCE]) @ rotation
        seen.append(np.c_[points, surfaces.normals[at] @ rotation, surfaces.albedo[at]])
    values, voxel = np.concatenate(seen), 0.0085
    while True:
        keys = ((values[:, :3] + 2 * reach) / voxel).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        _, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if len(counts) <= POINTS:
            break
        voxel *= 1.02 * (len(counts) / POINTS) ** 0.5
    means = np.stack([np.bincount(cell, column) for column in values.T], 1) / counts[:, None]
    nearest = KDTree(body_vertices, balanced_tree=False).query(means[:, :3], eps=0.5)[1]
    # Hair and hems are sheets, which cameras see from both sides. Their normals are made to point away from the body.
    normals, away = means[:, 3:6], means[:, :3] - body_vertices[nearest]
    clearance = np.linalg.norm(away, axis=1, keepdims=True).clip(1e-6)
    normals *= np.where((normals * away).sum(1, keepdims=True) < -0.004 - 0.2 * clearance, -1, 1)
    normals += (1 - np.linalg.norm(normals, axis=1, keepdims=True)) * away / clearance
    order = np.resize(np.random.default_rng(0).permutation(len(means)), POINTS)  # any run of them is a fair sample
    return {
        "points": means[order, :3].astype(np.float16),
        "normals": (127 * means[order, 3:6]).round().astype(np.int8),
        "colours": means[order, 6:].round().astype(np.uint8),
        "nearest": nearest[order].astype(np.int16),
        "spacing": np.array([voxel], np.float32),
        "lit": np.array([scan.lit]),
    }

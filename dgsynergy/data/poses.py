"""The bank of body poses, and random people drawn from it."""

import math
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import roma
import torch
from jaxtyping import Float
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, MIRRORED_JOINTS, SIDES
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body
from dgsynergy.data.clips import read_bvh, read_glb
from dgsynergy.data.retarget import retarget
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write

Y_UP_TO_CAMERA = torch.diag(torch.tensor([1.0, -1, -1]))  # a level camera that looks at the body's front
_ARMS = [[JOINT[f"{side}_{name}"] for name in ("collar", "shoulder", "elbow", "wrist")] for side in SIDES]
_LEGS = [[JOINT[f"{side}_{name}"] for name in ("hip", "knee", "ankle")] for side in SIDES]
_MIRROR = torch.tensor([1.0, -1, -1])  # an axis-angle vector on the body's other side


@dataclass(frozen=True)
class PoseBank:
    poses: Float[Tensor, "n 22 3"]  # axis-angle; the first orients the body in a y-up world
    weights: Float[Tensor, " n"]

    @cached_property
    def cumulative(self) -> Float[Tensor, " n"]:
        return (self.weights.double().cumsum(0) / self.weights.double().sum()).float()

    def save(self, path: Path) -> None:
        with atomic_write(path) as file:
            file.write(save({"poses": self.poses.contiguous(), "weights": self.weights}))

    @classmethod
    def load(cls, *paths: Path) -> "PoseBank":
        if not paths:
            raise SetupError("keypoint-only samples need `data.poses`: name the pose banks, or set lifting_batch=0")
        if missing := [path for path in paths if not path.is_file()]:
            raise SetupError(f"no poses at {missing[0]}: run `dgsynergy prepare` first")
        files = [load_file(path) for path in paths]
        return cls(*(torch.cat([file[name] for file in files]) for name in ("poses", "weights")))


def is_held_out(clip: str) -> bool:
    return zlib.crc32(clip.encode()) % 10 == 0


def motion_banks(folder: Path, body: Body) -> dict[str, PoseBank]:
    """Every clip under `folder` and its mirror image. A tenth of the clips, chosen by name, is held out."""
    rigs = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        suffix = path.suffix.lower()
        for clip in [read_bvh(path)] if suffix == ".bvh" else read_glb(path) if suffix == ".glb" else []:
            rigs[path.parent, frozenset(clip.joints), clip.joints[0]].append(clip)
    if not rigs:
        raise SetupError(f"no BVH or GLB clips under {folder}")
    poses, unseen = [], []
    for clips in rigs.values():
        for mirrored in (False, True):
            poses.append(within_limits(retarget(clips, body.joint_template, mirrored=mirrored)))
            unseen += [is_held_out(clip.name) for clip in clips for _ in clip.positions]
    every, held = torch.cat(poses), torch.tensor(unseen)
    return {
        name: PoseBank(part, _rarity(part, body)) for name, part in (("train", every[~held]), ("test", every[held]))
    }


def _rarity(poses: Float[Tensor, "n 22 3"], body: Body) -> Float[Tensor, " n"]:
    """Weights that keep walking from drowning the rest: the distance to a pose's neighbours."""
    if not len(poses):
        return torch.zeros(0)
    features = []
    for part in poses.split(4096):
        rotations = torch.eye(3).repeat(len(part), len(JOINTS), 1, 1)
        rotations[:, 1:BODY_JOINTS] = roma.rotvec_to_rotmat(part[:, 1:])
        joints = body.skeleton(rotations, torch.zeros(20)).joints[:, :BODY_JOINTS]
        features.append(torch.cat([joints.flatten(1), roma.rotvec_to_rotmat(part[:, 0])[:, 1]], 1))
    every = torch.cat(features)
    anchors = every[:: max(len(every) // 2000, 1)]
    rank = min(6, len(anchors))
    distance = torch.cat([torch.cdist(part, anchors).topk(rank, largest=False).values[:, -1] for part in features])
    return F.normalize(distance.clamp(0.1, 1.2) ** 2, p=1, dim=0)


class Dice:
    """Seeded random tensors for a batch of `count`."""

    def __init__(self, count: int, seed: int) -> None:
        self.count, self.generator = count, torch.Generator().manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.count, *shape, generator=self.generator)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self.count, *shape, generator=self.generator)

    def chance(self, share: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < share

    def poses(self, bank: PoseBank) -> Tensor:
        return bank.poses[torch.searchsorted(bank.cumulative, self.uniform(0, 0.999999))]


def turn(axis: str, angles: Tensor) -> Tensor:
    return roma.rotvec_to_rotmat(angles[..., None] * torch.eye(3)["xyz".index(axis)])


def to_front(root: Float[Tensor, "... 3 3"], facing: Tensor | float = 0) -> Float[Tensor, "... 3 3"]:
    """The turn about the vertical after which a body faces +z, or `facing` radians from it."""
    return turn("y", facing + torch.atan2(root[..., 2, 0], root[..., 0, 0]))


def random_people(bank: PoseBank, dice: Dice) -> tuple[Float[Tensor, "n 55 3 3"], Float[Tensor, "n 20"]]:
    """Rotations in a y-up world, and shapes. Mixing limbs and adding noise covers what the clips lack."""
    pose = torch.zeros(dice.count, len(JOINTS), 3)
    body = dice.poses(bank)
    # Photos mostly show people standing or sitting, and clips mostly show them moving.
    stance = dice.uniform(0, 1, 1, 1)
    body = torch.where(stance < 0.08, _seated(body, dice), torch.where(stance > 0.8, _standing(body, dice), body))
    both = dice.chance(0.15)
    other = dice.poses(bank)
    for arm in _ARMS:
        body[:, arm] = torch.where(both[:, None, None], other[:, arm], body[:, arm])
        body[:, arm] = torch.where(dice.chance(0.1, 1, 1), dice.poses(bank)[:, arm], body[:, arm])
        # Now and then an arm points anywhere that it can, so that its depth has to be read and not assumed.
        anywhere = dice.uniform(-1, 1, 2, 3) * torch.tensor([[1.2, 1.4, 1.4], [0.1, 2.4, 0.1]])
        body[:, arm[1:3]] = torch.where(dice.chance(0.04, 1, 1), anywhere, body[:, arm[1:3]])
    mirrored = body[:, MIRRORED_JOINTS[:BODY_JOINTS]] * _MIRROR
    for left, right in (_ARMS, _LEGS):  # people often do the same with both limbs
        body[:, right] = torch.where(dice.chance(0.1, 1, 1), mirrored[:, right], body[:, right])
        body[:, left] = torch.where(dice.chance(0.03, 1, 1), mirrored[:, left], body[:, left])
    body[:, 1:] += dice.normal(BODY_JOINTS - 1, 3) * dice.uniform(0, 0.08, 1, 1)
    body[:, [JOINT["neck"], JOINT["head"]]] += dice.normal(1, 3) * torch.tensor([0.1, 0.2, 0.05])
    pose[:, :BODY_JOINTS] = within_limits(body)
    pose[:, JOINT["jaw"], 0] = 0.15 * dice.uniform(0, 1) ** 3
    pose[:, -30:-15], pose[:, -15:] = _hand(dice), _hand(dice) * _MIRROR

    rotations = roma.rotvec_to_rotmat(pose)
    tumble = roma.rotvec_to_rotmat(dice.normal(3) * torch.where(dice.chance(0.08, 1), 0.9, 0.04))
    facing = torch.where(dice.chance(0.4), 0.8 * dice.normal(), dice.uniform(-math.pi, math.pi))
    rotations[:, 0] = tumble @ to_front(rotations[:, 0], facing) @ rotations[:, 0]
    return rotations, torch.cat([dice.normal(10).clamp(-2.5, 2.5), 0.7 * dice.normal(10)], 1)


def random_cameras(dice: Dice) -> Float[Tensor, "n 3 3"]:
    """From a y-up world to cameras that are mostly level or look a little down."""
    pitch = torch.where(dice.chance(0.15), dice.uniform(-0.5, 0.9), 0.1 + 0.15 * dice.normal())
    return turn("z", 0.04 * dice.normal()) @ turn("x", pitch) @ Y_UP_TO_CAMERA


def _seated(body: Float[Tensor, "n 22 3"], dice: Dice) -> Float[Tensor, "n 22 3"]:
    """The same upper body on a chair."""
    body = body.clone()
    recline = dice.uniform(-0.5, 0.1)
    body[:, 0] = recline[:, None] * torch.eye(3)[0]
    for side, mirror in zip(SIDES, (torch.ones(3), _MIRROR), strict=True):
        hip = [-recline - dice.uniform(1.15, 1.7), dice.uniform(-0.1, 0.35), dice.uniform(-0.15, 0.35)]
        body[:, JOINT[f"{side}_hip"]] = torch.stack(hip, -1) * mirror
        body[:, JOINT[f"{side}_knee"]] = dice.uniform(0.8, 2.0, 1) * torch.eye(3)[0]
    return body


def _standing(body: Float[Tensor, "n 22 3"], dice: Dice) -> Float[Tensor, "n 22 3"]:
    """The same arms on an upright body with nearly straight legs."""
    body = body.clone()
    body[:, : JOINT["left_collar"]] *= 0.2
    body[:, 0] = 0.02 * dice.normal(3)
    for side, mirror in zip(SIDES, (torch.ones(3), _MIRROR), strict=True):
        body[:, JOINT[f"{side}_hip"]] += (torch.tensor([0.03, 0.1, -0.02]) + 0.05 * dice.normal(3)) * mirror
    return body


def _hand(dice: Dice) -> Float[Tensor, "n 15 3"]:
    """A left hand between flat and a fist, most often relaxed."""
    curl = (0.1 + 1.1 * dice.uniform(0, 1, 1, 1) ** 2 + 0.12 * dice.normal(5, 1)).clamp(0, 1.3)
    hand = curl[..., None] * torch.tensor([[0, 0, -0.9], [0, 0, -1.1], [0, 0, -0.7]])
    hand[:, -1] = curl[:, -1:] * torch.tensor([[0.6, 0.2, -0.1], [0.1, 0.4, -0.1], [0.2, 0.5, -0.2]])
    return hand.flatten(1, 2)

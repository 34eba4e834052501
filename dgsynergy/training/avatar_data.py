"""The cache of scans that the avatar's stages read, and batches from it."""

import json
from collections import defaultdict
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import roma
import torch
from rich.progress import track
from safetensors import safe_open
from safetensors.numpy import load_file, save
from torch.utils.data import default_collate

import dgsynergy
from dgsynergy.body.model import Body
from dgsynergy.data import augment
from dgsynergy.data.clouds import Tailor, before_camera, scan_bodies, scan_cloud
from dgsynergy.data.poses import PoseBank
from dgsynergy.data.samples import Sample
from dgsynergy.data.scans import ScanFile
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.images import read_image
from dgsynergy.training.config import DataConfig, TrainConfig
from dgsynergy.training.sources import backgrounds
from dgsynergy.training.workers import in_workers

BODIES = "bodies.safetensors"


def _folder(data: DataConfig) -> Path:
    return Path(data.cache) / "scans"


def _listed(folder: Path) -> list[list[str]]:
    """Each cached scan's name and person."""
    if not (folder / BODIES).exists():
        return []
    with safe_open(folder / BODIES, "np") as file:
        return json.loads(file.metadata()["scans"])


def _scan_files(data: DataConfig, body: Body) -> list[ScanFile]:
    files = []
    if data.synthetic_scans:
        wardrobe = Wardrobe(Path(data.root) / "wardrobe", [read_image(path) for path in backgrounds(data)])
        files += Tailor(body, wardrobe, PoseBank.load(*map(Path, data.poses))).scans(data.synthetic_scans)
    for kind, folder in data.scans.items():
        from dgsynergy.data.scan_sets import find_scans

        found = find_scans(Path(data.root) / folder, kind)
        files += [ScanFile(f"{kind}/{file.name}", f"{kind}/{file.person}", file.read) for file in found]
    return files


def cache_scans(config: TrainConfig) -> None:
    folder, body = _folder(config.data), Body(dgsynergy.OPEN_BODY)
    if not (files := _scan_files(config.data, body)):
        return
    if (listing := [[file.name, file.person] for file in files]) != _listed(folder):
        model = dgsynergy.load(body=dgsynergy.OPEN_BODY)
        rows = [scan_bodies(before_camera(file, k), model) for k, file in enumerate(track(files, "Recovering bodies"))]
        columns = {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}
        for stale in folder.glob("*.cloud"):
            stale.unlink()
        with atomic_write(folder / BODIES) as file:
            file.write(save(columns, {"scans": json.dumps(listing)}))
    write = partial(_write_cloud, folder, files, load_file(folder / BODIES), body)
    in_workers(write, range(len(files)), config.data.workers, "Sampling scans")


def _write_cloud(folder: Path, files: list[ScanFile], bodies: dict[str, np.ndarray], body: Body, k: int) -> None:
    if not (path := folder / f"{k:06d}.cloud").exists():
        rotations, shape = roma.rotvec_to_rotmat(torch.tensor(bodies["pose"][k])), torch.tensor(bodies["shape"][k])
        vertices = body.vertices(rotations, shape, body.skeleton(rotations, shape)).numpy()
        with atomic_write(path) as file:
            file.write(save(scan_cloud(before_camera(files[k], k), vertices)))


class ScanFeed:
    """A sample is a scan, the bodies of a `target.` whose pose it can take, and things to put behind and before it.

    With `paired`, the target is the same person in another pose, and brings its scan.
    """

    def __init__(self, config: TrainConfig, *, paired: bool) -> None:
        self.folder, self.seed, self.size = _folder(config.data), config.seed, (config.avatar.side,) * 2
        people, listing = defaultdict(list), _listed(self.folder)
        if not listing or len(list(self.folder.glob("*.cloud"))) < len(listing):
            raise SetupError(f"no scans in {self.folder}: run `dgsynergy prepare scans` first")
        for k, (_, person) in enumerate(listing):
            people[person].append(k)
        self.paired, self.bodies, self.backgrounds = paired, load_file(self.folder / BODIES), backgrounds(config.data)
        self.groups = [group for group in people.values() if len(group) > 1] if paired else [range(len(listing))]
        if not self.groups:
            raise SetupError("the animation stage needs several scans of one person, as X-Humans has")

    @cached_property
    def photos(self) -> list[augment.Picture]:
        plain = np.random.default_rng(0).integers(0, 256, (6, 2, 2, 3), np.uint8)
        return [*map(read_image, self.backgrounds), *plain, *np.full((6, 2, 2, 3), 255, np.uint8)]

    def __call__(self, indices: range, seed: int) -> Sample:
        return default_collate([self._sample(np.random.default_rng([self.seed, index])) for index in indices])

    def _scan(self, k: int, with_cloud: bool) -> dict[str, np.ndarray]:
        cloud = load_file(self.folder / f"{k:06d}.cloud") if with_cloud else {}
        return cloud | {name: column[k] for name, column in self.bodies.items()}

    def _sample(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        group = self.groups[rng.integers(len(self.groups))]
        own, target = (group[k] for k in rng.choice(len(group), 2, replace=not self.paired))
        behind, before = (
            augment.random_patch(self.photos[rng.integers(len(self.photos))], self.size, rng) for _ in "ab"
        )
        chance = rng.random()
        cover = (augment.blob if chance < 0.27 else augment.railings)(self.size, rng) * (chance < 0.3)
        scenery = {"behind": behind, "before": before, "cover": cover}
        return self._scan(own, True) | {f"target.{k}": v for k, v in self._scan(target, self.paired).items()} | scenery

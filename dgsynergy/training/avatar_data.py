"""The cache of scans that the avatar's stages read, and batches from it."""

import json
import sys
from collections import defaultdict
from dataclasses import replace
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
from dgsynergy.data.clouds import Tailor, randomly_seen, scan_bodies, scan_cloud
from dgsynergy.data.poses import PoseBank
from dgsynergy.data.samples import Sample
from dgsynergy.data.scan_sets import find_scans
from dgsynergy.data.scans import Scan, ScanFile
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


def _origin(data: DataConfig) -> str:
    """The settings that the cache depends on."""
    synthetic = [data.synthetic_scans, [Path(p).name for p in data.poses], data.backgrounds, data.held_out_backgrounds]
    return json.dumps([data.scans, synthetic if data.synthetic_scans else None])


def _people(data: DataConfig) -> list[str]:
    """Each cached scan's person. There are none if the cache was made from other settings."""
    if not (_folder(data) / BODIES).exists():
        return []
    with safe_open(_folder(data) / BODIES, "np") as file:
        return json.loads(file.metadata()["people"]) if file.metadata().get("origin") == _origin(data) else []


def _scan_files(data: DataConfig, body: Body) -> list[ScanFile]:
    files = []
    if data.synthetic_scans:
        wardrobe = Wardrobe(Path(data.root) / "wardrobe", [read_image(path) for path in backgrounds(data)])
        files += Tailor(body, wardrobe, PoseBank.load(*map(Path, data.poses))).scans(data.synthetic_scans)
    for kind, folder in data.scans.items():
        found = find_scans(Path(data.root) / folder, kind) if folder else []
        files += [ScanFile(f"{kind}/{file.name}", f"{kind}/{file.person}", file.read) for file in found]
    return files


def cache_scans(config: TrainConfig) -> None:
    data, body = config.data, Body(dgsynergy.OPEN_BODY)
    folder, files = _folder(data), _scan_files(data, body)
    if not _people(data):
        rows = _recovered(files)
        for stale in folder.glob("*.cloud"):
            stale.unlink()
        columns = {name: np.array([row[name] for row in rows.values()], np.float32) for name in rows[min(rows)]}
        header = {"people": json.dumps([files[k].person for k in rows]), "origin": _origin(data)}
        with atomic_write(folder / BODIES) as file:
            file.write(save(columns | {"number": np.array(list(rows))}, header))
    bodies = load_file(folder / BODIES)
    if len(files) <= bodies["number"].max():
        raise SetupError(f"scans have gone since {folder} was made: delete that folder")
    in_workers(partial(_write_cloud, folder, files, bodies, body), range(len(bodies["pose"])), data.workers, "Sampling")


def _recovered(files: list[ScanFile]) -> dict[int, dict[str, np.ndarray]]:
    model, rows = dgsynergy.load(body=dgsynergy.OPEN_BODY), {}
    for k, file in enumerate(track(files, "Recovering bodies")):
        try:
            rows[k] = scan_bodies(randomly_seen(file, k), model)
        except SetupError as error:
            print(f"dgsynergy: skipping: {error}", file=sys.stderr)
    if not rows:
        raise SetupError("there are no scans with fitted bodies: set `data.scans` or `data.synthetic_scans`")
    return rows


def _write_cloud(folder: Path, files: list[ScanFile], bodies: dict[str, np.ndarray], body: Body, k: int) -> None:
    if not (path := folder / f"{k:06d}.cloud").exists():
        rotations, shape = roma.rotvec_to_rotmat(torch.tensor(bodies["pose"][k])), torch.tensor(bodies["shape"][k])
        vertices = body.vertices(rotations, shape, body.skeleton(rotations, shape)).numpy()
        scan = randomly_seen(files[number := int(bodies["number"][k])], number)
        resized = Scan([replace(mesh, vertices=mesh.vertices * bodies["size"][k]) for mesh in scan.meshes], scan.lit)
        with atomic_write(path) as file:
            file.write(save(scan_cloud(resized, vertices)))


class ScanFeed:
    """A sample is a scan, the bodies of a `target.` whose pose it can take, and things to put behind and before it.

    With `paired`, the target is the same person in another pose, and brings its scan.
    """

    def __init__(self, config: TrainConfig, *, paired: bool) -> None:
        self.folder, self.seed, self.size = _folder(config.data), config.seed, (config.avatar.side,) * 2
        people, listing = defaultdict(list), _people(config.data)
        if not listing or len(list(self.folder.glob("*.cloud"))) < len(listing):
            raise SetupError(f"{self.folder} does not hold this config's scans: run `dgsynergy prepare scans` first")
        for k, person in enumerate(listing):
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

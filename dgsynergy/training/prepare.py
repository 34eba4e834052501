"""The caches that training reads. Each step is deterministic, and `scenes` and `scans` skip what is already there."""

from functools import partial
from pathlib import Path

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import Body
from dgsynergy.data.poses import PoseBank, motion_banks
from dgsynergy.data.synthetic import Studio, write_scene
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.io.images import read_image
from dgsynergy.training.avatar_data import cache_scans
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.fits import fitted_poses
from dgsynergy.training.mesh_stage import MeshStage
from dgsynergy.training.sources import backgrounds, read_source
from dgsynergy.training.workers import in_workers

TEST_SEEDS = 9_000_000  # apart from the training scenes'


def motion(config: TrainConfig) -> None:
    for split, bank in motion_banks(Path(config.data.root) / "motion", Body(OPEN_BODY)).items():
        bank.save(Path(config.data.cache) / f"motion_{split}.safetensors")


def fits(config: TrainConfig) -> None:
    data = config.data
    photos = [
        photo
        for s in data.sources.values()
        if s.format.lower() in ("coco", "ochuman")
        for photo in read_source(data, s)
    ]
    stage = _Fitter(config)
    bank = fitted_poses(photos, stage.network.regressor, Body(OPEN_BODY), config.network.view)
    bank.save(Path(data.cache) / "fitted.safetensors")


def scenes(config: TrainConfig) -> None:
    data, cache = config.data, Path(config.data.cache)
    splits = {
        "test": ([cache / "motion_test.safetensors"], range(TEST_SEEDS, TEST_SEEDS + data.test_scenes)),
        "train": ([Path(path) for path in data.poses], range(data.train_scenes)),
    }
    for split, (banks, seeds) in splits.items():
        photos = [read_image(path) for path in backgrounds(data, split)]
        studio = Studio(Body(OPEN_BODY), Wardrobe(Path(data.root) / "wardrobe", photos), PoseBank.load(*banks), photos)
        in_workers(partial(write_scene, cache / split, studio), seeds, data.workers, f"Rendering {split} scenes")


class _Fitter(MeshStage):
    reads_pictures = False
    parts = ()
    needs = ("regressor",)


STEPS = {"motion": motion, "fits": fits, "scenes": scenes, "scans": cache_scans}

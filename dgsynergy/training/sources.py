"""The data sets that a config names."""

from pathlib import Path

from dgsynergy.data.coco import read_coco
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.data.samples import Source, ViewSamples
from dgsynergy.data.synthetic import read_synthetic
from dgsynergy.errors import SetupError
from dgsynergy.io.folders import pictures_under
from dgsynergy.training.config import DataConfig, SourceConfig, TrainConfig


def read_source(data: DataConfig, source: SourceConfig) -> list[LabelledPhoto]:
    root = Path(data.root)
    if source.format == "coco":
        return read_coco(root / source.labels, root / source.images, source.zoom)
    if source.format == "synthetic":
        return read_synthetic(Path(data.cache) / source.images)
    raise SetupError(f"unknown data format {source.format!r}: choose coco or synthetic")


def backgrounds(data: DataConfig, split: str = "train") -> list[Path]:
    if not data.backgrounds:
        return []
    paths = pictures_under(Path(data.root) / data.backgrounds)
    chosen = paths[data.held_out_backgrounds :] if split == "train" else paths[: data.held_out_backgrounds]
    if not chosen:
        raise SetupError(f"no {split} backgrounds in {Path(data.root) / data.backgrounds}: check `data.root`")
    return chosen


def view_samples(config: TrainConfig) -> ViewSamples:
    data = config.data
    sources = [Source(read_source(data, s), s.weight) for s in data.sources.values() if s.weight > 0]
    if not sources or not all(any(photo.subjects for photo in source.photos) for source in sources):
        raise SetupError("each of `data.sources` needs people with labelled keypoints")
    return ViewSamples(
        sources, backgrounds(data), config.network.view, config.network.people, config.seed, data.photos_in_memory
    )

"""The data sets that a config names."""

from dataclasses import replace
from pathlib import Path

from dgsynergy.data.bedlam import read_bedlam
from dgsynergy.data.coco import coco_photos, read_labels
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.data.pw3d import read_3dpw
from dgsynergy.data.samples import Source, ViewSamples
from dgsynergy.data.synthetic import read_synthetic
from dgsynergy.errors import SetupError
from dgsynergy.io.folders import pictures_under
from dgsynergy.training.config import DataConfig, SourceConfig, TrainConfig


def _find(root: Path, choices: str, key: str) -> Path:
    """The first of `a|b|c` that exists. A choice with a `*` must fit one file alone."""
    for choice in map(str.strip, choices.split("|")):
        paths = [path for path in root.glob(choice) if path.name[0] != "."] if "*" in choice else [root / choice]
        if len(paths) == 1 and paths[0].exists():
            return paths[0]
    raise SetupError(f"no {choices.replace('|', ' or ')} in {root}: set `data.root`, or the source's `{key}`")


def read_source(data: DataConfig, source: SourceConfig) -> list[LabelledPhoto]:
    root, kind = Path(data.root), source.format.lower()
    if kind == "synthetic":
        return read_synthetic(Path(data.cache) / source.images)
    if kind not in ("coco", "ochuman", "3dpw", "bedlam", "agora"):
        raise SetupError(
            f"unknown data format {source.format!r}: choose coco, ochuman, 3dpw, bedlam, agora or synthetic"
        )
    if not root.is_dir():
        raise SetupError(f"no folder {root}: set `data.root` to where the data set is unpacked")
    images = _find(root, source.images, "images")
    if kind == "3dpw":
        return read_3dpw(images, source.split or "train")
    labels = _find(root, source.labels, "labels")
    if source.split == "val" and labels.name.startswith("ochuman_coco_format_test"):
        raise SetupError(f"{labels} is OCHuman's test split: download the val file too")
    if kind in ("coco", "ochuman"):
        photos = coco_photos(read_labels(labels, source.split), images, source.zoom)
    else:
        photos = read_bedlam(labels, images, Path(data.body) if data.body else None)
    if not any(photo.path.exists() for photo in photos):
        raise SetupError(f"none of the pictures that {labels} names is in {images}: set the source's `images`")
    return photos


def _with_masks(data: DataConfig, name: str) -> list[LabelledPhoto]:
    photos = read_source(data, data.sources[name])
    if not data.masks.get(name):
        return photos
    if not (folder := Path(data.masks[name]).expanduser()).is_dir():
        raise SetupError(f"no masks in {folder}: run tools/label_masks.py, or set data.masks.{name}=''")
    return [replace(p, masks=path) if (path := folder / f"{p.name}.png").exists() else p for p in photos]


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
    if data.body and not Path(data.body).is_file():
        raise SetupError(f"no body model at {data.body}: correct `data.body`, or leave it out")
    sources = [Source(_with_masks(data, name), s.weight) for name, s in data.sources.items() if s.weight > 0]
    if not sources or not all(any(photo.subjects for photo in source.photos) for source in sources):
        raise SetupError("each of `data.sources` needs people with labelled keypoints")
    return ViewSamples(sources, backgrounds(data), config.network, config.seed, data.photos_in_memory)

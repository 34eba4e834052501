"""COCO keypoint files."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from dgsynergy.camera import default_intrinsics
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.errors import SetupError

FEWEST_KEYPOINTS = 4
SMALLEST_PERSON = 32  # pixels


def read_coco(labels: Path, images: Path, zoom: float = 1.0) -> list[LabelledPhoto]:
    """`zoom` lengthens the default focal length, for pictures that are crops of larger ones."""
    try:
        return _read(labels, images, zoom)
    except OSError as error:
        raise SetupError(f"cannot read {labels} ({error.strerror}): check `data.root`") from error
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise SetupError(f"{labels} is not a COCO keypoint file: {error!r}") from error


def _read(labels: Path, images: Path, zoom: float) -> list[LabelledPhoto]:
    content = json.loads(labels.read_bytes())
    people = defaultdict(list)
    for person in content["annotations"]:
        if not person.get("iscrowd") and min(person["bbox"][2:]) > 1:
            people[person["image_id"]].append(person)
    flags = np.array([person["keypoints"][2::3] for group in people.values() for person in group])
    covered, marks_hidden = flags.max(0) > 0, (flags == 1).any()

    photos = []
    for image in content["images"]:
        if not (group := people[image["id"]]):
            continue
        points = np.array([person["keypoints"] for person in group], float).reshape(-1, 17, 3)
        boxes = np.array([person["bbox"] for person in group], float)
        labelled = (points[..., 2] > 0) & np.isfinite(points).all(-1)
        usable = (labelled.sum(1) >= FEWEST_KEYPOINTS) & (boxes[:, 2:].max(1) >= SMALLEST_PERSON)
        intrinsics = default_intrinsics(image["width"], image["height"])
        intrinsics[:2, :2] *= zoom
        photos.append(
            LabelledPhoto(
                path=images / image["file_name"],
                intrinsics=intrinsics,
                boxes=np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]],
                keypoints=np.where(labelled[..., None], points[..., :2], np.nan),
                visible=np.where(covered & marks_hidden, points[..., 2] == 2, np.nan),
                covered=covered,
                subjects=np.flatnonzero(usable).tolist(),
            )
        )
    return photos

"""COCO keypoint files, and OCHuman's two layouts."""

import json
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from dgsynergy.camera import default_intrinsics
from dgsynergy.data.labels import LabelledPhoto, fit_subjects
from dgsynergy.errors import SetupError

_OCHUMAN_ORDER = [16, 18, 17, 15, 14, 3, 0, 4, 1, 5, 2, 9, 6, 10, 7, 11, 8]  # where it keeps COCO's points
_OCHUMAN_FLAGS = np.array([0, 2, 2, 1])  # its own conversion counts self-occluded points as visible
_OCHUMAN_SPLITS = {"": slice(None), "val": slice(2500), "test": slice(2500, None)}


def read_labels(path: Path, split: str = "") -> dict:
    """In COCO's layout, with every field that scoring needs. `split` applies to OCHuman's native file."""
    try:
        content = json.loads(path.read_bytes())
        native = "annotations" not in content
        content = _from_ochuman(content, split) if native else content
        people = [person for person in content["annotations"] if "keypoints" in person]
        for number, person in enumerate(people, 1):
            points = np.array(person["keypoints"] or [0] * 51, float)
            if points.shape != (51,):
                raise ValueError(f"a person has {points.size / 3:g} keypoints, not COCO's 17")
            points = np.where(np.isfinite(points.reshape(17, 3)).all(1).repeat(3), points, 0)
            _, _, width, height = person["bbox"] = [float(value) for value in person["bbox"]]
            person |= {
                "id": number,
                "category_id": 1,
                "keypoints": points,
                "num_keypoints": int((points[2::3] > 0).sum()),
            }
            person.setdefault("iscrowd", 0)
            person.setdefault("area", width * height)
        kinds = {"file_name": str, "width": int, "height": int}
        images = [
            {"id": image["id"]} | {key: kind(image[key]) for key, kind in kinds.items()} for image in content["images"]
        ]
    except OSError as error:
        raise SetupError(f"cannot read {path} ({error.strerror}): check the path") from error
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise SetupError(f"{path} is not a COCO or OCHuman keypoint file in UTF-8 or UTF-16: {error!r}") from error
    if not any(person["num_keypoints"] for person in people):
        raise SetupError(f"{path} has no labelled keypoints{f' in its {split} split' if split else ''}")
    return {
        "images": images,
        "annotations": people,
        "categories": [{"id": 1, "name": "person"}],
        "info": {"split": split * native},
    }


def _from_ochuman(content: dict, split: str) -> dict:
    """The benchmark is the people who have both keypoints and a mask."""
    if split not in _OCHUMAN_SPLITS:
        raise SetupError(f"OCHuman's splits are val and test, not {split!r}")
    masked = any(person.get("segms") for image in content["images"] for person in image["annotations"])
    groups = [
        (image, [p for p in image["annotations"] if p.get("keypoints") and (p.get("segms") or not masked)])
        for image in sorted(content["images"], key=lambda image: image["image_id"])
    ]
    images, people = [], []
    for number, (image, group) in enumerate([pair for pair in groups if pair[1]][_OCHUMAN_SPLITS[split]], 1):
        images.append(image | {"id": number})
        for person in group:
            points = np.array(person["keypoints"], float).reshape(19, 3)[_OCHUMAN_ORDER]
            points[:, 2] = _OCHUMAN_FLAGS[points[:, 2].astype(int)]
            left, top, right, bottom = person["bbox"]
            people.append(
                {
                    "image_id": number,
                    "bbox": [left, top, right - left, bottom - top],
                    "keypoints": points.ravel().tolist(),
                }
            )
    return {"images": images, "annotations": people}


def coco_photos(labels: dict, images: Path, zoom: float = 1.0) -> list[LabelledPhoto]:
    """One for each of the file's images. `zoom` lengthens the default focal length, for crops of larger pictures."""
    people = defaultdict(list)
    for person in labels["annotations"]:
        if not person["iscrowd"] and min(person["bbox"][2:]) > 1:
            people[person["image_id"]].append(person)
    flags = np.array([person["keypoints"][2::3] for person in labels["annotations"]])
    covered, marks_hidden = flags.max(0) > 0, (flags == 1).any()

    photos = []
    for image in labels["images"]:
        group, name = people[image["id"]], PurePosixPath(image["file_name"].replace("\\", "/"))
        points = np.array([person["keypoints"] for person in group]).reshape(-1, 17, 3)
        boxes = np.array([person["bbox"] for person in group]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labelled = points[..., 2] > 0
        intrinsics = default_intrinsics(image["width"], image["height"])
        intrinsics[:2, :2] *= zoom
        photos.append(
            LabelledPhoto(
                path=images / name,
                intrinsics=intrinsics,
                boxes=boxes,
                keypoints=np.where(labelled[..., None], points[..., :2], np.nan),
                visible=np.where(covered & marks_hidden, points[..., 2] == 2, np.nan),
                covered=covered,
                subjects=np.flatnonzero(fit_subjects(boxes, labelled)).tolist(),
                size=(image["height"], image["width"]),
                name=str(name.with_suffix("")),
            )
        )
    return photos

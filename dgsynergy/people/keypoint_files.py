"""Keypoints that another program wrote: COCO results, or OpenPose's JSON."""

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jaxtyping import Float

from dgsynergy.body.landmarks import WHOLE_BODY
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.images import Photo
from dgsynergy.people.boxes import box_around, box_overlaps

People = list[Float[np.ndarray, "points 3"]]
_MALFORMED = (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError)
# Where OpenPose's two body layouts keep COCO's points. The larger has the feet too.
_OPENPOSE = {
    18: [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10],
    25: [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11, *range(19, 25)],
}
_OPENPOSE_PARTS = {"face": slice(23, 91), "hand_left": slice(91, 112), "hand_right": slice(112, 133)}


class _Files:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.owners: dict[Any, Path] = {}

    def _closest(self, picture: Path, candidates: dict[Any, tuple[str, ...]], name: str) -> Any:
        """Of the entries with the picture's name, the one whose folders end the picture's own, if any."""
        own = [part.casefold() for part in (*picture.parent.parts, name)]
        fitting = [key for key, parts in candidates.items() if [p.casefold() for p in parts] == own[-len(parts) :]]
        # Pictures get moved, so other folders disqualify an entry only if they stand beside the picture's.
        possible = fitting or [
            key
            for key, parts in candidates.items()
            if len(parts) < 2 or not (picture.parent.parent / parts[-2]).is_dir()
        ]
        entry = max(possible, key=lambda key: len(candidates[key]), default=None)
        if entry is not None and (
            self.owners.setdefault(entry, picture) != picture or (len(possible) > 1 and not fitting)
        ):
            raise ImageError(f"{picture}: several pictures have this name, and {self.path} does not tell them apart")
        return entry

    def listed(self, picture: Path) -> People:
        raise NotImplementedError

    def _usable(self, photo: Photo) -> tuple[People, Float[np.ndarray, "people 4"]]:
        if photo.path is None:
            raise ImageError("keypoint files are matched by file name: pass the picture's path")
        people = self.listed(photo.path)
        if people and 0 < max(np.abs(points[:, :2]).max() for points in people) <= 1:
            raise ImageError(f"{photo.path}: its keypoints must be in pixels, not fractions of the picture")
        found = [(points, box) for points in people if (box := box_around(points, photo.size)) is not None]
        return [points for points, _ in found], np.array([box for _, box in found]).reshape(-1, 4)

    def people(self, photo: Photo) -> Float[np.ndarray, "people 4"]:
        return self._usable(photo)[1]

    def __call__(self, photo: Photo, boxes: Float[np.ndarray, "people 4"]) -> Float[np.ndarray, "people points 3"]:
        """A box that matches nobody in the file gets no confident point."""
        from scipy.optimize import linear_sum_assignment

        people, own_boxes = self._usable(photo)
        overlaps = box_overlaps(boxes, own_boxes)
        keypoints = np.zeros((len(boxes), max(map(len, people), default=17), 3))
        for row, column in zip(*linear_sum_assignment(-overlaps), strict=True):
            if overlaps[row, column] > 0.1:
                keypoints[row, : len(people[column])] = people[column]
        return keypoints


def _name(identifier: int | str) -> str:
    """A picture's number, or its file name without the folder and the suffix."""
    stem = PureWindowsPath(str(identifier)).stem.casefold()  # it splits at either slash
    return str(int(stem)) if stem.isdecimal() else stem


def _points(values: list[float]) -> Float[np.ndarray, "points 3"]:
    points = np.array(values, float).reshape(-1, 3)
    return np.where(np.isfinite(points).all(1, keepdims=True), points, 0)


class CocoResults(_Files):
    """A list of results, or a whole label file. Pictures that it does not name show nobody."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.by_name: dict[str, dict[int | str, People]] = defaultdict(lambda: defaultdict(list))
        try:
            content = json.loads(path.read_bytes())
            labels = content if isinstance(content, dict) else {"images": [], "annotations": content}
            files = {image["id"]: image["file_name"] for image in labels["images"]}
            for person in labels["annotations"]:
                extra = (person.get(f"{part}_kpts", []) for part in ("foot", "face", "lefthand", "righthand"))
                points = _points(sum(extra, person["keypoints"]))
                if len(points) not in (17, WHOLE_BODY):
                    raise ValueError(f"a person has {len(points)} points, not 17 or {WHOLE_BODY}")
                picture = files.get(person["image_id"], person.get("file_name", person["image_id"]))
                self.by_name[_name(picture)][picture].append(points)
        except _MALFORMED as error:
            raise SetupError(f"{path} does not hold COCO keypoint results: {error!r}") from error

    def listed(self, picture: Path) -> People:
        named = self.by_name.get(_name(picture.name), {})
        entry = self._closest(picture, {key: PureWindowsPath(str(key)).parts for key in named}, picture.name)
        return named.get(entry, [])


class OpenPoseFolder(_Files):
    """`NAME_keypoints.json` for each picture, anywhere under a folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        for path in folder.rglob("*"):
            self.by_name[path.name.casefold()].append(path)
        if not any(name.endswith("_keypoints.json") for name in self.by_name):
            raise SetupError(f"no OpenPose files (NAME_keypoints.json) under {folder}")

    def listed(self, picture: Path) -> People:
        name = f"{picture.stem}_keypoints.json"
        named = {path: path.relative_to(self.path).parts for path in self.by_name.get(name.casefold(), [])}
        if (path := self._closest(picture, named, name)) is None:
            raise ImageError(f"{picture}: no {name} for it under {self.path}")
        try:
            return [_whole_body(person) for person in json.loads(path.read_bytes())["people"]]
        except _MALFORMED as error:
            raise ImageError(f"{path} is not an OpenPose file of 18 or 25 body points: {error!r}") from error


def _whole_body(person: dict) -> Float[np.ndarray, "points 3"]:
    body = _points(person["pose_keypoints_2d"])
    points = np.zeros((WHOLE_BODY, 3))
    points[: len(_OPENPOSE[len(body)])] = body[_OPENPOSE[len(body)]]
    for part, rows in _OPENPOSE_PARTS.items():
        if values := person.get(f"{part}_keypoints_2d"):
            points[rows] = _points(values)[: rows.stop - rows.start]  # its face ends with two pupils
    return points if points[17:].any() else points[:17]

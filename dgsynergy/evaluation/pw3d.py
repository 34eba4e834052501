"""3DPW's test split and its occluded subsets."""

from pathlib import Path

import numpy as np
import torch

from dgsynergy.body.joints import BODY_JOINTS
from dgsynergy.data.labels import BodyLabels, LabelledPhoto
from dgsynergy.data.pw3d import SPLITS, read_sequence, sequence_files
from dgsynergy.errors import SetupError
from dgsynergy.evaluation.metrics import joint_errors, mean_error
from dgsynergy.evaluation.protocol import Answer, Columns, Protocol, Table, joined, means
from dgsynergy.evaluation.smpl import SmplKit

SUBSETS = ("test", "oc", "pc", "crowd")
TEST_SEQUENCES = 24
_WHOLE = range(10**6)
_OBJECTS = (
    *(
        f"courtyard_{name}"
        for name in ("backpack", "basketball", "bodyScannerMotions", "box", "golf", "jacket", "laceShoe")
    ),
    *("downtown_stairs", "flat_guitar", "flat_packBags"),
    *(
        f"outdoors_{name}"
        for name in ("climbing", "crosscountry", "fencing", "freestyle", "golf", "parcours", "slalom")
    ),
)
_PEOPLE = {
    "courtyard_basketball_00": range(200, 280),
    "courtyard_captureSelfies_00": range(500, 600),
    "courtyard_dancing_00": range(60, 370),
    "courtyard_dancing_01": range(60, 270),
    "courtyard_hug_00": range(100, 500),
    "downtown_bus_00": range(1620, 1900),
}
_CROWD = ("courtyard_hug_00", "courtyard_dancing_00")
_EXPECTED = {"test": (), "oc": _OBJECTS, "pc": tuple(_PEOPLE), "crowd": _CROWD}


def _frames(subset: str, split: str, sequence: str) -> range:
    if subset == "pc":
        return _PEOPLE.get(sequence, range(0))
    inside = {
        "test": split == "test",
        "oc": sequence.startswith(_OBJECTS),
        "crowd": split == "validation" and sequence in _CROWD,
    }
    return _WHOLE if inside[subset] else range(0)


class Pw3d(Protocol):
    def __init__(self, root: Path, subsets: list[str], kit: SmplKit | None) -> None:
        if unknown := set(subsets) - set(SUBSETS):
            raise SetupError(f"3DPW's subsets are {', '.join(SUBSETS)}, not {unknown.pop()!r}")
        if kit is None:
            method = (
                "SMPL-X's first 22 joints against jointPositions, relative to the pelvis. Not comparable with papers"
            )
            super().__init__("3dpw-joints22", f"{method}; true intrinsics", [])
        else:
            method = "14 H36M joints and the SMPL mesh, against gendered SMPL, relative to the pelvis"
            super().__init__("3dpw-standard", f"{method}; true intrinsics", [])
        self.kit = kit
        self.members: dict[str, set[str]] = {subset: set() for subset in subsets}
        files = [(split, path) for split in reversed(SPLITS) for path in sequence_files(root, split)]
        for split, path in files:
            ranges = {subset: frames for subset in subsets if (frames := _frames(subset, split, path.stem))}
            for photo in read_sequence(root, path) if ranges else []:
                if inside := [subset for subset, frames in ranges.items() if int(photo.path.stem[6:]) in frames]:
                    self.photos.append(photo)
                for subset in inside:
                    self.members[subset].add(photo.name)
        if not self.photos:
            raise SetupError(
                f"no frames of {', '.join(subsets)} in {root}: unpack sequenceFiles.zip and imageFiles.zip there"
            )
        if "test" in subsets and (count := len(sequence_files(root, "test"))) != TEST_SEQUENCES:
            self.notes.append(f"the test split here has {count} sequences, and 3DPW's has {TEST_SEQUENCES}")
        for subset in subsets:
            if absent := [
                name for name in _EXPECTED[subset] if not any(path.stem.startswith(name) for _, path in files)
            ]:
                self.notes.append(
                    f"{subset} is incomplete: {len(absent)} of its sequences are missing, such as {absent[0]}"
                )

    def wanted(self, photo: LabelledPhoto) -> list[int]:
        return list(range(len(photo.boxes)))

    def measure(self, photo: LabelledPhoto, answer: Answer) -> Columns:
        scene, kit = answer.scene[answer.found], self.kit
        if not len(scene):
            return {}
        if kit is None or photo.smpl is None:
            truth = (photo.bodies or BodyLabels()).rows(answer.people)["joints"]
            return joint_errors(*(torch.from_numpy(j[:, :BODY_JOINTS] - j[:, :1]) for j in (scene.joints, truth)))
        mapped = np.array([kit.from_smplx @ (mesh - mesh.mean(0)) for mesh in scene.vertices], np.float32)
        joints, vertices = kit.centred(torch.from_numpy(mapped))
        true_joints, true_vertices = kit.centred(torch.stack([kit.true_vertices(photo.smpl, k) for k in answer.people]))
        return joint_errors(joints, true_joints) | {"pve_mm": mean_error(vertices, true_vertices)}

    def summarise(self, measured: list[Columns]) -> Table:
        table = {}
        for subset, names in self.members.items():
            if rows := [k for k, photo in enumerate(self.photos) if photo.name in names]:
                columns, people = joined([measured[k] for k in rows]), sum(len(self.photos[k].boxes) for k in rows)
                recall = round(100 * len(columns.get("mpjpe_mm", ())) / people, 1)
                table[subset] = {"frames": len(rows), "people": people, "recall_percent": recall} | means(columns)
        return table

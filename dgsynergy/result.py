"""What a photo's and a video's results share: a row of fields per body, and the .npz file.

Lengths are metres in the camera frame: x right, y down, z forward. Pixels are those of the upright picture.
Rotations are axis-angle, as `smplx` takes them with `use_pca=False, flat_hand_mean=True`.
"""

import os
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from jaxtyping import Float, Int

from dgsynergy import OPEN_BODY
from dgsynergy.body.files import default_body
from dgsynergy.body.joints import JOINTS, POSE_FIELDS
from dgsynergy.errors import SetupError

FORMAT_VERSION = 2


def average_rate(times: Float[np.ndarray, " frames"]) -> float:
    """Frames a second. A single frame has none of its own, and gets the usual 30."""
    return float((len(times) - 1) / times[-1]) if len(times) > 1 else 30.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rows:
    global_orient: Float[np.ndarray, "*rows 3"]
    body_pose: Float[np.ndarray, "*rows 63"]
    left_hand_pose: Float[np.ndarray, "*rows 45"]
    right_hand_pose: Float[np.ndarray, "*rows 45"]
    jaw_pose: Float[np.ndarray, "*rows 3"]
    betas: Float[np.ndarray, "*rows 10"]  # in the space of `body`, like `expression` and `transl`
    expression: Float[np.ndarray, "*rows 10"]
    transl: Float[np.ndarray, "*rows 3"]
    joints: Float[np.ndarray, "*rows 55 3"]
    keypoints3d: Float[np.ndarray, "*rows 17 3"]  # COCO's points on the mesh
    keypoints2d: Float[np.ndarray, "*rows 17 2"]  # their projection
    visibility: Float[np.ndarray, "*rows 17"]  # the chance that a keypoint is seen
    uncertainty: Float[np.ndarray, "*rows 55"]  # a joint's expected error relative to the trunk
    boxes: Float[np.ndarray, "*rows 4"]  # xyxy
    scores: Float[np.ndarray, "*rows"]
    ids: Int[np.ndarray, "*rows"]  # a person keeps theirs through a video


ROW_FIELDS = tuple(entry.name for entry in fields(Rows))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Rows):
    intrinsics: Float[np.ndarray, "3 3"]
    size: tuple[int, int]  # the picture's height and width
    body: str  # the body model's file name
    body_file: Path | None = None

    UNSAVED: ClassVar[tuple[str, ...]] = ("body_file",)

    @property
    def pose(self) -> Float[np.ndarray, "*rows 55 3"]:
        """Every joint's rotation, in SMPL-X's order."""
        pose = np.zeros((*self.joints.shape[:-2], len(JOINTS), 3), np.float32)
        for name, joints in POSE_FIELDS.items():
            pose[..., joints, :] = getattr(self, name).reshape(pose[..., joints, :].shape)
        return pose

    @property
    def shape(self) -> Float[np.ndarray, "*rows 20"]:
        return np.concatenate([self.betas, self.expression], -1)

    def find_body(self) -> Path:
        """Results name their body but do not hold it: an official one may not be passed on."""
        if self.body_file is not None:
            return self.body_file
        for path in (Path(OPEN_BODY), default_body()):
            if path.name == self.body:
                return path
        raise SetupError(
            f"this result needs its body model, {self.body}: load it with body=PATH, or set DGSYNERGY_BODY"
        )

    @property
    def source(self) -> Path | None:
        """The photo or video that it came from, if that was a file."""
        return None

    def write_npz(self, file: BinaryIO) -> None:
        stored = {name: value for name, value in vars(self).items() if name not in self.UNSAVED}
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **stored)

    @classmethod
    def load(cls, path: str | os.PathLike, *, body: str | os.PathLike | None = None) -> Self:
        """Open an .npz that `save` wrote. Rigged exports of a result on an official body need its `body` file."""
        try:
            with np.load(path, allow_pickle=False) as file:
                known = {"format_version", *(entry.name for entry in fields(cls))} - set(cls.UNSAVED)
                stored: dict[str, Any] = {name: file[name] for name in file if name in known}
            version = int(stored.pop("format_version"))
            if version <= FORMAT_VERSION:
                if version == 1:  # it held photos alone, and not their size
                    centre = stored["intrinsics"][1::-1, 2]
                    stored |= {
                        "ids": np.arange(len(stored["boxes"])),
                        "size": (2 * centre).round().clip(1),
                        "frame": 0,
                        "time": 0,
                    }
                stored |= {"size": tuple(map(int, stored["size"])), "body_file": Path(body) if body else None}
                return cls(**{name: v.item() if getattr(v, "shape", None) == () else v for name, v in stored.items()})
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            kinds = "Scene.load opens a photo's, and Tracks.load a video's"
            raise ValueError(f"{path} is not a whole dgsynergy .npz result of this kind: {kinds}") from error
        raise ValueError(f"{path} was written by a newer dgsynergy: upgrade the package")

"""What was recovered from a video."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int

from dgsynergy.body.posing import body_at, posed_fields
from dgsynergy.io.video import Video
from dgsynergy.result import ROW_FIELDS, Result, average_rate
from dgsynergy.scene import Scene


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tracks(Result):
    """A row for each person in each frame, in frame order. Meshes are large, so `tracks[frame]` makes them."""

    frames: Int[np.ndarray, " rows"]
    times: Float[np.ndarray, " frames"]  # of every frame, in seconds since the first
    video: Video | None = None  # for overlays

    UNSAVED = ("body_file", "video")

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        return f"Tracks(frames={len(self)}, people={len(np.unique(self.ids))}, body={self.body!r})"

    @property
    def rate(self) -> float:
        """Frames a second, on average."""
        return average_rate(self.times)

    def __getitem__(self, frame: int) -> Scene:
        frame = range(len(self))[frame]
        rows = slice(*np.searchsorted(self.frames, [frame, frame + 1]))
        part = replace(self, **{name: getattr(self, name)[rows] for name in ROW_FIELDS})
        body = body_at(self.find_body())
        pose, shape, pelvis = (torch.tensor(values) for values in (part.pose, part.shape, part.joints[:, 0]))
        return Scene(
            **{name: value for name, value in vars(part).items() if name not in ("frames", "times", "video")},
            vertices=posed_fields(body, pose, shape, pelvis, self.intrinsics)["vertices"],
            faces=body.faces.numpy().astype(np.int32),
            frame=frame,
            time=float(self.times[frame]),
        )

    def __iter__(self) -> Iterator[Scene]:
        """Each frame's scene, which holds its picture if the video is known."""
        if self.video is None:
            return (self[frame] for frame in range(len(self)))
        return (replace(self[frame], photo=photo) for frame, (_, photo) in enumerate(self.video))

    @property
    def source(self) -> Path | None:
        return self.video.path if self.video else None

    def save(self, path: str | os.PathLike) -> list[Path]:
        """The suffix picks the format. Returns the files: .bvh and .amass.npz take one for each person."""
        from dgsynergy.saving import save_tracks

        return save_tracks(self, Path(path))

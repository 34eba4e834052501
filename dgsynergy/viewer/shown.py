"""A photo's or a video's result, ready to be paged through."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from dgsynergy import Model, Scene, Tracks
from dgsynergy.avatar.motion import load_result
from dgsynergy.io.folders import is_video
from dgsynergy.io.images import Picture, read_image

PREVIEW_SIDE = 720


class Shown:
    def __init__(self, model: Model, path: Path, name: str) -> None:
        self.name, self.folder = name, tempfile.TemporaryDirectory(prefix="dgsynergy-")
        self.result: Scene | Tracks
        self.photo: Path | None = None
        if path.suffix.lower() == ".npz":
            self.result = load_result(path)
        elif is_video(path):
            tracks = model.track(path)
            for frame, (_, photo) in enumerate(tracks.video or ()):  # seeking in a video is slow and inexact
                self._keep(frame, photo.reduced(8))
            self.result = replace(tracks, video=None)
        else:
            self.result = model(path)
            self._keep(0, read_image(path))
            # An avatar needs the file itself, for its lens and its alpha channel, and an upload does not last.
            self.photo = shutil.copyfile(path, Path(self.folder.name, "photo" + path.suffix))
        self.frames = len(self.result) if isinstance(self.result, Tracks) else 1

    def _keep(self, frame: int, pixels: Picture) -> None:
        preview = Image.fromarray(pixels)
        preview.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        preview.save(Path(self.folder.name, f"{frame}.jpg"), quality=88)

    def scene(self, frame: int) -> Scene:
        return self.result[frame] if isinstance(self.result, Tracks) else self.result

    def picture(self, frame: int) -> Picture | None:
        path = Path(self.folder.name, f"{frame}.jpg")
        return read_image(path) if path.exists() else None

    def centre(self) -> np.ndarray:
        pelvises = self.result.joints[:, 0]
        return np.median(pelvises, 0) if len(pelvises) else np.array([0, 0, 3.0])

    def glb(self) -> bytes:
        return self.result.save(Path(self.folder.name, "scene.glb"))[0].read_bytes()

"""The object that `dgsynergy.load()` returns."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import roma
from numpy.typing import ArrayLike

from dgsynergy.body.posing import posed_fields
from dgsynergy.io.folders import is_video, pictures_under
from dgsynergy.io.images import ImageSource, read_photo
from dgsynergy.network.regressor import Estimate
from dgsynergy.recovery import arguments
from dgsynergy.recovery.crowd import Crowd
from dgsynergy.recovery.finder import Finder
from dgsynergy.recovery.solver import Solver
from dgsynergy.runtime import BATCH, inferring
from dgsynergy.scene import Scene

if TYPE_CHECKING:
    from dgsynergy.tracks import Tracks

WAITING_PIXELS = 10_000_000  # `stream` holds no more than this, plus one photo


class Model:
    def __init__(self, finder: Finder, solver: Solver, *, one_thread: bool = False) -> None:
        self.finder, self.solver, self.body = finder, solver, solver.body
        self.inferring = partial(inferring, one_thread=one_thread)

    def __call__(
        self,
        image: ImageSource,
        *,
        boxes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        intrinsics: ArrayLike | None = None,
    ) -> Scene:
        """Everyone in a picture. With `boxes` (K, 4) or `keypoints` (K, 17 or 133, 3), row k answers prompt k."""
        photo = read_photo(image)
        if intrinsics is not None:
            photo = replace(photo, intrinsics=arguments.checked_intrinsics(intrinsics))
        points = None if keypoints is None else arguments.checked_keypoints(keypoints)
        given = None if boxes is None else arguments.checked_boxes(boxes, photo.size)
        if points is not None and given is None:
            given = arguments.boxes_around(points, photo.size)
        if points is not None and given is not None and len(points) != len(given):
            raise ValueError(f"boxes has {len(given)} rows but keypoints has {len(points)}")
        with self.inferring():
            crowd = self.finder(photo, given, points)
            return self._scene(crowd, self.solver([crowd])[0])

    def stream(self, images: Iterable[ImageSource] | str | os.PathLike) -> Iterator[Scene]:
        """One scene per picture, in order and in bounded memory. A folder stands for the pictures under it.

        An unreadable picture raises `ImageError` once the scenes before it have been yielded.
        A video file yields the scenes of `track`.
        """
        if isinstance(images, str | os.PathLike):
            if is_video(Path(images)):
                yield from self.track(images)
                return
            images = pictures_under(Path(images)) if Path(images).is_dir() else [images]
        waiting: list[Crowd] = []
        for image in images:
            try:
                with self.inferring():
                    waiting.append(self.finder(read_photo(image)))
            except ValueError:
                yield from self._scenes(waiting)
                raise
            pixels = sum(np.prod(crowd.photo.size) for crowd in waiting)
            # Only a GPU gains from a batch.
            if (
                not self.body.template.is_cuda
                or max(len(waiting), sum(map(len, waiting))) >= BATCH
                or pixels > WAITING_PIXELS
            ):
                yield from self._scenes(waiting)
                waiting = []
        yield from self._scenes(waiting)

    def track(
        self,
        video: str | os.PathLike,
        *,
        rate: float = 30,
        intrinsics: ArrayLike | None = None,
        smooth: bool = True,
        on_frame: Callable[[], object] = lambda: None,
    ) -> "Tracks":
        """Everyone in a video file, or in a folder of its frames at `rate` frames a second."""
        from dgsynergy.io.video import Video
        from dgsynergy.recovery.tracking import track

        if not 0 < rate <= 1000:
            raise ValueError("rate must be above 0 and at most 1000 frames a second")
        camera = None if intrinsics is None else arguments.checked_intrinsics(intrinsics)
        with self.inferring():
            return track(self.finder, self.solver, Video(Path(video).absolute(), rate, camera), smooth, on_frame)

    def _scenes(self, crowds: list[Crowd]) -> list[Scene]:
        with self.inferring():
            return list(map(self._scene, crowds, self.solver(crowds)))

    def _scene(self, crowd: Crowd, estimate: Estimate) -> Scene:
        photo, pose = crowd.photo, roma.rotmat_to_rotvec(estimate.rotations)
        fields: dict = posed_fields(self.body, pose, estimate.shape, estimate.pelvis, photo.intrinsics)
        return Scene(
            **fields,
            uncertainty=estimate.spread.cpu().numpy().copy(),
            visibility=crowd.visibility.astype(np.float32),
            boxes=crowd.boxes.astype(np.float32),
            scores=crowd.scores.astype(np.float32),
            ids=np.arange(len(crowd)),
            faces=self.body.faces.cpu().numpy().astype(np.int32),
            intrinsics=photo.intrinsics,
            size=photo.size,
            body=self.body.path.name,
            body_file=self.body.path.absolute(),
            photo=photo.path or photo,
        )

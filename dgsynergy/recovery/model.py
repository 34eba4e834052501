"""The object that `dgsynergy.load()` returns."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import roma
from numpy.typing import ArrayLike

from dgsynergy import OPEN_BODY, SHIPPED_AVATAR
from dgsynergy.body.model import Body
from dgsynergy.body.posing import posed_fields
from dgsynergy.io.folders import is_video, pictures_under
from dgsynergy.io.images import ImageSource, Photo, read_photo
from dgsynergy.network.regressor import Estimate
from dgsynergy.recovery import arguments
from dgsynergy.recovery.crowd import Crowd
from dgsynergy.recovery.finder import Finder
from dgsynergy.recovery.solver import Solver
from dgsynergy.runtime import BATCH, inferring
from dgsynergy.scene import Scene

if TYPE_CHECKING:
    from dgsynergy.avatar.result import Avatar
    from dgsynergy.tracks import Tracks

WAITING_PIXELS = 10_000_000  # `stream` holds no more than this, plus one photo


def _photo(image: ImageSource, intrinsics: ArrayLike | None) -> Photo:
    photo = read_photo(image)
    return photo if intrinsics is None else replace(photo, intrinsics=arguments.checked_intrinsics(intrinsics))


class Model:
    def __init__(self, finder: Finder, solver: Solver, *, one_thread: bool = False, fast: bool = True) -> None:
        self.fast = fast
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
        photo = _photo(image, intrinsics)
        points = None if keypoints is None else arguments.checked_keypoints(keypoints)
        given = None if boxes is None else arguments.checked_boxes(boxes, photo.size)
        if points is not None and given is None:
            given = arguments.boxes_around(points, photo.size)
        if points is not None and given is not None and len(points) != len(given):
            raise ValueError(f"boxes has {len(given)} rows but keypoints has {len(points)}")
        with self.inferring():
            crowd = self.finder(photo, given, points)
            return self._scene(crowd if given is None else replace(crowd, boxes=given), self.solver([crowd])[0])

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

    def avatar(
        self,
        image: ImageSource,
        *,
        person: int | None = None,
        mask: ImageSource | ArrayLike | None = None,
        weights: str | os.PathLike | None = None,
        intrinsics: ArrayLike | None = None,
    ) -> "Avatar":
        """A clothed, textured, rigged avatar of row `person` of this picture's scene, by default the largest.

        Raises `ImageError` if there is nobody, or the person is too small or too hidden.
        """
        from dgsynergy.avatar.choosing import chosen_row, cut_out, user_mask
        from dgsynergy.avatar.making import make_avatar, network_at

        network, photo = (
            network_at(Path(weights or SHIPPED_AVATAR), self.body.template.device),
            _photo(image, intrinsics),
        )
        given, model = None if mask is None else user_mask(mask, photo), self._on_open_body
        with self.inferring():
            crowd = self.finder(photo)
            row = chosen_row(crowd.boxes, person, given, photo.path or "image")
            scene = model._scene(crowd, model.solver([crowd])[0])
        given = cut_out(image, crowd.boxes) if given is None else given
        return make_avatar(network, photo, scene[row], crowd.seen[row], given, fast=self.fast)

    @cached_property
    def _on_open_body(self) -> "Model":
        """Avatars need its atlas, and may be passed on, which an official body may not."""
        if self.solver.convert is None:
            return self
        body = Body(OPEN_BODY).to(self.body.template.device)
        steps = (step and replace(step, body=body) for step in (self.solver.refine, self.solver.arrange))
        return Model(self.finder, Solver(self.solver.graphs, self.solver.config, body, None, *steps))  # type: ignore[arg-type]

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

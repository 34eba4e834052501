"""The object that `dgsynergy.load()` returns."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from dgsynergy import OPEN_BODY, SHIPPED_WEIGHTS
from dgsynergy.body.convert import ShapeConverter
from dgsynergy.body.model import Body
from dgsynergy.errors import SetupError
from dgsynergy.io.folders import pictures_under
from dgsynergy.io.images import ImageSource, Photo, read_photo
from dgsynergy.network.discriminative import Features
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.network.weights import load_network
from dgsynergy.people.detector import Detector
from dgsynergy.people.selection import distinct_people
from dgsynergy.precision import fast_dtype
from dgsynergy.recovery import arguments
from dgsynergy.recovery.assemble import assemble
from dgsynergy.recovery.crowd import Crowd, Sighting
from dgsynergy.recovery.decoding import in_photo, keep_apart
from dgsynergy.recovery.refine import Refinement
from dgsynergy.recovery.views import View
from dgsynergy.scene import Scene

BATCH = 8  # views in one pass of the network
WAITING_PIXELS = 10_000_000  # `stream` holds no more than this, plus one photo

KeypointSource = Callable[[np.ndarray, np.ndarray], ArrayLike]
"""From an RGB picture and (K, 4) xyxy boxes to (K, 17, 3) COCO keypoints: x, y and confidence."""


def load(
    weights: str | os.PathLike | None = None,
    *,
    body: str | os.PathLike | None = None,
    keypoints: KeypointSource | None = None,
    device: str | torch.device | None = None,
    refine: bool = True,
) -> "Model":
    """The shipped weights on the open body, on CUDA where there is one. Raises `SetupError` for a missing file."""
    if keypoints is not None and not callable(keypoints):
        raise ValueError("keypoints must be a function of (picture, boxes); pass arrays when you call the model")
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, dtype=torch.float64, device=chosen)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise SetupError(f"cannot use the device {device}: choose cpu, or cuda where there is a GPU") from error
    return Model(Path(weights or SHIPPED_WEIGHTS), Body(body or OPEN_BODY), keypoints, chosen, refine)


class Model:
    def __init__(
        self, weights: Path, body: Body, source: KeypointSource | None, device: torch.device, refine: bool
    ) -> None:
        self.device, self.dtype, self.source = device, fast_dtype(device), source
        self.body = body.to(device)
        self.convert = None if body.path.samefile(OPEN_BODY) else ShapeConverter(Body(OPEN_BODY).to(device), body)
        self.refine = Refinement() if refine else None
        self.network = load_network(weights).requires_grad_(False).to(device)
        self.network.discriminative.prepare_for_inference(self.dtype)
        self.detector = Detector(device)
        self.lock = threading.Lock()

    def __call__(
        self,
        image: ImageSource,
        *,
        boxes: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        intrinsics: ArrayLike | None = None,
    ) -> Scene:
        """Everyone in a picture. With `boxes` (K, 4) or `keypoints` (K, 17, 3), row k answers prompt k."""
        photo = read_photo(image)
        size = photo.pixels.shape[:2]
        if intrinsics is not None:
            photo = photo._replace(intrinsics=arguments.checked_intrinsics(intrinsics))
        points = None if keypoints is None else arguments.checked_keypoints(keypoints)
        given = None if boxes is None else arguments.checked_boxes(boxes, size)
        if points is not None and given is None:
            given = arguments.boxes_around(points, size)
        if points is not None and given is not None and len(points) != len(given):
            raise ValueError(f"boxes has {len(given)} rows but keypoints has {len(points)}")
        return self.recover([self.find_people(photo, given, points)])[0]

    def stream(self, images: Iterable[ImageSource] | str | os.PathLike) -> Iterator[Scene]:
        """One scene per picture, in order and in bounded memory. A folder stands for the pictures under it.

        An unreadable picture raises `ImageError` once the scenes before it have been yielded.
        """
        if isinstance(images, str | os.PathLike):
            images = pictures_under(Path(images)) if Path(images).is_dir() else [images]
        waiting: list[Crowd] = []
        for image in images:
            try:
                waiting.append(self.find_people(read_photo(image)))
            except ValueError:
                yield from self.recover(waiting)
                raise
            pixels = sum(crowd.photo.pixels.size // 3 for crowd in waiting)
            if max(len(waiting), sum(map(len, waiting))) >= BATCH or pixels > WAITING_PIXELS:
                yield from self.recover(waiting)
                waiting = []
        yield from self.recover(waiting)

    @torch.inference_mode()
    def find_people(self, photo: Photo, given: np.ndarray | None = None, points: np.ndarray | None = None) -> Crowd:
        """Boxes, views, DINOv2 features and keypoints."""
        boxes, scores = self.detector(photo.pixels) if given is None else (given, np.ones(len(given)))
        if points is None and self.source is not None and len(boxes):
            points = arguments.checked_keypoints(self.source(photo.pixels, boxes))
            if len(points) != len(boxes):
                raise ValueError(f"keypoints returned {len(points)} people for {len(boxes)} boxes")
        views = [View.facing(box, photo.intrinsics, self.network.config.view) for box in boxes]
        pictures, features, heatmaps = self._look(photo, views, boxes, locate=points is None)
        if points is None:
            heatmaps = heatmaps if given is None else keep_apart(heatmaps, views, boxes)
            points = in_photo(map(Heatmaps.keypoints, heatmaps), views)
            visibility = np.array([maps.visible.sigmoid().tolist() for maps in heatmaps]).reshape(-1, 17)
        else:
            visibility = points[..., 2]
        seen = [Sighting(*parts) for parts in zip_longest(pictures, features, heatmaps)]
        crowd = Crowd(photo, boxes, scores, points, visibility, views, seen)
        return crowd.only(distinct_people(points, boxes, scores)) if given is None else crowd

    @torch.inference_mode()
    def recover(self, crowds: list[Crowd]) -> list[Scene]:
        """The bodies of the people that `find_people` found, batched across photos."""
        people = [(crowd, k) for crowd in crowds for k in range(len(crowd))]
        nobody = Estimate(*(torch.zeros(0, *shape, device=self.device) for shape in ((55, 3, 3), (20,), (3,), (55,))))
        batches = [self._estimate(people[start : start + BATCH]) for start in range(0, len(people), BATCH)]
        sizes = [len(crowd) for crowd in crowds]
        columns = [torch.cat(parts).split(sizes) for parts in zip(nobody, *batches, strict=True)]
        return [assemble(self.body, crowd, Estimate(*parts)) for crowd, *parts in zip(crowds, *columns, strict=True)]

    def _look(
        self, photo: Photo, views: list[View], boxes: np.ndarray, *, locate: bool
    ) -> tuple[list[torch.Tensor], list[Features], list[Heatmaps]]:
        pictures: list[torch.Tensor] = []
        features: list[Features] = []
        heatmaps: list[Heatmaps] = []
        for start in range(0, len(views), BATCH):
            rows = range(start, min(start + BATCH, len(views)))
            pixels = torch.from_numpy(np.stack([views[k].picture(photo.pixels) for k in rows]))
            batch = pixels.to(self.device).permute(0, 3, 1, 2) / 255
            own_boxes = torch.from_numpy(np.stack([views[k].boxes_from_photo(boxes[k]) for k in rows])).to(batch)
            with self._running():
                found = self.network.discriminative(batch, own_boxes)
                if locate:
                    heatmaps += map(self.network.keypoints(found.values, own_boxes).of_view, range(len(rows)))
            pictures += batch
            features += map(Features, *found)
        return pictures, features, heatmaps

    def _estimate(self, people: list[tuple[Crowd, int]]) -> Estimate:
        pictures, features, heatmaps = zip(*(crowd.seen[k] for crowd, k in people), strict=True)
        each = [crowd.prompts(k, self.network.config.people) for crowd, k in people]
        prompts = Prompts(*(torch.stack(parts).to(self.device) for parts in zip(*each, strict=True)))
        stacked = Features(*map(torch.stack, zip(*features, strict=True)))
        with self._running():
            output = self.network(torch.stack(pictures), stacked, prompts)
        estimate = Estimate(*(part[:, 0] for part in output.estimate))
        if self.convert is not None:
            estimate = estimate._replace(shape=self.convert(estimate.shape))
        if self.refine is None:
            return estimate
        # The whole body tells which of a heatmap's peaks is the right one.
        expected = in_view(estimate.keypoints(self.body), prompts.focal)
        targets = [
            keypoints if maps is None else maps.near(points).peaks()
            for maps, points, keypoints in zip(heatmaps, expected, prompts.keypoints[:, 0], strict=True)
        ]
        return self.refine(self.body, estimate, torch.stack(targets), prompts.focal)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """One thread at a time: the branches read their attention maps through hooks."""
        with self.lock, torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            yield

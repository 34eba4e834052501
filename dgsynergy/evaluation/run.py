"""A model over a protocol's photos, on one process or several."""

import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import track
from scipy.optimize import linear_sum_assignment
from torch import distributed

from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.errors import ImageError
from dgsynergy.evaluation.metrics import similarity
from dgsynergy.evaluation.protocol import Answer, Columns, Protocol
from dgsynergy.io.images import Photo
from dgsynergy.ranks import this_rank
from dgsynergy.recovery.model import Model

LEAST_SIMILARITY = 0.1  # the OKS at which a detected body counts as a labelled person


class Measured(NamedTuple):
    columns: Columns
    people: list[int]  # the labelled people that the columns' rows are about
    failure: str = ""


@dataclass(frozen=True)
class Evaluation:
    model: Model
    protocol: Protocol
    detect: bool

    def answer(self, photo: LabelledPhoto) -> Answer:
        picture = replace(Photo.of(photo.read()), intrinsics=photo.intrinsics, path=photo.path)
        wanted = self.protocol.wanted(photo)
        if self.detect:
            scene = self.model(picture)
            alike = similarity(photo.keypoints[wanted], photo.boxes[wanted], scene.keypoints2d)
            pairs = [
                (k, j) for k, j in zip(*linear_sum_assignment(-alike), strict=True) if alike[k, j] >= LEAST_SIMILARITY
            ]
            return Answer(scene, [int(j) for _, j in pairs], [wanted[k] for k, _ in pairs])
        # People who are not scored still stand in the picture, as neighbours.
        boxes = photo.boxes.clip(0, picture.size[::-1] * 2)
        inside = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).min(1) > 1)
        scene = self.model(picture, boxes=boxes[inside])[np.isin(inside, wanted)]
        return Answer(scene, list(range(len(scene))), inside[np.isin(inside, wanted)].tolist())

    def _measure(self, photo: LabelledPhoto) -> Measured:
        try:
            answer = self.answer(photo)
        except ImageError as error:
            print(f"dgsynergy: {error}", file=sys.stderr)
            return Measured({}, [], str(error))
        return Measured(self.protocol.measure(photo, answer), answer.people)

    def measure_all(self) -> list[Measured]:
        """In the photos' order. Under torchrun each process measures a share, and all get the whole."""
        rank, photos, console = this_rank(), self.protocol.photos, Console(stderr=True)
        quiet = rank.number > 0 or not console.is_terminal
        own = [self._measure(photo) for photo in track(rank.share(photos), "Scoring", console=console, disable=quiet)]
        if rank.of == 1:
            return own
        shares: list = [None] * rank.of
        distributed.init_process_group("gloo")
        distributed.all_gather_object(shares, own)
        distributed.destroy_process_group()
        return [shares[k % rank.of][k // rank.of] for k in range(len(photos))]

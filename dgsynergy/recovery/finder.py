"""The first pass: boxes, views, DINOv2 features and keypoints."""

from dataclasses import dataclass

import numpy as np
import torch

from dgsynergy.io.images import Photo
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.features import Features
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.people.detector import detect_people
from dgsynergy.people.selection import distinct_people
from dgsynergy.people.sources import KeypointSource
from dgsynergy.recovery.arguments import checked_keypoints
from dgsynergy.recovery.crowd import Crowd, Sighting
from dgsynergy.recovery.decoding import in_photo, keep_apart, second_choices
from dgsynergy.recovery.views import View
from dgsynergy.runtime import BATCH, Graphs


@dataclass(frozen=True)
class Finder:
    graphs: Graphs
    config: NetworkConfig
    source: KeypointSource | None

    def candidates(self, photo: Photo) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and their scores."""
        listed = self.source.people(photo) if self.source else None
        return detect_people(self.graphs.detect, photo) if listed is None else (listed, np.ones(len(listed)))

    def __call__(
        self,
        photo: Photo,
        boxes: np.ndarray | None = None,
        points: np.ndarray | None = None,
        scores: np.ndarray | None = None,
    ) -> Crowd:
        """Boxes without scores are a caller's: each is a person. Others may turn out to be nobody, or a repeat."""
        if boxes is None:
            boxes, scores = self.candidates(photo)
        if points is None and self.source is not None and len(boxes):
            points = checked_keypoints(self.source(photo, boxes))
            if len(points) != len(boxes):
                raise ValueError(f"keypoints returned {len(points)} people for {len(boxes)} boxes")
        points = np.zeros((len(boxes), 17, 3)) if points is None else points
        visibility, supplied = points[:, :17, 2].copy(), points[..., 2].sum(1) > 0
        seen = self._look(photo, boxes)

        own = [k for k, sighting in enumerate(seen) if not supplied[k] and sighting.heatmaps is not None]

        def found() -> tuple[list[Heatmaps], list[View]]:
            return [maps for k in own if (maps := seen[k].heatmaps)], [seen[k].view for k in own]

        heatmaps, views = found()
        if scores is None and len(own) > 1:
            boxes = boxes.copy()
            for k, box in second_choices(heatmaps, views, boxes[own]).items():
                boxes[own[k]], seen[own[k]] = box, self._look(photo, box[None])[0]
            heatmaps, views = found()
            heatmaps = keep_apart(heatmaps, views, boxes[own])
        points[own, :17] = in_photo(map(Heatmaps.keypoints, heatmaps), views)
        for k, maps in zip(own, heatmaps, strict=True):
            seen[k], visibility[k] = seen[k]._replace(heatmaps=maps), maps.visible.sigmoid().tolist()
        crowd = Crowd(
            photo, boxes, np.ones(len(boxes)) if scores is None else scores, points, visibility, supplied, seen
        )
        return crowd if scores is None else crowd.only(distinct_people(points[:, :17], boxes, scores))

    def _look(self, photo: Photo, boxes: np.ndarray) -> list[Sighting]:
        size = self.config.view
        if self.config.whole_image and len(boxes):
            return self._look_through(photo, [View.whole(photo.size, photo.intrinsics, size)], boxes[:1]) * len(boxes)
        batches = (boxes[start : start + BATCH] for start in range(0, len(boxes), BATCH))
        return [
            sighting
            for some in batches
            for sighting in self._look_through(photo, [View.facing(box, photo.intrinsics, size) for box in some], some)
        ]

    def _look_through(self, photo: Photo, views: list[View], boxes: np.ndarray) -> list[Sighting]:
        pictures = torch.from_numpy(np.stack([view.picture(photo).transpose(2, 0, 1) for view in views]).copy()) / 255
        own_boxes = np.stack([view.boxes_from_photo(box) for view, box in zip(views, boxes, strict=True)])
        outputs = self.graphs.look(pictures, torch.from_numpy(own_boxes).float())
        return [
            Sighting(view, picture, Features(values, attention), Heatmaps(*maps) if maps else None)
            for view, picture, values, attention, *maps in zip(views, pictures, *outputs, strict=True)
        ]

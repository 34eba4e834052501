"""The second pass: from crowds to bodies in their photos' cameras."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from dgsynergy.body.convert import ShapeConverter
from dgsynergy.body.model import Body, rotate
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.recovery.arrange import Arrangement
from dgsynergy.recovery.crowd import Crowd, Group
from dgsynergy.recovery.refine import Refinement
from dgsynergy.runtime import BATCH, Graphs

REFINED_TOGETHER = 64


def _joined(parts: list[Estimate]) -> Estimate:
    return Estimate(*map(torch.cat, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Solver:
    graphs: Graphs
    config: NetworkConfig
    body: Body
    convert: ShapeConverter | None
    refine: Refinement | None
    arrange: Arrangement | None

    def __call__(self, crowds: list[Crowd]) -> list[Estimate]:
        """The network's passes are batched across photos."""
        groups = [(crowd, group) for crowd in crowds for group in crowd.groups(self.config)]
        nobody = Estimate(*(self.body.template.new_zeros(0, *shape) for shape in ((55, 3, 3), (20,), (3,), (55,))))
        everyone = _joined([nobody, *(self._answer(groups[k : k + BATCH]) for k in range(0, len(groups), BATCH))])
        if self.convert is not None:
            everyone = everyone._replace(shape=self.convert(everyone.shape))
        columns = (part.split([len(crowd) for crowd in crowds]) for part in everyone)
        return [self._finish(crowd, Estimate(*parts)) for crowd, *parts in zip(crowds, *columns, strict=True)]

    def _answer(self, groups: list[tuple[Crowd, Group]]) -> Estimate:
        inputs = [
            ((seen := crowd.seen[group.rows[0]]).picture, *seen.features, *crowd.prompts(group, self.config.people))
            for crowd, group in groups
        ]
        outputs = self.graphs.answer(*map(torch.stack, zip(*inputs, strict=True)))
        answered = torch.arange(self.config.people) < torch.tensor([[group.answered] for _, group in groups])
        return Estimate(*(part[answered] for part in outputs))

    def _finish(self, crowd: Crowd, estimate: Estimate) -> Estimate:
        if not len(crowd):
            return estimate
        if self.refine is not None:
            focal = estimate.pelvis.new_tensor([seen.view.focal for seen in crowd.seen])
            targets = self._targets(crowd, estimate, focal)
            batches = (slice(k, k + REFINED_TOGETHER) for k in range(0, len(crowd), REFINED_TOGETHER))
            estimate = _joined([self.refine(estimate.take(rows), targets[rows], focal[rows]) for rows in batches])
        R_view_camera = np.array([seen.view.R_view_camera for seen in crowd.seen])
        R_camera_view = torch.from_numpy(R_view_camera).to(estimate.pelvis).mT
        rotations = torch.cat([R_camera_view[:, None] @ estimate.rotations[:, :1], estimate.rotations[:, 1:]], 1)
        estimate = estimate._replace(rotations=rotations, pelvis=rotate(R_camera_view, estimate.pelvis))
        return estimate if self.arrange is None else self.arrange(crowd, estimate)

    def _targets(self, crowd: Crowd, estimate: Estimate, focal: torch.Tensor) -> torch.Tensor:
        """Supplied keypoints, or else the heatmaps' peaks. The whole body tells which peak is the right one."""
        expected = in_view(estimate.keypoints(self.body), focal)
        targets = []
        for k, (seen, points) in enumerate(zip(crowd.seen, expected, strict=True)):
            if crowd.supplied[k] or seen.heatmaps is None:
                targets.append(torch.from_numpy(crowd.keypoints_in_view([k])[0]).to(focal))
            else:
                targets.append(F.pad(seen.heatmaps.near(points).peaks(), (0, 0, 0, crowd.keypoints.shape[1] - 17)))
        return torch.stack(targets)

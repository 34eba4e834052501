"""One scene: who hides whom decides who is nearer, and two trunks do not share one place.

A picture fixes a person's direction but hardly their distance, so each body slides along its ray and grows or
shrinks to fill the same pixels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS
from dgsynergy.body.model import Body
from dgsynergy.network.keypoints import FARTHER, NEARER, OWN
from dgsynergy.network.regressor import Estimate
from dgsynergy.people.boxes import box_overlaps
from dgsynergy.recovery.crowd import Crowd, Sighting

NEIGHBOURS = 4  # whom each person is compared with, so that time grows linearly
_STEPS = np.linspace(-5, 5, 201)  # standard deviations


def _in_front(seen: Sighting, other: Sighting) -> float:
    """Log odds that the other view's person is the nearer, by what this view makes of their pixels."""
    if seen.heatmaps is None or other.heatmaps is None:
        return 0.0
    kinds, cells = seen.heatmaps.kinds().flatten(1).cpu().numpy(), seen.heatmaps.cells.cpu().numpy()
    points = other.view.from_photo(seen.view.to_photo(cells))
    theirs = other.view.sample(other.heatmaps.kinds()[OWN].cpu().numpy(), points) * other.view.contains(points)
    return float(np.log((theirs @ kinds[NEARER] + 2) / (theirs @ kinds[FARTHER] + 2)))


@dataclass(frozen=True)
class Arrangement:
    body: Body
    size_spread: float = 0.05  # of a clearly seen person's distance, as a share of it
    trust: float = 2.0  # in the masks' log odds
    trunk: float = 0.3  # metres between two pelvises that do not intersect
    largest_change: float = 0.15

    @cached_property
    def growth(self) -> Float[Tensor, "20"]:
        """The betas that come closest to scaling the body by one, with its joints counting most."""
        body = self.body
        joints, by_betas = body.joint_template[:BODY_JOINTS], body.joint_directions[:BODY_JOINTS, :, :10]
        share = 0.3 * (BODY_JOINTS / len(body.template)) ** 0.5
        target = torch.cat([joints - joints[0], share * (body.template - joints[0])]).flatten()
        basis = torch.cat([by_betas - by_betas[0], share * (body.directions[..., :10] - by_betas[0])]).flatten(0, 1)
        ridge = 1e-5 * torch.eye(10, device=basis.device)
        return torch.nn.functional.pad(torch.linalg.solve(basis.T @ basis + ridge, basis.T @ target), (0, 10))

    def __call__(self, crowd: Crowd, estimate: Estimate) -> Estimate:
        """`estimate` is in the photo's camera."""
        overlaps = box_overlaps(crowd.boxes, crowd.boxes)
        closest = np.argsort(-overlaps, kind="stable")[:, : NEIGHBOURS + 1].tolist()
        pairs = sorted(
            {(min(a, b), max(a, b)) for a, row in enumerate(closest) for b in row if a != b and overlaps[a, b]}
        )
        if not pairs:
            return estimate
        pelvis = estimate.pelvis.cpu().numpy().astype(float)
        start = np.linalg.norm(pelvis, axis=1)
        rays, distance = pelvis / start[:, None], start.copy()
        doubt = (estimate.spread[:, :BODY_JOINTS].mean(1).cpu().numpy() / 0.08).clip(1, 2)
        variance = (self.size_spread * doubt * start) ** 2
        for a, b in pairs:
            # Each pair's gap is a Gaussian, which the evidence reweighs; both people take their share of the change.
            mean, spread = distance[a] - distance[b], np.sqrt(variance[a] + variance[b])
            if abs(mean) > 4 * spread + self.trunk:
                continue
            odds = self.trust * (_in_front(crowd.seen[a], crowd.seen[b]) - _in_front(crowd.seen[b], crowd.seen[a]))
            gaps, aside = mean + spread * _STEPS, np.linalg.norm(rays[a] - rays[b]) * min(distance[a], distance[b])
            free = 0.02 + 1 / (1 + np.exp((self.trunk - np.hypot(gaps, aside)) / 0.04))
            weights = np.exp(-(_STEPS**2) / 2 + np.clip(odds, -8, 8) / 2 * np.tanh(gaps / 0.15)) * free
            # Where neither order is likelier, the mean of the two would put the bodies inside each other.
            weights *= (gaps > 0) == (weights @ (gaps > 0) > weights.sum() / 2) if aside < self.trunk else 1
            moved = np.average(_STEPS, weights=weights)
            narrowed = min(np.average((_STEPS - moved) ** 2, weights=weights), 1)
            shares = variance[[a, b]] / spread**2
            distance[[a, b]] += shares * [1, -1] * spread * moved
            variance[[a, b]] *= 1 - shares * (1 - narrowed)
        change = torch.from_numpy(distance / start - 1).clamp(-self.largest_change, self.largest_change)
        change = change.to(estimate.pelvis)[:, None]
        return estimate._replace(shape=estimate.shape + change * self.growth, pelvis=estimate.pelvis * (1 + change))

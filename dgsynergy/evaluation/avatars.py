"""Avatars made from one front photo of each scan, against the scan and against a baseline."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.progress import track

from dgsynergy.camera import project
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.evaluation.avatar_metrics import Samples, TruePicture, register, surface_scores
from dgsynergy.evaluation.avatar_views import SIDE, before_camera, photograph
from dgsynergy.io.images import Picture
from dgsynergy.perceptual import Lpips
from dgsynergy.recovery.model import Model
from dgsynergy.render.raster import Mesh

BASELINE = "baseline"
_TILE = 256
_TRUTH_SEED, _GUESS_SEED = 0, 1

Figures = dict[str, float | None]


@dataclass
class Scores:
    systems: list[str]
    rows: dict[str, dict[str, Figures | None]] = field(default_factory=dict)  # by scan and system; None if missed
    unreadable: list[str] = field(default_factory=list)
    # For each scan drawn: the photo, the true back, the baseline's back, and each avatar's front, side and back.
    strips: list[Picture] = field(default_factory=list)

    def means(self) -> dict[str, Figures]:
        """Over the scans that every system answered, so that the rows can be compared."""
        means: dict[str, Figures] = {}
        for system in self.systems:
            answers = [row[system] or {} for row in self.rows.values() if all(row.values())]
            means[system] = {"scans": len(answers), "missed": sum(not row[system] for row in self.rows.values())}
            for name in answers[0] if answers else ():
                values = [value for answer in answers if (value := answer[name]) is not None]
                means[system][name] = round(float(np.mean(values)), 4) if values else None
        return means


class Truth:
    """A scan before the camera, with all that is the same for every guess."""

    def __init__(self, scan: Scan, lpips: Lpips | None = None) -> None:
        scan = before_camera(scan)
        self.centre, self.samples = scan.bounds.mean(0), Samples(scan.meshes, _TRUTH_SEED)
        self.front, self.back = (TruePicture(photograph(scan, turn, self.centre), lpips) for turn in (0, 180))

    def judge(self, mesh: Mesh) -> tuple[Figures, list[Picture]]:
        """The figures, and the guess from the front, the side and the back."""
        samples = Samples([mesh], _GUESS_SEED)
        figures: Figures = dict(surface_scores(samples, self.samples, *register(samples, self.samples)))
        # One photo cannot tell size from distance, and scaling about the camera keeps the front view as it is.
        scale = self.samples.points[:, 2].mean() / samples.points[:, 2].mean()
        guess = Scan([replace(mesh, vertices=scale * mesh.vertices)])
        front, side, back = (photograph(guess, turn, self.centre) for turn in (0, 90, 180))
        for view, scores in (("front", self.front.scores(front)), ("back", self.back.scores(back))):
            figures |= {f"{name}_{view}": value for name, value in scores.items()}
        return figures, [front, side, back]


def projected_body(model: Model, photo: Picture) -> Mesh:
    """The baseline: the photo projected straight through the recovered bare body."""
    scene = model(photo)
    if not len(scene):
        raise ImageError("nobody was found")
    vertices = scene.vertices[(scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1).argmax()]
    size = np.array(photo.shape[1::-1])
    uv = project(vertices, scene.intrinsics).clip(0.5, size - 0.5) / size * [1, -1] + [0, 1]
    return Mesh(vertices, scene.faces, cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA), uv[scene.faces])


def _avatar_mesh(model: Model, photo: Picture, weights: Path | None) -> Mesh:
    avatar = model.avatar(photo, weights=weights)
    return Mesh(avatar.vertices, avatar.faces, cv2.cvtColor(avatar.texture, cv2.COLOR_RGB2RGBA), avatar.uv)


def score_avatars(
    model: Model,
    scans: Sequence[ScanFile],
    weights: Mapping[str, Path | None],
    *,
    lpips: Lpips | None = None,
    drawn: int = 24,
) -> Scores:
    """The baseline, and a row for each named weights file (None: the shipped one). The first scans are `drawn`."""
    if BASELINE in weights:
        raise ValueError(f"the name {BASELINE!r} is taken")
    scores, console = Scores([BASELINE, *weights]), Console(stderr=True)
    for file in track(scans, "Scoring", console=console, disable=not console.is_terminal):
        try:
            truth = Truth(file.read(), lpips)
        except SetupError as error:
            print(f"dgsynergy: {error}", file=sys.stderr)
            scores.unreadable.append(str(error))
            continue
        photo, row = truth.front.pixels, scores.rows.setdefault(file.name, {})
        pictures = [photo, truth.back.pixels]
        for system in scores.systems:
            try:
                mesh = (
                    projected_body(model, photo) if system == BASELINE else _avatar_mesh(model, photo, weights[system])
                )
            except ImageError:
                row[system], views = None, [np.full((SIDE, SIDE, 3), 128, np.uint8)] * 3
            else:
                row[system], views = truth.judge(mesh)
            pictures += views[-1:] if system == BASELINE else views
        if len(scores.strips) < drawn:
            scores.strips.append(
                np.hstack([cv2.resize(p, (_TILE, _TILE), interpolation=cv2.INTER_AREA) for p in pictures])
            )
    return scores

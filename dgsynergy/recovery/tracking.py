"""From a video to tracks: follow each body from frame to frame, then steady each track."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import cv2
import numpy as np
import roma
import torch
from jaxtyping import Float

from dgsynergy.body.joints import BODY_JOINTS
from dgsynergy.body.model import Body
from dgsynergy.body.posing import body_at, posed_fields
from dgsynergy.camera import project
from dgsynergy.io.images import Photo
from dgsynergy.io.video import Video
from dgsynergy.network.regressor import Estimate
from dgsynergy.people.boxes import bounds, box_overlaps, padded
from dgsynergy.recovery.appearance import Appearance
from dgsynergy.recovery.finder import Finder
from dgsynergy.recovery.identities import Identities, Sight
from dgsynergy.recovery.smoothing import steady
from dgsynergy.recovery.solver import Solver
from dgsynergy.tracks import Tracks

# Seconds between runs of the detector. In between, each body's last mesh gives its box.
CALM, SEARCHING = 0.39, 0.19
FADING = 0.8  # a score's factor each time that the detector misses someone whom we follow
BETWEEN_SHOTS = 20.0  # seconds that smoothing imagines at a cut, so that it does not blend two shots
CUT = 0.12  # the mean change of a thumbnail, from 0 to 1, that marks a new shot
SHORTEST, LEAST_SEEN = 0.35, 0.2  # a track that is seen for fewer seconds, or less of its length, is a false alarm
_TRUNK = [5, 6, 11, 12]
_COLUMNS = {"pose": 165, "shape": 20, "pelvis": 3, "uncertainty": 55, "visibility": 17, "boxes": 4, "scores": 1}


class _Follower:
    def __init__(self, finder: Finder, solver: Solver) -> None:
        self.finder, self.solver, self.identities = finder, solver, Identities()
        self.detected = -np.inf
        self.shots: list[int] = []  # each frame's
        self.thumbnail: np.ndarray | None = None

    def _is_cut(self, photo: Photo) -> bool:
        before, self.thumbnail = (
            self.thumbnail,
            cv2.resize(photo.reduced(8)[::4, ::4], (8, 8), interpolation=cv2.INTER_AREA) / 255,
        )
        return before is not None and bool(np.abs(self.thumbnail - before).mean() > CUT)

    def _boxes(self, photo: Photo, time: float) -> tuple[np.ndarray, np.ndarray]:
        known = self.identities.known
        followed = [identity for identity in known if identity.time == self.identities.previous]
        boxes = np.array([identity.last.box + np.tile(identity.shift(time), 2) for identity in followed]).reshape(-1, 4)
        boxes, scores = boxes.clip(0, photo.size[::-1] * 2), np.array([identity.last.score for identity in followed])
        kept = (boxes[:, 2:] - boxes[:, :2]).min(1) >= 4
        # A flash looks like a cut, so identities outlast one, and place and colours decide.
        cut = self._is_cut(photo)
        self.shots.append(self.shots[-1] + cut if self.shots else 0)
        if cut or time - self.detected >= (SEARCHING if len(followed) < len(known) else CALM):
            found, found_scores = self.finder.candidates(photo)
            kept &= (box_overlaps(boxes, found).max(1, initial=0) < 0.5) & (not cut)
            self.detected = time
            return np.r_[found, boxes[kept]], np.r_[found_scores, FADING * scores[kept]]
        return boxes[kept], scores[kept]

    def __call__(self, photo: Photo, time: float) -> Iterator[tuple[int, Float[np.ndarray, " columns"]]]:
        """Each person's identity and `_COLUMNS`."""
        boxes, scores = self._boxes(photo, time)
        crowd = self.finder(photo, boxes, None, scores)
        (estimate,) = self.solver([crowd])
        points = project(estimate.keypoints(self.solver.body).cpu().numpy(), photo.intrinsics)
        metres = photo.intrinsics[1, 1] / estimate.pelvis[:, 2].cpu().numpy().clip(0.1)
        spreads = estimate.spread[:, :BODY_JOINTS].mean(1).tolist()
        next_boxes = padded(bounds(points), photo.size)
        sights = [
            Sight(
                points[k, _TRUNK].mean(0),
                metres[k],
                next_boxes[k],
                crowd.scores[k],
                Appearance.of(crowd, k),
                spreads[k],
            )
            for k in range(len(crowd))
        ]
        parameters = torch.cat([roma.rotmat_to_rotvec(estimate.rotations).flatten(1), *estimate[1:]], 1).cpu().numpy()
        rows = np.c_[parameters, crowd.visibility, crowd.boxes, crowd.scores].astype(np.float32)
        return zip(self.identities.name(sights, time), rows, strict=True)


def track(finder: Finder, solver: Solver, video: Video, smooth: bool, on_frame: Callable[[], object]) -> Tracks:
    follow, stamps = _Follower(finder, solver), []
    frames: dict[int, list[int]] = defaultdict(list)
    rows: dict[int, bytearray] = defaultdict(bytearray)  # a kilobyte a sighting
    for frame, (time, photo) in enumerate(video):
        stamps.append(time)
        for person, row in follow(photo, time):
            frames[person].append(frame)
            rows[person] += row.tobytes()
        on_frame()

    times, body = np.array(stamps), body_at(solver.body.path)
    apart = times + BETWEEN_SHOTS * np.array(follow.shots)
    fewest = min(SHORTEST * (len(times) - 1) / max(times[-1], 1e-3), len(times) / 2)
    real = [person for person, seen in frames.items() if len(seen) >= max(fewest, LEAST_SEEN * (seen[-1] - seen[0]))]
    parts = [_fields(body, times, np.zeros(0, int), bytearray(), photo, smooth=False) | {"ids": np.zeros(0, int)}]
    for number, person in enumerate(real):
        fields = _fields(body, apart, np.array(frames[person]), rows.pop(person), photo, smooth=smooth)
        parts.append(fields | {"ids": np.full(len(fields["frames"]), number)})
    order = np.argsort(np.concatenate([part["frames"] for part in parts]), kind="stable")
    merged: dict = {name: np.concatenate([part.pop(name) for part in parts])[order] for name in list(parts[0])}
    path = body.path.absolute()
    return Tracks(
        **merged, times=times, intrinsics=photo.intrinsics, size=photo.size, body=path.name, body_file=path, video=video
    )


def _fields(
    body: Body, times: np.ndarray, seen: np.ndarray, stored: bytearray, photo: Photo, *, smooth: bool
) -> dict[str, np.ndarray]:
    """One person's rows. A steadied track also has rows for the frames in which they were hidden."""
    table = torch.from_numpy(np.frombuffer(stored, np.float32)).view(len(seen), sum(_COLUMNS.values()))
    pose, shape, pelvis, spread, *observed = table.split(list(_COLUMNS.values()), 1)
    pose, frames = pose.unflatten(1, (55, 3)), np.arange(seen[0], seen[-1] + 1) if smooth else seen
    if smooth:
        estimate = Estimate(roma.rotvec_to_rotmat(pose), shape, pelvis, spread)
        rotations, shape, pelvis, spread = steady(body, times[frames], seen - seen[0], estimate)
        pose = roma.rotmat_to_rotvec(rotations)
    batches = zip(*(part.split(1024) for part in (pose, shape, pelvis)), strict=True)
    posed = [
        posed_fields(body, turns, shapes, places, photo.intrinsics, mesh=False) for turns, shapes, places in batches
    ]
    fields = {name: np.concatenate([batch[name] for batch in posed]) for name in posed[0]}

    boxes = padded(bounds(fields["keypoints2d"]), photo.size).astype(np.float32)
    visibility, scores = np.zeros((len(frames), 17), np.float32), np.zeros((len(frames), 1), np.float32)
    for values, known in zip((visibility, boxes, scores), observed, strict=True):
        values[np.isin(frames, seen)] = known.numpy()
    return fields | {
        "frames": frames,
        "uncertainty": spread.numpy(),
        "visibility": visibility,
        "boxes": boxes,
        "scores": scores[:, 0],
    }

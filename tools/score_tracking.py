"""Score tracking on rendered clips in which people cross: python tools/score_tracking.py DATA [--clips 8]

Each clip is 4 seconds at 30 frames a second, with two or three people on held-out motion. In every other clip, a
pillar also hides each of them whole for one to two seconds.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import roma
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation, RotationSpline

import dgsynergy
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body, Skeleton
from dgsynergy.camera import default_intrinsics, project
from dgsynergy.data.augment import random_patch
from dgsynergy.data.clips import read_bvh
from dgsynergy.data.poses import Y_UP_TO_CAMERA, is_held_out
from dgsynergy.data.retarget import retarget
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.folders import pictures_under
from dgsynergy.io.images import read_image
from dgsynergy.io.video import Video, write_video
from dgsynergy.people.boxes import bounds, box_overlaps, padded
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.render.shading import shade

SIZE, RATE, CLIP_RATE, SECONDS = (480, 640), 30, 10, 4
TIMES, CAMERA = np.arange(SECONDS * RATE) / RATE, default_intrinsics(*SIZE[::-1])


def motions(folder: Path, body: Body) -> list[torch.Tensor]:
    """Held-out clips in which the person stays on their feet, as rotations at TIMES."""
    found, count = [], SECONDS * CLIP_RATE + 1
    clips = [read_bvh(path) for path in sorted(folder.rglob("*.bvh")) if is_held_out(path.stem)]
    for clip in (clip for clip in clips if len(clip.positions) >= count):
        pose = within_limits(retarget([clip], body.joint_template))[-count:]
        if roma.rotvec_to_rotmat(pose[:, 0])[:, 1, 1].min() > 0.7:
            rotations = torch.eye(3).repeat(len(TIMES), 55, 1, 1)
            for joint, turns in enumerate(pose.unbind(1)):
                spline = RotationSpline(np.arange(count) / CLIP_RATE, Rotation.from_rotvec(turns.numpy()))
                rotations[:, joint] = torch.from_numpy(spline(TIMES).as_matrix())
            found.append(rotations)
    return found


def render(path: Path, seed: int, moves: list[torch.Tensor], body: Body, wardrobe: Wardrobe) -> np.ndarray:
    """Writes the clip, and returns its joints by frame and person."""
    rng, people = np.random.default_rng(seed), []
    for k, depth in enumerate(4.2 + 0.8 * rng.permutation(2 + (seed % 3 == 0))):
        rotations, shape = moves[rng.integers(len(moves))].clone(), torch.from_numpy(rng.normal(0, 1, 20)).float()
        rotations[:, 0] = (
            Y_UP_TO_CAMERA @ roma.rotvec_to_rotmat(torch.tensor([0, rng.uniform(0, 6.3), 0])) @ rotations[:, 0]
        )
        skeleton = body.skeleton(rotations, shape.expand(len(TIMES), -1))
        x = (-1) ** k * rng.uniform(0.45, 0.65) * (TIMES - rng.uniform(1.7, 2.3)) + (k == 2) * rng.uniform(-0.4, 0.4)
        y = np.full(len(TIMES), 0.95 - float(skeleton.joints[..., 1].amax(1).median()))
        people.append(
            (skeleton, shape, torch.from_numpy(np.c_[x, y, depth + rng.uniform(-0.05, 0.05) * TIMES]).float())
        )
    backdrop = random_patch(wardrobe.patterns[rng.integers(len(wardrobe.patterns))], SIZE, rng, least=0.8)
    corners = np.array([[-0.42, -2, 3], [0.42, -2, 3], [0.42, 2, 3], [-0.42, 2, 3]])
    pillar = [Mesh(corners, np.array([[0, 2, 1], [0, 3, 2]]), np.full((1, 1, 4), 190, np.uint8))] * (seed % 2)

    def frames() -> Iterator[tuple[float, np.ndarray]]:
        for frame, moment in enumerate(TIMES):
            outfits, meshes = np.random.default_rng(seed), list(pillar)
            for k, (skeleton, shape, pelvis) in enumerate(people):
                meshes += wardrobe.dress(
                    Skeleton(*(part[frame] for part in skeleton)), shape, pelvis[frame], k, outfits
                )
            picture = shade(rasterise(meshes, CAMERA, SIZE), backdrop, ambient=0.5)
            yield moment, (picture + rng.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)

    with atomic_write(path) as file:
        write_video(file, frames(), SIZE, RATE)
    return np.stack([(skeleton.joints + pelvis[:, None]).numpy() for skeleton, _, pelvis in people], 1)


def overlaps(truth: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    return box_overlaps(*(padded(bounds(project(joints[:, :22], CAMERA)), SIZE) for joints in (truth, guesses)))


def identity_counts(truth: np.ndarray, tracks: dgsynergy.Tracks) -> Counter:
    """Every person counts in every frame, hidden or not."""
    together = np.zeros((truth.shape[1], tracks.ids.max(initial=0) + 1))
    for frame, joints in enumerate(truth):
        rows = tracks.frames == frame
        together[:, tracks.ids[rows]] += overlaps(joints, tracks.joints[rows]) >= 0.5
    return Counter(
        right=2 * together[linear_sum_assignment(-together)].sum(), all=truth[..., 0, 0].size + len(tracks.ids)
    )


def offsets(truth: np.ndarray, guesses: list[np.ndarray]) -> np.ndarray:
    """Of 22 joints relative to the pelvis, by frame and person. NaN where nobody matches."""
    result = np.full(truth[:, :, :22].shape, np.nan)
    for frame, (joints, found) in enumerate(zip(truth, guesses, strict=True)):
        alike = overlaps(joints, found)
        for person, k in zip(*linear_sum_assignment(-alike), strict=True):
            if alike[person, k] >= 0.5:
                result[frame, person] = (found[k] - found[k, 0] - joints[person] + joints[person, 0])[:22]
    return result


def errors(both: np.ndarray) -> dict[str, list[float]]:
    """Tracked, then frame by frame, over the people and frames that both answer."""
    figures = {}
    for name, values in (("mpjpe_mm", 1000 * both), ("acceleration_error_m_s2", np.diff(both, 2, axis=1) * RATE**2)):
        lengths = np.linalg.norm(values, axis=-1).mean(-1)
        figures[name] = lengths[:, np.isfinite(lengths).all(0)].mean(1).round(1).tolist()
    return figures


def clips(data: Path, seeds: range) -> Iterator[tuple[Path, np.ndarray]]:
    body = Body(dgsynergy.OPEN_BODY)
    moves = motions(data / "motion", body)
    wardrobe = Wardrobe(data / "wardrobe", [read_image(path) for path in pictures_under(data / "backgrounds")[:40]])
    for seed in seeds:
        video = data / f"cache/clips/{seed}.mp4"
        if not video.with_suffix(".npy").exists():
            np.save(video.with_suffix(".npy"), render(video, seed, moves, body, wardrobe))
        yield video, np.load(video.with_suffix(".npy"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the training data's folder")
    parser.add_argument("--clips", type=int, default=8)
    options = parser.parse_args()
    model, counts, pairs, seconds = dgsynergy.load(body=dgsynergy.OPEN_BODY), Counter(), [], np.zeros(2)
    for video, truth in clips(options.data, range(options.clips)):
        marks = [time.perf_counter()]
        tracks = model.track(video)
        marks.append(time.perf_counter())
        singles = [model(photo).joints for _, photo in Video(video)]
        seconds += np.diff([*marks, time.perf_counter()])
        counts += identity_counts(truth, tracks)
        followed = [tracks.joints[tracks.frames == frame] for frame in range(len(truth))]
        pairs.append([offsets(truth, followed), offsets(truth, singles)])
    figures = {"idf1": round(100 * counts["right"] / counts["all"], 1), **errors(np.concatenate(pairs, 2))}
    print(json.dumps(figures | {"ms_a_frame": (1000 * seconds / options.clips / len(TIMES)).round().tolist()}))

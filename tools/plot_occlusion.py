"""Plot error against the covered share of a person: python tools/plot_occlusion.py DATA docs/occlusion.png

A patch of another photo slides in from a random side of each lone synthetic test person. It needs matplotlib.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import dgsynergy
from dgsynergy.data.augment import random_patch
from dgsynergy.data.synthetic import read_synthetic
from dgsynergy.evaluation.metrics import joint_errors
from dgsynergy.io.folders import pictures_under
from dgsynergy.io.images import read_image

SHARES, PEOPLE = np.arange(0, 71, 10), 100

if __name__ == "__main__":
    data, model, rng = Path(sys.argv[1]), dgsynergy.load(body=dgsynergy.OPEN_BODY), np.random.default_rng(0)
    photos = [p for p in read_synthetic(data / "cache/test") if len(p.boxes) == 1 and p.visible[0, 5:].sum() >= 9][
        :PEOPLE
    ]
    rows = []
    for photo, patch in zip(photos, pictures_under(data / "backgrounds"), strict=False):
        picture, angle = photo.read(), rng.integers(4) * np.pi / 2
        cover = random_patch(read_image(patch), picture.shape[:2], rng)
        y, x = np.indices(picture.shape[:2])
        along, own = x * np.cos(angle) + y * np.sin(angle), read_image(photo.surfaces)[..., 0] > 0
        truth = torch.from_numpy(photo.bodies.keypoints[:, 5:] - photo.bodies.pelvis[:, None])
        for share in SHARES:
            covered = along < (np.percentile(along[own], share) if share else -np.inf)
            scene = model(np.where(covered[..., None], cover, picture), boxes=photo.boxes, intrinsics=photo.intrinsics)
            errors = joint_errors(torch.from_numpy(scene.keypoints3d[:, 5:] - scene.joints[:, :1]), truth)
            rows.append([errors["mpjpe_mm"][0], errors["pa_mpjpe_mm"][0]])

    means = np.reshape(rows, (len(photos), len(SHARES), 2)).mean(0)
    print(len(photos), "people", means.T.round().tolist())
    figure = Figure((5.5, 3.2), layout="tight")
    axes = figure.subplots()
    axes.plot(SHARES, means, "o-", label=["MPJPE", "PA-MPJPE"])
    axes.set(xlabel="Covered share of the person's pixels (%)", ylabel="Error of 12 limb points (mm)", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(sys.argv[2], dpi=110)

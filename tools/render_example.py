"""Render examples/photos/trio.jpg and its true bodies: python tools/render_example.py WARDROBE POSE_BANK"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import Body, Skeleton
from dgsynergy.camera import default_intrinsics, project
from dgsynergy.data.poses import Y_UP_TO_CAMERA, Dice, PoseBank, random_people
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.people.boxes import bounds
from dgsynergy.render.raster import rasterise
from dgsynergy.render.shading import shade

EXAMPLES = Path(__file__).parent.parent / "examples"
SEED = 15

if __name__ == "__main__":
    body, rng = Body(OPEN_BODY), np.random.default_rng(SEED)
    backdrop = cv2.resize(np.array([[[150, 180, 210]], [[215, 215, 205]], [[120, 115, 100]]], np.uint8), (1280, 960))
    wardrobe = Wardrobe(Path(sys.argv[1]), [backdrop])
    rotations, shape = random_people(PoseBank.load(Path(sys.argv[2])), Dice(3, SEED))
    rotations[:, 0] = Y_UP_TO_CAMERA @ rotations[:, 0]
    skeleton = body.skeleton(rotations, shape)
    pelvis = torch.tensor([[-0.75, 0.95, 3.9], [-0.2, 0.95, 4.7], [0.8, 0.95, 4.1]])
    pelvis[:, 1] -= skeleton.joints[..., 1].amax(1)
    people = [wardrobe.dress(Skeleton(*(part[k] for part in skeleton)), shape[k], pelvis[k], k, rng) for k in range(3)]
    surfaces = rasterise([mesh for person in people for mesh in person], default_intrinsics(1280, 960), (960, 1280))
    Image.fromarray(shade(surfaces, backdrop, ambient=0.45)).reduce(2).save(EXAMPLES / "photos/trio.jpg", quality=92)
    vertices = body.vertices(rotations, shape, skeleton) + pelvis[:, None]
    np.savez(
        EXAMPLES / "trio_truth.npz",
        keypoints3d=body.keypoints(rotations, shape, skeleton) + pelvis[:, None],
        boxes=bounds(project(vertices.numpy(), default_intrinsics(640, 480))),
    )

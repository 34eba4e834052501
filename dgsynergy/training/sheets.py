"""Pictures of samples and of the network's answers."""

import numpy as np
from jaxtyping import Float, UInt8
from torch import Tensor

from dgsynergy.body.model import Body
from dgsynergy.camera import pinhole
from dgsynergy.data.samples import Sample
from dgsynergy.network.regressor import Estimate
from dgsynergy.render.overlay import overlay
from dgsynergy.render.sheets import draw_skeleton


def to_picture(tensor: UInt8[Tensor, "3 h w"]) -> UInt8[np.ndarray, "h w 3"]:
    return tensor.permute(1, 2, 0).cpu().numpy().copy()


def skeletons(batch: Sample, keypoints: Float[Tensor, "views 17 3"]) -> list[np.ndarray]:
    """Each view with its box and confident keypoints."""
    pictures = [to_picture(picture) for picture in batch["picture"]]
    for picture, box, points in zip(pictures, batch["boxes"][:, 0].cpu().numpy(), keypoints.cpu().numpy(), strict=True):
        draw_skeleton(picture, np.where(points[:, 2:] > 0.25, points[:, :2], np.nan), box)
    return pictures


def labelled(sample: Sample) -> np.ndarray:
    """A view with its people's 2D labels, and beside it the own person's 3D labels from the side."""
    picture, present = to_picture(sample["picture"]), sample["present"] > 0
    for points, box in zip(sample["keypoints"][present].numpy(), sample["boxes"][present].numpy(), strict=True):
        draw_skeleton(picture, points, box)
    side = np.full_like(picture, 40)
    draw_skeleton(side, 0.9 * (sample["keypoints3d"][0] - sample["pelvis"][0]).numpy()[:, [2, 1]])
    return np.hstack([picture, side])


def meshes(
    pictures: list[np.ndarray], body: Body, estimate: Estimate, focal: Float[Tensor, " views"]
) -> list[np.ndarray]:
    """Each view's own person, over the picture and from the side."""
    rotations, shape, pelvis = (values[:, 0] for values in estimate[:3])
    vertices = (body.vertices(rotations, shape, body.skeleton(rotations, shape)) + pelvis[:, None]).cpu().numpy()
    height, width = pictures[0].shape[:2]
    return [
        overlay(picture, points[None], body.faces.cpu().numpy(), pinhole(length * height / 2, width, height))
        for picture, points, length in zip(pictures, vertices, focal.tolist(), strict=True)
    ]

"""Contact sheets of samples and of the network's answers."""

from pathlib import Path

import cv2
import numpy as np
from einops import rearrange
from jaxtyping import Float, UInt8
from PIL import Image
from torch import Tensor

from dgsynergy.body.joints import KEYPOINTS, LIMBS
from dgsynergy.body.model import Body
from dgsynergy.camera import pinhole
from dgsynergy.data.samples import Sample
from dgsynergy.io.atomic import atomic_write
from dgsynergy.network.regressor import Estimate
from dgsynergy.render.overlay import overlay

COLUMNS = 8
_COLOURS = [{"l": (40, 230, 60), "r": (255, 60, 40), "n": (255, 255, 255)}[name[0]] for name in KEYPOINTS]


def to_picture(tensor: UInt8[Tensor, "3 h w"]) -> UInt8[np.ndarray, "h w 3"]:
    return tensor.permute(1, 2, 0).cpu().numpy().copy()


def skeletons(batch: Sample, keypoints: Float[Tensor, "views 17 3"]) -> list[np.ndarray]:
    """Each view with its box and confident keypoints: the left side green, the right red."""
    pictures = [to_picture(picture) for picture in batch["picture"]]
    for picture, box, points in zip(pictures, batch["boxes"][:, 0].cpu(), keypoints.cpu().numpy(), strict=True):
        height, width = picture.shape[:2]
        places = np.r_[np.nan_to_num(points[:, :2]), box.view(2, 2).numpy()]
        pixels = ((places * height + [width, height]) / 2).astype(int)
        shown = points[:, 2] > 0.25
        cv2.rectangle(picture, pixels[-2], pixels[-1], (255, 255, 0))
        for a, b in LIMBS:
            if shown[a] and shown[b]:
                cv2.line(picture, pixels[a], pixels[b], _COLOURS[b], 1, cv2.LINE_AA)
        for k in np.flatnonzero(shown):
            cv2.circle(picture, pixels[k], 2, _COLOURS[k], -1)
    return pictures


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


def write_sheet(path: Path, pictures: list[np.ndarray]) -> None:
    padded = pictures + [np.zeros_like(pictures[0])] * (-len(pictures) % COLUMNS)
    sheet = rearrange(np.stack(padded), "(rows columns) h w c -> (rows h) (columns w) c", columns=COLUMNS)
    with atomic_write(path) as file:
        Image.fromarray(sheet).save(file, "PNG")

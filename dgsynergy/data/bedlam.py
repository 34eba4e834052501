"""BEDLAM's and AGORA's training labels: an .npz for each scene, with a row for each person in each picture."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import roma
import torch

from dgsynergy import OPEN_BODY
from dgsynergy.body.convert import ShapeConverter
from dgsynergy.body.model import Body, limb_regressor
from dgsynergy.data.labels import EVERY_KEYPOINT, BodyLabels, LabelledPhoto, framed
from dgsynergy.errors import SetupError

_FACE = [55, 57, 56, 59, 58]  # COCO's nose, eyes and ears among the `smplx` package's joints


def read_bedlam(labels: Path, images: Path, smplx: Path | None = None) -> list[LabelledPhoto]:
    """`labels` is a scene's file or a folder of them. With their `smplx` model, shapes become labels too."""
    paths = (
        sorted(path for path in labels.glob("*.npz") if not path.name.startswith(".")) if labels.is_dir() else [labels]
    )
    if not paths:
        raise SetupError(f"no BEDLAM or AGORA .npz labels in {labels}")
    body, photos = Body(OPEN_BODY), []
    convert = ShapeConverter(Body(smplx), body) if smplx else None
    for path in paths:
        try:
            with np.load(path, allow_pickle=False) as file:
                first = str(file["imgname"][0]).replace("\\", "/")
                places = images / path.stem / "png", images / path.stem, images / "images", images
                if folder := next((place for place in places if (place / first).exists()), None):
                    photos += _scene(file, folder, path.stem, body, convert)
                else:
                    print(f"dgsynergy: skipping {path.name}: no {first} under {images}", file=sys.stderr)
        except (OSError, KeyError, ValueError, IndexError, zipfile.BadZipFile) as error:
            raise SetupError(f"{path} is not a BEDLAM or AGORA label file: {error!r}") from error
    return photos


def _scene(
    file: np.lib.npyio.NpzFile, folder: Path, scene: str, body: Body, convert: ShapeConverter | None
) -> list[LabelledPhoto]:
    pose = torch.from_numpy(file["pose_cam"].astype(np.float32)).view(-1, 55, 3)
    shape = torch.zeros(len(pose), 20)
    if convert is not None:
        shape[:, :10] = torch.from_numpy(file["shape"][:, :10])
        shape = convert(shape)
    transl = file["cam_ext"][:, :3, 3] + file.get("trans_cam", 0)  # AGORA has only the first
    pelvis = (transl + body.joint_template[0].numpy()).astype(np.float32)
    keypoints3d = np.empty((len(pose), 17, 3), np.float32)
    for rows in torch.arange(len(pose)).split(4096):
        rotations = roma.rotvec_to_rotmat(pose[rows])
        keypoints3d[rows.numpy()] = body.keypoints(rotations, shape[rows], body.skeleton(rotations, shape[rows]))
    keypoints3d += pelvis[:, None]
    if "agora" in scene:  # its eleventh beta blends towards a child, whose distance would be wrong for our adult
        pelvis[file["shape"][:, 10:].sum(1) > 0.3] = np.nan
    pixels, cameras = file["gtkps"][..., :2].astype(np.float32), file["cam_int"].astype(float)
    keypoints = np.concatenate([pixels[:, _FACE], limb_regressor().numpy() @ pixels[:, :55]], 1)

    names, owners = np.unique(file["imgname"].astype(str), return_inverse=True)
    groups = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
    photos = []
    for name, people in zip(names, groups, strict=True):
        intrinsics = cameras[people[0]]
        boxes, fit = framed(pixels[people, :55], keypoints[people], tuple(2 * intrinsics[1::-1, 2]))
        betas = shape[:, :10].numpy()[people] if convert else None
        photos.append(
            LabelledPhoto(
                path=folder / name.replace("\\", "/"),
                intrinsics=intrinsics,
                boxes=boxes,
                keypoints=keypoints[people],
                visible=np.full((len(people), 17), np.nan),
                covered=EVERY_KEYPOINT,
                subjects=np.flatnonzero(fit).tolist(),
                bodies=BodyLabels(pose.numpy()[people], betas, None, pelvis[people], keypoints3d[people]),
                sideways="closeup" in scene,
            )
        )
    return photos

"""3DPW as it is downloaded: `sequenceFiles/SPLIT/NAME.pkl` and `imageFiles/NAME/image_00000.jpg`."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dgsynergy.body.joints import BODY_JOINTS, FACE_KEYPOINTS
from dgsynergy.body.model import limb_regressor
from dgsynergy.camera import project
from dgsynergy.data.labels import EVERY_KEYPOINT, BodyLabels, LabelledPhoto, SmplLabels, framed
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.images import read_photo
from dgsynergy.io.pickles import read_pickle

SPLITS = ("train", "validation", "test")
_OPENPOSE_FACE = [0, 15, 14, 17, 16]


def sequence_files(root: Path, split: str) -> list[Path]:
    """The archive unpacks to `sequenceFiles`, or to another inside it."""
    paths = [
        path
        for folder in ("sequenceFiles", "sequenceFiles/sequenceFiles")
        for path in (root / folder / split).glob("*.pkl")
    ]
    return sorted(path for path in paths if not path.name.startswith("."))


def read_3dpw(root: Path, split: str) -> list[LabelledPhoto]:
    if not (paths := sequence_files(root, split)):
        raise SetupError(f"no 3DPW sequences in {root / 'sequenceFiles' / split}: unpack sequenceFiles.zip in {root}")
    return [photo for path in paths for photo in read_sequence(root, path)]


def read_sequence(root: Path, path: Path) -> list[LabelledPhoto]:
    """The frames in which someone's camera pose is valid."""
    folder = root / "imageFiles" / path.stem
    for picture in sorted(folder.glob("image_*.jpg")):
        try:
            size = read_photo(picture).size
        except ImageError:
            continue  # it is reported when its turn comes
        try:
            return _photos(read_pickle(path), folder, size)
        except (KeyError, ValueError, TypeError, IndexError) as error:
            raise SetupError(f"{path} is not a 3DPW sequence: {error!r}") from error
    raise SetupError(f"no pictures in {folder}: unpack imageFiles.zip in {root}")


def _photos(sequence: dict, folder: Path, size: tuple[int, int]) -> list[LabelledPhoto]:
    cameras, intrinsics = np.asarray(sequence["cam_poses"]), np.array(sequence["cam_intrinsics"], float)
    valid, world, poses, detected = (
        np.stack(sequence[key], 1) for key in ("campose_valid", "jointPositions", "poses", "poses2d")
    )
    frames, people = valid.shape
    joints = np.einsum("fab,fpjb->fpja", cameras[:, :3, :3], world.reshape(frames, people, 24, 3))
    joints = (joints + cameras[:, None, None, :3, 3]).astype(np.float32)
    valid = (valid > 0) & np.isfinite(joints).all((2, 3))
    poses = np.nan_to_num(poses.reshape(frames, people, 24, 3)).astype(np.float32)
    turns = cameras[:, :3, :3].repeat(people, 0)[valid.ravel()]
    if len(turns):
        poses[valid, 0] = (Rotation.from_matrix(turns) * Rotation.from_rotvec(poses[valid, 0])).as_rotvec()
    betas = np.array([values[:10] for values in sequence["betas"]], np.float32)
    female = np.array([str(gender).lower().startswith(("f", "b'f")) for gender in sequence["genders"]])

    # SMPL has no face joints, so the face's keypoints are the data set's own OpenPose detections.
    limbs = limb_regressor()[:, :BODY_JOINTS].numpy() @ joints[:, :, :BODY_JOINTS]
    keypoints3d = np.concatenate([np.full((frames, people, FACE_KEYPOINTS, 3), np.nan, np.float32), limbs], 2)
    face = detected.swapaxes(2, 3)[:, :, _OPENPOSE_FACE]
    keypoints = np.concatenate([np.where(face[..., 2:] > 0.3, face[..., :2], np.nan), project(limbs, intrinsics)], 2)
    boxes, fit = framed(project(joints, intrinsics), keypoints, size)
    unknown = np.full((people, 17), np.nan)

    photos = []
    for frame in np.flatnonzero(valid.any(1)):
        here, name = valid[frame], f"image_{frame:05d}"
        placed = joints[frame, here, :BODY_JOINTS]
        photos.append(
            LabelledPhoto(
                path=folder / f"{name}.jpg",
                intrinsics=intrinsics,
                boxes=boxes[frame, here],
                keypoints=keypoints[frame, here],
                visible=unknown[here],
                covered=EVERY_KEYPOINT,
                subjects=np.flatnonzero(fit[frame, here]).tolist(),
                bodies=BodyLabels(pelvis=placed[:, 0], keypoints=keypoints3d[frame, here], joints=placed),
                smpl=SmplLabels(poses[frame, here], betas[here], female[here]),
                name=f"{folder.name}/{name}",
            )
        )
    return photos

"""Files in the layouts of data sets and bodies that we cannot ship, with known truth."""

import json
import pickle
import struct
from functools import cache
from typing import ClassVar

import cv2
import numpy as np
import roma
import smplx
import torch
from PIL import Image
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from smplx.lbs import lbs

import dgsynergy
from dgsynergy.body.joints import KEYPOINTS, PARENTS
from dgsynergy.body.model import Body
from dgsynergy.camera import pinhole, project
from dgsynergy.data.poses import Dice, random_people
from dgsynergy.render.raster import Mesh, rasterise

SMPL_JOINTS = [*range(22), 25, 40]


class Ch:
    def __init__(self, x):
        self.x, self._dirty_vars = x, set()


class Python2Pickler(pickle._Pickler):
    """Bytes and text both go out as Python 2's str, under the module names of that time."""

    dispatch: ClassVar = dict(pickle._Pickler.dispatch)

    def save_string(self, value):
        data = value.encode() if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch[bytes] = dispatch[str] = save_string

    def save_global(self, thing, name=None):
        module = "chumpy.ch" if thing is Ch else thing.__module__.replace("._", ".").replace("builtins", "__builtin__")
        self.write(pickle.GLOBAL + f"{module}\n{thing.__name__}\n".encode())

    dispatch[type] = save_global


def write_python2(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        Python2Pickler(file, 2).dump(value)


def remeshed(count, fixed=None):
    """The open body on `count` of its vertices, in another order. `fixed` maps new indices to old ones."""
    arrays, rng, fixed = dict(np.load(dgsynergy.OPEN_BODY)), np.random.default_rng(count), fixed or {}
    old = arrays["v_template"]
    corners = arrays["f"][arrays["lmk_faces_idx"][:51]]
    wanted = np.setdiff1d(corners, list(fixed.values()))
    others = rng.permutation(np.setdiff1d(np.arange(len(old)), [*wanted, *fixed.values()]))
    kept = list(rng.permutation(np.r_[wanted, others][: count - len(fixed)]))
    for place in sorted(fixed):
        kept.insert(place, fixed[place])
    nearest = KDTree(old[kept]).query(old)[1]
    faces = nearest[arrays["f"]]
    whole = (faces != np.roll(faces, 1, 1)).all(1)
    joints = arrays["J_regressor"] @ old
    tree, regressor = KDTree(old[kept]), np.zeros((55, count), np.float32)
    for row, joint in zip(regressor, joints, strict=True):
        near = tree.query(joint, 150)[1]
        row[near] = np.linalg.pinv(np.c_[old[kept][near] - joint, np.ones(150)])[3]
    return {name: arrays[name][kept].astype(np.float32) for name in ("v_template", "shapedirs", "weights")} | {
        "f": faces[whole].astype(np.uint32),
        "J_regressor": regressor,
        "lmk_faces_idx": (whole.cumsum() - 1)[arrays["lmk_faces_idx"][:51]],
        "lmk_bary_coords": arrays["lmk_bary_coords"][:51],
    }


def write_smplx(path):
    """As the official file: 10,475 vertices, 400 directions, correctives and pickled extras. Its proportions and
    both of its spaces differ from the open body's."""
    rng, ours = np.random.default_rng(0), np.load(dgsynergy.OPEN_BODY)
    arrays = as_smplx()
    template, shapes = arrays["v_template"], arrays["shapedirs"]
    x, y, z = template.T
    longer_legs, wider = np.c_[0 * x, (y + 0.4).clip(max=0), 0 * x], template * [1, 0, 0]
    directions = np.zeros((len(template), 3, 400), np.float16)
    own = np.dstack([shapes[..., :7], 0.03 * longer_legs, 0.03 * wider, 0.05 * np.c_[0 * x, 0 * x, z]])
    directions[..., :10] = own @ np.linalg.qr(rng.normal(size=(10, 10)))[0]
    directions[..., 300:310] = shapes[..., 10:] @ np.linalg.qr(rng.normal(size=(10, 10)))[0]
    arrays |= {
        "v_template": (template + 1.5 * shapes[..., 0] + 0.05 * longer_legs - 0.04 * wider).astype(np.float32),
        "shapedirs": directions,
        "posedirs": np.tile(rng.normal(0, 2e-4, (1, 3, 486)).astype(np.float16), (len(template), 1, 1)),
        "kintree_table": np.array([[2**32 - 1, *PARENTS[1:]], range(55)]),
        "joint2num": np.array({"Pelvis": 0}),
    }
    np.savez(path, **arrays | {name: ours[name] for name in ours if name.startswith("hands_")})
    return path


@cache
def smpl_arrays(female):
    arrays, rng = remeshed(6890), np.random.default_rng(int(female))
    carriers = [*range(22), 15, 15, 15, *[22] * 15, *[23] * 15]
    return {
        "v_template": arrays["v_template"] * (0.96 if female else 1.03),
        "shapedirs": arrays["shapedirs"][..., :10],
        "posedirs": np.tile(rng.normal(0, 2e-4, (1, 3, 207)).astype(np.float32), (6890, 1, 1)),
        "weights": (arrays["weights"] @ np.eye(24)[carriers]).astype(np.float32),
        "J_regressor": arrays["J_regressor"][SMPL_JOINTS],
        "kintree_table": np.array([[2**32 - 1, *PARENTS[1:22], 20, 21], range(24)]),
        "f": arrays["f"],
    }


def write_smpl_kit(folder):
    for name, female in (("smpl/basicmodel_m_lbs_10_207_0_v1.0.0.pkl", False), ("SMPL_FEMALE.pkl", True)):
        arrays = smpl_arrays(female)
        stored = {"shapedirs": Ch(arrays["shapedirs"]), "J_regressor": sparse.csc_matrix(arrays["J_regressor"])}
        write_python2(folder / name, arrays | stored | {"bs_style": "lbs"})
    ours = remeshed(6890)
    nearest = KDTree(as_smplx()["v_template"]).query(ours["v_template"])[1]
    matrix = np.zeros((6890, 10_475), np.float16)
    matrix[np.arange(6890), nearest] = 1
    (folder / "smplx2smpl.pkl").write_bytes(pickle.dumps({"matrix": matrix}, 3))
    np.save(
        folder / "J_regressor_h36m.npy",
        ours["J_regressor"][[0, 1, 4, 7, 2, 5, 8, 6, 12, 22, 15, 16, 18, 20, 17, 19, 21]],
    )
    return folder


def as_smplx():
    face = np.load(dgsynergy.OPEN_BODY)["face_vertices"]
    return remeshed(10_475, dict(zip((9120, 9448, 9929, 6, 616), face, strict=True)))


def smpl_forward(arrays, pose, betas, trans):
    """By the `smplx` package: vertices and 24 joints."""
    template, shapes, correctives, regressor, weights = (
        torch.tensor(arrays[name]).float() for name in ("v_template", "shapedirs", "posedirs", "J_regressor", "weights")
    )
    parents = torch.tensor([-1, *arrays["kintree_table"][0, 1:]])
    pose, betas = torch.tensor(pose).float(), torch.tensor(betas[:10]).float().expand(len(pose), -1)
    posed = lbs(betas, pose, template, shapes, correctives.reshape(-1, 207).T, regressor, parents, weights)
    return [points.numpy() + trans[:, None] for points in posed]


def poster(meshes, faces, intrinsics, size, rng):
    """A style that the weights have never seen: false-colour bands of surface direction, over blotches."""
    white = np.full((1, 1, 4), 255, np.uint8)
    surfaces = rasterise([Mesh(points, faces, white) for points in meshes], intrinsics, size)
    picture = cv2.resize(rng.integers(0, 256, (16, 12, 3), np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC)
    picture[surfaces.mask] = 127 + 120 * np.sign(np.sin(4 * surfaces.normals[surfaces.mask]))
    return picture


def write_3dpw(root, split, name, frames, bank, seed=0, people=2, size=(480, 360), pictures=True):
    """Returns each person's SMPL vertices in the camera frame. Frame 1 has an invalid camera pose."""
    rng, intrinsics = np.random.default_rng(seed), pinhole(1.02 * size[0], size[1], size[0])
    cameras = np.tile(np.eye(4), (frames, 1, 1))
    turns = Rotation.from_euler("yx", np.c_[rng.uniform(-3, 3, frames), np.pi + rng.normal(0.1, 0.1, frames)])
    cameras[:, :3, :3], cameras[:, :3, 3] = turns.as_matrix(), rng.normal(0, 2, (frames, 3))
    sequence = {key: [] for key in ("poses", "trans", "betas", "genders", "campose_valid", "poses2d", "jointPositions")}
    meshes = []
    for person in range(people):
        arrays, betas = smpl_arrays(person % 2), np.r_[rng.normal(0, 0.7, 10), np.zeros(290)]
        pose = (
            roma.rotmat_to_rotvec(random_people(bank, Dice(frames, 10 * seed + person))[0])[:, SMPL_JOINTS]
            .flatten(1)
            .numpy()
        )
        place = rng.normal([0.9 * (person - (people - 1) / 2), 0, 3.3 + 0.5 * person], [0.1, 0.05, 0.2], (frames, 3))
        trans = turns.inv().apply(place - cameras[:, :3, 3]) + np.array([0, 0.35, 0])
        vertices, joints = smpl_forward(arrays, pose, betas, trans)
        meshes.append(vertices @ cameras[:, :3, :3].mT + cameras[:, None, :3, 3])
        nose = KDTree(arrays["v_template"]).query(
            arrays["v_template"][arrays["v_template"][:, 1] > 0.2].max(0) * [0, 0.7, 1]
        )[1]
        detected = np.zeros((frames, 3, 18))
        detected[:, :2, 0], detected[:, 2, 0] = project(meshes[-1][:, nose], intrinsics), 0.9
        values = (
            pose.astype(float),
            trans,
            betas,
            "mf"[person % 2],
            1.0 * (np.arange(frames) != 1),
            detected,
            joints.reshape(frames, 72),
        )
        for column, value in zip(sequence.values(), values, strict=True):
            column.append(value)
    sequence |= {"sequence": name, "cam_poses": cameras, "cam_intrinsics": intrinsics}
    write_python2(root / "sequenceFiles" / split / f"{name}.pkl", sequence)
    (root / "imageFiles" / name).mkdir(parents=True)
    for frame in range(frames if pictures else 1):
        picture = poster([mesh[frame] for mesh in meshes], arrays["f"], intrinsics, size, rng)
        Image.fromarray(picture).save(root / "imageFiles" / name / f"image_{frame:05d}.jpg", quality=90)
    return np.stack(meshes, 1)


def write_bedlam(root, scene, smplx_path, bank):
    """Two pictures of two people each, labelled through the `smplx` package. Returns their joints."""
    rng, size, intrinsics = np.random.default_rng(0), (320, 240), pinhole(330, 240, 320)
    rotations = random_people(bank, Dice(4, 0))[0]
    rotations[:, 0] = torch.diag(torch.tensor([1.0, -1, -1])) @ rotations[:, 0]
    pose, betas = roma.rotmat_to_rotvec(rotations).flatten(1), torch.tensor(rng.normal(0, 0.5, (4, 11))).float()
    transl, extrinsics = rng.normal([0, 0.3, 3.5], 0.3, (4, 3)), np.tile(np.eye(4), (4, 1, 1))
    extrinsics[:, :3, 3] = rng.normal(0, 1, (4, 3))
    names = ("global_orient", "body_pose", "jaw_pose", "leye_pose", "reye_pose", "left_hand_pose", "right_hand_pose")
    parts = dict(zip(names, pose.split([3, 63, 3, 3, 3, 45, 45], 1), strict=True))
    model = smplx.SMPLX(str(smplx_path), use_pca=False, flat_hand_mean=True, batch_size=4)
    with torch.no_grad():
        posed = model(betas=betas[:, :10], transl=torch.tensor(transl).float(), **parts)
    files = ["seq_000000/a.png", "seq_000000/b.png"] * 2
    (root / "images" / scene / "png/seq_000000").mkdir(parents=True)
    for k in range(2):
        picture = poster(posed.vertices.numpy()[k::2], Body(smplx_path).faces.numpy(), intrinsics, size, rng)
        Image.fromarray(np.rot90(picture, int("closeup" in scene))).save(root / "images" / scene / "png" / files[k])
    pixels = project(posed.joints.numpy(), intrinsics)
    (root / "labels").mkdir(exist_ok=True)
    np.savez(
        root / "labels" / f"{scene}.npz",
        imgname=files,
        pose_cam=pose,
        shape=betas,
        trans_cam=transl - extrinsics[:, :3, 3],
        cam_int=[intrinsics] * 4,
        cam_ext=extrinsics,
        gtkps=np.dstack([pixels, np.ones(pixels.shape[:2])]),
    )
    return posed.joints.numpy()


def native_ochuman(coco):
    """The same people in OCHuman's own layout, beside one who has no keypoints."""
    limbs = [
        f"{side}_{part}"
        for parts in ("shoulder elbow wrist", "hip knee ankle")
        for side in ("right", "left")
        for part in parts.split()
    ]
    order = [*limbs, "head", "neck", "right_ear", "left_ear", "nose", "right_eye", "left_eye"]
    images = []
    for image in coco["images"]:
        people = [{"bbox": [1, 1, 50, 50], "keypoints": None, "segms": {"outer": [[1]]}}]
        for person in (person for person in coco["annotations"] if person["image_id"] == image["id"]):
            points = dict(zip(KEYPOINTS, np.reshape(person["keypoints"], (17, 3)).tolist(), strict=True))
            rows = [points.get(name, [5, 5, 2]) for name in order]
            flat = [value for k, (x, y, flag) in enumerate(rows) for value in (x, y, [0, 3, 1 + k % 2][int(flag)])]
            x, y, width, height = person["bbox"]
            people.append({"bbox": [x, y, x + width, y + height], "keypoints": flat, "segms": {"outer": [[1]]}})
        images.append(
            {
                "image_id": f"{image['id']:06d}",
                **{key: image[key] for key in ("file_name", "width", "height")},
                "annotations": people,
            }
        )
    return json.dumps({"keypoint_names": order, "images": images})

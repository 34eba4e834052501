"""Scans in the layouts of data sets that we cannot ship, and a rigged figure, with known truth."""

import io
import json
import pickle
import struct
from functools import cache
from pathlib import Path

import numpy as np
import roma
import smplx
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import dgsynergy
from dgsynergy.body.joints import JOINT, JOINTS, PARENTS
from dgsynergy.body.model import Body
from dgsynergy.data.figures import BONES

SHIRT, TROUSERS = (200, 40, 30), (30, 50, 140)
BODY_POSE = 0.15 * np.random.default_rng(0).normal(size=63).astype(np.float32)
JAW = np.float32([0.1, 0, 0])


def texture(alpha=255):
    """The shirt above the trousers."""
    return np.uint8([[(*SHIRT, 255)] * 8] * 4 + [[(*TROUSERS, alpha)] * 8] * 4)


@cache
def _body():
    return Body(dgsynergy.OPEN_BODY)


def _uv():
    """Origin at the bottom left."""
    above = (_body().template[:, 1] > _body().joint_template[0, 1]).numpy()
    return np.c_[np.full(len(above), 0.5), np.where(above, 0.75, 0.25)]


def person(heading=0.0, transl=(0, 0, 0)):
    """Vertices from the `smplx` package, and the parameters that it was given."""
    fit = {
        "global_orient": np.float32([0, heading, 0]),
        "body_pose": BODY_POSE,
        "jaw_pose": JAW,
        "transl": np.float32(transl),
    }
    model = smplx.SMPLX(dgsynergy.OPEN_BODY, use_pca=False, flat_hand_mean=True)
    vertices = model(**{name: torch.tensor(value)[None] for name, value in fit.items()}).vertices
    return vertices[0].detach().numpy(), fit


def _dump(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps(content).encode() if path.suffix == ".json" else pickle.dumps(content, 2))


def _write_obj(path, vertices, material, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"mtllib {material}", "usemtl skin", *(f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in vertices)]
    lines += [f"vt {u} {v}" for u, v in _uv()]
    lines += [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in (_body().faces + 1).tolist()]
    path.write_text("\n".join(lines))
    path.with_name(material).write_text(f"newmtl skin\nKd 1.0 1.0 1.0\nmap_Kd {picture}")
    Image.fromarray(texture()[..., :3]).save(path.with_name(picture), quality=100, subsampling=0)


def write_thuman2(root):
    for name, scale, heading in (("0001", 0.45, 2.0), ("0525", 0.6, -1.0)):
        vertices, fit = person(heading)
        del fit["transl"]
        shift = np.float32([0.1, 0.2, -0.3])
        _write_obj(
            root / f"THuman2.0_Release/{name}/{name}.obj", vertices * scale + shift, "material0.mtl", "material0.jpeg"
        )
        fit = {key: value[None] for key, value in fit.items()} | {"left_hand_pose": np.ones((1, 12), np.float32)}
        _dump(
            root / f"THuman2.0_smplx/{name}/smplx_param.pkl", fit | {"scale": np.float32([scale]), "translation": shift}
        )


def write_thuman3(root, scale=1.0):
    for name in ("00001_1/00001_0003", "00001_1/00001_0004", "00001_2/00001_0001"):
        _write_obj(root / name / "mesh.obj", scale * person()[0], "tex.mtl", "NORMAL_u1_v1.png")


def write_customhumans(root):
    vertices, fit = person(transl=-_body().joint_template[0].numpy())
    for name in ("0001_00070_02_00061", "0002_00070_02_00101", "0003_00070_03_00021"):
        stem = f"mesh-f{name[-5:]}"
        _write_obj(root / f"mesh/{name}/{stem}.obj", vertices, f"{stem}.mtl", f"{stem}.png")
        _dump(root / f"smplx/{name}/{stem}.json", {key: value.tolist() for key, value in fit.items()})
        (root / f"smplx/{name}/{stem}_smpl.obj").write_text("v 0 0 0")


def write_xhumans(root):
    for take, heading in (("00016/test/Take3", 0.5), ("00016/train/Take1", 3.0), ("00017/train/Take1", 0.0)):
        vertices, fit = person(heading, (0.4, 1.3, -0.2))
        mesh = {"vertices": vertices, "faces": _body().faces.numpy().astype(np.uint32), "uvs": _uv()}
        _dump(root / take / "meshes_pkl/mesh-f00001.pkl", mesh)
        _dump(root / take / "meshes_pkl/atlas-f00001.pkl", texture()[::-1, :, :3].copy())
        _dump(root / take / "SMPLX/mesh-f00001_smplx.pkl", fit)


WRITERS = {
    "thuman2": write_thuman2,
    "thuman3": write_thuman3,
    "customhumans": write_customhumans,
    "xhumans": write_xhumans,
}


def write_figure(path: Path, *, prefix="mixamorig:", alpha_mode="OPAQUE"):
    """The open body with drooping arms, on a rig in centimetres whose bones have axes of their own.

    Returns its vertices at rest.
    """
    body, pose = _body(), torch.zeros(55, 3)
    pose[JOINT["left_shoulder"], 2], pose[JOINT["right_shoulder"], 2] = -0.5, 0.5
    rotations, shape = roma.rotvec_to_rotmat(pose), torch.zeros(20)
    skeleton = body.skeleton(rotations, shape)
    vertices = body.vertices(rotations, shape, skeleton).numpy()
    world = np.tile(np.eye(4), (55, 1, 1))
    world[:, :3, :3], world[:, :3, 3] = 0.01 * Rotation.random(55, 0).as_matrix(), skeleton.joints.numpy()
    nodes = []
    for k, (joint, parent) in enumerate(zip(JOINTS, PARENTS, strict=True)):
        local = np.linalg.inv(world[parent]) @ world[k] if k else world[k]
        place = {"matrix": local.T.ravel().tolist()}
        if k % 2:
            place = {
                "translation": local[:3, 3].tolist(),
                "rotation": Rotation.from_matrix(local[:3, :3]).as_quat().tolist(),
            }
        children = [child for child, above in enumerate(PARENTS) if above == k]
        nodes.append({"name": prefix + BONES.get(joint, joint).title(), "children": children, **place})

    blob, views, accessors = bytearray(), [], []

    def view(content, **more):
        views.append({"buffer": 0, "byteOffset": len(blob), "byteLength": len(content), **more})
        blob.extend(content + bytes(-len(content) % 4))
        return len(views) - 1

    def accessor(buffer_view, component, kind, count, **more):
        accessors.append({"bufferView": buffer_view, "componentType": component, "type": kind, "count": count, **more})
        return len(accessors) - 1

    count, (weights, joints) = len(vertices), body.weights.topk(4)
    interleaved = view(np.float32(np.c_[vertices, _uv() * [1, -1] + [0, 1]]).tobytes(), byteStride=20)
    attributes = {
        "POSITION": accessor(interleaved, 5126, "VEC3", count),
        "TEXCOORD_0": accessor(interleaved, 5126, "VEC2", count, byteOffset=12),
        "JOINTS_0": accessor(view(joints.byte().numpy().tobytes()), 5121, "VEC4", count),
        "WEIGHTS_0": accessor(view(np.uint16(65535 * weights.numpy()).tobytes()), 5123, "VEC4", count, normalized=True),
    }
    indices = accessor(view(np.uint32(body.faces.numpy()).tobytes()), 5125, "SCALAR", body.faces.numel())
    binds = accessor(view(np.float32(np.linalg.inv(world).mT).tobytes()), 5126, "MAT4", 55)
    Image.fromarray(texture(alpha=0)).save(picture := io.BytesIO(), "PNG")
    document = {
        "asset": {"version": "2.0"},
        "images": [{"bufferView": view(picture.getvalue()), "mimeType": "image/png"}],
        "textures": [{"source": 0}],
        "materials": [{"alphaMode": alpha_mode, "pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": indices, "material": 0}]}],
        "skins": [{"joints": list(range(55)), "inverseBindMatrices": binds}],
        "nodes": [*nodes, {"mesh": 0, "skin": 0, "scale": [7, 7, 7]}],  # glTF ignores a skinned node's transform
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": len(blob)}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(blob), b"BIN") + blob
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return vertices

"""Binary glTF: an armature and a skinned mesh for each person, and the camera. Metres, y up."""

import io
import json
import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image
from scipy.spatial.transform import Rotation

from dgsynergy.body.joints import JOINTS, PARENTS
from dgsynergy.camera import CAMERA_TO_Y_UP
from dgsynergy.io.performers import Performer

_COMPONENTS = {"uint8": 5121, "uint32": 5125, "float32": 5126}
_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
_VERTEX_DATA, _INDEX_DATA = 34962, 34963
_CLAMP, _UNLIT = 33071, "KHR_materials_unlit"
_INFLUENCES = 8  # readers that take only four get the largest


class Texture(NamedTuple):
    """Colours as a photo shows them, light and shadow included."""

    picture: UInt8[np.ndarray, "h w 3"]
    uv: Float[np.ndarray, "V 2"]  # origin at the bottom left


@dataclass(frozen=True)
class Figure:
    """A performer's mesh and joints at rest."""

    performer: Performer
    vertices: Float[np.ndarray, "V 3"]
    normals: Float[np.ndarray, "V 3"]  # of any length
    joints: Float[np.ndarray, "55 3"]
    paint: UInt8[np.ndarray, "3"] | Texture


class _Document:
    def __init__(self) -> None:
        self.tables: dict[str, list[dict]] = defaultdict(list)
        self.binary = bytearray()

    def add(self, table: str, **entry: Any) -> int:
        self.tables[table].append(entry)
        return len(self.tables[table]) - 1

    def view(self, content: bytes, target: int | None = None) -> int:
        place = {"byteOffset": len(self.binary), "byteLength": len(content)} | ({"target": target} if target else {})
        self.binary += content + bytes(-len(content) % 4)
        return self.add("bufferViews", buffer=0, **place)

    def array(self, values: np.ndarray, target: int | None = None) -> int:
        values = values.reshape(len(values), -1).astype(np.float32 if values.dtype.kind == "f" else values.dtype)
        return self.add(
            "accessors",
            bufferView=self.view(values.tobytes(), target),
            componentType=_COMPONENTS[values.dtype.name],
            type=_TYPES[values.shape[1]],
            count=len(values),
            min=values.min(0).tolist(),
            max=values.max(0).tolist(),
        )

    def animate(self, node: int, path: str, times: int, values: np.ndarray, interpolation: str = "LINEAR") -> None:
        if not self.tables["animations"]:
            self.add("animations", name="motion", channels=[], samplers=[])
        channels, samplers = (self.tables["animations"][0][name] for name in ("channels", "samplers"))
        channels.append({"sampler": len(samplers), "target": {"node": node, "path": path}})
        samplers.append({"input": times, "output": self.array(values), "interpolation": interpolation})

    def write(self, file: BinaryIO, roots: list[int]) -> None:
        if self.binary:
            self.add("buffers", byteLength=len(self.binary))
        head = {"asset": {"version": "2.0", "generator": "dgsynergy"}, "scene": 0, "scenes": [{"nodes": roots}]}
        used = sorted({name for entry in self.tables.get("materials", ()) for name in entry.get("extensions", ())})
        text = json.dumps(
            head | self.tables | ({"extensionsUsed": used} if used else {}), separators=(",", ":")
        ).encode()
        chunks = [(b"JSON", text + b" " * (-len(text) % 4)), (b"BIN\0", bytes(self.binary))][: 1 + bool(self.binary)]
        content = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks)
        file.write(struct.pack("<4sII", b"glTF", 2, 12 + len(content)) + content)


def write_glb(
    file: BinaryIO,
    figures: list[Figure],
    faces: Int[np.ndarray, "F 3"],
    weights: Float[np.ndarray, "V 55"],
    intrinsics: Float[np.ndarray, "3 3"],
    size: tuple[int, int],
    times: Float[np.ndarray, " frames"],
) -> None:
    """`times` are those of all the video's frames. A photo has one, and is posed without an animation."""
    document = _Document()
    height, width = size
    lens = {"yfov": 2 * np.arctan(height / 2 / intrinsics[1, 1]), "aspectRatio": width / height, "znear": 0.05}
    camera = document.add("cameras", name="camera", type="perspective", perspective=lens | {"zfar": 1000})
    roots = [document.add("nodes", name="camera", camera=camera)]
    if figures:
        indices, skinning = document.array(faces.ravel().astype(np.uint32), _INDEX_DATA), _skinning(document, weights)
    for figure in figures:
        name, rest = figure.performer.name, figure.joints
        armature, bones = _armature(document, figure, times)
        unbind = np.tile(np.eye(4), (len(JOINTS), 1, 1))
        unbind[:, 3, :3] = rest[0] - rest  # glTF stores a matrix by columns
        lengths = np.linalg.norm(figure.normals, axis=1, keepdims=True)
        normals = np.where(lengths > 0, figure.normals / lengths.clip(1e-30), [0, 1, 0])  # glTF allows no zero
        surface = {"POSITION": figure.vertices - rest[0], "NORMAL": normals}
        if isinstance(figure.paint, Texture):
            surface["TEXCOORD_0"] = figure.paint.uv * [1, -1] + [0, 1]  # glTF's origin is at the top
        primitive = {
            "attributes": {key: document.array(values, _VERTEX_DATA) for key, values in surface.items()} | skinning,
            "indices": indices,
            "material": _material(document, name, figure.paint),
        }
        mesh = document.add("meshes", name=name, primitives=[primitive])
        skin = document.add(
            "skins", name=name, joints=bones, skeleton=bones[0], inverseBindMatrices=document.array(unbind)
        )
        roots += [armature, document.add("nodes", name=f"{name}_mesh", mesh=mesh, skin=skin)]
    document.write(file, roots)


def _material(document: _Document, name: str, paint: UInt8[np.ndarray, "3"] | Texture) -> int:
    if not isinstance(paint, Texture):
        plain = {"baseColorFactor": [*((paint / 255) ** 2.2).tolist(), 1], "metallicFactor": 0, "roughnessFactor": 0.7}
        return document.add("materials", name=name, pbrMetallicRoughness=plain)
    jpeg = io.BytesIO()
    Image.fromarray(paint.picture).save(jpeg, "JPEG", quality=95, subsampling=0)
    image = document.add("images", name=name, mimeType="image/jpeg", bufferView=document.view(jpeg.getvalue()))
    texture = document.add("textures", source=image, sampler=document.add("samplers", wrapS=_CLAMP, wrapT=_CLAMP))
    # Lighting the texture would shade it twice. Readers without the extension get a matt surface.
    matt = {"baseColorTexture": {"index": texture}, "metallicFactor": 0, "roughnessFactor": 1}
    return document.add("materials", name=name, pbrMetallicRoughness=matt, doubleSided=True, extensions={_UNLIT: {}})


def _skinning(document: _Document, weights: Float[np.ndarray, "V 55"]) -> dict[str, int]:
    joints = np.argsort(-weights, axis=1, kind="stable")[:, :_INFLUENCES]
    shares = np.take_along_axis(weights, joints, 1).clip(0)
    shares /= shares.sum(1, keepdims=True)
    columns = {"JOINTS": np.where(shares > 0, joints, 0).astype(np.uint8), "WEIGHTS": shares}
    return {
        f"{name}_{k}": document.array(four, _VERTEX_DATA)
        for name, values in columns.items()
        for k, four in enumerate(np.split(values, _INFLUENCES // 4, 1))
    }


def _armature(document: _Document, figure: Figure, times: Float[np.ndarray, " frames"]) -> tuple[int, list[int]]:
    motion = figure.performer.turned(CAMERA_TO_Y_UP)
    turns = Rotation.from_rotvec(motion.pose.reshape(-1, 3)).as_quat().reshape(-1, len(JOINTS), 4)
    # q and -q are one rotation, but blending between them passes through others.
    turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(-1, keepdims=True) < 0, -1, 1).cumprod(0)
    offsets = np.r_[motion.pelvis[:1], figure.joints[1:] - figure.joints[list(PARENTS[1:])]]
    nodes = document.tables["nodes"]
    bones: list[int] = []
    for name, parent, offset, turn in zip(JOINTS, PARENTS, offsets.tolist(), turns[0].tolist(), strict=True):
        bones.append(document.add("nodes", name=name, translation=offset, rotation=turn))
        if parent >= 0:
            nodes[bones[parent]].setdefault("children", []).append(bones[-1])
    armature = document.add("nodes", name=motion.name, children=bones[:1])
    if len(times) > 1:
        keys = document.array(motion.times)
        document.animate(bones[0], "translation", keys, motion.pelvis)
        for bone, values in zip(bones, turns.swapaxes(0, 1), strict=True):
            document.animate(bone, "rotation", keys, values)
        # glTF cannot hide a node, so people have no size before they enter and after they leave.
        there = np.isin(times, motion.times)
        if not there.all():
            changes = np.flatnonzero(np.r_[True, there[1:] != there[:-1]])
            switches = np.r_[times[0], (times[changes[1:]] + times[changes[1:] - 1]) / 2]
            document.animate(bones[0], "scale", document.array(switches), there[changes, None] * np.ones(3), "STEP")
    return armature, bones

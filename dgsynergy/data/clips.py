"""Motion clips from BVH and GLB files, on their own skeletons."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float, Shaped
from pygltflib import GLTF2
from torch import Tensor

from dgsynergy.errors import SetupError

_CHANNELS = {axis + kind for axis in "xyz" for kind in ("position", "rotation")}
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
GLB_RATE = 10  # frames a second


@dataclass(frozen=True)
class Clip:
    name: str
    joints: tuple[str, ...]
    positions: Float[Tensor, "frames joints 3"]  # in the world
    orientations: Float[Tensor, "frames joints 3 3"]


def _clip(name: str, joints: list[str], parents: list[int], offsets: Tensor, rotations: Tensor) -> Clip:
    world: dict[int, tuple[Tensor, Tensor]] = {-1: (torch.zeros(3), torch.eye(3))}

    def place(joint: int) -> tuple[Tensor, Tensor]:
        if joint not in world:
            position, orientation = place(parents[joint])
            world[joint] = (
                position + (orientation @ offsets[:, joint, :, None])[..., 0],
                orientation @ rotations[:, joint],
            )
        return world[joint]

    positions, orientations = zip(*map(place, range(len(joints))), strict=True)
    return Clip(name, tuple(joints), torch.stack(positions, 1), torch.stack(orientations, 1))


def read_bvh(path: Path) -> Clip:
    try:
        return _parse_bvh(path.stem, path.read_text(encoding="utf-8-sig").lower().split())
    except (ValueError, IndexError, RuntimeError) as error:
        raise SetupError(f"{path} is not a whole BVH file in UTF-8: {error}") from error


def _parse_bvh(name: str, words: list[str]) -> Clip:
    motion = words.index("motion")
    joints: list[str] = []
    parents, rest, channels, open_joints = [], [], [], [-1]
    for at, word in enumerate(words[:motion]):
        if word == "{":
            parents.append(open_joints[-1])
            open_joints.append(len(joints))
            joints.append(words[at - 1])
        elif word == "}":
            open_joints.pop()
        elif word == "offset":
            rest.append([float(value) for value in words[at + 1 : at + 4]])
        elif word == "channels":
            channels += [(open_joints[-1], channel) for channel in words[at + 2 : at + 2 + int(words[at + 1])]]
    frames = int(words[motion + 2])
    values = torch.from_numpy(np.array(words[motion + 6 :], np.float32).reshape(frames, len(channels)))
    offsets, rotations = torch.tensor(rest).repeat(frames, 1, 1), torch.eye(3).repeat(frames, len(joints), 1, 1)
    if unknown := {channel for _, channel in channels} - _CHANNELS:
        raise ValueError(f"unknown channel {unknown.pop()!r}")
    axes = ["xyz".index(channel[0]) for _, channel in channels]
    turns = roma.rotvec_to_rotmat(values.deg2rad()[..., None] * torch.eye(3)[axes])
    for column, (joint, channel) in enumerate(channels):
        if channel.endswith("rotation"):  # writers disagree on position channels, and a pose needs none
            rotations[:, joint] = rotations[:, joint] @ turns[:, column]
    return _clip(name, joints, parents, offsets, rotations)


def read_accessor(gltf: GLTF2, index: int) -> Shaped[np.ndarray, "count width"]:
    accessor = gltf.accessors[index]
    view, kind = gltf.bufferViews[accessor.bufferView], np.dtype(_COMPONENTS[accessor.componentType])
    start, width = (view.byteOffset or 0) + (accessor.byteOffset or 0), _WIDTHS[accessor.type]
    strides = view.byteStride or width * kind.itemsize, kind.itemsize
    values = np.ndarray((accessor.count, width), kind, gltf.binary_blob(), start, strides)
    return values / np.float32(np.iinfo(kind).max) if accessor.normalized else values


def node_parents(gltf: GLTF2) -> list[int]:
    """-1 for a root."""
    parent_of = {child: index for index, node in enumerate(gltf.nodes) for child in node.children}
    return [parent_of.get(index, -1) for index in range(len(gltf.nodes))]


def read_glb(path: Path) -> list[Clip]:
    """Every animation, sampled at its key frames."""
    gltf = GLTF2.load_binary(path)
    floats = partial(read_accessor, gltf)
    parents = node_parents(gltf)
    clips = []
    for animation in gltf.animations:
        times = np.arange(0, max(floats(s.input).max() for s in animation.samplers) + 1e-6, 1 / GLB_RATE)
        tracks = {
            kind: torch.tensor([getattr(node, kind) or default for node in gltf.nodes]).repeat(len(times), 1, 1)
            for kind, default in (("translation", [0.0, 0.0, 0.0]), ("rotation", [0.0, 0.0, 0.0, 1.0]))
        }
        for channel in animation.channels:
            if channel.target.path in tracks:
                sampler = animation.samplers[channel.sampler]
                keys, values = floats(sampler.input)[:, 0], floats(sampler.output)
                values = values[1::3] if sampler.interpolation == "CUBICSPLINE" else values
                latest = (np.searchsorted(keys, times + 1e-6, "right") - 1).clip(0)
                tracks[channel.target.path][:, channel.target.node] = torch.from_numpy(values[latest])
        names = [(node.name or "").lower() for node in gltf.nodes]
        clips.append(
            _clip(animation.name, names, parents, tracks["translation"], roma.unitquat_to_rotmat(tracks["rotation"]))
        )
    return clips

"""Rigged, textured people in GLB files, posed on their own rigs. As glTF asks, they stand y up and face +z."""

import io
import zlib
from functools import cache, partial
from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float, UInt8
from PIL import Image
from pygltflib import GLTF2, TRIANGLES, Material, Node, PbrMetallicRoughness, Primitive
from scipy.spatial.transform import Rotation

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, SIDES
from dgsynergy.body.model import chain
from dgsynergy.body.posing import body_at
from dgsynergy.data.clips import node_parents, read_accessor
from dgsynergy.data.poses import Dice, PoseBank, to_front
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.data.textured import reading, welded_mesh
from dgsynergy.errors import SetupError
from dgsynergy.io.folders import pictures_under
from dgsynergy.render.raster import Mesh

POSES = 2  # for each figure, beside its rest pose
# Our joints' names on a HumanIK or Mixamo rig.
_TRUNK = {"pelvis": "hips", "spine1": "spine", "spine2": "spine1", "spine3": "spine2", "neck": "neck", "head": "head"}
_LEG = {"hip": "upleg", "knee": "leg", "ankle": "foot"}
_ARM = {"shoulder": "arm", "elbow": "forearm", "wrist": "hand"}
BONES = _TRUNK | {
    f"{side}_{ours}": side + theirs for side in SIDES for ours, theirs in (_LEG | _ARM | {"collar": "shoulder"}).items()
}


def figure_scans(folder: Path, bank: PoseBank | None = None) -> list[ScanFile]:
    """Each figure at rest, and in poses that depend only on the bank and the file's name."""
    scans = []
    for path in pictures_under(folder, {".glb"}):
        person = path.relative_to(folder).with_suffix("").as_posix()
        scans.append(ScanFile(f"{person}/rest", person, partial(read_figure, path)))
        for k, pose in enumerate(Dice(POSES, zlib.crc32(path.stem.encode())).poses(bank) if bank else [], 1):
            root = roma.rotvec_to_rotmat(pose[0])
            pose[0] = roma.rotmat_to_rotvec(to_front(root) @ root)
            scans.append(ScanFile(f"{person}/pose{k}", person, partial(read_figure, path, pose.numpy())))
    if not scans:
        raise SetupError(f"no .glb figures under {folder}")
    return scans


def read_figure(path: Path, pose: Float[np.ndarray, "22 3"] | None = None) -> Scan:
    with reading(path, "a rigged GLB figure"):
        gltf = GLTF2.load_binary(path)
        if unknown := set(gltf.extensionsRequired) - {"EXT_texture_webp", "KHR_materials_unlit"}:
            raise ValueError(f"it needs {min(unknown)}: export it without that extension")
        parents = node_parents(gltf)

        @cache
        def at_rest(node: int) -> np.ndarray:
            return np.eye(4) if node < 0 else at_rest(parents[node]) @ _local_transform(gltf.nodes[node])

        placed = np.stack([at_rest(node) for node in range(len(parents))])
        if pose is not None:
            placed = _motions(gltf, parents, placed[:, :3, 3], pose) @ placed
        texture = cache(partial(_texture, gltf))
        meshes = [
            _skinned(gltf, index, primitive, placed, texture(primitive.material))
            for index, node in enumerate(gltf.nodes)
            if node.mesh is not None
            for primitive in gltf.meshes[node.mesh].primitives
            if primitive.mode == TRIANGLES
        ]
        if not meshes:
            raise ValueError("it has no triangles")
        return Scan(meshes, lit=False)


def _local_transform(node: Node) -> Float[np.ndarray, "4 4"]:
    if node.matrix:
        return np.reshape(node.matrix, (4, 4)).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.rotation or [0, 0, 0, 1]).as_matrix() * (node.scale or 1)
    matrix[:3, 3] = node.translation or 0
    return matrix


def _motions(
    gltf: GLTF2, parents: list[int], places: Float[np.ndarray, "nodes 3"], pose: Float[np.ndarray, "22 3"]
) -> Float[np.ndarray, "nodes 4 4"]:
    """How each node moves in the world. Limbs take our bones' directions, and the rest turn as our joints do."""
    named = {(node.name or "").lower().rpartition(":")[2]: index for index, node in enumerate(gltf.nodes)}
    if missing := [bone for bone in BONES.values() if bone not in named]:
        raise ValueError(f"posing needs HumanIK or Mixamo bone names, and it has no bone {missing[0]!r}")
    node_of = {joint: named[bone] for joint, bone in BONES.items()}
    rest, rotations = body_at(Path(OPEN_BODY)).joint_template, torch.eye(3).repeat(len(JOINTS), 1, 1)
    rotations[:BODY_JOINTS] = roma.rotvec_to_rotmat(torch.tensor(pose, dtype=torch.float32))
    ours = chain(rotations, rest).orientations.numpy()
    turns = {node: ours[JOINT[joint]] for joint, node in node_of.items()}
    for side in SIDES:
        for limb in (_LEG, _ARM):
            top, middle, end = (f"{side}_{name}" for name in limb)
            to_our_rest = np.eye(3)
            for a, b in ((top, middle), (middle, end)):
                bone = to_our_rest @ (places[node_of[b]] - places[node_of[a]])
                swing = Rotation.align_vectors((rest[JOINT[b]] - rest[JOINT[a]]).numpy(), bone)[0]
                to_our_rest = swing.as_matrix() @ to_our_rest
                turns[node_of[a]] = turns[node_of[a]] @ to_our_rest
            if limb is _ARM:  # at rest a hand continues its arm, but a foot is flat however the leg stands
                turns[node_of[end]] = turns[node_of[end]] @ to_our_rest

    @cache
    def motion(node: int) -> np.ndarray:
        matrix = np.eye(4) if node < 0 else motion(parents[node]).copy()
        if node in turns:
            matrix[:3, 3] += (matrix[:3, :3] - turns[node]) @ places[node]
            matrix[:3, :3] = turns[node]
        return matrix

    return np.stack([motion(node) for node in range(len(parents))])


def _skinned(
    gltf: GLTF2,
    node: int,
    primitive: Primitive,
    placed: Float[np.ndarray, "nodes 4 4"],
    texture: UInt8[np.ndarray, "h w 4"],
) -> Mesh:
    read, attributes = partial(read_accessor, gltf), primitive.attributes
    points, transforms = read(attributes.POSITION), placed[node]
    if gltf.nodes[node].skin is not None:
        skin = gltf.skins[gltf.nodes[node].skin]
        bones = placed[skin.joints]
        if skin.inverseBindMatrices is not None:
            bones = bones @ read(skin.inverseBindMatrices).reshape(-1, 4, 4).mT
        sets = [name.removeprefix("JOINTS") for name in vars(attributes) if name.startswith("JOINTS")]
        joints, weights = (np.hstack([read(getattr(attributes, k + n)) for n in sets]) for k in ("JOINTS", "WEIGHTS"))
        transforms = np.einsum("vk,vkij->vij", weights / weights.sum(1, keepdims=True), bones[joints])
    vertices = (transforms[..., :3, :3] @ points[..., None])[..., 0] + transforms[..., :3, 3]
    faces = np.arange(len(points)) if primitive.indices is None else read(primitive.indices)
    uv = np.full((len(points), 2), 0.5) if attributes.TEXCOORD_0 is None else read(attributes.TEXCOORD_0)
    return welded_mesh(vertices, faces.reshape(-1, 3), np.c_[uv[:, 0], 1 - uv[:, 1]], texture)


def _texture(gltf: GLTF2, index: int | None) -> UInt8[np.ndarray, "h w 4"]:
    material = Material() if index is None else gltf.materials[index]
    surface = material.pbrMetallicRoughness or PbrMetallicRoughness()
    texels = np.full((1, 1, 4), 255, np.uint8)
    if surface.baseColorTexture:
        texture = gltf.textures[surface.baseColorTexture.index]
        image = gltf.images[texture.extensions.get("EXT_texture_webp", {}).get("source", texture.source)]
        if image.bufferView is None:
            raise ValueError("its textures must be inside the file")
        view = gltf.bufferViews[image.bufferView]
        content = gltf.binary_blob()[view.byteOffset or 0 :][: view.byteLength]
        texels = np.array(Image.open(io.BytesIO(content)).convert("RGBA"))
    *tint, opacity = surface.baseColorFactor
    if min(tint) < 1:
        texels[..., :3] = texels[..., :3] * np.power(tint, 1 / 2.2)  # the factor is linear, and texels are not
    cutoff = 0 if material.alphaMode == "OPAQUE" else material.alphaCutoff or 0.5
    texels[..., 3] = np.where(texels[..., 3] * opacity >= 255 * cutoff, 255, 0)
    return texels

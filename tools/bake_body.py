"""Bake the open body from `anny` into SMPL-X's .npz layout: pip install ".[bake]" && python tools/bake_body.py

Random adults are bent from MakeHuman's A-pose into SMPL-X's rest pose, and their principal components become the
shape space. `smplx_rest_joints.json` was measured from NVlabs/ProtoMotions' SMPL-X humanoid.
"""

import json
from pathlib import Path

import anny
import numpy as np
import roma
import torch
from anny.models.model_data import TopologyConfig
from torch import Tensor

from dgsynergy import OPEN_BODY
from dgsynergy.body.joints import FACE_KEYPOINTS, FINGERS, JOINT, JOINTS, KEYPOINTS, PARENTS, SIDES
from dgsynergy.io.atomic import atomic_write

REST = {
    name: torch.tensor(place, dtype=torch.float64)
    for name, place in json.loads(Path(__file__).with_name("smplx_rest_joints.json").read_bytes()).items()
}
Y_UP = torch.tensor([[1, 0, 0], [0, 0, 1], [0, -1, 0]], dtype=torch.float64)
SKIN_VERTICES = 13_380  # MakeHuman's later vertices are eyes, tongue and helpers
# The usual 68 face points without the outline, from the front, in millimetres from the nose. Model-labelled.
LANDMARKS = (
    (-54, 37), (-46, 43), (-35, 45), (-24, 44), (-13, 41), (13, 41), (24, 44), (35, 45), (46, 43), (54, 37),
    (0.1, 28), (0.1, 17), (0.1, 7), (0.1, -4), (-13, -17), (-7, -19), (0.1, -21), (7, -19), (13, -17),
    (-44, 27), (-35, 31.5), (-26, 31), (-19, 25), (-26, 22), (-36, 22),
    (19, 25), (26, 31), (35, 31.5), (44, 27), (36, 22), (26, 22),
    (-24, -43), (-16, -38), (-6, -34.5), (0.1, -35), (6, -34.5), (16, -38),
    (24, -43), (16, -49), (8, -52), (0.1, -53), (-8, -52), (-16, -49),
    (-21, -42), (-7, -41), (0.1, -41.5), (7, -41), (21, -42), (7, -44), (0.1, -44.5), (-7, -44),
)  # fmt: skip
EAR_OUTSET = 0.025  # people label the outer ear, and anny marks the canal
SHOULDER_ABOVE_BONE = 0.015  # SMPL-X's shoulder joint lies higher in the flesh than MakeHuman's

# The MakeHuman bone at which each joint's part of the body starts. Unnamed bones follow their parents.
BONES = {"pelvis": "root", "spine1": "spine04", "spine2": "spine02", "spine3": "spine01", "neck": "neck01"}
BONES |= {"head": "neck03", "jaw": "jaw"}
for side in SIDES:
    limbs = {"hip": "upperleg01", "knee": "lowerleg01", "ankle": "foot", "foot": "toe3-1", "eye": "eye"}
    limbs |= {"collar": "clavicle", "shoulder": "upperarm01", "elbow": "lowerarm01", "wrist": "wrist"}
    for number, finger in enumerate(("thumb", "index", "middle", "ring", "pinky"), 1):
        limbs |= {f"{finger}{k}": f"finger{number}-{k}" for k in (1, 2, 3)}
    BONES |= {f"{side}_{name}": f"{bone}.{side[0].upper()}" for name, bone in limbs.items()}


def joint_weights(model: anny.Anny) -> Tensor:
    joint_of = {bone: JOINT[name] for name, bone in BONES.items()}
    owners: list[int] = []
    for bone, parent in zip(model.bone_labels, model.bone_parents, strict=True):
        named = "toe3-1" + bone[-2:] if bone.startswith("toe") else bone
        owners.append(joint_of[named] if named in joint_of else owners[parent])
    weights = torch.zeros(len(model.template_vertices), len(JOINTS), dtype=torch.float64)
    return weights.scatter_add(1, torch.tensor(owners)[model.vertex_bone_indices], model.vertex_bone_weights)


def adults(model: anny.Anny, count: int) -> tuple[Tensor, Tensor]:
    """Vertices and joints, y up, around each body's root."""
    traits = {name: torch.rand(count, dtype=torch.float64) for name in model.phenotype_labels}
    traits["age"] = 0.62 + 0.38 * traits["age"]
    traits["height"] = (0.4 + 0.11 * torch.randn(count, dtype=torch.float64)).clamp(0, 1)
    traits["cupsize"] = 0.3 + 0.4 * traits["cupsize"]
    bodies = model(phenotype_kwargs=traits)
    joints = bodies["rest_bone_heads"][:, [model.bone_labels.index(BONES[name]) for name in JOINTS]]
    return (bodies["rest_vertices"] - joints[:, :1]) @ Y_UP.T, (joints - joints[:, :1]) @ Y_UP.T


def unit(vector: Tensor) -> Tensor:
    return vector / vector.norm()


def swing(start: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """`start`, then the shortest turn that lays the bone `source` along `target`."""
    a, b = unit(start @ source), unit(target)
    axis = torch.linalg.cross(a, b)
    return roma.rotvec_to_rotmat(unit(axis) * torch.atan2(axis.norm(), a @ b)) @ start


def to_rest_pose(joints: Tensor) -> tuple[Tensor, Tensor]:
    """Per joint, the linear map and the new place that carry the mean A-pose onto SMPL-X's rest skeleton."""
    at = dict(zip(JOINTS, joints, strict=True))
    identity = torch.eye(3, dtype=torch.float64)

    def middle(points: dict[str, Tensor], name: str) -> Tensor:
        return (points[f"left_{name}"] + points[f"right_{name}"]) / 2

    # The trunk and the head keep their own form: SMPL-X's hips and spine are not anatomical points.
    shoulders = middle(REST, "shoulder") - SHOULDER_ABOVE_BONE * identity[1]
    scale = (shoulders - middle(REST, "ankle"))[1] / (middle(at, "shoulder") - middle(at, "ankle"))[1]
    shift = shoulders - scale * middle(at, "shoulder")
    shift[2] = (shift[2] + (middle(REST, "hip") - scale * middle(at, "hip"))[2]) / 2
    maps = {name: scale * identity for name in JOINTS}
    places = {name: scale * at[name] + shift for name in JOINTS}

    def lay(name: str, child: str, start: Tensor) -> Tensor:
        source, target = at[child] - at[name], REST[child] - places[name]
        rotation = swing(start, source, target)
        stretch = (target.norm() / source.norm() - scale) * torch.outer(unit(source), unit(source))
        maps[name], places[child] = rotation @ (scale * identity + stretch), REST[child]
        return rotation

    for side in SIDES:
        hip, knee, ankle, foot, shoulder, elbow, wrist = (
            f"{side}_{name}" for name in ("hip", "knee", "ankle", "foot", "shoulder", "elbow", "wrist")
        )
        lay(hip, knee, identity)
        lay(knee, ankle, identity)
        level = 1 - identity[1]  # the sole stays flat
        maps[ankle] = maps[foot] = scale * swing(
            identity, level * (at[foot] - at[ankle]), level * (REST[foot] - REST[ankle])
        )
        places[foot] = places[ankle] + maps[ankle] @ (at[foot] - at[ankle])

        upper = lay(shoulder, elbow, identity)
        knuckles = [f"{side}_{finger}1" for finger in FINGERS[:4]]
        source, target = (torch.stack([points[k] for k in knuckles]) - points[wrist] for points in (at, REST))
        hand = roma.rigid_vectors_registration(source, target)
        maps[wrist] = hand * target.norm() / source.norm()
        forearm = at[wrist] - at[elbow], REST[wrist] - REST[elbow]
        lay(
            elbow,
            wrist,
            roma.rotmat_slerp(swing(upper, *forearm), swing(hand, *forearm), torch.tensor([0.5]).double())[0],
        )
        for finger in FINGERS:
            first, second, third = (f"{side}_{finger}{k}" for k in (1, 2, 3))
            places[first] = REST[first]
            maps[third] = scale * lay(second, third, lay(first, second, hand))
    return torch.stack([maps[name] for name in JOINTS]), torch.stack([places[name] for name in JOINTS])


def components(samples: Tensor) -> Tensor:
    """The ten main directions of (samples, V, 3) offsets on the skin, scaled to one standard deviation."""
    scores = torch.linalg.svd(samples[:, :SKIN_VERTICES].flatten(1), full_matrices=False).U[:, :10]
    directions = torch.einsum("sk,svc->vck", scores, samples) / len(samples) ** 0.5
    flat = directions.flatten(0, 1)
    return directions * flat.gather(0, flat.abs().argmax(0, keepdim=True)).sign()


def expressions(model: anny.Anny, count: int) -> Tensor:
    """Offsets of random, symmetric faces. The jaw and the eyes are joints, so their actions are left out."""
    amounts: dict[str, Tensor] = {}
    actions = {}
    for name in model.facial_action_labels:
        if not name.startswith(("jaw", "eyeLook", "tongue", "mouthClose")):
            pair = name if name in ("mouthLeft", "mouthRight") else name.removesuffix("Left").removesuffix("Right")
            actions[name] = amounts.setdefault(pair, torch.rand(count, dtype=torch.float64) ** 4)
    offsets = (model(facial_actions=actions)["rest_vertices"] - model()["rest_vertices"]) @ Y_UP.T
    return offsets - offsets.mean(0)


def joint_regressor(template: Tensor, joints: Tensor) -> Tensor:
    """The smallest weights on nearby vertices that give each joint exactly."""
    rows = []
    for joint in joints:
        offsets = template - joint
        distance = offsets.norm(dim=1)
        reach = 1.5 * distance.topk(30, largest=False).values[-1]
        near = (1 - (distance / (2 * reach)) ** 2).clamp(min=0) ** 3
        basis = torch.cat([offsets, torch.ones_like(offsets[:, :1])], 1)
        rows.append(near * (basis @ torch.linalg.inv(basis.T @ (near[:, None] * basis))[:, 3]))
    return torch.stack(rows)


def face_landmarks(points: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """The triangle that each of LANDMARKS hits from the front, and where. `points` are relative to the nose."""
    places = torch.tensor(LANDMARKS, dtype=points.dtype) / 1000
    corners = torch.cat([points[faces][..., :2].mT, torch.ones_like(points[faces][:, None, :, 0])], 1)
    shares = torch.linalg.pinv(corners) @ torch.cat([places, torch.ones_like(places[:, :1])], 1).T
    inside = (shares >= 0).all(1) & ((shares.sum(1) - 1).abs() < 1e-6)
    hit = (shares * points[faces][..., 2:]).sum(1).where(inside, -torch.inf).argmax(0)
    return hit, shares[hit, :, torch.arange(len(hit))]


def rounded(values: Tensor) -> np.ndarray:
    """Half precision is finer than the data, and keeps the file small."""
    return values.numpy().astype(np.float16)


def main() -> None:
    torch.manual_seed(0)
    topology = TopologyConfig(base_mesh="makehuman", remove_unattached_vertices=False)
    model = anny.Anny("makehuman", topology, facial_actions="all", phenotypes="all", skinning_method="lbs")
    weights = joint_weights(model)
    vertices, joints = (torch.cat(parts) for parts in zip(*(adults(model, 25) for _ in range(16)), strict=True))
    maps, places = to_rest_pose(joints.mean(0))
    frames = torch.einsum("vj,jab->vab", weights, maps)

    # Each adult's own joints, carried down the tree, are the pivots of their change of pose.
    apart, moved = joints - joints.mean(0), torch.zeros_like(joints)
    for joint, parent in list(enumerate(PARENTS))[1:]:
        moved[:, joint] = moved[:, parent] + (apart[:, joint] - apart[:, parent]) @ maps[parent].T
    shifts = places + moved - torch.einsum("jab,sjb->sja", maps, joints)
    bodies = torch.einsum("vab,svb->sva", frames, vertices) + weights @ shifts
    template = bodies.mean(0)
    directions = torch.cat([components(bodies - template), components(expressions(model, 200))], -1)

    kept, faces = model.faces.unique(return_inverse=True)
    helpers = torch.ones(len(template), dtype=torch.bool).index_fill(0, kept, False)
    rest = torch.stack([REST.get(name, place) for name, place in zip(JOINTS, places, strict=True)])
    face = anny.KeypointsRegressor.coco(model, list(KEYPOINTS[:FACE_KEYPOINTS])).regression_weights @ template
    face[3:, 0] += torch.tensor([EAR_OUTSET, -EAR_OUTSET])
    face_vertices = torch.cdist(face, template[kept]).argmin(1)
    corners = torch.stack([(faces == vertex).nonzero()[0] for vertex in face_vertices])
    hit, shares = face_landmarks(template[kept] - template[kept][face_vertices[0]], faces)
    # Rounded weights must still sum to one.
    weights = (weights * 1024).round() / 1024
    weights[torch.arange(len(weights)), weights.argmax(1)] += 1 - weights.sum(1)

    arrays = {
        "format_version": 1,
        "v_template": template[kept].float().numpy(),
        "shapedirs": rounded(directions[kept]),
        "posedirs": np.zeros((len(kept), 3, 486), np.int8),
        "f": faces.int().numpy(),
        "J_regressor": joint_regressor(template[kept], rest).float().numpy(),
        "weights": rounded(weights[kept]),
        "kintree_table": np.array([PARENTS, range(len(JOINTS))]),
        "lmk_faces_idx": torch.cat([hit, corners[:, 0]]).numpy(),
        "lmk_bary_coords": torch.cat([shares.float(), torch.eye(3)[corners[:, 1]]]).numpy(),
        "vt": model.texture_coordinates.float().numpy(),
        "ft": model.face_texture_coordinate_indices.int().numpy(),
        "face_vertices": face_vertices.numpy(),
        # Garments are defined on MakeHuman's whole mesh, in its A-pose.
        "makehuman_index": kept.int().numpy(),
        "makehuman_maps": maps.float().numpy(),
        "helper_template": template[helpers].float().numpy(),
        "helper_shapedirs": rounded(directions[helpers]),
        "helper_weights": rounded(weights[helpers]),
    }
    for side in "lr":
        arrays |= {
            f"hands_mean{side}": np.zeros(45, np.float32),
            f"hands_components{side}": np.eye(45, dtype=np.float32),
        }
    with atomic_write(Path(OPEN_BODY)) as file:
        np.savez_compressed(file, **arrays)
    print(f"wrote {OPEN_BODY}: {len(kept)} vertices, {len(faces)} faces")


if __name__ == "__main__":
    main()

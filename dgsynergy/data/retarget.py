"""Motion clips onto SMPL-X's 22 body joints.

No clip's zero pose is trusted. Limbs follow their bones' directions and the hinge axis that the motion itself
reveals. The trunk, head, hands and feet are measured against the rig's average upright frame.
"""

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, MIRRORED_JOINTS, PARENTS, SIDES
from dgsynergy.body.model import rotate
from dgsynergy.data.clips import Clip
from dgsynergy.errors import SetupError

_TRUNK = ("pelvis", "spine3", "head")
_LIMB = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
_USED = (*_TRUNK, *(f"{side}_{name}" for side in SIDES for name in _LIMB))
# Each rig's names for _TRUNK and _LIMB. {side} is left or right, and {s} its first letter.
_RIGS = (
    "root thorax head {s}femur {s}tibia {s}foot {s}humerus {s}radius {s}hand",
    "hips spine1 head {side}upleg {side}leg {side}foot {side}arm {side}forearm {side}hand",
    "hips chest2 head {side}hip {side}knee {side}ankle {side}shoulder {side}elbow {s}hand",
    "hip chest head {s}thigh {s}shin {s}foot {s}shldr {s}forearm {s}hand",
    "root spine01 head upperleg01.{s} lowerleg01.{s} foot.{s} upperarm01.{s} lowerarm01.{s} wrist.{s}",
    "pelvis spine_03 head thigh_{s} calf_{s} foot_{s} upperarm_{s} lowerarm_{s} hand_{s}",
    "def-hips def-spine.003 def-head def-thigh.{s} def-shin.{s} def-foot.{s} "
    "def-upper_arm.{s} def-forearm.{s} def-hand.{s}",
)
_COLLAR_SHARE = 0.2  # of the arm's swing; most clips hold their collars still


def _joint_indices(clip: Clip) -> list[int]:
    for rig in _RIGS:
        left, right = (rig.format(side=side, s=side[0]).split() for side in SIDES)
        names = left + right[len(_TRUNK) :]
        if set(names) <= set(clip.joints):
            return [clip.joints.index(name) for name in names]
    raise SetupError(f"the clip {clip.name} is on an unknown skeleton")


def _frame(first: Tensor, second: Tensor) -> Tensor:
    return roma.special_gramschmidt(torch.stack(torch.broadcast_tensors(first, second), -1))


def _part(rotation: Tensor, share: float) -> Tensor:
    return roma.rotvec_to_rotmat(share * roma.rotmat_to_rotvec(rotation))


def retarget(clips: list[Clip], rest: Float[Tensor, "55 3"], *, mirrored: bool = False) -> Float[Tensor, "frames 22 3"]:
    """Axis-angle poses, y up, for all frames of clips that share one rig."""
    indices = _joint_indices(clips[0])
    positions = torch.cat([clip.positions[:, indices] for clip in clips])
    orientations = torch.cat([clip.orientations[:, indices] for clip in clips])
    names = _USED
    if mirrored:
        flip = torch.tensor([-1.0, 1, 1])
        positions, orientations = positions * flip, orientations * flip * flip[:, None]
        names = tuple(JOINTS[MIRRORED_JOINTS[JOINT[name]]] for name in names)
    at, turned = (dict(zip(names, values.unbind(1), strict=True)) for values in (positions, orientations))

    def bone(start: str, end: str) -> Tensor:
        return F.normalize(at[end] - at[start], dim=-1)

    rising = torch.stack([bone(f"{side}_{a}", f"{side}_{b}") for side in SIDES for a, b in
                          (("ankle", "knee"), ("knee", "hip"), ("hip", "shoulder"))])  # fmt: skip
    up = torch.eye(3)[rising.mean((0, 1)).argmax()]
    upright = (rising @ up).sum(0).topk(max(len(positions) // 5, 1)).indices
    to_y_up = _frame(torch.eye(3)[1], torch.eye(3)[0]) @ _frame(up, torch.eye(3)[0]).T
    heading = _frame(up, bone("right_hip", "left_hip")) @ _frame(torch.eye(3)[1], torch.eye(3)[0]).T

    def calibrated(name: str, neutral: Tensor) -> Tensor:
        return turned[name] @ roma.special_procrustes((turned[name].mT @ neutral)[upright].mean(0))

    world = {name: calibrated(name, heading) for name in (*_TRUNK, "left_ankle", "right_ankle")}
    spine = world["pelvis"].mT @ world["spine3"]
    world["spine1"], world["spine2"] = (world["pelvis"] @ _part(spine, share) for share in (0.45, 0.8))
    world["neck"] = world["spine3"] @ _part(world["spine3"].mT @ world["head"], 0.5)
    for side, sign in zip(SIDES, (1.0, -1.0), strict=True):
        for limb, axis in ((_LIMB[:3], [1.0, 0, 0]), (_LIMB[3:], [0, -sign, 0])):
            top, middle, end = (f"{side}_{name}" for name in limb)
            bend = torch.linalg.cross(bone(top, middle), bone(middle, end))
            local = (rotate(turned[top].mT, bend) * bend.norm(dim=-1, keepdim=True)).mean(0)
            for a, b in ((top, middle), (middle, end)):
                at_rest = _frame(rest[JOINT[b]] - rest[JOINT[a]], torch.tensor(axis))
                world[a] = _frame(bone(a, b), turned[top] @ local) @ at_rest.T
        world[f"{side}_wrist"] = calibrated(f"{side}_wrist", world[f"{side}_elbow"])
        world[f"{side}_foot"] = world[f"{side}_ankle"]
        arm = rotate(world["spine3"].mT, bone(f"{side}_shoulder", f"{side}_elbow"))
        swing = torch.linalg.cross(torch.tensor([[sign, 0, 0]]), arm)
        world[f"{side}_collar"] = world["spine3"] @ roma.rotvec_to_rotmat(_COLLAR_SHARE * swing)

    stacked = torch.stack([world[name] for name in JOINTS[:BODY_JOINTS]], 1)
    local = stacked[:, list(PARENTS[1:BODY_JOINTS])].mT @ stacked[:, 1:]
    return roma.rotmat_to_rotvec(torch.cat([to_y_up @ stacked[:, :1], local], 1))

"""BVH: one skeleton and its motion, in metres and y up."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dgsynergy.body.joints import JOINTS, PARENTS
from dgsynergy.camera import CAMERA_TO_Y_UP
from dgsynergy.io.performers import Performer

_TURNS = "Zrotation Xrotation Yrotation"
_CHILDREN = [[child for child, parent in enumerate(PARENTS) if parent == joint] for joint in range(len(JOINTS))]


def _in_file_order(joint: int = 0) -> list[int]:
    return [joint, *(below for child in _CHILDREN[joint] for below in _in_file_order(child))]


def _hierarchy(bones: Float[np.ndarray, "55 3"], joint: int = 0) -> Iterator[str]:
    yield from (f"{'JOINT' if joint else 'ROOT'} {JOINTS[joint]}", "{")
    yield "\tOFFSET {:.6f} {:.6f} {:.6f}".format(*bones[joint])
    yield f"\tCHANNELS 3 {_TURNS}" if joint else f"\tCHANNELS 6 Xposition Yposition Zposition {_TURNS}"
    for child in _CHILDREN[joint]:
        yield from (f"\t{line}" for line in _hierarchy(bones, child))
    if not _CHILDREN[joint]:
        yield from ("\tEnd Site", "\t{", "\t\tOFFSET {:.6f} {:.6f} {:.6f}".format(*0.6 * bones[joint]), "\t}")
    yield "}"


def write_bvh(file: BinaryIO, performer: Performer, rest: Float[np.ndarray, "55 3"], rate: float) -> None:
    motion = performer.turned(CAMERA_TO_Y_UP).resampled(rate)
    turns = Rotation.from_rotvec(motion.pose[:, _in_file_order()].reshape(-1, 3))
    angles = turns.as_euler("ZXY", degrees=True).reshape(len(motion.times), -1)
    lines = ["HIERARCHY", *_hierarchy(rest - rest[[0, *PARENTS[1:]]]), "MOTION", f"Frames: {len(angles)}"]
    file.write("\n".join([*lines, f"Frame Time: {1 / rate:.9f}\n"]).encode())
    # A jump of a full turn would spin the joint in programs that blend between frames.
    np.savetxt(file, np.c_[motion.pelvis, np.unwrap(angles, period=360, axis=0)], "%.5f")

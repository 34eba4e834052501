"""The licensed files of 3DPW's standard protocol: gendered SMPL, the map from SMPL-X, and H36M's joints."""

from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float
from scipy import sparse
from torch import Tensor

from dgsynergy.body.joints import BODY_JOINTS, JOINT, JOINTS, PARENTS
from dgsynergy.body.model import Body
from dgsynergy.data.labels import SmplLabels
from dgsynergy.errors import SetupError
from dgsynergy.io.pickles import read_pickle

H36M_14 = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
# SMPL's tree is a part of SMPL-X's, with its hands as one finger joint each, so one skinning serves both.
_SLOTS = [*range(BODY_JOINTS), JOINT["left_index1"], JOINT["right_index1"]]
_FILES = {
    "SMPL_MALE.pkl": ("basicmodel_m_", "smpl.is.tue.mpg.de"),
    "SMPL_FEMALE.pkl": ("basicmodel_f_", "smpl.is.tue.mpg.de"),
    "smplx2smpl.pkl": ("smplx2smpl.pkl", "the downloads of BEDLAM or Multi-HMR"),
    "J_regressor_h36m.npy": ("j_regressor_h36m.npy", "the downloads of SPIN or Multi-HMR"),
}


def _find(folder: Path, name: str) -> Path:
    other, origin = _FILES[name]
    for path in sorted(folder.rglob(f"*{Path(name).suffix}")):
        if path.name.lower().startswith((name.lower(), other)):
            return path
    raise SetupError(f"no {name} under {folder}: it comes from {origin}. Without --smpl, joints alone are scored")


def read_smpl(path: Path) -> Body:
    stored = read_pickle(path)
    slots, count = np.eye(len(JOINTS), dtype=np.float32)[_SLOTS], len(stored["v_template"])
    correctives = np.zeros((count, 3, len(JOINTS), 9), np.float32)
    correctives[:, :, _SLOTS[1:]] = stored["posedirs"].reshape(count, 3, 23, 9)
    arrays = {
        "shapedirs": np.pad(stored["shapedirs"][..., :10], [(0, 0), (0, 0), (0, 10)]),
        "posedirs": correctives[:, :, 1:].reshape(count, 3, -1),
        "J_regressor": slots.T @ sparse.csr_array(stored["J_regressor"]).toarray(),
        "weights": stored["weights"] @ slots,
        "kintree_table": np.array([PARENTS]),
        "face_vertices": np.zeros(5, int),
    }
    return Body(path, stored | arrays)


class SmplKit:
    def __init__(self, folder: Path) -> None:
        male, female, mapping, regressor = (_find(folder, name) for name in _FILES)
        try:
            self.bodies = [read_smpl(male), read_smpl(female)]
            self.from_smplx = sparse.csr_array(read_pickle(mapping)["matrix"].astype(np.float32))
            self.regressor = torch.from_numpy(np.load(regressor, allow_pickle=False).astype(np.float32))
            if self.regressor.shape != (17, self.from_smplx.shape[0]) or self.regressor.shape[1] != len(
                self.bodies[0].template
            ):
                raise ValueError("their numbers of vertices differ")
        except (KeyError, ValueError, TypeError, OSError) as error:
            raise SetupError(f"the files under {folder} are not those of the SMPL protocol: {error!r}") from error

    def true_vertices(self, labels: SmplLabels, person: int) -> Float[Tensor, "V 3"]:
        pose, shape, body = torch.zeros(len(JOINTS), 3), torch.zeros(20), self.bodies[int(labels.female[person])]
        pose[_SLOTS], shape[:10] = torch.from_numpy(labels.pose[person]), torch.from_numpy(labels.betas[person])
        rotations = roma.rotvec_to_rotmat(pose)
        return body.vertices(rotations, shape, body.skeleton(rotations, shape))

    def centred(self, vertices: Float[Tensor, "people V 3"]) -> tuple[Float[Tensor, "people 14 3"], Tensor]:
        """The 14 joints and the mesh, relative to H36M's pelvis."""
        joints = self.regressor @ vertices
        return (joints - joints[:, :1])[:, H36M_14], vertices - joints[:, :1]

"""From estimates in their views to a scene in the photo's camera."""

import numpy as np
import roma
import torch

from dgsynergy.body.joints import BODY_JOINTS, JOINT
from dgsynergy.body.model import Body, rotate
from dgsynergy.camera import project
from dgsynergy.network.regressor import Estimate
from dgsynergy.recovery.crowd import Crowd
from dgsynergy.scene import Scene


def assemble(body: Body, crowd: Crowd, estimate: Estimate) -> Scene:
    R_view_camera = np.array([view.R_view_camera for view in crowd.views]).reshape(-1, 3, 3)
    R_camera_view = torch.from_numpy(R_view_camera).to(estimate.pelvis).mT
    rotations = torch.cat([R_camera_view[:, None] @ estimate.rotations[:, :1], estimate.rotations[:, 1:]], 1)
    pelvis, shape = rotate(R_camera_view, estimate.pelvis), estimate.shape
    # Skinning the very numbers that we store makes them reproduce the mesh.
    pose = roma.rotmat_to_rotvec(rotations)
    rotations = roma.rotvec_to_rotmat(pose)
    skeleton = body.skeleton(rotations, shape)
    tensors = {
        "global_orient": pose[:, 0],
        "body_pose": pose[:, 1:BODY_JOINTS].flatten(1),
        "left_hand_pose": pose[:, JOINT["left_index1"] : JOINT["right_index1"]].flatten(1),
        "right_hand_pose": pose[:, JOINT["right_index1"] :].flatten(1),
        "jaw_pose": pose[:, JOINT["jaw"]],
        "betas": shape[:, :10],
        "expression": shape[:, 10:],
        "transl": pelvis - skeleton.rest[:, 0],
        "vertices": body.vertices(rotations, shape, skeleton) + pelvis[:, None],
        "joints": skeleton.joints + pelvis[:, None],
        "keypoints3d": body.keypoints(rotations, shape, skeleton) + pelvis[:, None],
        "uncertainty": estimate.spread,
    }
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
    photo = crowd.photo
    return Scene(
        **arrays,
        keypoints2d=project(arrays["keypoints3d"], photo.intrinsics).astype(np.float32),
        visibility=crowd.visibility.astype(np.float32),
        boxes=crowd.boxes.astype(np.float32),
        scores=crowd.scores.astype(np.float32),
        faces=body.faces.cpu().numpy().astype(np.int32),
        intrinsics=photo.intrinsics,
        body=body.path.name,
        photo=photo.path or photo.pixels,
    )

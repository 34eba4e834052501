"""An avatar and a motion that are made from a scene, without their networks."""

import numpy as np
import roma
import torch
from scipy.interpolate import NearestNDInterpolator
from scipy.spatial.transform import Rotation

import dgsynergy
from dgsynergy.avatar.result import Avatar
from dgsynergy.body.posing import body_at, posed_fields
from dgsynergy.render.splats import Gaussians

RED, GREEN, BLUE = (220, 30, 30), (30, 180, 30), (30, 30, 220)


def paint(rest_points, rest_joints):
    """Blue below the pelvis. Above it, the front is red and the back green."""
    _, y, z = (rest_points - rest_joints[0]).T[..., None]
    return np.where(y < 0, BLUE, np.where(z > 0, RED, GREEN)).astype(np.uint8)


def stand_in(person, discs=20_000, side=255):
    """The recovered body itself, painted by where each point lies at rest."""
    body, rng = body_at(person.body_file), np.random.default_rng(0)
    rotations, shape = roma.rotvec_to_rotmat(torch.tensor(person.pose)), torch.tensor(person.shape)
    rest, joints = body.unskinned(rotations, shape).numpy(), body.skeleton(rotations, shape).rest.numpy()
    with np.load(dgsynergy.OPEN_BODY) as stored:
        uv = stored["vt"][stored["ft"]]
    edges = person.vertices[person.faces[:, 1:]] - person.vertices[person.faces[:, :1]]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).astype(float)
    chosen, shares = rng.choice(len(areas), discs, p=areas / areas.sum()), rng.dirichlet([1, 1, 1], discs)
    means, at_rest = (np.einsum("nk,nkc->nc", shares, v[person.faces[chosen]]) for v in (person.vertices, rest))
    axes = edges[chosen].mT / np.linalg.norm(edges[chosen], axis=2)[:, None] * np.sqrt(areas.sum() / 2 / discs)
    parts = means, axes, rng.uniform(0.7, 1, discs), paint(at_rest, joints) / 255

    def bake():
        u, v = np.meshgrid(*[(np.arange(side) + 0.5) / side] * 2)
        colours = paint(rest[person.faces].reshape(-1, 3), joints)
        return NearestNDInterpolator(uv.reshape(-1, 2), colours)(u, 1 - v).astype(np.uint8)

    return Avatar(
        gaussians=Gaussians(*(torch.tensor(part).float() for part in parts)),
        vertices=person.vertices,
        faces=person.faces,
        uv=uv,
        rest_vertices=rest,
        rest_joints=joints,
        weights=body.weights.numpy(),
        pose=person.pose,
        pelvis=person.joints[0],
        person=person,
        bake=bake,
    )


def spin(scene):
    """Two people who turn once around in 31 frames. The second enters at frame 10."""
    frames, ids = np.array([(frame, k) for frame in range(31) for k in range(1 + (frame >= 10))]).T
    pose = scene.pose[ids]
    pose[:, 0] = (Rotation.from_rotvec(frames[:, None] * [0, 0.21, 0]) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    pose[:, 18, 1] = -frames / 20
    parameters = (
        torch.tensor(v).float() for v in (pose, scene.shape[ids], scene.joints[ids, 0] + frames[:, None] / 50)
    )
    fields = posed_fields(body_at(scene.body_file), *parameters, scene.intrinsics, mesh=False)
    fields |= {name: getattr(scene, name)[ids] for name in ("visibility", "uncertainty", "boxes", "scores", "ids")}
    return dgsynergy.Tracks(
        **fields, frames=frames, times=np.arange(31) / 24, intrinsics=scene.intrinsics, size=scene.size, body=scene.body
    )

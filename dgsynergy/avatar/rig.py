"""An avatar's textured mesh on its skeleton, as glTF."""

from typing import BinaryIO

import numpy as np

from dgsynergy.avatar.motion import one_person, performance
from dgsynergy.avatar.result import Avatar
from dgsynergy.io.gltf import Figure, Texture, write_glb
from dgsynergy.io.performers import Performer
from dgsynergy.render.raster import vertex_normals
from dgsynergy.result import Result


def write_rig(file: BinaryIO, avatar: Avatar, motion: Result | None) -> None:
    """The file's camera is the one that saw the pose: the motion's, or else the photo's."""
    person = avatar.person
    if motion is None:
        performer = Performer(int(person.ids), 0, person.shape, np.zeros(1), avatar.pose[None], avatar.pelvis[None])
    else:
        performer = performance(one_person(motion))
    # glTF has one UV a vertex, so each seam's vertices are doubled. Normals come first, so that seams do not show.
    normals = vertex_normals(avatar.rest_vertices.astype(float), avatar.faces.astype(np.int32))
    corners, uv = avatar.faces.ravel(), np.ascontiguousarray(avatar.uv, np.float32).reshape(-1, 2)
    places = np.unique(uv.view(np.int64).ravel(), return_inverse=True)[1]
    _, firsts, faces = np.unique(corners * np.int64(len(corners)) + places, return_index=True, return_inverse=True)
    kept, camera = corners[firsts], person if motion is None else motion
    paint = Texture(avatar.texture, uv[firsts])
    figure = Figure(performer, avatar.rest_vertices[kept], normals[kept], avatar.rest_joints, paint)
    write_glb(
        file, [figure], faces.reshape(-1, 3), avatar.weights[kept], camera.intrinsics, camera.size, performer.times
    )

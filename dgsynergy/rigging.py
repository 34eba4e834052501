"""A result's people as rigs in motion, for the formats that animators use."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import roma
import torch
from jaxtyping import Float, Int

from dgsynergy import OPEN_BODY
from dgsynergy.body.model import blend
from dgsynergy.body.posing import body_at
from dgsynergy.io.amass import MEAN_SHAPE_NOTE, write_amass
from dgsynergy.io.bvh import write_bvh
from dgsynergy.io.gltf import Figure, write_glb
from dgsynergy.io.performers import Performer
from dgsynergy.render.colours import person_colours
from dgsynergy.render.raster import vertex_normals
from dgsynergy.result import Result, average_rate


def performers(
    result: Result, frames: Int[np.ndarray, " rows"], times: Float[np.ndarray, " frames"]
) -> list[Performer]:
    pose, shape, people = result.pose, result.shape, []
    for person in dict.fromkeys(result.ids.tolist()):
        rows = np.flatnonzero(result.ids == person)
        rows = rows[np.unique(frames[rows], return_index=True)[1]]  # scene[[0, 0]] holds one person twice
        motion = times[frames[rows]], pose[rows], result.joints[rows, 0]
        people.append(Performer(person, int(frames[rows[0]]), shape[rows].mean(0), *motion))
    return people


class Cast:
    def __init__(self, result: Result, frames: Int[np.ndarray, " rows"], times: Float[np.ndarray, " frames"]) -> None:
        self.result, self.times, self.body = result, times, body_at(result.find_body())
        self.rate, self.performers = average_rate(times), performers(result, frames, times)

    def _rest(self, performer: Performer) -> Float[np.ndarray, "55 3"]:
        return blend(self.body.joint_template, self.body.joint_directions, torch.from_numpy(performer.shape)).numpy()

    def write_bvh(self, performer: Performer, file: BinaryIO) -> None:
        write_bvh(file, performer, self._rest(performer), self.rate)

    def write_amass(self, performer: Performer, file: BinaryIO) -> None:
        open_body = self.result.body == Path(OPEN_BODY).name
        performer = replace(performer, shape=performer.shape * (np.arange(20) < (0 if open_body else 10)))
        note = MEAN_SHAPE_NOTE if open_body else f"betas are those of {self.result.body}"
        write_amass(file, performer, self._rest(performer)[0], self.rate, note)

    def write_glb(self, file: BinaryIO) -> None:
        body, figures = self.body, []
        for performer in self.performers:
            # A still pose can keep its corrective shapes; skinning alone has to serve a moving one.
            pose = torch.from_numpy(performer.pose[0]) * (len(self.times) == 1)
            vertices = body.unskinned(roma.rotvec_to_rotmat(pose), torch.from_numpy(performer.shape))
            normals = vertex_normals(vertices.double().numpy(), body.faces.int().numpy())
            colour = person_colours([performer.id])[0]
            figures.append(Figure(performer, vertices.numpy(), normals, self._rest(performer), colour))
        result = self.result
        write_glb(file, figures, body.faces.numpy(), body.weights.numpy(), result.intrinsics, result.size, self.times)

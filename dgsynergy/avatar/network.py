"""The avatar's networks together, and their weights files."""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from dgsynergy.avatar.animation import AnimationNetwork, cube_around
from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.geometry import GeometryNetwork, Shape
from dgsynergy.avatar.priors import PriorNetwork, Priors
from dgsynergy.avatar.template import Template, Vertices
from dgsynergy.avatar.texture import TextureNetwork
from dgsynergy.avatar.views import Drawing, body_drawing
from dgsynergy.errors import SetupError
from dgsynergy.io.tensor_files import read_tensors, write_tensors
from dgsynergy.tensors import beside

FORMAT_VERSION = 1
PARTS = {
    "priors": PriorNetwork,
    "geometry": GeometryNetwork,
    "texture": TextureNetwork,
    # Only training needs these.
    "supervisor": GeometryNetwork,
    "animation": AnimationNetwork,
}
INFERRING = ("priors", "geometry", "texture")


class AvatarNetwork(nn.Module):
    priors: PriorNetwork
    geometry: GeometryNetwork
    texture: TextureNetwork
    supervisor: GeometryNetwork
    animation: AnimationNetwork

    def __init__(self, config: AvatarConfig, parts: tuple[str, ...] = INFERRING) -> None:
        super().__init__()
        self.config, self.template = config, Template()
        for name in parts:
            self.add_module(name, PARTS[name](config))

    def anchored(self, anchors: Vertices, body: Drawing) -> tuple[Vertices, Drawing]:
        if self.config.body != "rest":
            return anchors, body
        rest = self.template.body.template[None] * beside(anchors, [1, -1, -1])
        centre, half = cube_around(rest)
        anchors = ((rest - centre) / half).expand_as(anchors)
        return anchors, body_drawing(self.template, anchors, self.config)

    def shape(self, priors: Priors, anchors: Vertices, body: Drawing) -> Shape:
        """From the predicted front and back, and the body's own sides."""
        config, (anchors, body) = self.config, self.anchored(anchors, body)
        maps = torch.cat([priors.maps(), torch.cat([body.colours[:, 2:, :3], body.opacity[:, 2:]], 2)], 1)
        shown = beside(maps, [True, config.back_normals, True, True])
        return self.geometry(maps * shown[:, None, None, None], self.template, anchors, body)


def write_avatar_weights(path: Path, config: AvatarConfig, tensors: dict[str, Tensor]) -> None:
    write_tensors(path, "avatar", FORMAT_VERSION, asdict(config), tensors)


def read_avatar_weights(path: Path) -> tuple[AvatarConfig, dict[str, Tensor]]:
    _, fields, tensors = read_tensors(path, "avatar", FORMAT_VERSION)
    return AvatarConfig(**fields), tensors


def load_avatar_network(path: Path) -> AvatarNetwork:
    config, tensors = read_avatar_weights(path)
    network = AvatarNetwork(config)
    if missing := {name.split(".")[0] for name in set(network.state_dict()) - set(tensors)}:
        raise SetupError(f"{path} has no {' or '.join(sorted(missing))}: use the weights of the `texture` stage")
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    return network.eval().requires_grad_(False)

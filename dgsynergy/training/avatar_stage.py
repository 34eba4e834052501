"""What the avatar's stages share: their weights, their samples, and how a shape is judged."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy import SHIPPED_AVATAR
from dgsynergy.avatar.animation import Cloud
from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.geometry import Shape
from dgsynergy.avatar.network import INFERRING, PARTS, AvatarNetwork, read_avatar_weights, write_avatar_weights
from dgsynergy.avatar.priors import Priors, Sight
from dgsynergy.avatar.views import FOUR, Drawing, Pictures, body_drawing, cameras
from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.render.splats import Gaussians, splat
from dgsynergy.tensors import beside
from dgsynergy.training.avatar_data import ScanFeed
from dgsynergy.training.avatar_losses import SAMPLES, ResNetDistance, mesh_losses, render_losses, surface_losses
from dgsynergy.training.avatar_samples import Subjects, disguised, photographed, subjects
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.sheets import to_picture
from dgsynergy.training.stage import Stage, within

Files = list[tuple[Path, AvatarConfig, dict[str, Tensor]]]
Lesson = tuple[dict[str, Tensor], list[Tensor]]
"""A step's losses, and pictures (batch, 3, side, side) from -1 to 1 that show it."""


class AvatarStage(Stage):
    network: AvatarNetwork
    perceives = True

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self.sat, self.side = config.sat, config.avatar.side
        self.needs = (*self.needs, *self.helpers())
        self.network = AvatarNetwork(config.avatar, (*self.parts, *self.needs))
        self.own, self.template = set(self.network.state_dict()), self.network.template
        files = [(path, *read_avatar_weights(path)) for path in config.starting_weights(SHIPPED_AVATAR)]
        self.start([(path, tensors) for path, _, tensors in files], tuple(PARTS))
        self.adopt(files)
        if config.batch < 2 * config.processes:
            raise SetupError("the avatar's stages need a batch of two or more in each process")
        getattr(self.network, self.parts[0]).unet.checkpointing = config.gradient_checkpointing
        if config.compile:
            getattr(self.network, self.parts[0]).unet.compile()
        if self.perceives and self.sat.perceptual == "lpips":
            from dgsynergy.perceptual import Lpips

            self.perceptual: nn.Module = Lpips().eval().requires_grad_(False)
        elif self.perceives:
            self.perceptual = ResNetDistance().eval().requires_grad_(False)

    def helpers(self) -> tuple[str, ...]:
        """The frozen networks that this stage's options call for."""
        return ("animation",) * (self.sat.augmentation == "animation")

    def adopt(self, files: Files) -> None:
        """What a stage makes of its starting weights, beyond loading them."""

    def lesson(self, batch: Sample) -> Lesson:
        raise NotImplementedError

    def feed(self) -> ScanFeed:
        return ScanFeed(self.config, paired=self.parts == ("animation",))

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        return self.lesson(batch)[0]

    def draw(self, batch: Sample) -> list[np.ndarray]:
        columns = torch.cat(self.lesson({name: values[:8] for name, values in batch.items()})[1], -2)
        return [to_picture((127.5 * (column + 1)).clamp(0, 255).byte()) for column in columns]

    def train(self, mode: bool = True) -> "AvatarStage":
        self.network.train(mode)  # the perceptual network's statistics stay as they are
        self.training = mode
        return self

    def save_weights(self, path: Path) -> None:
        kept = {name: t for name, t in self.trained_tensors().items() if within(name, (*self.parts, *INFERRING))}
        write_avatar_weights(path, self.config.avatar, kept)

    def look_around(self) -> Tensor:
        """The front, the back, and other cameras evenly around, from a random start."""
        count = self.sat.views - 2
        yaws = 2 * math.pi * (torch.arange(count) + torch.rand(1)) / max(count, 1)
        return torch.cat([FOUR[:2], cameras(yaws, 0.25 * torch.randn(count))])

    def render(self, gaussians: Gaussians, views: Tensor) -> Pictures:
        return splat(gaussians, beside(gaussians.means, views), self.side)

    @torch.no_grad()
    def setting(self, batch: Sample) -> tuple[Subjects, Drawing]:
        people = subjects(self.network, batch, self.sat)
        return people, body_drawing(self.template, people.anchors, self.config.avatar)

    @torch.no_grad()
    def priors(self, people: Subjects, body: Drawing, batch: Sample) -> tuple[Sight, Priors]:
        front = self.render(people.scan.gaussians(people.scan.colours), FOUR[:1])[:, 0]
        sight, _ = photographed(front if "texture" in self.parts else disguised(front, batch), batch)
        return sight, self.network.priors(sight, body)

    def true_normals(self, scan: Cloud, views: Tensor) -> Pictures:
        return self.render(scan.gaussians(scan.normals), views)

    def judge_shape(self, shape: Shape, people: Subjects) -> Lesson:
        views, template = self.look_around(), self.template
        guess = self.render(shape.gaussians(template, self.config.avatar.atlas), views)
        truth = self.true_normals(people.scan, views)
        # Points of the atlas, weighted by the area that each stands for.
        sites = template.sites(2 * self.config.avatar.atlas)
        chosen = torch.randint(len(sites.texels), (SAMPLES * self.side**2 // 256**2,), device=self.device)
        sites = sites.take(chosen)
        area = torch.linalg.cross(*sites.strides(shape.vertices).unbind(-1)).norm(dim=-1)
        points, normals = sites.of(shape.vertices), F.normalize(sites.of(shape.normals), dim=-1)
        losses = render_losses(guess, truth, self.perceptual)
        losses |= surface_losses(points, normals, area / area.mean(1, keepdim=True), people.scan)
        losses |= mesh_losses(template, shape.vertices, people.anchors, people.true_body)
        return losses, [renders[:, view, :3] for view in (0, -1) for renders in (guess, truth)]

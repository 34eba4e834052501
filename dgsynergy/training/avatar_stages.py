"""The avatar's five stages. Each trains one network, and reads the earlier ones frozen."""

import torch
from torch.nn import functional as F

from dgsynergy.avatar.animation import cube_around
from dgsynergy.avatar.views import FOUR
from dgsynergy.data.samples import Sample
from dgsynergy.errors import SetupError
from dgsynergy.training.avatar_losses import SAMPLES, render_losses, surface_losses
from dgsynergy.training.avatar_samples import cloud_of, disguised, photographed, reposed
from dgsynergy.training.avatar_stage import AvatarStage, Files, Lesson
from dgsynergy.training.masked import masked_mean
from dgsynergy.training.stage import Stage, within


class AnimationStage(AvatarStage):
    parts = ("animation",)

    def helpers(self) -> tuple[str, ...]:
        return ()

    def lesson(self, batch: Sample) -> Lesson:
        target, views = cloud_of(batch, "target."), self.look_around()
        cube = cube_around(target.points)
        moved, target = reposed(self.network, batch, corrected=True).within(*cube), target.within(*cube)
        guess, truth = (self.render(scan.gaussians(2 * scan.colours - 1), views) for scan in (moved, target))
        count = SAMPLES * self.side**2 // 256**2
        losses = surface_losses(moved.points[:, :count], moved.normals[:, :count], moved.points.new_ones(1, 1), target)
        with torch.no_grad():
            skinned = reposed(self.network, batch, corrected=False).within(*cube)
            plain = self.render(skinned.gaussians(2 * skinned.colours - 1), FOUR[:1])
        return losses | render_losses(guess, truth, self.perceptual), [r[:, 0, :3] for r in (plain, guess, truth)]


class PriorStage(AvatarStage):
    parts = ("priors",)
    perceives = False

    def lesson(self, batch: Sample) -> Lesson:
        people, body = self.setting(batch)
        front, back = self.render(people.scan.gaussians(torch.cat(people.scan[1:3], -1)), FOUR[:2]).unbind(1)
        sight, seen = photographed(disguised(front[:, 3:], batch), batch)
        priors, whole = self.network.priors(sight, body), front[:, -1:]
        truth = F.normalize(torch.stack([front[:, :3], back[:, :3].flip(-1)], 1), dim=2, eps=1e-3)
        misses = ((priors.normals - truth).square().sum(2) + 0.01).sqrt()
        losses = {
            "seen": 20 * F.binary_cross_entropy_with_logits(priors.seen, seen.clamp(0, 1)),
            "whole": 10 * F.binary_cross_entropy_with_logits(priors.whole, whole.clamp(0, 1)),
            "normals": 2 * masked_mean(misses, whole > 0.5),
        }
        masks = torch.cat([sight.rough, priors.seen.sigmoid(), seen], 1)
        return losses, [2 * sight.photo - 1, 2 * masks - 1, *priors.maps()[:, :, :3].unbind(1), front[:, :3]]


class SupervisorStage(AvatarStage):
    """The geometry network's twin, which sees the scan's true normal maps."""

    parts = ("supervisor",)

    def lesson(self, batch: Sample) -> Lesson:
        people, body = self.setting(batch)
        maps = self.true_normals(people.scan, FOUR)
        return self.judge_shape(self.network.supervisor(maps, self.template, people.anchors, body), people)


class GeometryStage(AvatarStage):
    parts = ("geometry",)
    needs = ("priors",)

    def helpers(self) -> tuple[str, ...]:
        return (*super().helpers(), *("supervisor",) * (self.sat.supervisor_weight > 0))

    def adopt(self, files: Files) -> None:
        """Untrained, it starts as a copy of the supervisor, so that their channels mean the same."""
        stored = {name: tensor for *_, tensors in files for name, tensor in tensors.items()}
        twin = {name.removeprefix("supervisor."): t for name, t in stored.items() if within(name, ["supervisor"])}
        if twin and not self.inherits("geometry"):
            self.network.geometry.load_state_dict(twin)

    def lesson(self, batch: Sample) -> Lesson:
        network, (people, body) = self.network, self.setting(batch)
        sight, priors = self.priors(people, body, batch)
        shape = network.shape(priors, people.anchors, body)
        anchors, body = network.anchored(people.anchors, body)
        losses, pictures = self.judge_shape(shape, people._replace(anchors=anchors))
        if self.sat.supervisor_weight:
            with torch.no_grad():
                wanted = network.supervisor(self.true_normals(people.scan, FOUR), self.template, anchors, body).hidden
            gaps = [(ours - theirs).norm() / theirs.norm() for ours, theirs in zip(shape.hidden, wanted, strict=True)]
            losses["supervisor"] = self.sat.supervisor_weight * torch.stack(gaps).sum()
        return losses, [2 * sight.photo - 1, body.colours[:, 0, :3], *pictures]


class TextureStage(AvatarStage):
    parts = ("texture",)
    needs = ("priors", "geometry")

    def adopt(self, files: Files) -> None:
        path, trained, _ = next(file for file in reversed(files) if any(within(name, ["geometry"]) for name in file[2]))
        for name in ("side", "body", "back_normals"):
            if (value := getattr(trained, name)) != getattr(self.config.avatar, name):
                raise SetupError(f"the geometry in {path} was trained with avatar.{name}={value}: set that here too")

    def lesson(self, batch: Sample) -> Lesson:
        network, (people, body), views = self.network, self.setting(batch), self.look_around()
        (sight, priors), scan, sites = (
            self.priors(people, body, batch),
            people.scan,
            self.template.sites(self.config.avatar.atlas),
        )
        with torch.no_grad():
            shape = network.shape(priors, people.anchors, body)
            maps = None if self.sat.cascade else self.true_normals(scan, FOUR)[:, :, :3]
        colours = network.texture(self.template, shape, sight.photo, priors.seen.sigmoid(), maps)(sites)
        guess = self.render(sites.discs(shape.vertices, shape.normals, 2 * colours - 1), views)
        truth = self.render(scan.gaussians(2 * scan.colours - 1), views)
        pictures = [2 * sight.photo - 1, *(renders[:, view, :3] for view in (0, 1, -1) for renders in (guess, truth))]
        # Colour cannot mend an outline, and trying would paint the background onto the clothes.
        both = guess[:, :, 3:].minimum(truth[:, :, 3:]).detach()
        guess, truth = (renders * both / renders[:, :, 3:].detach().clamp(min=1e-3) for renders in (guess, truth))
        losses = render_losses(guess, truth, self.perceptual)
        return {
            "mse": 4 * losses["mse"],
            "l1": 10 * F.l1_loss(guess, truth),
            "perceptual": losses["perceptual"],
        }, pictures


STAGES: dict[str, type[Stage]] = {
    "animation": AnimationStage,
    "priors": PriorStage,
    "supervisor": SupervisorStage,
    "geometry": GeometryStage,
    "texture": TextureStage,
}

"""The avatar networks' sizes and inputs. The defaults are the `small` preset."""

from dataclasses import dataclass

from dgsynergy.errors import SetupError


@dataclass(frozen=True)
class AvatarConfig:
    side: int = 256  # of each view, in pixels
    patch: int = 2  # pixels along the side of the U-Net's finest cell
    down: tuple[int, ...] = (32, 48, 64, 96, 128)
    up: tuple[int, ...] = (128, 96, 64, 48, 32)
    layers: int = 1  # residual blocks in each level on the way down; the way up has one more
    attended: int = 2  # the coarsest levels, in which the views attend to one another
    groups: int = 8  # of each normalisation
    features: int = 16  # that the U-Net gives for each cell
    guides: bool = True  # each view also shows the surface that the Gaussians are anchored on
    head_width: int = 96
    prior_widths: tuple[int, ...] = (24, 32, 48, 64, 96)
    atlas: int = 224  # there is a Gaussian for each texel of the body's atlas at this size

    body: str = "recovered"  # `rest` puts the mean body at rest in its place
    back_normals: bool = True

    def __post_init__(self) -> None:
        if self.body not in ("recovered", "rest"):
            raise SetupError("avatar.body is recovered or rest")
        if self.side % max(self.patch << len(self.down) - 1, 1 << len(self.prior_widths)):
            raise SetupError("avatar.side must halve evenly at each level of the U-Nets")

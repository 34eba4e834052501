"""The network's sizes. The defaults are the `small` preset."""

from dataclasses import dataclass

from dgsynergy.errors import SetupError

BRANCHES = ("discriminative", "generative")
PATCH = 14  # pixels along the side of a DINOv2 patch


@dataclass(frozen=True)
class NetworkConfig:
    view: tuple[int, int] = (280, 210)  # height and width, multiples of the backbone's patch
    people: int = 3  # queries in a view: its own person and their nearest neighbours
    whole_image: bool = False  # one view of the whole photo answers all its queries

    backbone: str = "facebook/dinov2-small"
    taps: tuple[int, ...] = (8, 12)  # the blocks whose outputs are read, counted from 1
    frozen_blocks: int = 3  # later blocks carry low-rank adapters
    adapter_rank: int = 32
    patch_share: float = 0.637  # the backbone reads this share of the patches, those nearest the box

    keypoint_width: int = 192
    keypoint_blocks: int = 2  # 0 leaves the 2D head out, and keypoints come from another model

    diffusion: str = ""  # a diffusers pipeline whose VAE and U-Net replace our own: a Hub name or a folder
    latent_grid: tuple[int, int] = (16, 12)
    latent_channels: int = 8
    autoencoder_widths: tuple[int, ...] = (8, 16, 32, 64)
    denoiser_widths: tuple[int, ...] = (64, 96)
    prompt_width: int = 64

    branches: tuple[str, ...] = BRANCHES  # those that are fused
    fusion: str = "dcfl"  # concat, camf, or dcfl for DCFL and then CAMF
    width: int = 128  # of DCFL, CAMF and the queries
    atoms: int = 32  # entries in each DCFL dictionary
    fusion_levels: int = 2
    query_blocks: int = 2
    regressor_width: int = 384
    regressor_blocks: int = 4

    def __post_init__(self) -> None:
        if self.fusion not in ("concat", "camf", "dcfl") or not self.branches or set(self.branches) - set(BRANCHES):
            raise SetupError("network.fusion is concat, camf or dcfl, and its branches are discriminative, generative")
        if self.fusion != "concat" and tuple(self.branches) != BRANCHES:
            raise SetupError(f"network.fusion={self.fusion} needs both branches")
        if self.whole_image and self.keypoint_blocks:
            raise SetupError("network.whole_image needs keypoint_blocks=0: the 2D head reads one person a view")

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of patches."""
        return self.view[0] // PATCH, self.view[1] // PATCH

    @property
    def preset(self) -> str:
        return "paper" if self.diffusion else "small"

"""The network's sizes. The defaults are the `small` preset."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkConfig:
    view: tuple[int, int] = (224, 168)  # height and width, multiples of the backbone's patch
    people: int = 3  # queries in a view: its own person and their nearest neighbours

    backbone: str = "facebook/dinov2-small"
    taps: tuple[int, ...] = (8, 12)  # the blocks whose outputs are read, counted from 1
    frozen_blocks: int = 3  # later blocks carry low-rank adapters
    adapter_rank: int = 32
    patch_share: float = 0.705  # the backbone reads this share of the patches, those nearest the box

    keypoint_width: int = 192
    keypoint_blocks: int = 2

    latent_grid: tuple[int, int] = (16, 12)
    latent_channels: int = 8
    autoencoder_widths: tuple[int, ...] = (8, 16, 32, 64)
    denoiser_widths: tuple[int, ...] = (64, 96)
    prompt_width: int = 64

    width: int = 128  # of DCFL, CAMF and the queries
    atoms: int = 32  # entries in each DCFL dictionary
    fusion_levels: int = 2
    query_blocks: int = 2
    regressor_width: int = 384
    regressor_blocks: int = 4

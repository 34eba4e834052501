"""The generative branch: one step of a frozen latent-diffusion U-Net, steered by a ControlNet."""

from contextlib import ExitStack
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

from dgsynergy.body.joints import KEYPOINTS
from dgsynergy.errors import SetupError
from dgsynergy.hub import pretrained
from dgsynergy.network.conditioning import JointPrompt, pose_heatmaps
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.features import Features
from dgsynergy.network.layers import to_grid
from dgsynergy.network.prompts import Prompts

TIMESTEP = 1


def _own_models(config: NetworkConfig) -> tuple[AutoencoderKL, UNet2DConditionModel]:
    stages, levels = len(config.autoencoder_widths), len(config.denoiser_widths)
    autoencoder = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * stages,
        up_block_types=("UpDecoderBlock2D",) * stages,
        block_out_channels=config.autoencoder_widths,
        latent_channels=config.latent_channels,
        norm_num_groups=4,
        mid_block_add_attention=False,
        scaling_factor=1.0,
    )
    denoiser = UNet2DConditionModel(
        in_channels=config.latent_channels,
        out_channels=config.latent_channels,
        down_block_types=("DownBlock2D", *("CrossAttnDownBlock2D",) * (levels - 1)),
        up_block_types=("CrossAttnUpBlock2D",) * levels,
        only_cross_attention=(True, *(False,) * (levels - 1)),
        block_out_channels=config.denoiser_widths,
        layers_per_block=1,
        cross_attention_dim=config.prompt_width,
        attention_head_dim=2,  # diffusers reads this as the number of heads
        norm_num_groups=8,
        use_linear_projection=True,
    )
    return autoencoder, denoiser


def _pipeline_models(config: NetworkConfig) -> tuple[AutoencoderKL, UNet2DConditionModel]:
    autoencoder, denoiser = (
        pretrained(kind, config.diffusion, subfolder=folder, use_safetensors=True)
        for kind, folder in ((AutoencoderKL, "vae"), (UNet2DConditionModel, "unet"))
    )
    if (width := denoiser.config.cross_attention_dim) != config.prompt_width:
        raise SetupError(f"{config.diffusion} takes prompts {width} wide: set network.prompt_width={width}")
    return autoencoder, denoiser


class GenerativeBranch(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.autoencoder, self.denoiser = _pipeline_models(config) if config.diffusion else _own_models(config)
        stages = len(self.autoencoder.config.block_out_channels)
        self.picture_size = [side * 2 ** (stages - 1) for side in config.latent_grid]
        self.channels, self.maps = sum(self.denoiser.config.block_out_channels), len(KEYPOINTS)
        self.prompt = JointPrompt(config)
        self.controlnet = self.new_controlnet()

    def new_controlnet(self) -> ControlNetModel:
        """A copy of the denoiser's encoder, whose condition is the heatmaps beside z0."""
        return ControlNetModel.from_unet(
            self.denoiser,
            conditioning_channels=len(KEYPOINTS) + self.denoiser.config.in_channels,
            conditioning_embedding_out_channels=(self.denoiser.config.block_out_channels[0],),
        )

    def resized(self, pictures: Float[Tensor, "views 3 h w"]) -> Float[Tensor, "views 3 h2 w2"]:
        """The autoencoder's input, from -1 to 1."""
        return 2 * F.interpolate(pictures, self.picture_size, mode="bilinear", antialias=True) - 1

    def encode(self, pictures: Float[Tensor, "views 3 h w"]) -> Float[Tensor, "views c rows columns"]:
        return self.autoencoder.encode(self.resized(pictures)).latent_dist.mean * self.autoencoder.config.scaling_factor

    def denoise(self, noisy: Tensor, timestep: Tensor | int, prompts: Prompts, z0: Tensor | None) -> Tensor:
        """The predicted noise. Without `z0` the ControlNet stays out."""
        tokens, down, middle = self.prompt(prompts), None, None
        if z0 is not None:
            condition = torch.cat([pose_heatmaps(prompts, *z0.shape[2:]), z0], 1)
            down, middle = self.controlnet(noisy, timestep, tokens, condition, return_dict=False)
        return self.denoiser(
            noisy, timestep, tokens, down_block_additional_residuals=down, mid_block_additional_residual=middle
        ).sample

    def forward(self, pictures: Float[Tensor, "views 3 h w"], prompts: Prompts, grid: tuple[int, int]) -> Features:
        """F_p from the decoder's blocks, and M_i: where its cross-attention looks for each joint."""
        z0 = self.encode(pictures)
        outputs: list[Tensor] = []
        maps: list[Tensor] = []

        def keep_map(attention: nn.Module, inputs: tuple, options: dict[str, Any], _: Tensor) -> None:
            weights = _attention_weights(attention, inputs[0].detach(), options["encoder_hidden_states"].detach())
            per_joint = (weights.unflatten(-1, (-1, len(KEYPOINTS))) * prompts.usable[:, None]).sum(2)
            rows = round((inputs[0].shape[1] * z0.shape[2] / z0.shape[3]) ** 0.5)
            maps.append(to_grid(per_joint * len(KEYPOINTS), rows))

        with ExitStack() as hooks:
            for block in self.denoiser.up_blocks:
                hooks.enter_context(block.register_forward_hook(lambda _, __, output: outputs.append(output)))
                for transformer in getattr(block, "attentions", [])[-1:]:
                    cross = transformer.transformer_blocks[-1].attn2
                    hooks.enter_context(cross.register_forward_hook(keep_map, with_kwargs=True))
            self.denoise(z0, TIMESTEP, prompts, z0)
        values = [F.interpolate(F.group_norm(output, 1), grid, mode="bilinear") for output in outputs]
        attention = torch.stack([F.interpolate(weights, grid, mode="bilinear") for weights in maps]).mean(0)
        return Features(torch.cat(values, 1), attention)


@torch.no_grad()
def _attention_weights(attention: Any, pixels: Tensor, tokens: Tensor) -> Float[Tensor, "views pixels tokens"]:
    query, key = (
        rearrange(values, "b n (h c) -> b h n c", h=attention.heads)
        for values in (attention.to_q(pixels), attention.to_k(tokens))
    )
    return (query @ key.mT * attention.scale).softmax(-1).mean(1)

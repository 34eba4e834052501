"""The three stages that make the generative branch: autoencoder, denoiser, ControlNet."""

import numpy as np
import torch
from diffusers import DDPMScheduler
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.data.samples import Sample
from dgsynergy.training.config import TrainConfig
from dgsynergy.training.mesh_stage import MeshStage, prompts_of
from dgsynergy.training.sheets import to_picture


def _side_by_side(*columns: Tensor) -> list[np.ndarray]:
    return [to_picture((127.5 * (row + 1)).clamp(0, 255).byte()) for row in torch.cat(columns, -1)]


class AutoencoderStage(MeshStage):
    parts = ("generative.autoencoder",)

    def _reconstruct(self, batch: Sample) -> tuple[Tensor, Tensor, Tensor]:
        branch = self.network.generative
        pictures = branch.resized(batch["picture"] / 255)
        posterior = branch.autoencoder.encode(pictures).latent_dist
        divergence = posterior.kl().mean() / posterior.mean[0].numel()
        return pictures, branch.autoencoder.decode(posterior.sample()).sample.float(), divergence

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        pictures, copies, divergence = self._reconstruct(batch)
        return {"reconstruction": F.l1_loss(copies, pictures), "kl": 0.004 * divergence}

    def draw(self, batch: Sample) -> list[np.ndarray]:
        return _side_by_side(*self._reconstruct(batch)[:2])


class DenoiserStage(MeshStage):
    """Noise prediction. The joint prompts stand where Stable Diffusion has text."""

    parts = ("generative.denoiser", "generative.prompt")
    needs: tuple[str, ...] = ("generative.autoencoder",)

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self.schedule = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")

    def _condition(self, z0: Tensor) -> Tensor | None:
        return None

    def _predict(self, batch: Sample, timesteps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        branch = self.network.generative
        z0 = branch.encode(batch["picture"] / 255).float()
        noise = torch.randn_like(z0)
        noisy = self.schedule.add_noise(z0, noise, timesteps)
        prompts = prompts_of(batch)
        return noisy, noise, branch.denoise(noisy, timesteps, prompts, self._condition(z0)).float()

    def losses(self, batch: Sample) -> dict[str, Tensor]:
        timesteps = torch.randint(len(self.schedule), (len(batch["picture"]),), device=self.device)
        _, noise, predicted = self._predict(batch, timesteps)
        return {"noise": F.mse_loss(predicted, noise)}

    def draw(self, batch: Sample) -> list[np.ndarray]:
        branch, timestep = self.network.generative, 400
        noisy, _, predicted = self._predict(batch, torch.full((len(batch["picture"]),), timestep, device=self.device))
        kept = float(self.schedule.alphas_cumprod[timestep])
        cleaned = (noisy - (1 - kept) ** 0.5 * predicted) / kept**0.5
        decoded = (branch.autoencoder.decode(z).sample for z in (noisy, cleaned))
        return _side_by_side(branch.resized(batch["picture"] / 255), *decoded)


class ControlNetStage(DenoiserStage):
    parts = ("generative.controlnet", "generative.prompt")
    needs = ("generative.autoencoder", "generative.denoiser")

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        if not self.inherits("generative.controlnet"):
            self.network.generative.controlnet = self.network.generative.new_controlnet()

    def _condition(self, z0: Tensor) -> Tensor:
        """Given z0 whole, the noise is a subtraction away. Blanking most of it leaves the heatmaps work to do."""
        kept = torch.rand_like(z0[:, :1, ::4, ::4]) < torch.rand_like(z0[:, :1, :1, :1]) ** 2
        return z0 * F.interpolate(kept.float(), z0.shape[2:])

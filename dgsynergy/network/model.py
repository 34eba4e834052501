"""The whole network: a view and K person prompts in, K bodies out."""

from pathlib import Path
from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.errors import SetupError
from dgsynergy.network.camf import CAMF, Concatenation
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.dcfl import DCFL, Dictionary, Projections
from dgsynergy.network.discriminative import DiscriminativeBranch
from dgsynergy.network.features import Features, Tokens
from dgsynergy.network.generative import GenerativeBranch
from dgsynergy.network.head import Evidence, InstanceHead
from dgsynergy.network.keypoints import KeypointHead
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.regressor import Estimate, Regressor
from dgsynergy.network.weights import read_weights


class Output(NamedTuple):
    estimate: Estimate
    evidence: Evidence
    aligned: tuple[Tokens, ...]  # each branch after DCFL, and F_u


class Network(nn.Module):
    """Call `discriminative` first: its features give the keypoints that prompt the rest."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, self.grid = config, config.grid
        self.discriminative = DiscriminativeBranch(config)
        if config.keypoint_blocks:
            self.keypoints = KeypointHead(config, self.discriminative.channels)
        if "generative" in config.branches:
            self.generative = GenerativeBranch(config)
        branches = [getattr(self, name) for name in config.branches]
        if config.fusion == "dcfl":
            explicit, implicit = (Dictionary(b.channels, b.maps, config.width, config.atoms) for b in branches)
            self.dcfl: nn.Module = DCFL(explicit, implicit, config.width)
        else:
            self.dcfl = Projections([branch.channels for branch in branches], config.width)
        if config.fusion == "concat":
            self.camf: nn.Module = Concatenation(config.width, len(branches), self.grid)
        else:
            self.camf = CAMF(config.width, config.fusion_levels, self.grid)
        self.head = InstanceHead(config, self.grid)
        self.regressor = Regressor(config)

    def forward(self, pictures: Float[Tensor, "views 3 h w"], features: Features, prompts: Prompts) -> Output:
        branches = self.dcfl(
            *(
                self.generative(pictures, prompts, self.grid) if name == "generative" else features
                for name in self.config.branches
            )
        )
        fused = self.camf(*branches)
        evidence = self.head(fused, prompts)
        return Output(self.regressor(prompts, evidence), evidence, (*branches, fused))

    def own_tensors(self) -> dict[str, Tensor]:
        """Everything but the frozen models that come from the Hub."""
        hub = ("discriminative.", *(("generative.autoencoder.", "generative.denoiser.") * bool(self.config.diffusion)))
        return {name: t for name, t in self.state_dict().items() if not name.startswith(hub) or "adapter_" in name}


def load_network(path: Path) -> Network:
    config, tensors, _ = read_weights(path)
    network = Network(config)
    if wrong := set(network.own_tensors()) ^ set(tensors):
        parts = ", ".join(sorted({name.split(".")[0] for name in wrong}))
        raise SetupError(f"{path} does not hold a whole network (see: {parts}): use the weights of the `full` stage")
    network.load_state_dict(tensors, strict=False)  # the rest is the Hub's
    return network.eval().requires_grad_(False)

"""The whole network: a view and K person prompts in, K bodies out."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

from dgsynergy.network.camf import CAMF
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.dcfl import DCFL, Dictionary, Tokens
from dgsynergy.network.discriminative import DiscriminativeBranch, Features
from dgsynergy.network.generative import GenerativeBranch
from dgsynergy.network.head import Evidence, InstanceHead
from dgsynergy.network.keypoints import KeypointHead
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.regressor import Estimate, Regressor


class Output(NamedTuple):
    estimate: Estimate
    evidence: Evidence
    aligned: tuple[Tokens, Tokens, Tokens]  # both branches after DCFL, and F_u


class Network(nn.Module):
    """Call `discriminative` first: its features give the keypoints that prompt the rest."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.discriminative = DiscriminativeBranch(config)
        self.keypoints = KeypointHead(config, self.discriminative.channels)
        self.generative = GenerativeBranch(config)
        self.grid = (config.view[0] // self.discriminative.patch, config.view[1] // self.discriminative.patch)
        explicit, implicit = (
            Dictionary(branch.channels, branch.maps, config.width, config.atoms)
            for branch in (self.discriminative, self.generative)
        )
        self.dcfl = DCFL(explicit, implicit, config.width)
        self.camf = CAMF(config.width, config.fusion_levels, self.grid)
        self.head = InstanceHead(config, self.grid)
        self.regressor = Regressor(config)

    def forward(self, pictures: Float[Tensor, "views 3 h w"], features: Features, prompts: Prompts) -> Output:
        seen, imagined = self.dcfl(features, self.generative(pictures, prompts, self.grid))
        fused = self.camf(seen, imagined)
        evidence = self.head(fused, prompts)
        return Output(self.regressor(prompts, evidence), evidence, (seen, imagined, fused))

    def own_tensors(self) -> dict[str, Tensor]:
        """Everything but the backbone, which comes from the Hub."""
        state = self.state_dict()
        return {name: t for name, t in state.items() if not name.startswith("discriminative.") or "adapter_" in name}

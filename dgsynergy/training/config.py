"""What a training run reads from its YAML file and its overrides."""

from dataclasses import asdict, dataclass, field
from os.path import expanduser
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.errors import SetupError
from dgsynergy.network.config import NetworkConfig
from dgsynergy.ranks import this_rank

FORMAT_VERSION = 1


@dataclass
class SourceConfig:
    format: str  # coco, ochuman, 3dpw, bedlam, agora or synthetic
    images: str = (
        "."  # a folder under `data.root`, or for synthetic scenes under `data.cache`; a|b takes the first found
    )
    labels: str = ""
    split: str = ""  # of 3DPW, or of OCHuman's native file
    weight: float = 1.0
    zoom: float = 1.0


@dataclass
class DataConfig:
    root: str = "data"
    cache: str = "${data.root}/cache"  # what `dgsynergy prepare` wrote
    sources: dict[str, SourceConfig] = field(default_factory=dict)
    body: str = ""  # the SMPL-X file of BEDLAM's and AGORA's betas; without it they are not used
    poses: list[str] = field(default_factory=list)  # pose banks, for keypoint-only samples
    masks: dict[str, str] = field(default_factory=dict)  # by source: a folder that `tools/label_masks.py` wrote
    backgrounds: str = ""  # a folder of photos of nobody, which also supply occluders
    held_out_backgrounds: int = 0  # this many of them, first by name, are kept for scoring
    train_scenes: int = 12000
    test_scenes: int = 400
    scans: dict[str, str] = field(default_factory=dict)  # by format: a folder of scans, under `root`
    synthetic_scans: int = 0  # dressed people, beside those
    photos_in_memory: int = 0  # decoded photos that each process keeps
    workers: int = 0


@dataclass
class SatConfig:
    """How the avatar's stages train."""

    views: int = 6  # that the losses see: the front, the back, and others at random
    perceptual: str = "resnet"  # or lpips
    supervisor_weight: float = 0.05  # 0 trains without the supervisor
    cascade: bool = True  # texturing sees the geometry stage's own output, not the true normal maps
    augmentation: str = "animation"  # skinning, or none
    augment_every: int = 2  # one sample in so many is posed anew


@dataclass
class TrainConfig:
    stage: str
    format_version: int = FORMAT_VERSION
    runs: str = "runs"
    output: str = "${runs}/${stage}"
    start_from: list[str] = field(default_factory=list)  # weights files, or `shipped`; later ones win
    fresh: list[str] = field(default_factory=list)  # parts that start from random weights all the same
    network: NetworkConfig = field(default_factory=NetworkConfig)
    avatar: AvatarConfig = field(default_factory=AvatarConfig)
    sat: SatConfig = field(default_factory=SatConfig)
    data: DataConfig = field(default_factory=DataConfig)
    steps: int = 1000
    batch: int = 32
    optimizer: str = "muon"  # or adamw
    learning_rate: float = 1e-3
    rate_factors: dict[str, float] = field(default_factory=dict)  # by part; 0 freezes it
    warmup: int = 30
    decay_share: float = 0.5  # the rate falls to zero over this last share of the steps
    weight_decay: float = 0.02
    lifting_batch: int = 128  # keypoint-only samples that join each step of the `full` stage
    align_weight: float = 0.05  # the paper's lambda
    prior_weight: float = 0.0  # holds people without pose labels near what the starting regressor makes of their labels
    prior_reads_depth: bool = False  # and of the depths that the network reads from their picture
    checkpoint_every: int = 100
    seed: int = 0
    accelerator: str = "auto"
    devices: int = 1  # processes on each node, one per GPU or CPU core; all of them share each batch
    nodes: int = 1
    precision: str = ""  # Lightning's: bf16-mixed, 16-mixed or 32-true. By default bfloat16 where the hardware has it
    gradient_checkpointing: bool = False  # less memory, for a third more time
    compile: bool = False  # faster, but needs a C++ compiler

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    @property
    def log_every(self) -> int:
        return min(5, self.steps)

    @property
    def recipe(self) -> dict:
        """What must stay the same when a run resumes."""
        names = ("stage", "network", "optimizer", "learning_rate", "rate_factors", "weight_decay", "avatar", "sat")
        whole = asdict(self)
        return {name: whole[name] for name in names} | {"data.sources": whole["data"]["sources"]}

    def starting_weights(self, shipped: str) -> list[Path]:
        return [Path(shipped if name == "shipped" else name).expanduser() for name in self.start_from]

    def seed_at(self, step: int, rank: int) -> int:
        return (self.seed * 1_000_003 + step) * self.processes + rank


def read_config(path: Path, overrides: list[str]) -> TrainConfig:
    """A file's `extends` key names another, beside it, that supplies its defaults."""
    schema = OmegaConf.structured(TrainConfig)
    for frozen in (schema.network, schema.avatar):
        OmegaConf.set_readonly(frozen, False)
    try:
        merged = OmegaConf.merge(schema, *_layers(path), OmegaConf.from_dotlist(overrides))
        config = cast(TrainConfig, OmegaConf.to_object(merged))
    except (OSError, OmegaConfBaseException, YAMLError) as error:
        raise SetupError(f"{path}: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise SetupError(f"{path}: its `extends` leads back to itself") from error
    for owner, names in ((config, ("runs", "output")), (config.data, ("root", "cache", "body"))):
        vars(owner).update({name: expanduser(getattr(owner, name)) for name in names})  # noqa: PTH111
    if (rank := this_rank()).of > 1:  # torchrun has already decided
        config.devices, config.nodes = rank.on_node, rank.of // rank.on_node
    if config.accelerator not in ("auto", "cpu", "gpu", "cuda") or config.data.workers < 0:
        raise SetupError(f"{path}: accelerator is auto, cpu or cuda, and data.workers cannot be negative")
    if config.format_version > FORMAT_VERSION:
        raise SetupError(f"{path} was written for a newer dgsynergy: upgrade the package")
    if (
        min(config.steps, config.devices, config.nodes, config.warmup, config.checkpoint_every) < 1
        or config.batch < config.processes
    ):
        raise SetupError(
            f"{path}: steps, devices, nodes, warmup and checkpoint_every must be positive, "
            "and batch at least devices x nodes"
        )
    if config.optimizer not in ("muon", "adamw") or config.precision not in ("", "bf16-mixed", "16-mixed", "32-true"):
        raise SetupError(f"{path}: optimizer is muon or adamw, and precision is bf16-mixed, 16-mixed or 32-true")
    sat = config.sat
    if sat.perceptual not in ("resnet", "lpips") or sat.augmentation not in ("animation", "skinning", "none"):
        raise SetupError(f"{path}: sat.perceptual is resnet or lpips, and sat.augmentation animation, skinning or none")
    if min(sat.views, sat.augment_every) < 2:
        raise SetupError(f"{path}: sat.views and sat.augment_every must be 2 or more")
    return config


def _layers(path: Path) -> list:
    with path.open("rb") as file:  # YAML reads the encoding from the bytes
        layer = cast(DictConfig, OmegaConf.merge({}, OmegaConf.load(file)))
    parent = layer.pop("extends", None)
    return [*(_layers(path.parent / parent) if parent else []), layer]

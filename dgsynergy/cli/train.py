"""`dgsynergy train` and `dgsynergy prepare`."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy.errors import SetupError

if TYPE_CHECKING:
    from dgsynergy.training.config import TrainConfig


def register(commands: Any) -> None:
    train = commands.add_parser("train", help="run or resume one training stage")
    train.set_defaults(run=_train)
    prepare = commands.add_parser("prepare", help="build the caches that training reads")
    prepare.add_argument("step", choices=["all", "motion", "fits", "scenes"])
    prepare.set_defaults(run=_prepare)
    for parser in (train, prepare):
        parser.add_argument("config", type=Path, help="a YAML file, such as those in configs/")
        parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as data.root=FOLDER")


def require_training_extra() -> None:
    if not all(find_spec(name) for name in ("lightning", "pygltflib")):
        raise SetupError('this command needs the training extra: in the repository, run pip install ".[train]"')


def _config(options: argparse.Namespace) -> "TrainConfig":
    require_training_extra()
    from dgsynergy.training.config import read_config

    return read_config(options.config, options.overrides)


def _train(options: argparse.Namespace) -> bool:
    config = _config(options)
    from dgsynergy.training.run import train

    print(f"weights: {train(config)}")
    return True


def _prepare(options: argparse.Namespace) -> bool:
    config = _config(options)
    from dgsynergy.training.prepare import STEPS

    for name, step in STEPS.items():
        if options.step in (name, "all"):
            step(config)
    return True

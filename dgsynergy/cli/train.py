"""`dgsynergy train`, `dgsynergy prepare` and `dgsynergy data show`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy.cli.options import count, require_extra

if TYPE_CHECKING:
    from dgsynergy.training.config import TrainConfig


def register(commands: Any) -> None:
    train = commands.add_parser("train", help="fine-tune, or run or resume one training stage")
    train.set_defaults(run=_train)
    prepare = commands.add_parser("prepare", help="build the caches that training from scratch reads")
    prepare.add_argument("step", choices=["all", "motion", "fits", "scenes", "scans"])
    prepare.set_defaults(run=_prepare)
    data = commands.add_parser("data", help="draw a sheet of a config's samples with their labels")
    data.add_argument("action", choices=["show"])
    data.add_argument(
        "-o", "--output", type=Path, metavar="PNG", help="default: data.png in the config's output folder"
    )
    data.add_argument("--count", type=count, default=24, help="samples (default %(default)s)")
    data.set_defaults(run=_show)
    for parser in (train, prepare, data):
        parser.add_argument("config", type=Path, help="a YAML file, such as those in configs/")
        parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as data.root=FOLDER")


def _config(options: argparse.Namespace) -> "TrainConfig":
    require_extra("train", "lightning", "pygltflib")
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
        if options.step == name or (options.step == "all" and name != "scans"):  # those have a config of their own
            step(config)
    return True


def _show(options: argparse.Namespace) -> bool:
    config = _config(options)
    from dgsynergy.render.sheets import write_sheet
    from dgsynergy.training.sheets import labelled
    from dgsynergy.training.sources import view_samples

    samples, path = view_samples(config), options.output or Path(config.output) / "data.png"
    write_sheet(path, [labelled(samples[k]) for k in range(options.count)], 4)
    print(f"samples: {path}")
    return True

"""`dgsynergy eval`."""

import argparse
import json
from pathlib import Path
from typing import Any

import dgsynergy
from dgsynergy.cli.infer import add_model_options
from dgsynergy.cli.train import require_training_extra


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="score weights on synthetic scenes with known 3D truth")
    parser.add_argument("scenes", type=Path, help="the `test` folder that `dgsynergy prepare` wrote")
    parser.add_argument("--limit", type=int, help="score only this many scenes")
    add_model_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> bool:
    require_training_extra()
    from dgsynergy.data.synthetic import read_synthetic
    from dgsynergy.training.evaluation import evaluate

    photos = read_synthetic(options.scenes)[: options.limit]
    model = dgsynergy.load(options.weights, device=options.device, refine=options.refine)
    print(json.dumps(evaluate(model, photos), indent=2))
    return True

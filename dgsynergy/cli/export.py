"""`dgsynergy export`."""

import argparse
from pathlib import Path
from typing import Any

from dgsynergy import SHIPPED_WEIGHTS
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write


def register(commands: Any) -> None:
    parser = commands.add_parser("export", help="write the network as ONNX")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("dgsynergy.onnx"), metavar="FILE", help="default %(default)s"
    )
    parser.add_argument("--weights", type=Path, default=Path(SHIPPED_WEIGHTS), metavar="FILE")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> bool:
    if options.output.suffix.lower() != ".onnx":
        raise SetupError(f"the output must be an .onnx file, not {options.output}")
    from dgsynergy.runtime.export import one_person_graph

    with atomic_write(options.output) as file:
        file.write(one_person_graph(options.weights))
    print(f"network: {options.output}")
    return True

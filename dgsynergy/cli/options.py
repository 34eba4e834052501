"""What several subcommands share."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import dgsynergy
from dgsynergy.errors import SetupError

if TYPE_CHECKING:
    from dgsynergy.recovery.model import Model


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", type=Path, metavar="FILE", help="a weights.safetensors (default: the shipped one)")
    parser.add_argument("--body", type=Path, metavar="FILE", help="an SMPL-X .npz model (default: the open body)")
    parser.add_argument(
        "--keypoints", metavar="SOURCE", help="vitpose, mmpose, rtmlib, COCO results or an OpenPose folder"
    )
    parser.add_argument("--device", help="cpu or cuda (default: cuda where there is one)")
    parser.add_argument("--no-refine", dest="refine", action="store_false", help="keep the network's own answer")
    parser.add_argument("--no-fast", dest="fast", action="store_false", help="run PyTorch in float32")


def load_model(options: argparse.Namespace) -> "Model":
    return dgsynergy.load(
        **{name: getattr(options, name) for name in ("weights", "body", "keypoints", "device", "refine", "fast")}
    )


def words(text: str) -> list[str]:
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot make the output folder {path}: {error.strerror}") from error


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SetupError(f'this command needs the {extra} extra: in the repository, run pip install ".[{extra}]"')

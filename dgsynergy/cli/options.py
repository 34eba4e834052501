"""What several subcommands share."""

import argparse
import math
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import dgsynergy
from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import overwritten

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float

    from dgsynergy.io.images import Photo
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


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    camera = parser.add_mutually_exclusive_group()
    camera.add_argument("--vertical-fov", type=_angle, metavar="DEGREES", help="over the upright picture's height")
    camera.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="in pixels")


def _angle(text: str) -> float:
    if not 1 <= float(text) <= 170:
        raise argparse.ArgumentTypeError("must be from 1 to 170 degrees")
    return math.radians(float(text))


def check_camera(options: argparse.Namespace) -> None:
    values = options.intrinsics
    if values and not (min(values[:2]) >= 1 and all(abs(value) < 1e6 for value in values)):
        raise SetupError("--intrinsics must be finite pixels, with FX and FY positive")


def chosen_intrinsics(options: argparse.Namespace, photo: "Photo") -> 'Float[np.ndarray, "3 3"]':
    import numpy as np

    from dgsynergy.camera import pinhole

    height, width = photo.size
    if options.vertical_fov:
        return pinhole(height / 2 / math.tan(options.vertical_fov / 2), width, height)
    if options.intrinsics:
        fx, fy, cx, cy = options.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return photo.intrinsics


def spare_inputs(options: argparse.Namespace, inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """The model options' files count as inputs too."""
    if clash := overwritten(outputs, (*inputs, options.body, options.weights, options.keypoints)):
        raise SetupError(f"a result would overwrite the input {clash}: choose another output folder")


def formats(text: str, known: Collection[str]) -> list[str]:
    if not words(text) or set(words(text)) - set(known):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}, not {text!r}")
    return [name for name in known if name in words(text)]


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

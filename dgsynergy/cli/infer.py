"""`dgsynergy infer`: files and folder trees in, a mirrored tree of results out."""

import argparse
import math
from pathlib import Path
from typing import Any

from dgsynergy.cli.options import add_model_options, words
from dgsynergy.io.folders import OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX

# Each format's suffix for a photo and for a video.
FORMATS = {
    "npz": (".npz", ".npz"),
    "overlay": (OVERLAY_SUFFIX, VIDEO_OVERLAY_SUFFIX),
    "glb": (".glb", ".glb"),
    "bvh": (".bvh", ".bvh"),
    "amass": (".amass.npz", ".amass.npz"),
    "json": (".json", ".json"),
    "obj": (".obj", None),
    "ply": (".ply", None),
}


def register(commands: Any) -> None:
    parser = commands.add_parser("infer", help="recover the people in photos and videos")
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="pictures, videos, or folders of them")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="folder for the results")
    parser.add_argument(
        "--save", type=_formats, default="npz,overlay", help=f"of {','.join(FORMATS)} (default %(default)s)"
    )
    parser.add_argument(
        "--frames", type=_rate, metavar="FPS", help="each input folder is one video's frames, at this rate"
    )
    parser.add_argument("--no-smooth", dest="smooth", action="store_false", help="keep each video frame's own answer")
    parser.add_argument("--redo", action="store_true", help="also redo the inputs whose results are up to date")
    add_model_options(parser)
    camera = parser.add_mutually_exclusive_group()
    camera.add_argument("--vertical-fov", type=_angle, metavar="DEGREES", help="over the upright picture's height")
    camera.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="in pixels")
    parser.set_defaults(run=run)


def _formats(text: str) -> list[tuple[str, str | None]]:
    if not words(text) or set(words(text)) - set(FORMATS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(FORMATS)}, not {text!r}")
    return [suffixes for name, suffixes in FORMATS.items() if name in words(text)]


def _angle(text: str) -> float:
    if not 1 <= float(text) <= 170:
        raise argparse.ArgumentTypeError("must be from 1 to 170 degrees")
    return math.radians(float(text))


def _rate(text: str) -> float:
    if not 0 < float(text) <= 1000:
        raise argparse.ArgumentTypeError("must be above 0 and at most 1000")
    return float(text)


def run(options: argparse.Namespace) -> bool:
    from dgsynergy.cli.job import Job

    return Job(options).run()

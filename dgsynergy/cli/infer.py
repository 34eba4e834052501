"""`dgsynergy infer`: files and folder trees in, a mirrored tree of results out."""

import argparse
from pathlib import Path
from typing import Any

from dgsynergy.cli.options import add_camera_options, add_model_options, formats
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
    add_camera_options(parser)
    parser.set_defaults(run=run)


def _formats(text: str) -> list[tuple[str, str | None]]:
    return [FORMATS[name] for name in formats(text, FORMATS)]


def _rate(text: str) -> float:
    if not 0 < float(text) <= 1000:
        raise argparse.ArgumentTypeError("must be above 0 and at most 1000")
    return float(text)


def run(options: argparse.Namespace) -> bool:
    from dgsynergy.cli.job import Job

    return Job(options).run()

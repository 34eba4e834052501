"""`dgsynergy infer`: files and folder trees in, a mirrored tree of results out."""

import argparse
import math
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dgsynergy
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.folders import OVERLAY_SUFFIX, mirror

if TYPE_CHECKING:
    from dgsynergy.io.images import Photo

SUFFIXES = {"npz": ".npz", "obj": ".obj", "overlay": OVERLAY_SUFFIX}


def register(commands: Any) -> None:
    parser = commands.add_parser("infer", help="recover the people in photos")
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="pictures, or folders of them")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="folder for the results")
    parser.add_argument("--save", type=_formats, default="npz,overlay", help="of npz,obj,overlay (default %(default)s)")
    parser.add_argument("--body", type=Path, metavar="FILE", help="an SMPL-X .npz model (default: the open body)")
    add_model_options(parser)
    camera = parser.add_mutually_exclusive_group()
    camera.add_argument("--vertical-fov", type=_angle, metavar="DEGREES", help="over the upright picture's height")
    camera.add_argument("--intrinsics", type=float, nargs=4, metavar=("FX", "FY", "CX", "CY"), help="in pixels")
    parser.set_defaults(run=run)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", type=Path, metavar="FILE", help="a weights.safetensors (default: the shipped one)")
    parser.add_argument("--device", help="cpu or cuda (default: cuda where there is one)")
    parser.add_argument("--no-refine", dest="refine", action="store_false", help="keep the network's own answer")


def _formats(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if not names or set(names) - set(SUFFIXES):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(SUFFIXES)}, not {text!r}")
    return [SUFFIXES[name] for name in dict.fromkeys(names)]


def _angle(text: str) -> float:
    if not 1 <= float(text) <= 170:
        raise argparse.ArgumentTypeError("must be from 1 to 170 degrees")
    return math.radians(float(text))


def _plan(options: argparse.Namespace) -> dict[Path, list[Path]]:
    """Each picture's result files. Every mistake in the call surfaces here, before a model loads."""
    places = mirror(options.inputs, options.output)
    if not places or not any(path.exists() for path in options.inputs):
        raise SetupError(f"no pictures at {', '.join(map(str, options.inputs))}")
    plan = {source: [Path(f"{place}{suffix}") for suffix in options.save] for source, place in places.items()}
    read = {path.resolve() for path in (*plan, options.body, options.weights) if path}
    if clash := next((path for paths in plan.values() for path in paths if path.resolve() in read), None):
        raise SetupError(f"a result would overwrite the input {clash}: choose another output folder")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot make the output folder {options.output}: {error.strerror}") from error
    return plan


def _camera(photo: "Photo", options: argparse.Namespace) -> "Photo":
    from dgsynergy.camera import pinhole

    height, width = photo.pixels.shape[:2]
    if options.vertical_fov:
        return photo._replace(intrinsics=pinhole(height / 2 / math.tan(options.vertical_fov / 2), width, height))
    return photo if options.intrinsics is None else photo._replace(intrinsics=options.intrinsics)


def run(options: argparse.Namespace) -> bool:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from dgsynergy.io.images import read_photo
    from dgsynergy.recovery.arguments import checked_intrinsics

    if options.intrinsics:
        fx, fy, cx, cy = options.intrinsics
        try:
            options.intrinsics = checked_intrinsics([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        except ValueError as error:
            raise SetupError(str(error)) from error
    plan = _plan(options)
    model = dgsynergy.load(options.weights, body=options.body, device=options.device, refine=options.refine)

    console = Console(stderr=True, soft_wrap=True)
    progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)
    progress.disable = not console.is_terminal
    task = progress.add_task("Recovering", total=len(plan))
    pending: deque[tuple[Path, Photo]] = deque()
    done = people = 0

    def readable() -> Iterator["Photo"]:
        for source in plan:
            try:
                pending.append((source, _camera(read_photo(source), options)))
                yield pending[-1][1]
            except ImageError as error:
                print(f"dgsynergy: {error}", file=sys.stderr)
                progress.advance(task)

    with progress:
        for scene in model.stream(readable()):
            source, photo = pending.popleft()
            try:
                for path in plan[source]:
                    replace(scene, photo=photo.pixels).save(path)  # spares the overlay a second decoding
                done, people = done + 1, people + len(scene)
            except OSError as error:
                print(f"dgsynergy: {source}: cannot write {path}: {error.strerror or error}", file=sys.stderr)
            progress.advance(task)
    print(f"photos: {done}, people: {people}, failed: {len(plan) - done}; results are in {options.output}")
    return done == len(plan)

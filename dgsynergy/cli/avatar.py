"""`dgsynergy avatar`: one photo in, one person's avatar out."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsynergy.cli.options import (
    add_camera_options,
    add_model_options,
    check_camera,
    chosen_intrinsics,
    formats,
    load_model,
    make_folder,
    spare_inputs,
)
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.folders import AVATAR_SUFFIXES, avatar_name, is_video

if TYPE_CHECKING:
    from dgsynergy.result import Result


def register(commands: Any) -> None:
    parser = commands.add_parser("avatar", help="make a clothed, textured, rigged avatar from one photo")
    parser.add_argument("photo", type=Path, metavar="PHOTO")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="folder for the results")
    parser.add_argument(
        "--person", type=int, metavar="N", help="their row in infer's result, from 0 (default: the largest)"
    )
    parser.add_argument("--mask", type=Path, metavar="FILE", help="a picture of the photo's size, white on the person")
    parser.add_argument("--motion", type=Path, metavar="RESULT.npz", help="a result of infer for the GLB to play")
    parser.add_argument("--motion-person", type=int, metavar="ID", help="whose motion (default: the longest track)")
    parser.add_argument(
        "--save",
        type=lambda text: formats(text, AVATAR_SUFFIXES),
        default=",".join(AVATAR_SUFFIXES),
        help="of ply (splats), glb (rigged mesh) and mp4 (turntable); default %(default)s",
    )
    parser.add_argument("--avatar-weights", type=Path, metavar="FILE", help="default: the shipped ones")
    add_model_options(parser)
    add_camera_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> bool:
    files, motion = _plan(options), _motion(options)
    from dgsynergy.io.images import read_photo

    try:
        intrinsics = chosen_intrinsics(options, read_photo(options.photo))
        avatar = load_model(options).avatar(
            options.photo,
            person=options.person,
            mask=options.mask,
            weights=options.avatar_weights,
            intrinsics=intrinsics,
        )
    except ImageError as error:
        print(f"dgsynergy: {error}", file=sys.stderr)
        return False
    make_folder(options.output)
    for kind, path in files.items():
        print(f"{kind}: {avatar.save(path, motion=motion if kind == 'glb' else None)}", flush=True)
    return True


def _plan(options: argparse.Namespace) -> dict[str, Path]:
    """Each format's file. Mistakes in the call surface here, before a model loads."""
    check_camera(options)
    if options.photo.is_dir() or is_video(options.photo):
        raise SetupError(f"an avatar is made from one photo, not from a folder or a video: {options.photo}")
    inputs = [path for path in (options.photo, options.mask, options.motion, options.avatar_weights) if path]
    if missing := next((path for path in inputs if not path.is_file()), None):
        raise SetupError(f"no file at {missing}")
    if options.person is not None and options.person < 0:
        raise SetupError("--person must be 0 or more")
    if options.motion_person is not None and not options.motion:
        raise SetupError("--motion-person needs --motion")
    if options.motion and "glb" not in options.save:
        raise SetupError("only the GLB can hold a motion: add glb to --save")
    # The folder is made only once there is an avatar to put in it.
    nearest = next(path for path in (options.output, *options.output.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise SetupError(f"cannot make the output folder {options.output}: {nearest} is a file")
    files = {kind: options.output / avatar_name(options.photo.name, options.person, kind) for kind in options.save}
    spare_inputs(options, inputs, files.values())
    return files


def _motion(options: argparse.Namespace) -> "Result | None":
    if not options.motion:
        return None
    from dgsynergy.avatar.motion import load_result, one_person

    try:
        return one_person(load_result(options.motion), options.motion_person)
    except ValueError as error:
        raise SetupError(f"--motion: {error}") from error

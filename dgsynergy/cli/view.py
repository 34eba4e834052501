"""`dgsynergy view`."""

import argparse
import webbrowser
from pathlib import Path
from typing import Any

from dgsynergy.cli.options import add_model_options, load_model
from dgsynergy.errors import SetupError


def register(commands: Any) -> None:
    parser = commands.add_parser("view", help="look at photos, videos and results in 3D, in a browser")
    parser.add_argument("input", nargs="?", type=Path, metavar="INPUT", help="a photo, a video or an .npz result")
    parser.add_argument("--port", type=int, default=8080, help="default %(default)s, or the next free one")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
    add_model_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> bool:
    if options.input and not options.input.is_file():
        raise SetupError(f"no file at {options.input}")
    if not 0 <= options.port < 65536:
        raise SetupError("--port must be from 0 to 65535")
    from dgsynergy.viewer.server import Viewer

    try:
        viewer = Viewer(load_model(options), options.input, options.port)
    except ValueError as error:
        raise SetupError(str(error)) from error
    print(f"Open {viewer.address} and press Ctrl+C here to stop.", flush=True)
    if options.browser:
        webbrowser.open(viewer.address)
    viewer.sleep_forever()
    return True

"""The `dgsynergy` command. Heavy imports wait until a subcommand runs."""

import argparse
import atexit
import gc
import sys

from dgsynergy.cli import avatar, evaluate, export, infer, train, view
from dgsynergy.errors import SetupError

SOME_FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def script(argv: list[str] | None = None) -> int:
    """`main` as a process of its own. Imports make many objects, which the collector need not revisit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    return main(argv)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dgsynergy", description="A 3D body for every person in a photo or video.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (infer, avatar, view, train, evaluate, export):
        module.register(commands)
    options, rest = parser.parse_known_args(argv)
    if "overrides" in options and not any(word.startswith("-") for word in rest):
        options.overrides += rest  # argparse loses those that follow an option
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        return 0 if options.run(options) else SOME_FAILED
    except SetupError as error:
        print(f"dgsynergy: {error}", file=sys.stderr)
        return WRONG_CALL
    except OSError as error:
        print(f"dgsynergy: {error}", file=sys.stderr)
        return SOME_FAILED
    except KeyboardInterrupt:
        return INTERRUPTED

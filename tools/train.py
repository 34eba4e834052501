"""`dgsynergy train` as a script."""

import sys

from dgsynergy.cli import script

if __name__ == "__main__":
    sys.exit(script(["train", *sys.argv[1:]]))

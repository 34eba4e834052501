"""`dgsynergy eval` as a script."""

import sys

from dgsynergy.cli import script

if __name__ == "__main__":
    sys.exit(script(["eval", *sys.argv[1:]]))

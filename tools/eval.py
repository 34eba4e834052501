"""`dgsynergy eval` as a script."""

import sys

from dgsynergy.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))

"""`dgsynergy infer` as a script."""

import sys

from dgsynergy.cli import script

if __name__ == "__main__":
    sys.exit(script(["infer", *sys.argv[1:]]))

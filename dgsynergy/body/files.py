"""Where body model files are looked for."""

import os
from pathlib import Path

from dgsynergy import OPEN_BODY


def default_body() -> Path:
    """The file that DGSYNERGY_BODY names, or else ~/.dgsynergy/SMPLX_NEUTRAL.npz if it exists, or the open body."""
    if named := os.environ.get("DGSYNERGY_BODY"):
        return Path(named).expanduser()
    installed = Path("~/.dgsynergy/SMPLX_NEUTRAL.npz").expanduser()
    return installed if installed.is_file() else Path(OPEN_BODY)

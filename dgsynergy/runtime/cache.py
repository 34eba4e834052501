"""Exported graphs on disk, named by everything that they depend on."""

import logging
import os
import platform
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch
from platformdirs import user_cache_path

from dgsynergy.errors import SetupError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.digest import PACKAGE, digest

CALIBRATION = PACKAGE / "assets" / "calibration.jpg"  # three pictures that set the 8-bit ranges
SETUP_FAILED = 2
KEPT = 12  # entries; those used longest ago make room

log = logging.getLogger("dgsynergy")


def products_can_overflow() -> bool:
    """Without VNNI, x86 sums pairs of 8-bit products in 16 bits, so weights must keep to 7."""
    return platform.machine().lower() in ("x86_64", "amd64") and not torch.cpu._is_vnni_supported()


def cached_graphs(weights: Path | None, backbone: str = "") -> dict[str, bytes]:
    """The network's graphs by name, or without weights the detector's. A bad entry is built again."""
    files = [CALIBRATION, *(PACKAGE / "runtime" / name for name in ("equalise.py", "export.py", "modules.py"))]
    if weights is not None:
        files += [PACKAGE / "tensors.py", PACKAGE / "body" / "joints.py"]
        files += [weights, *sorted((PACKAGE / "network").glob("*.py")), *sorted(Path(backbone).glob("*.safetensors"))]
    key = digest(*files, version("onnxruntime"), platform.machine(), products_can_overflow())
    entry = Path(os.environ.get("DGSYNERGY_CACHE") or user_cache_path("dgsynergy")) / f"graphs-{key}.zip"
    with (
        suppress(OSError, KeyError, EOFError, zipfile.BadZipFile),
        zipfile.ZipFile(entry) as archive,
    ):  # reading checks each CRC
        graphs = {name: archive.read(name) for name in (("look", "answer") if weights else ("detect",))}
        with suppress(OSError):
            os.utime(entry)
        return graphs

    graphs = _build(weights)
    try:
        with atomic_write(entry) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in graphs.items():
                archive.writestr(name, content)
        for old in sorted(entry.parent.glob("graphs-*.zip"), key=os.path.getmtime)[:-KEPT]:
            old.unlink()
    except OSError as error:
        log.warning(
            "cannot cache in %s (%s): set DGSYNERGY_CACHE, or every start is slow", entry.parent, error.strerror
        )
    return graphs


def _build(weights: Path | None) -> dict[str, bytes]:
    """In another process, which takes the exporter's memory and imports with it when it ends."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"dgsynergy: preparing the {'network' if weights else 'detector'} for this CPU, once", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", "dgsynergy.runtime.export", folder, *([str(weights)] if weights else [])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [*sys.path, str(PACKAGE.parent)]))}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        if result.returncode == SETUP_FAILED:
            raise SetupError(result.stderr.splitlines()[-1])
        if result.returncode:
            raise SetupError(
                "cannot export the networks to ONNX; load(fast=False) or --no-fast runs them in PyTorch"
            ) from RuntimeError(result.stderr)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

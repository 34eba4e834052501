"""Files that appear whole or not at all, and never in place of an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _identity(path: Path) -> tuple[int, int] | Path:
    """Names cannot tell: on macOS and Windows, a.JPG is a.jpg."""
    try:
        status = path.stat()
    except OSError:  # missing, or a name that fails later and alone
        return path.resolve()
    return status.st_dev, status.st_ino


def overwritten(outputs: Iterable[Path], inputs: Iterable[str | os.PathLike | None]) -> Path | None:
    """The first output that is one of the inputs."""
    read = {_identity(Path(path)) for path in inputs if path}
    return next((path for path in outputs if _identity(path) in read), None)

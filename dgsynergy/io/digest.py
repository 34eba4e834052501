"""Names for things by their content."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


def digest(*parts: object) -> str:
    """A path stands for its file's bytes, and anything else for its text."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        else:
            whole.update(hashlib.sha256(repr(part).encode()).digest())
    return whole.hexdigest()[:32]

"""Which inputs an output folder already answers, so that a second run can skip them."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

NAME = ".dgsynergy-journal"
FORMAT_VERSION = 1


def _state(path: Path) -> list[int] | None:
    with suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns]
    return None


class Journal:
    """A line of JSON per finished input. Several processes can append to it, and a torn line costs only a redo."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, dict] = {}
        self.files: dict[str, dict] = defaultdict(dict)  # by place: all that any run wrote, and their states
        with suppress(FileNotFoundError, NotADirectoryError), (folder / NAME).open("rb") as file:
            for line in file:
                with suppress(ValueError, KeyError, TypeError):
                    if (entry := json.loads(line))["format_version"] == FORMAT_VERSION:
                        self.entries[entry["place"]] = entry
                        self.files[entry["place"]] |= entry["files"]

    def wrote(self, path: Path) -> bool:
        """Whether `path` is an overlay of ours, untouched."""
        name = Path(os.path.relpath(path, self.folder)).as_posix() if path.drive == self.folder.drive else ""
        return self.files.get(name.rpartition(".overlay.")[0], {}).get(name, "absent") == _state(path)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def people_if_done(self, place: Path, key: str) -> int | None:
        """None unless the same work was done, and its files are as it left them."""
        entry = self.entries.get(self._name(place))
        if entry is None or entry["key"] != key:
            return None
        return (
            entry["people"]
            if all(_state(self.folder / name) == state for name, state in entry["files"].items())
            else None
        )

    def record(self, place: Path, key: str, files: list[Path], people: int, per_person: tuple[str, ...]) -> None:
        """Our own untouched files with a `per_person` suffix go if their person is no longer found."""
        states = {self._name(path): _state(path) for path in files}
        for name, state in self.files[self._name(place)].items():
            old = place.parent / Path(name).name
            same_kind = old.name.startswith(place.name) and old.name.endswith(per_person)
            if same_kind and name not in states and _state(old) == state:
                old.unlink()
        entry = {
            "format_version": FORMAT_VERSION,
            "place": self._name(place),
            "key": key,
            "files": states,
            "people": people,
        }
        with (self.folder / NAME).open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps(entry)}".encode())

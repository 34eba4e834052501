"""One run of `dgsynergy infer`: what is left to do, and doing it."""

import argparse
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dgsynergy import OPEN_BODY, SHIPPED_WEIGHTS
from dgsynergy.body.files import default_body
from dgsynergy.cli.options import check_camera, chosen_intrinsics, load_model, make_folder, spare_inputs
from dgsynergy.errors import ImageError, SetupError
from dgsynergy.io.digest import PACKAGE, digest
from dgsynergy.io.folders import frames_under, is_video, mirror
from dgsynergy.io.images import Photo, read_photo
from dgsynergy.io.journal import Journal
from dgsynergy.ranks import this_rank

if TYPE_CHECKING:
    from dgsynergy import Model, Scene, Tracks

_PER_PERSON = (".bvh", ".amass.npz")


class _Task(NamedTuple):
    source: Path
    place: Path  # results are this, plus a suffix
    video: bool
    suffixes: list[str]


def _plan(options: argparse.Namespace, journal: Journal) -> list[_Task]:
    """Every mistake in the call surfaces here, before a model loads."""
    inputs = [path for path in options.inputs if not journal.wrote(path)] or options.inputs  # as in a second `*.jpg`
    places = mirror(inputs, options.output, folders_are_videos=options.frames is not None)
    if not places or not any(path.exists() for path in options.inputs):
        raise SetupError(f"no pictures or videos at {', '.join(map(str, options.inputs))}")
    tasks = []
    for source, place in places.items():
        video = source.is_dir() or is_video(source)
        tasks.append(_Task(source, place, video, [suffix for pair in options.save if (suffix := pair[video])]))
    if any(len(task.suffixes) < len(options.save) for task in tasks):
        print("dgsynergy: obj and ply hold one frame, so videos get none; glb is animated", file=sys.stderr)
    if not (tasks := [task for task in tasks if task.suffixes]):
        raise SetupError("there is nothing to write")
    spare_inputs(options, places, (Path(f"{task.place}{suffix}") for task in tasks for suffix in task.suffixes))
    make_folder(options.output)
    return tasks


def _settings(options: argparse.Namespace) -> str:
    """A name for everything but the input that a result depends on."""
    models = [options.weights or Path(SHIPPED_WEIGHTS), options.body or default_body(), *sorted(PACKAGE.rglob("*.py"))]
    if options.keypoints:
        source = Path(
            options.keypoints.partition(":")[2] if not Path(options.keypoints).exists() else options.keypoints
        )
        models += sorted(source.rglob("*")) if source.name and source.is_dir() else [source]
    rest = {
        name: value
        for name, value in vars(options).items()
        if name not in ("inputs", "output", "redo", "run", "weights", "body")
    }
    return digest(*(path if path.is_file() else str(path) for path in models), models[1].name, rest)


class Job:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        check_camera(options)
        self.journal, self.settings, self.counts = Journal(options.output), _settings(options), Counter[str]()
        self.tasks = this_rank().share(_plan(options, self.journal))
        console = Console(stderr=True, soft_wrap=True)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        self.progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.bar = self.progress.add_task("Recovering", total=len(self.tasks))

    def run(self) -> bool:
        with self.progress:
            left = [(task, key) for task in self.tasks if (key := self._key_if_undone(task))]
            if left:
                model = load_model(self.options)
                if model.body.path.samefile(OPEN_BODY) and any(".amass.npz" in task.suffixes for task, _ in left):
                    print(
                        "dgsynergy: AMASS files get the mean shape; pass --body SMPLX_NEUTRAL.npz for betas",
                        file=sys.stderr,
                    )
                self._photos(model, [pair for pair in left if not pair[0].video])
                for task, key in (pair for pair in left if pair[0].video):
                    self._video(model, task, key)
        counts = self.counts
        videos = f"videos: {counts['videos']}, " if any(task.video for task in self.tasks) else ""
        skipped = f" ({counts['skipped']} already done)" if counts["skipped"] else ""
        print(
            f"{videos}photos: {counts['photos']}, people: {counts['people']}, failed: {counts['failed']}{skipped}; "
            f"results are in {self.options.output}"
        )
        return not counts["failed"]

    def _finished(self, **counts: int) -> None:
        self.counts.update(counts)
        self.progress.advance(self.bar)

    @contextmanager
    def _reporting(self, task: _Task) -> Iterator[None]:
        """One input's failure does not end the run."""
        try:
            yield
        except (ImageError, OSError) as error:
            cause = f"{task.source}: {error.strerror or error}" if isinstance(error, OSError) else error
            print(f"dgsynergy: {cause}", file=sys.stderr)
            self._finished(failed=1)

    def _key_if_undone(self, task: _Task) -> str | None:
        with self._reporting(task):
            key = digest(self.settings, *(frames_under(task.source) if task.source.is_dir() else [task.source]))
            people = None if self.options.redo else self.journal.people_if_done(task.place, key)
            if people is None:
                self._spare_sidecar(task)
                return key
            self._finished(skipped=1, people=people, videos=int(task.video), photos=int(not task.video))
        return None

    def _spare_sidecar(self, task: _Task) -> None:
        """Photo libraries keep their own notes in `a.jpg.json`."""
        path = Path(f"{task.place}.json")
        if ".json" in task.suffixes and path.is_file():
            with path.open("rb") as file:
                if not file.read(12).startswith((b'[{"image_id"', b"[]")):
                    raise FileExistsError(f"{path} is another program's file: choose another output folder")

    def _save(self, task: _Task, key: str, result: "Scene | Tracks") -> None:
        try:
            files = [path for suffix in task.suffixes for path in result.save(f"{task.place}{suffix}")]
            people = len(np.unique(result.ids))
            self.journal.record(task.place, key, files, people, tuple(set(_PER_PERSON) & set(task.suffixes)))
        except OSError as error:
            raise OSError(error.errno, f"cannot write {task.place}.*: {error.strerror or error}") from error
        self._finished(people=people, videos=int(task.video), photos=int(not task.video))

    def _photos(self, model: "Model", left: list[tuple[_Task, str]]) -> None:
        pending: deque[tuple[_Task, str, Photo]] = deque()
        inputs = iter(left)

        def readable() -> Iterator[Photo]:
            for task, key in inputs:
                with self._reporting(task):
                    photo = read_photo(task.source)
                    pending.append((task, key, replace(photo, intrinsics=chosen_intrinsics(self.options, photo))))
                if pending and pending[-1][0] is task:
                    yield pending[-1][2]

        while True:
            try:
                for scene in model.stream(readable()):
                    task, key, photo = pending.popleft()
                    with self._reporting(task):
                        self._save(task, key, replace(scene, photo=photo))  # spares the overlay a second decoding
                return
            except ImageError:  # such as a photo without its keypoint file; those before it are done
                with self._reporting(pending.pop()[0]):
                    raise

    def _video(self, model: "Model", task: _Task, key: str) -> None:
        from dgsynergy.io.video import DEFAULT_RATE, Video

        with self._reporting(task):
            intrinsics = chosen_intrinsics(self.options, next(iter(Video(task.source)))[1])
            bar = self.progress.add_task("Frames", total=None)
            tracks = model.track(
                task.source,
                rate=self.options.frames or DEFAULT_RATE,
                intrinsics=intrinsics,
                smooth=self.options.smooth,
                on_frame=lambda: self.progress.advance(bar),
            )
            self.progress.remove_task(bar)
            self._save(task, key, tracks)

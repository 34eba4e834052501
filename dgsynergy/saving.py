"""From a result and a file name to the writer of that format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from dgsynergy.io.atomic import atomic_write, overwritten
from dgsynergy.io.coco_results import write_coco_results
from dgsynergy.io.meshes import write_obj, write_ply
from dgsynergy.render.colours import person_colours
from dgsynergy.result import Result
from dgsynergy.scene import Scene

if TYPE_CHECKING:
    from dgsynergy.tracks import Tracks

Writer = Callable[[BinaryIO], None]
_RIGGED = (".amass.npz", ".glb", ".bvh")


def save_scene(scene: Scene, path: Path) -> list[Path]:
    writers: dict[str, Writer] = {
        ".obj": lambda file: write_obj(file, scene.vertices, scene.faces),
        ".ply": lambda file: write_ply(file, scene.vertices, scene.faces, person_colours(scene.ids)),
        ".json": lambda file: write_coco_results(file, scene, scene.source or path.with_suffix("")),
        ".png": lambda file: scene.overlay().save(file, "PNG", compress_level=3),
        **dict.fromkeys((".jpg", ".jpeg"), lambda file: scene.overlay().save(file, "JPEG", quality=90)),
    }
    return _save(scene, path, writers, np.zeros(len(scene), int), np.zeros(1))


def save_tracks(tracks: "Tracks", path: Path) -> list[Path]:
    def overlay(file: BinaryIO) -> None:
        from dgsynergy.io.video import write_video
        from dgsynergy.render.overlay import draw_over

        if tracks.video is None:
            raise ValueError("loaded tracks do not hold their video, so they have no overlay")
        frames = (
            (time, draw_over(photo.pixels, scene.vertices, scene.faces, scene.intrinsics, scene.ids))
            for (time, photo), scene in zip(tracks.video, map(tracks.__getitem__, range(len(tracks))), strict=True)
        )
        write_video(file, frames, tracks.size, tracks.rate)

    source = tracks.source or path.with_suffix("")
    writers = {
        ".mp4": overlay,
        ".json": lambda file: write_coco_results(file, tracks, source, tracks.frames, tracks.times),
    }
    return _save(tracks, path, writers, tracks.frames, tracks.times)


def _save(result: Result, path: Path, writers: dict[str, Writer], frames: np.ndarray, times: np.ndarray) -> list[Path]:
    writers = writers | {".npz": result.write_npz}
    suffix = next((suffix for suffix in (*_RIGGED, *writers) if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise ValueError(f"cannot tell a format from {path.name!r}: use {', '.join(sorted((*_RIGGED, *writers)))}")
    if suffix in writers:
        files = {path: writers[suffix]}
    else:
        from dgsynergy.rigging import Cast  # PyTorch and SciPy are slow to import

        cast = Cast(result, frames, times)
        stem, ending = path.name[: -len(suffix)], path.name[-len(suffix) :]
        write = cast.write_bvh if suffix == ".bvh" else cast.write_amass
        if suffix == ".glb":
            files = {path: cast.write_glb}
        elif len(cast.performers) == 1:
            files = {path: partial(write, cast.performers[0].from_the_start())}
        else:  # each starts at its person's first frame, and BVH has no other place to say which that is
            names = (
                f"{stem}.{one.name}{f'.from_{one.first_frame}' * (one.first_frame > 0)}" for one in cast.performers
            )
            files = {
                path.with_name(name + ending): partial(write, one)
                for name, one in zip(names, cast.performers, strict=True)
            }
    if clash := overwritten(files, [result.source, result.body_file]):
        raise ValueError(f"{clash} is this result's own photo, video or body: choose another name")
    for target, writer in files.items():
        with atomic_write(target) as file:
            writer(file)
    return list(files)

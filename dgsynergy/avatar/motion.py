"""The motion that an avatar plays: one person of a saved or fresh result."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dgsynergy.io.performers import Performer
from dgsynergy.result import ROW_FIELDS
from dgsynergy.rigging import performers
from dgsynergy.scene import Person, Scene
from dgsynergy.tracks import Tracks


def load_result(path: Path) -> Scene | Tracks:
    try:
        return Scene.load(path)
    except ValueError:
        return Tracks.load(path)


def one_person(motion: object, person: int | None = None) -> Scene | Tracks:
    """The rows whose id is `person`. By default the longest track, and among equals the largest in the picture."""
    if isinstance(motion, Person):
        rows: dict = {name: np.asarray(getattr(motion, name))[None] for name in (*ROW_FIELDS, "vertices")}
        motion = Scene(**vars(motion) | rows)
    if not isinstance(motion, Scene | Tracks):
        raise ValueError(f"motion must be a Tracks, a Scene or a Person, not {type(motion).__name__}")
    ids, owners, lengths = np.unique(motion.ids, return_inverse=True, return_counts=True)
    if not len(ids):
        raise ValueError("the motion holds nobody")
    if person is None:
        areas = np.bincount(owners, (motion.boxes[:, 2:] - motion.boxes[:, :2]).prod(1))
        person = ids[np.lexsort((areas, lengths))[-1]]
    if person not in ids:
        raise ValueError(f"the motion has no person {person}: choose from {', '.join(map(str, ids))}")
    theirs = motion.ids == person
    if isinstance(motion, Scene):
        return motion[theirs]
    return replace(motion, **{name: getattr(motion, name)[theirs] for name in (*ROW_FIELDS, "frames")})


def performance(motion: Scene | Tracks) -> Performer:
    """Of a result with one person. It starts at time 0, whenever they enter the video."""
    if isinstance(motion, Scene):
        return performers(motion, np.zeros(len(motion), int), np.zeros(1))[0]
    (performer,) = performers(motion, motion.frames, motion.times)
    return replace(performer, first_frame=0, times=performer.times - performer.times[0])

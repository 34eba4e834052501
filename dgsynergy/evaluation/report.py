"""What an evaluation leaves: a table, a JSON file, and pictures of the worst cases."""

import heapq
import json
from pathlib import Path

import cv2
import numpy as np

from dgsynergy.camera import pinhole
from dgsynergy.evaluation.run import Evaluation, Measured
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.images import Photo
from dgsynergy.network.weights import read_weights
from dgsynergy.recovery.views import View
from dgsynergy.render.overlay import overlay
from dgsynergy.render.sheets import draw_skeleton, write_sheet

FORMAT_VERSION = 1
_TILE = (224, 168)


def summary(
    evaluation: Evaluation, measured: list[Measured], weights: Path, settings: dict[str, str], worst: int
) -> dict:
    protocol, boxes = evaluation.protocol, "detected" if evaluation.detect else "true"
    trained_on = set(read_weights(weights).trained_on.tolist())
    seen = sum(bool(photo.name) and photo.key in trained_on for photo in protocol.photos)
    failures = [entry.failure for entry in measured if entry.failure]
    notes = list(protocol.notes)
    if seen:
        notes.append(f"the weights were tuned on {seen} of the {len(protocol.photos)} frames scored here")
    if not trained_on and protocol.photos[0].name:
        notes.append("these weights do not record which pictures they were trained on")
    if failures:
        notes.append(f"{len(failures)} pictures could not be read; their people count as missed")
    cases = (
        (float(error), k, person)
        for k, entry in enumerate(measured)
        if entry.people
        for error, person in zip(protocol.badness(entry.columns), entry.people, strict=True)
    )
    return {
        "format_version": FORMAT_VERSION,
        "protocol": f"{protocol.name}/{boxes}-boxes",
        "method": protocol.method,
        "weights": str(weights),
        "settings": settings,
        "body": evaluation.model.body.path.name,
        "frames_tuned_on": seen if trained_on else None,
        "notes": notes,
        "figures": protocol.summarise([entry.columns for entry in measured]),
        "worst": [
            {"photo": str(protocol.photos[k].path), "index": k, "person": person, "error": round(error, 3)}
            for error, k, person in heapq.nlargest(worst, cases)
        ],
        "unreadable": failures,
    }


def table(report: dict) -> str:
    """In Markdown, which reads as well in a terminal."""
    names = list(dict.fromkeys(name for figures in report["figures"].values() for name in figures))
    rows = [
        ["subset", *names],
        *([subset, *(str(f.get(name, "")) for name in names)] for subset, f in report["figures"].items()),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.rjust, row, widths)) + " |" for row in rows]
    notes = (f"Note: {note}." for note in report["notes"])
    return "\n".join(
        [f"Protocol {report['protocol']} on {report['settings']['data']}: {report['method']}.", "", *lines, "", *notes]
    ).strip()


def _tile(evaluation: Evaluation, case: dict, place: int) -> np.ndarray:
    """The labels, the mesh, and the mesh from the side."""
    photo, person = evaluation.protocol.photos[case["index"]], case["person"]
    scene, found, people = evaluation.answer(photo)
    view = View.facing(photo.boxes[person], photo.intrinsics, _TILE)
    picture, vertices = view.picture(Photo.of(photo.read())), scene.vertices[found[people.index(person)]]
    drawn = overlay(
        picture, vertices[None] @ view.R_view_camera.T, scene.faces, pinhole(view.focal * _TILE[0] / 2, *_TILE[::-1])
    )
    draw_skeleton(picture, view.from_photo(photo.keypoints[person]), view.boxes_from_photo(photo.boxes[person]))
    cv2.putText(
        drawn, f"{place}: {case['error']:.3g}", (_TILE[1] + 4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255)
    )
    return np.hstack([picture, drawn])


def write_report(folder: Path, evaluation: Evaluation, report: dict) -> None:
    for name, text in (("results.json", json.dumps(report, indent=2)), ("table.md", table(report))):
        with atomic_write(folder / name) as file:
            file.write(f"{text}\n".encode())
    if report["worst"]:
        write_sheet(folder / "worst.png", [_tile(evaluation, case, k) for k, case in enumerate(report["worst"], 1)], 4)

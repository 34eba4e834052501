"""What scoring avatars leaves: a JSON file, a table and a sheet."""

import json
from pathlib import Path

from dgsynergy.evaluation.avatars import Scores
from dgsynergy.evaluation.report import table
from dgsynergy.io.atomic import atomic_write
from dgsynergy.render.sheets import write_sheet

FORMAT_VERSION = 1


def write_avatar_report(folder: Path, scores: Scores, settings: dict[str, str], notes: list[str]) -> str:
    """Returns the table. `settings` must name the "data"."""
    notes, means = list(notes), scores.means()
    if missed := sum(not all(row.values()) for row in scores.rows.values()):
        notes.append(f"nobody usable was found in {missed} of {len(scores.rows)} photos, which no row's means include")
    if scores.unreadable:
        notes.append(f"{len(scores.unreadable)} scans could not be read")
    report = {
        "format_version": FORMAT_VERSION,
        "protocol": "avatars",
        "method": "one front photo of each scan; the baseline projects it through the recovered bare body",
        "settings": settings,
        "notes": notes,
        "figures": means,
        "scans": scores.rows,
        "unreadable": scores.unreadable,
    }
    measured = {system: {k: v for k, v in row.items() if v is not None} for system, row in means.items()}
    text = table(report | {"figures": measured})
    for name, content in (("results.json", json.dumps(report, indent=2)), ("table.md", text)):
        with atomic_write(folder / name) as file:
            file.write(f"{content}\n".encode())
    if scores.strips:
        write_sheet(folder / "sheet.png", scores.strips, 1)
    return text

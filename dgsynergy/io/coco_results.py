"""COCO's keypoint results format."""

import json
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from dgsynergy.result import Rows


def ranking_scores(rows: Rows) -> Float[np.ndarray, " rows"]:
    """Average precision ranks people by how far their keypoints can be trusted, not only their boxes."""
    seen = rows.visibility > 0.2
    return rows.scores * (rows.visibility * seen).sum(1) / (seen.sum(1) + 1)


def image_id(path: Path) -> int | str:
    """COCO names a picture by its number."""
    return int(path.stem) if path.stem.isdecimal() else path.name


def write_coco_results(
    file: BinaryIO, rows: Rows, source: Path, frames: np.ndarray | None = None, times: np.ndarray | None = None
) -> None:
    keypoints = np.concatenate([rows.keypoints2d, rows.visibility[..., None]], -1).astype(float).round(3)
    boxes = np.c_[rows.boxes[:, :2], rows.boxes[:, 2:] - rows.boxes[:, :2]].astype(float).round(2)
    entries = [
        {
            "image_id": image_id(source),
            "file_name": source.name,
            "category_id": 1,
            "keypoints": keypoints[k].ravel().tolist(),
            "score": round(float(score), 4),
            "bbox": boxes[k].tolist(),
        }
        for k, score in enumerate(ranking_scores(rows))
    ]
    if frames is not None and times is not None:
        for entry, frame, person in zip(entries, frames.tolist(), rows.ids.tolist(), strict=True):
            entry |= {"image_id": frame, "time": float(times[frame]), "track_id": person}
    file.write(json.dumps(entries).encode())

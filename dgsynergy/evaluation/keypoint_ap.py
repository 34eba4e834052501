"""COCO's keypoint average precision, of the meshes' projected keypoints."""

from pathlib import Path

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from dgsynergy.data.coco import coco_photos, read_labels
from dgsynergy.data.labels import LabelledPhoto
from dgsynergy.errors import SetupError
from dgsynergy.evaluation.metrics import similarity
from dgsynergy.evaluation.protocol import Answer, Columns, Protocol, Table, joined
from dgsynergy.evaluation.stance import looks_standing, stance, standing_row
from dgsynergy.io.coco_results import ranking_scores

_FIGURES = ("ap", "ap50", "ap75", "ap_medium", "ap_large", "ar")


class KeypointAP(Protocol):
    def __init__(self, path: Path, images: Path | None, split: str) -> None:
        self.labels = read_labels(path, split)
        if split != self.labels["info"]["split"]:
            raise SetupError(f"{path} is scored whole: --subset divides only OCHuman's native ochuman.json")
        if images is None:  # where the downloads put them
            split_name = path.stem.rpartition("_")[2]
            nearby = [
                folder / name for folder in (path.parent, path.parent.parent) for name in (split_name, "images", "")
            ]
            first = self.labels["images"][0]["file_name"].replace("\\", "/")
            images = next((folder for folder in nearby if (folder / first).exists()), path.parent)
        photos = coco_photos(self.labels, images)
        if not any(photo.path.exists() for photo in photos):
            raise SetupError(f"none of the pictures that {path} names is in {images}: pass --images FOLDER")
        super().__init__("coco-keypoint-ap", "OKS 0.50:0.95 of the meshes' 17 keypoints, by faster-coco-eval", photos)

    def wanted(self, photo: LabelledPhoto) -> list[int]:
        return np.flatnonzero(np.isfinite(photo.keypoints).any((1, 2))).tolist()

    def measure(self, photo: LabelledPhoto, answer: Answer) -> Columns:
        scene, found, people = answer
        oks = similarity(photo.keypoints[people], photo.boxes[people], scene.keypoints2d[found]).diagonal()
        standing = stance(scene.joints[found][looks_standing(photo.keypoints[people])])
        return {"oks": oks, "keypoints": scene.keypoints2d, "scores": ranking_scores(scene), "standing": standing}

    def badness(self, columns: Columns) -> np.ndarray:
        return 1 - columns["oks"]

    def summarise(self, measured: list[Columns]) -> Table:
        images = self.labels["images"][: len(measured)]
        ids = {image["id"]: number for number, image in enumerate(images, 1)}  # the library needs whole numbers
        people = [
            {key: value for key, value in person.items() if key != "segmentation"}
            | {"image_id": ids[person["image_id"]], "keypoints": person["keypoints"].tolist()}
            for person in self.labels["annotations"]
            if person["image_id"] in ids
        ]
        results = [
            {
                "image_id": number,
                "category_id": 1,
                "keypoints": np.c_[points, np.ones(17)].ravel().tolist(),
                "score": float(score),
            }
            for number, columns in enumerate(measured, 1)
            for points, score in zip(columns.get("keypoints", ()), columns.get("scores", ()), strict=True)
        ]
        counts = {"photos": len(images), "people": sum(len(self.wanted(photo)) for photo in self.photos)}
        if not results:
            return {"all": counts | dict.fromkeys(_FIGURES, 0.0)}
        truth = COCO(
            self.labels | {"images": [image | {"id": ids[image["id"]]} for image in images], "annotations": people}
        )
        scoring = COCOeval_faster(truth, truth.loadRes(results), "keypoints", print_function=lambda *_: None)
        scoring.run()
        figures = zip(_FIGURES, scoring.stats, strict=False)
        return {
            "all": counts | {name: round(100 * float(value), 1) for name, value in figures if value >= 0},
            "standing": standing_row(joined(measured)["standing"]),
        }

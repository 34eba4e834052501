"""Model-labelled masks for a COCO keypoint file, from BlazePose Heavy. It runs in MediaPipe's own environment.

    python tools/label_masks.py DATA/coco/train.json DATA/coco/train DATA/cache/masks/coco

Each photo gets a PNG in which a pixel holds the number of its person, counted from 1 in the photo's labels.
A person gets a mask only where BlazePose found that person and kept off the others.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import mediapipe
import numpy as np
from PIL import Image

SMALLEST = 80  # pixels
COCO_POINTS = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]  # among BlazePose's


def covers(mask: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    x, y = np.minimum(keypoints[:, :2], np.array(mask.shape[::-1]) - 1).astype(int).T
    return mask[y, x]


def person_mask(pose, photo: Image.Image, box: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray | None:
    side = int(1.25 * box[2:].max())
    left, top = (box[:2] + box[2:] / 2 - side / 2).astype(int).tolist()  # Pillow refuses NumPy's integers
    found = pose.process(np.asarray(photo.crop((left, top, left + side, top + side))))
    if found.pose_landmarks is None:
        return None
    points = np.array([(point.x, point.y) for point in found.pose_landmarks.landmark])[COCO_POINTS] * side + (left, top)
    canvas = Image.new("1", photo.size)
    canvas.paste(Image.fromarray(found.segmentation_mask > 0.5), (left, top))
    mask, seen = np.array(canvas), own[:, 2] == 2
    agrees = np.linalg.norm(points - own[:, :2], axis=1)[seen].mean() < 0.05 * side
    alone = covers(mask, others[others[:, 2] == 2]).sum() <= 1
    return mask if agrees and alone and covers(mask, own[seen]).mean() > 0.85 else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("labels", "images", "output"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    content, people = json.loads(options.labels.read_bytes()), defaultdict(list)
    for person in content["annotations"]:
        if not person.get("iscrowd") and min(person["bbox"][2:]) > 1:  # the people whom training reads
            people[person["image_id"]].append(person)
    pose = mediapipe.solutions.pose.Pose(True, 2, enable_segmentation=True, min_detection_confidence=0.2)
    for image in content["images"]:
        group, photo = people[image["id"]], Image.open(options.images / image["file_name"]).convert("RGB")
        keypoints = np.array([person["keypoints"] for person in group], float).reshape(-1, 17, 3)
        numbers = np.zeros(photo.size[::-1], np.uint8)
        for k, person in enumerate(group):
            if max(person["bbox"][2:]) >= SMALLEST and (keypoints[k, :, 2] == 2).sum() >= 7:
                others = np.delete(keypoints, k, 0).reshape(-1, 3)
                if (mask := person_mask(pose, photo, np.array(person["bbox"]), keypoints[k], others)) is not None:
                    numbers[mask] = k + 1
        if numbers.any():
            path = options.output / Path(image["file_name"]).with_suffix(".png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(numbers).save(path)


if __name__ == "__main__":
    main()

"""For benchmark.py: reads a path and its boxes from each line, and answers with BlazePose Heavy's seconds."""

import sys
import time

import mediapipe
import numpy as np
from PIL import Image

pose = mediapipe.solutions.pose.Pose(static_image_mode=True, model_complexity=2, min_detection_confidence=0.1)
for line in sys.stdin:
    path, *numbers = line.rstrip("\n").split("\t")
    picture = Image.open(path).convert("RGB")
    start = time.perf_counter()
    for box in np.array(numbers, float).reshape(-1, 2, 2):
        reach = 0.625 * (box[1] - box[0]).max()
        pose.process(np.asarray(picture.crop((*box.mean(0) - reach, *box.mean(0) + reach))))
    print(time.perf_counter() - start, flush=True)

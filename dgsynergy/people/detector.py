"""Boxes around people, from an object detector on the Hub."""

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from dgsynergy.hub import pretrained, release_file
from dgsynergy.precision import fast_dtype

DETECTOR = "facebook/detr-resnet-50"
AREA = 640 * 480  # every picture is scaled to about this many pixels
ASPECT_STEP = 4 / 3
THRESHOLD = 0.7


class Detector:
    def __init__(self, device: torch.device) -> None:
        self.device, self.dtype = device, fast_dtype(device)
        self.processor = pretrained(AutoImageProcessor, DETECTOR)
        self.model = pretrained(
            AutoModelForObjectDetection, DETECTOR, use_safetensors=True, attn_implementation="eager"
        )
        self.model.to(device, memory_format=torch.channels_last)
        # The box head stays in float32: bfloat16 would round positions to a 256th of the picture.
        self.model.model.to(self.dtype)
        for head in (self.model.bbox_predictor, self.model.class_labels_classifier):
            head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        release_file(self.model)
        self.person = self.model.config.label2id["person"]

    def __call__(self, picture: UInt8[np.ndarray, "h w 3"]) -> tuple[Float[np.ndarray, "n 4"], Float[np.ndarray, " n"]]:
        """Boxes as xyxy and their scores, best first."""
        height, width = picture.shape[:2]
        # Each input shape costs memory for its own kernels, so pictures are stretched a little to one of a few.
        aspect = ASPECT_STEP ** np.clip(np.round(np.log(width / height) / np.log(ASPECT_STEP)), -6, 6)
        size = [32 * round((AREA * ratio) ** 0.5 / 32) for ratio in (aspect, 1 / aspect)]
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA if height * width > AREA else cv2.INTER_LINEAR)
        pixels = self.processor(
            small, do_resize=False, return_tensors="pt", input_data_format="channels_last"
        ).pixel_values
        output = self.model(pixels.to(self.device, self.dtype, memory_format=torch.channels_last))
        found = self.processor.post_process_object_detection(output, THRESHOLD, [(height, width)])[0]
        boxes, scores = (found[name][found["labels"] == self.person].cpu().numpy() for name in ("boxes", "scores"))
        boxes = boxes.clip(0, [width, height, width, height])
        order = [k for k in np.argsort(-scores, kind="stable") if (boxes[k, 2:] - boxes[k, :2]).min() >= 2]
        return boxes[order].astype(float), scores[order]

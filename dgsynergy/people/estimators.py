"""Other libraries' 2D pose models. Each is given our boxes, so none invents a person in an empty picture."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike

from dgsynergy.errors import SetupError

Estimator = Callable[[np.ndarray, np.ndarray], ArrayLike]
"""From an RGB picture and (K, 4) xyxy boxes to (K, 17, 3) or (K, 133, 3) keypoints: x, y and confidence."""

VITPOSE = "usyd-community/vitpose-plus-base"


def _vitpose(name: str, device: torch.device) -> Estimator:
    from transformers import VitPoseForPoseEstimation, VitPoseImageProcessor

    from dgsynergy.hub import DATA_ONLY, pretrained

    processor = pretrained(VitPoseImageProcessor, name or VITPOSE)
    model = pretrained(VitPoseForPoseEstimation, name or VITPOSE, **DATA_ONLY).to(device)

    def estimate(picture: np.ndarray, boxes: np.ndarray) -> ArrayLike:
        found = []
        for some in np.array_split(boxes, -(-len(boxes) // 8)):
            xywh = [np.c_[some[:, :2], some[:, 2:] - some[:, :2]].tolist()]
            inputs = processor(picture, boxes=xywh, return_tensors="pt", input_data_format="channels_last")
            coco_expert = torch.zeros(len(some), dtype=torch.long, device=device)
            output = model(inputs.pixel_values.to(device), dataset_index=coco_expert)
            found += processor.post_process_pose_estimation(output, boxes=xywh)[0]
        return [np.c_[person["keypoints"], person["scores"]] for person in found]

    return estimate


def _mmpose(name: str, device: torch.device) -> Estimator:
    """`name` is one of mmpose's aliases or model names, or `CONFIG,CHECKPOINT`."""
    from mmpose.apis import inference_topdown
    from mmpose.apis.inferencers import Pose2DInferencer

    config, _, checkpoint = (name or "wholebody").partition(",")
    try:
        model = Pose2DInferencer(config, checkpoint or None, device=str(device), det_model="whole_image").model
    except (OSError, ValueError) as error:
        raise SetupError(f"mmpose cannot load {config}: {error}") from error

    def estimate(picture: np.ndarray, boxes: np.ndarray) -> ArrayLike:
        people = (sample.pred_instances for sample in inference_topdown(model, picture[..., ::-1].copy(), boxes))
        return [np.c_[person.keypoints[0], person.keypoint_scores[0]] for person in people]

    return estimate


def _rtmlib(name: str, device: torch.device) -> Estimator:
    """`name` is an RTMPose model's ONNX file or address. The default is rtmlib's balanced whole-body model."""
    import dgsynergy.runtime  # noqa: F401, I001 (it turns ONNX Runtime's telemetry off)
    from rtmlib import RTMPose, Wholebody

    name = name or Wholebody.MODE["balanced"]["pose"]
    try:
        model = RTMPose(name, backend="onnxruntime", device=device.type)
    except (OSError, ValueError) as error:
        raise SetupError(f"rtmlib cannot load {name}: {error}") from error
    model.model_input_size = tuple(model.session.get_inputs()[0].shape[:1:-1])

    def estimate(picture: np.ndarray, boxes: np.ndarray) -> ArrayLike:
        return np.dstack(model(picture[..., ::-1].copy(), boxes.tolist()))

    return estimate


ESTIMATORS = {"vitpose": _vitpose, "mmpose": _mmpose, "rtmlib": _rtmlib}

"""Checks on what a caller passes with a picture. Each error names its argument."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from dgsynergy.body.landmarks import WHOLE_BODY
from dgsynergy.people.boxes import box_around

MAX_PEOPLE = 1000
_FARTHEST = 1e6  # pixels


def _numbers(name: str, values: ArrayLike, *shapes: tuple[int, ...], per_person: bool = True) -> np.ndarray:
    wanted = " or ".join(str(("K", *shape) if per_person else shape) for shape in shapes).replace("'", "")
    try:
        array = np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be an array of numbers of shape {wanted}") from error
    if per_person and array.shape == (0,):
        array = array.reshape(0, *shapes[0])
    if array.shape[per_person:] not in shapes:
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    if not (np.abs(array) < _FARTHEST).all():
        raise ValueError(f"{name} holds a NaN, an infinity or a value beyond {_FARTHEST:.0f}")
    if len(array) > MAX_PEOPLE:
        raise ValueError(f"{name} has {len(array)} rows; the limit is {MAX_PEOPLE} people a picture")
    return array


def checked_intrinsics(values: ArrayLike) -> Float[np.ndarray, "3 3"]:
    matrix = _numbers("intrinsics", values, (3, 3), per_person=False)
    if min(matrix[0, 0], matrix[1, 1]) < 1 or matrix[1, 0] != 0 or not np.allclose(matrix[2], [0, 0, 1]):
        raise ValueError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels, with fx and fy positive")
    return matrix


def checked_keypoints(values: ArrayLike) -> Float[np.ndarray, "people points 3"]:
    """COCO's flags 1 and 2 both count as full confidence."""
    keypoints = _numbers("keypoints", values, (17, 3), (WHOLE_BODY, 3))
    keypoints[..., 2] = keypoints[..., 2].clip(0, 1)
    return keypoints


def checked_boxes(values: ArrayLike, size: tuple[int, ...]) -> Float[np.ndarray, "people 4"]:
    boxes = _numbers("boxes", values, (4,))
    if len(wrong := np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(1))):
        raise ValueError(f"boxes[{wrong[0]}] is empty: boxes are (left, top, right, bottom), not xywh")
    if len(boxes) and boxes.max() <= 1 < min(size):
        raise ValueError("boxes must be in pixels, not fractions of the picture")
    if len(outside := np.flatnonzero(((boxes[:, :2] >= size[::-1]) | (boxes[:, 2:] <= 0)).any(1))):
        raise ValueError(f"boxes[{outside[0]}] lies outside the {size[1]}x{size[0]} picture")
    return boxes


def boxes_around(
    keypoints: Float[np.ndarray, "people points 3"], size: tuple[int, int]
) -> Float[np.ndarray, "people 4"]:
    boxes = [box_around(points, size) for points in keypoints]
    for k, box in enumerate(boxes):
        if box is None:
            raise ValueError(
                f"keypoints[{k}] needs two confident points, apart and in the picture's pixels, or else a box"
            )
    return np.array(boxes).reshape(-1, 4)

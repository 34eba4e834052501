"""Whether people who stand come out standing. A picture hides a crouch or a lean, so 2D scores cannot tell."""

import numpy as np
from jaxtyping import Bool, Float

from dgsynergy.body.joints import JOINT, SIDES
from dgsynergy.evaluation.protocol import means

CROUCH = 40  # degrees, at both knees or at the hips
_FIGURES = ("knee_bend_degrees", "hip_bend_degrees", "lean_degrees", "absolute_lean_degrees", "crouching_percent")
_DOWN = np.array([0, 1.0])


def _degrees(a: Float[np.ndarray, "... n"], b: Float[np.ndarray, "... n"]) -> Float[np.ndarray, "..."]:
    lengths = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(((a * b).sum(-1) / lengths.clip(1e-9)).clip(-1, 1)))


def looks_standing(keypoints: Float[np.ndarray, "people 17 2"]) -> Bool[np.ndarray, " people"]:
    """The labels show an upright trunk on two straight, upright legs, not foreshortened as a sitter's are."""
    shoulders, hips, knees, ankles = (keypoints[:, k : k + 2] for k in (5, 11, 13, 15))
    trunk, thighs, shins = (hips - shoulders).mean(1), knees - hips, ankles - knees
    legs = np.concatenate([thighs, shins], 1)
    long = np.linalg.norm(legs, axis=-1) > 0.55 * np.linalg.norm(trunk, axis=-1, keepdims=True)
    upright = (_degrees(trunk, _DOWN) < 10) & (long & (_degrees(legs, _DOWN) < 15)).all(1)
    return upright & (_degrees(thighs, shins) < 12).all(1)


def stance(joints: Float[np.ndarray, "people 55 3"]) -> Float[np.ndarray, "people figures"]:
    """The lean is that of the line from the ankles to the shoulders, towards the camera."""
    shoulders, hips, knees, ankles = (
        joints[:, [JOINT[f"{side}_{name}"] for side in SIDES]] for name in ("shoulder", "hip", "knee", "ankle")
    )
    at_knees = _degrees(knees - hips, ankles - knees)
    at_hips = _degrees((hips - shoulders).mean(1), (knees - hips).mean(1))
    down = (ankles - shoulders).mean(1)
    lean = np.degrees(np.arctan2(down[:, 2], down[:, 1]))
    crouching = np.maximum(at_knees.min(1), at_hips) > CROUCH
    return np.c_[at_knees.mean(1), at_hips, lean, np.abs(lean), 100 * crouching]


def standing_row(stances: Float[np.ndarray, "people figures"]) -> dict[str, float]:
    return {"people": len(stances)} | means(dict(zip(_FIGURES, stances.T, strict=True)))

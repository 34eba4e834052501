"""Prompts made from labels, with the errors that a 2D estimator would add."""

from dgsynergy.data.poses import Dice
from dgsynergy.data.samples import Sample
from dgsynergy.data.skeletons import noisy_keypoints
from dgsynergy.network.prompts import Prompts


def label_prompts(batch: Sample, seed: int) -> Prompts:
    boxes, keypoints, located = (batch[name].flatten(0, 1).cpu() for name in ("boxes", "keypoints", "located"))
    metre = (boxes[:, 2:] - boxes[:, :2]).amax(1) / 1.6
    noisy = noisy_keypoints(keypoints, located > 0, metre, Dice(len(boxes), seed))
    present = batch["present"] > 0
    return Prompts(batch["boxes"], noisy.unflatten(0, present.shape).to(present.device), present, batch["focal"])

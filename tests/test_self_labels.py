import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import roma
import torch

import dgsynergy
from dgsynergy.cli import main
from dgsynergy.data import augment
from dgsynergy.data.fitted import read_fitted, with_fitted
from dgsynergy.data.poses import Dice, PoseBank
from dgsynergy.data.skeletons import skeleton_samples
from dgsynergy.errors import SetupError
from dgsynergy.network.regressor import Estimate, in_view
from dgsynergy.training.body_losses import body_losses
from dgsynergy.training.config import read_config
from dgsynergy.training.self_labels import Labeller
from dgsynergy.training.sources import read_source, view_samples


@pytest.fixture(scope="module")
def config(tmp_path_factory, coco_folder):
    folder = tmp_path_factory.mktemp("self_labels")
    source = {"format": "coco", "labels": "labels.json"}
    data = {"root": str(coco_folder), "cache": str(folder), "sources": {"trio": source}, "fitted": str(folder / "fits")}
    (path := folder / "a.yaml").write_text(json.dumps({"stage": "full", "start_from": ["shipped"], "data": data}))
    assert main(["prepare", "labels", str(path)]) == 0
    return read_config(path, [])


@pytest.fixture(scope="module")
def photo(config):
    return read_source(config.data, config.data.sources["trio"])[0]


def limb_error(points, truth):
    offsets = (points - truth)[:, 5:]
    return np.linalg.norm(offsets - offsets.mean(1, keepdims=True), axis=-1).mean()


def test_fits_are_nearer_the_truth_than_the_network_alone(config, photo, truth, model):
    fitted = with_fitted(photo, read_fitted(Path(config.data.fitted))).bodies.keypoints
    alone = model(photo.path, boxes=photo.boxes).keypoints3d
    assert limb_error(fitted, truth["keypoints3d"]) < limb_error(alone, truth["keypoints3d"])


def test_the_bank_holds_upright_people_and_their_mirror_images(config):
    roots = PoseBank.load(Path(config.data.cache) / "refitted.safetensors").poses[:, 0]
    rotations = roma.rotvec_to_rotmat(roots).view(3, 2, 3, 3)
    assert rotations[..., 1, 1].min() > 0.8
    assert rotations[:, 0, 0, 2] == pytest.approx(-rotations[:, 1, 0, 2], abs=0.25)


def test_impossible_labels_get_no_fit_and_corrected_ones_lose_theirs(config, photo):
    keypoints = photo.keypoints.copy()
    keypoints[1, 9] += [250, 0]
    changed = replace(photo, keypoints=keypoints)
    assert [fit.row for fit in Labeller(dgsynergy.SHIPPED_WEIGHTS)(changed)] == [0, 2]
    kept = with_fitted(changed, read_fitted(Path(config.data.fitted))).bodies.keypoints
    assert np.isfinite(kept).all((1, 2)).tolist() == [True, False, True]


def test_fits_follow_their_labels_through_mirrored_and_rolled_views(config):
    samples, facing = view_samples(config), set()
    for sample in (samples[index] for index in range(24)):
        points = sample["keypoints3d"][0]
        misses = in_view(points[None], sample["focal"])[0] - sample["keypoints"][0]
        assert (misses.norm(dim=-1) * points[:, 2] / sample["focal"]).max() < 0.08  # metres
        # A mirror that left the names unswapped would put the nose behind the shoulders.
        front = torch.linalg.cross(points[5] - points[6], points[5:7].mean(0) - points[11:13].mean(0))
        assert front @ (points[0] - points[3:5].mean(0)) > 0
        facing.add(bool(front[0] > 0))
    assert facing == {True, False}


def test_keypoint_loss_is_the_mean_distance_after_centring_and_only_without_a_pose(body, bank):
    batch = skeleton_samples(body, bank, 0.75, Dice(8, 0))
    shape = torch.cat([batch["betas"], batch["expression"]], -1)
    exact = Estimate(batch["rotations"], shape, batch["pelvis"] + 3, torch.ones(8, 1, 55))
    batch["keypoints3d"][:, :, :5] = torch.nan
    batch["keypoints3d"][:, :, 5::2, 2] += 0.2  # the left side, so each point is 0.1 from the mean
    assert body_losses(body, exact, batch)["keypoints3d"] == 0
    batch |= {name: torch.full_like(batch[name], torch.nan) for name in ("rotations", "joints", "pelvis")}
    assert body_losses(body, exact, batch)["keypoints3d"] == pytest.approx(6 * 0.1, rel=0.01)


def test_missing_fits_name_the_command(config):
    with pytest.raises(SetupError, match="prepare labels"):
        view_samples(replace(config, data=replace(config.data, fitted="nowhere")))


def test_blobs_land_on_the_person_and_are_filled():
    rng, box = np.random.default_rng(0), np.array([[20.0, 30], [50, 190]])
    for _ in range(100):
        mask = augment.blob((224, 168), box, rng)
        assert mask[30:190, 20:50].any()
        assert (augment.filling(mask, np.full((40, 60, 3), 9, np.uint8), rng)[mask > 0] == 9).all()

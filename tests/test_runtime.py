"""The exported graphs and their cache."""

import zipfile

import numpy as np
import pytest
import torch

import dgsynergy
from dgsynergy.cli import main
from dgsynergy.io.images import read_photo
from dgsynergy.network.discriminative import DiscriminativeBranch
from dgsynergy.recovery.views import View
from dgsynergy.runtime import cache
from dgsynergy.runtime.equalise import equalise
from dgsynergy.runtime.sessions import open_session
from tests.conftest import TRIO


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Stands in for the exporter, with graphs that tell which weights they came from."""
    built = []

    def build(weights):
        built.append(weights)
        return dict.fromkeys(("look", "answer"), weights.read_bytes() * 1000)

    monkeypatch.setattr(cache, "_build", build)
    monkeypatch.setenv("DGSYNERGY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "weights").write_bytes(b"one")
    return built


def test_cache_follows_the_weights_the_runtime_and_the_cpu(builds, tmp_path, monkeypatch):
    weights, overflows = tmp_path / "weights", cache.products_can_overflow()
    assert cache.cached_graphs(weights) == cache.cached_graphs(weights)
    assert len(builds) == 1
    weights.write_bytes(b"two")
    assert cache.cached_graphs(weights)["look"].startswith(b"two")
    for name, value in (("version", lambda _: "0.1"), ("products_can_overflow", lambda: not overflows)):
        monkeypatch.setattr(cache, name, value)
        cache.cached_graphs(weights)
    assert len(builds) == 4


@pytest.mark.parametrize("damage", ["cut", "flipped", "emptied", "foreign"])
def test_damaged_entry_is_built_again(builds, tmp_path, damage):
    whole = cache.cached_graphs(tmp_path / "weights")
    (entry,) = (tmp_path / "cache").iterdir()
    content = entry.read_bytes()
    entry.write_bytes({"cut": content[:2000], "flipped": content.replace(b"one", b"onf", 1)}.get(damage, b""))
    if damage == "foreign":
        zipfile.ZipFile(entry, "w").close()
    assert cache.cached_graphs(tmp_path / "weights") == whole
    assert len(builds) == 2


def test_unwritable_cache_costs_only_time(builds, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert cache.cached_graphs(tmp_path / "weights")["look"].startswith(b"one")
    assert "DGSYNERGY_CACHE" in caplog.text


def test_fast_path_agrees_with_float32(model, float32_model, scene):
    exact = float32_model(TRIO)
    fast, exact = (found[found.joints[:, 0, 0].argsort()] for found in (scene, exact))
    assert np.abs(fast.boxes - exact.boxes).mean() < 3
    assert np.linalg.norm(model(TRIO, boxes=exact.boxes).keypoints2d - exact.keypoints2d, axis=-1).mean() < 2


def test_exported_network_runs_in_onnx_runtime(float32_model, truth, tmp_path):
    assert main(["export", "-o", str(tmp_path / "net.onnx")]) == 0
    assert dgsynergy.__path__[0].encode() not in (tmp_path / "net.onnx").read_bytes()
    photo, box = read_photo(TRIO), truth["boxes"][2]
    view = View.facing(box, photo.intrinsics, (280, 210))
    inputs = {
        "picture": view.picture(photo).transpose(2, 0, 1) / 255,
        "box": view.boxes_from_photo(box),
        "focal": view.focal,
    }
    feed = {name: np.float32([value]) for name, value in inputs.items()}
    rotations, shape, pelvis, mask = open_session(tmp_path / "net.onnx", 1).run(
        ["rotations", "shape", "pelvis", "mask"], feed
    )

    with torch.inference_mode():
        crowd = float32_model.finder(photo, box[None])
        (expected,) = type(float32_model.solver)(**vars(float32_model.solver) | {"refine": None})([crowd])
    assert rotations[0, 1:] == pytest.approx(expected.rotations[0, 1:].numpy(), abs=1e-3)
    assert shape == pytest.approx(expected.shape.numpy(), abs=1e-3)
    assert pelvis @ view.R_view_camera == pytest.approx(expected.pelvis.numpy(), abs=1e-3)
    assert mask[0] == pytest.approx(crowd.seen[0].heatmaps.kinds()[1].numpy(), abs=1e-3)


def test_equalising_channels_changes_no_result(tiny):
    branch, pictures, boxes = (
        DiscriminativeBranch(tiny),
        torch.rand(2, 3, *tiny.view),
        torch.tensor([[-1.0, -1, 1, 1]] * 2),
    )
    branch.prepare_for_inference(torch.float32)
    branch.blocks[0].norm1.weight[3] = 50
    before = branch(pictures, boxes).values
    equalise(branch, pictures, boxes)
    assert branch.blocks[0].norm1.weight[3] < 15
    assert torch.allclose(branch(pictures, boxes).values, before, atol=1e-4)

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

import dgsynergy
from dgsynergy.body.model import Body
from dgsynergy.camera import default_intrinsics, project
from dgsynergy.data.poses import PoseBank
from dgsynergy.io.images import read_image
from dgsynergy.io.video import write_video
from dgsynergy.network.config import NetworkConfig
from tests import lookalikes

ROOT = Path(__file__).parent.parent
TRIO = ROOT / "examples/photos/trio.jpg"
TRIO_TIMES = [0, 0.1, 0.2, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.15]
os.environ["DGSYNERGY_BODY"] = dgsynergy.OPEN_BODY  # whatever body this machine has installed


@pytest.fixture(scope="session")
def body():
    return Body(dgsynergy.OPEN_BODY)


@pytest.fixture(scope="session")
def model():
    return dgsynergy.load()


@pytest.fixture(scope="session")
def float32_model():
    return dgsynergy.load(device="cpu", fast=False)


@pytest.fixture
def loaded_once(model, monkeypatch):
    monkeypatch.setattr(dgsynergy, "load", lambda *_, **__: model)


@pytest.fixture(scope="session")
def scene(model):
    return model(TRIO)


@pytest.fixture(scope="session")
def truth():
    stored = dict(np.load(ROOT / "examples/trio_truth.npz"))
    return stored | {"keypoints2d": project(stored["keypoints3d"], default_intrinsics(640, 480))}


@pytest.fixture(scope="session")
def other_body(tmp_path_factory):
    return lookalikes.write_smplx(tmp_path_factory.mktemp("body") / "SMPLX_NEUTRAL.npz")


@pytest.fixture(scope="session")
def pw3d(tmp_path_factory, bank):
    """The folder, and the test sequence's true meshes."""
    root = tmp_path_factory.mktemp("3dpw")
    lookalikes.write_3dpw(root, "train", "courtyard_box_00", 3, bank, seed=1)
    return root, lookalikes.write_3dpw(root, "test", "downtown_stairs_00", 4, bank)


@pytest.fixture(scope="session")
def trio_video(tmp_path_factory):
    """The trio drifts right at 40 pixels a second. Frame 6 is black."""
    path, picture = tmp_path_factory.mktemp("video") / "trio 三.mp4", read_image(TRIO)
    frames = ((time, np.roll(picture, round(40 * time), 1) * (k != 6)) for k, time in enumerate(TRIO_TIMES))
    with path.open("wb") as file:
        write_video(file, frames, (480, 640), 10)
    return path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    Dinov2Model(
        Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    ).save_pretrained(folder)
    return NetworkConfig(
        view=(112, 84),
        backbone=str(folder),
        taps=(1, 2),
        frozen_blocks=0,
        adapter_rank=4,
        keypoint_width=48,
        keypoint_blocks=1,
        latent_grid=(8, 6),
        autoencoder_widths=(8, 8),
        denoiser_widths=(16, 16),
        prompt_width=16,
        width=32,
        atoms=4,
        query_blocks=1,
        regressor_width=64,
        regressor_blocks=1,
    )


@pytest.fixture(scope="session")
def bank():
    poses = 0.3 * torch.randn(50, 22, 3, generator=torch.Generator().manual_seed(0))
    return PoseBank(poses, torch.ones(50))


@pytest.fixture(scope="session")
def coco_folder(tmp_path_factory, truth):
    folder = tmp_path_factory.mktemp("coco")
    (folder / "trio.jpg").write_bytes(TRIO.read_bytes())
    people = [
        {
            "image_id": 7,
            "bbox": [*box[:2], *(box[2:] - box[:2])],
            "keypoints": np.c_[points, [2] * 16 + [1]].ravel().tolist(),
        }
        for box, points in zip(truth["boxes"].astype(float), truth["keypoints2d"], strict=True)
    ]
    images = [{"id": 7, "file_name": "trio.jpg", "width": 640, "height": 480}]
    (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": people}))
    return folder

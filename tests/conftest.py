import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

import dgsynergy
from dgsynergy.body.model import Body
from dgsynergy.camera import default_intrinsics, project
from dgsynergy.data.poses import PoseBank
from dgsynergy.network.config import NetworkConfig

ROOT = Path(__file__).parent.parent
TRIO = ROOT / "examples/photos/trio.jpg"


@pytest.fixture(scope="session")
def body():
    return Body(dgsynergy.OPEN_BODY)


@pytest.fixture(scope="session")
def model():
    return dgsynergy.load()


@pytest.fixture(scope="session")
def scene(model):
    return model(TRIO)


@pytest.fixture(scope="session")
def truth():
    stored = dict(np.load(ROOT / "examples/trio_truth.npz"))
    return stored | {"keypoints2d": project(stored["keypoints3d"], default_intrinsics(640, 480))}


@pytest.fixture(scope="session")
def other_body(tmp_path_factory):
    """Laid out like the official file: 400 directions, pose correctives, pickled extras, and a wider, mixed shape."""
    rng = np.random.default_rng(0)
    arrays = dict(np.load(dgsynergy.OPEN_BODY))
    count = len(arrays["v_template"])
    directions = np.zeros((count, 3, 400), np.float16)
    directions[..., :10] = arrays["shapedirs"][..., :10] @ np.linalg.qr(rng.normal(size=(10, 10)))[0]
    directions[..., 300:310] = arrays["shapedirs"][..., 10:]
    arrays["v_template"] = arrays["v_template"] + 1.5 * arrays["shapedirs"][..., 0]
    arrays["posedirs"] = np.tile(rng.normal(0, 2e-4, (1, 3, 486)).astype(np.float16), (count, 1, 1))
    arrays["kintree_table"][0, 0] = 2**32 - 1
    path = tmp_path_factory.mktemp("body") / "SMPLX_NEUTRAL.npz"
    np.savez(path, **arrays | {"shapedirs": directions, "joint2num": np.array({"Pelvis": 0})})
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

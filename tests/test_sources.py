"""Keypoints from other libraries and from files, and what whole-body points add."""

import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import roma
import torch
from PIL import Image

import dgsynergy
from dgsynergy.body.joints import JOINT, KEYPOINTS
from dgsynergy.body.landmarks import WholeBody
from dgsynergy.body.model import Body
from dgsynergy.camera import project
from dgsynergy.cli import main
from dgsynergy.io.images import read_photo
from dgsynergy.people.sources import open_source
from tests.conftest import TRIO
from tests.test_body import reference

CPU = torch.device("cpu")
BODY_25 = "nose neck right_shoulder right_elbow right_wrist left_shoulder left_elbow left_wrist mid_hip"
BODY_25 += " right_hip right_knee right_ankle"
BODY_25 += " left_hip left_knee left_ankle right_eye left_eye right_ear left_ear a b c d e f"


@pytest.fixture
def keypoints(truth):
    return np.dstack([truth["keypoints2d"], np.full((3, 17), 0.9)])


@pytest.fixture
def spot():
    """A red spot and a blue one in a box: a model that follows red shows whether boxes and colours arrive right."""
    picture = np.zeros((400, 600, 3), np.uint8)
    picture[144:156, 414:426, 0], picture[244:256, 374:386, 2] = 255, 255
    return read_photo(picture), np.array([[350.0, 100, 470, 300]])


def test_vitpose_adapter(tmp_path, spot):
    from transformers import VitPoseBackboneConfig, VitPoseConfig, VitPoseForPoseEstimation, VitPoseImageProcessor

    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "out_indices": [1],
        "part_features": 4,
    }
    backbone = VitPoseBackboneConfig(num_experts=2, **sizes)
    VitPoseForPoseEstimation(VitPoseConfig(backbone_config=backbone, num_labels=17)).save_pretrained(tmp_path)
    VitPoseImageProcessor().save_pretrained(tmp_path)

    def follow_red(module, inputs, output):
        if isinstance(module, VitPoseForPoseEstimation):
            red = torch.nn.functional.avg_pool2d(inputs[0][:, :1], 4)
            output.heatmaps = (red - red.amin()).repeat(1, 17, 1, 1)

    source = open_source(f"ViTPose:{tmp_path}", CPU)
    with torch.nn.modules.module.register_module_forward_hook(follow_red), torch.inference_mode():
        assert np.array(source(*spot))[0, :, :2] == pytest.approx(np.tile([420, 150], (17, 1)), abs=5)


def test_rtmlib_adapter(tmp_path, spot):
    import onnx

    graph = """<ir_version: 9, opset_import: ["" : 17]>
    red (float[1, 3, 256, 192] input) => (float[1, 133, 384] x, float[1, 133, 512] y) {
        blue_green_red = Constant<value = int64[1] {2}>()
        red = Gather<axis = 1>(input, blue_green_red)
        scales = Constant<value = float[4] {1, 133, 2, 2}>()
        large = Resize(red, , scales)
        x = ReduceMax<axes = [2], keepdims = 0>(large)
        y = ReduceMax<axes = [3], keepdims = 0>(large)
    }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "red.onnx")
    found = open_source(f"rtmlib:{tmp_path / 'red.onnx'}", CPU)(*spot)
    assert found[0, :, :2] == pytest.approx(np.tile([420, 150], (133, 1)), abs=7)


@pytest.mark.parametrize("layout", ["number", "name", "labels"])
def test_coco_results_replace_the_detector(keypoints, tmp_path, layout):
    photo = read_photo(shutil.copy(TRIO, tmp_path / "000042.JPG"))
    people = [
        {"image_id": "d:\\a\\000042.jpg" if layout == "name" else 42, "keypoints": k.ravel().tolist()}
        for k in keypoints
    ]
    labels = {"images": [{"id": 1, "file_name": "000042.jpg"}], "annotations": [p | {"image_id": 1} for p in people]}
    (tmp_path / "k.json").write_text(json.dumps(labels if layout == "labels" else people), "utf-16")
    source = open_source(tmp_path / "k.json", CPU)
    assert source(photo, source.people(photo)[::-1]) == pytest.approx(keypoints[::-1])
    assert not source(photo, np.array([[0, 0, 20, 20.0]])).any()
    assert len(source.people(read_photo(TRIO))) == 0


@pytest.mark.parametrize("count", [18, 25])
def test_openpose_folder_through_the_command_line(keypoints, tmp_path, count, capsys):
    names = [name for name in BODY_25.split() if count == 25 or name != "mid_hip"][:count]
    rows = [
        np.r_[[k[KEYPOINTS.index(name)] if name in KEYPOINTS else np.zeros(3) for name in names]] for k in keypoints
    ]
    for folder, people in (("a", rows), ("b", rows[:1])):
        for root in ("photos", "poses"):
            (tmp_path / root / folder).mkdir(parents=True)
        shutil.copy(TRIO, tmp_path / "photos" / folder)
        listed = [{"pose_keypoints_2d": row.ravel().tolist(), "face_keypoints_2d": []} for row in people]
        (tmp_path / "poses" / folder / "trio_keypoints.json").write_text(json.dumps({"people": listed}))
    Image.new("RGB", (9, 9)).save(tmp_path / "photos/a/unlisted.png")
    assert (
        main(
            [
                "infer",
                str(tmp_path / "photos"),
                "-o",
                str(tmp_path),
                "--keypoints",
                str(tmp_path / "poses"),
                "--save",
                "npz",
            ]
        )
        == 1
    )
    assert "unlisted_keypoints.json" in capsys.readouterr().err
    for folder, people in (("a", 3), ("b", 1)):
        found = np.load(tmp_path / folder / "trio.jpg.npz")["keypoints2d"]
        assert np.linalg.norm(found - keypoints[:people, :, :2], axis=-1).mean() < 3


@pytest.mark.parametrize("choice", ["nowhere.json", "vitpose:/nowhere/model", "mmpose:nowhere", str(TRIO)])
def test_unusable_source_is_a_setup_error(choice):
    with pytest.raises(dgsynergy.SetupError):
        open_source(choice, CPU)


def test_whole_body_points_match_the_smplx_package_and_anatomy(other_body):
    body, rest = Body(other_body), (torch.eye(3).repeat(55, 1, 1), torch.zeros(20))
    skeleton = body.skeleton(*rest)
    points = WholeBody(body)(*rest, skeleton) + skeleton.rest[0]
    joints = reference(other_body, 1)().joints[0].detach()
    assert torch.allclose(points[40:91], joints[-51:], atol=1e-5)
    assert torch.allclose(points[[91, 92, 98, 112, 131]], joints[[20, 37, 27, 21, 48]], atol=1e-5)
    assert (points[95:112:4] - points[94:111:4]).norm(dim=1).sub(0.028).abs().max() < 0.016
    big, small, heel = points[17:20]
    assert small[0] > big[0] + 0.02
    assert big[2] > heel[2] + 0.2
    assert points[20, 0] > points[21, 0] + 0.02


@pytest.mark.parametrize("official", [False, True])
def test_whole_body_points_set_fingers_feet_jaw_and_expression(model, other_body, truth, official):
    model = dgsynergy.load(body=other_body) if official else model
    body, start = model.body, model(TRIO, boxes=truth["boxes"][2:])
    pose, shape = torch.tensor(start.pose), torch.tensor(start.shape)
    pose[0, JOINT["jaw"], 0], pose[0, JOINT["left_ankle"], 1], shape[0, 10:13] = 0.25, 0.4, torch.tensor([2.0, -2, 2])
    pose[0, 25:28, 2], pose[0, 28:37, 2], pose[0, 40:52, 2] = 0, -1.1, 0  # the left hand points, and the right is flat
    rotations, landmarks = roma.rotvec_to_rotmat(pose), WholeBody(body)
    points = landmarks(rotations, shape, body.skeleton(rotations, shape)).numpy() + start.joints[:, :1]
    keypoints = np.dstack([project(points, start.intrinsics), np.ones((1, 133))])

    def errors(count):
        found = model(TRIO, boxes=truth["boxes"][2:], keypoints=keypoints[:, :count])
        rotations, shape = roma.rotvec_to_rotmat(torch.tensor(found.pose)), torch.tensor(found.shape)
        offsets = landmarks(rotations, shape, body.skeleton(rotations, shape)).numpy()[0] - points[0]
        parts = (
            offsets[17:20] - offsets[15],
            offsets[40:91] - offsets[40:91].mean(0),
            offsets[91:112] - offsets[91],
            offsets[112:] - offsets[112],
        )
        return np.array([np.linalg.norm(part, axis=1).mean() for part in parts]), found

    (coarse, _), (fine, found) = errors(17), errors(133)
    assert (fine < 0.6 * coarse).all(), (coarse, fine)
    assert found.jaw_pose[0, 0] == pytest.approx(0.25, abs=0.08)
    assert found.expression[0] @ shape[0, 10:].numpy() > 1


@pytest.mark.parametrize("listed", ["cam1/1.jpg", 1])
def test_one_entry_never_answers_for_two_pictures(keypoints, tmp_path, listed):
    for camera in ("cam1", "cam2"):
        (tmp_path / camera).mkdir()
        shutil.copy(TRIO, tmp_path / camera / "1.jpg")
    (tmp_path / "k.json").write_text(json.dumps([{"image_id": listed, "keypoints": keypoints[0].ravel().tolist()}]))
    source = open_source(tmp_path / "k.json", CPU)
    assert len(source.people(read_photo(tmp_path / "cam1/1.jpg"))) == 1
    with pytest.raises(dgsynergy.ImageError, match="several pictures") if listed == 1 else nullcontext():
        assert len(source.people(read_photo(tmp_path / "cam2/1.jpg"))) == 0

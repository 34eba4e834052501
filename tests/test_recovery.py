"""The shipped weights, through the public interface."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import dgsynergy
from dgsynergy.evaluation.metrics import aligned_errors
from dgsynergy.io.atomic import overwritten
from dgsynergy.network import head
from tests.conftest import ROOT, TRIO
from tests.test_body import reference

BLACK = np.zeros((120, 160, 3), np.uint8)
PARAMETERS = (
    "global_orient",
    "body_pose",
    "left_hand_pose",
    "right_hand_pose",
    "jaw_pose",
    "betas",
    "expression",
    "transl",
)


def pixel_error(scene, truth):
    return np.linalg.norm(scene.keypoints2d - truth["keypoints2d"], axis=-1).mean(1)


def test_known_poses_are_recovered(scene, truth):
    assert len(scene) == 3
    scene = scene[scene.joints[:, 0, 0].argsort()]
    assert pixel_error(scene, truth).max() < 12
    errors = aligned_errors(torch.from_numpy(scene.keypoints3d), torch.from_numpy(truth["keypoints3d"]))
    assert errors.mean() < 0.08
    assert scene.keypoints3d[..., 2].mean(1) == pytest.approx(truth["keypoints3d"][..., 2].mean(1), rel=0.2)


@pytest.mark.parametrize("official", [False, True])
def test_saved_parameters_give_the_same_mesh_in_smplx(scene, other_body, official, tmp_path):
    result = dgsynergy.load(body=other_body)(TRIO) if official else scene
    result.save(tmp_path / "a.npz")
    stored = np.load(tmp_path / "a.npz", allow_pickle=False)
    expected = reference(other_body if official else dgsynergy.OPEN_BODY, 3)(
        **{n: torch.tensor(stored[n]) for n in PARAMETERS}
    )
    assert np.abs(expected.vertices.detach().numpy() - stored["vertices"]).max() < 1e-5
    assert str(stored["body"]) == ("SMPLX_NEUTRAL.npz" if official else "open_body.npz")
    offsets = result.joints - scene.joints
    assert np.linalg.norm(offsets - offsets[:, :1], axis=-1).mean() < 0.015


def test_keypoints_are_read_off_the_mesh(scene, body):
    assert scene.keypoints3d[:, :5] == pytest.approx(scene.vertices[:, body.face_vertices], abs=1e-5)
    assert scene.keypoints3d[:, 13:] == pytest.approx(scene.joints[:, [4, 5, 7, 8]], abs=1e-5)
    assert scene.keypoints2d == pytest.approx(
        800 * scene.keypoints3d[..., :2] / scene.keypoints3d[..., 2:] + [320, 240], abs=0.01
    )


@pytest.mark.parametrize(
    "name",
    [
        "discriminative.blocks.11",
        "keypoints.heat",
        "generative.autoencoder.encoder",
        "generative.denoiser.up_blocks.1.resnets.1",
        "generative.controlnet.controlnet_cond_embedding",
        "generative.prompt.lift",
        "dcfl.explicit.guide",
        "dcfl.implicit.project",  # its guide gets gradient, but M_i is too flat to move these weights
        "dcfl.borrow_explicit",
        "dcfl.borrow_implicit",
        "camf.to_generative.0",
        "camf.to_discriminative.0",
        "head.blocks.1",
        None,
    ],
)
def test_every_module_moves_the_shipped_answer(float32_model, truth, name, monkeypatch):
    model = float32_model  # on the fast path, rounding alone would move the answer
    before = model(TRIO, boxes=truth["boxes"][:1])
    if name is None:
        prior = head.location_prior
        monkeypatch.setattr(head, "location_prior", lambda *inputs: 0 * prior(*inputs))
        after = model(TRIO, boxes=truth["boxes"][:1])
    else:
        with model.finder.graphs.answer.module.network.get_submodule(name).register_forward_hook(
            lambda _, __, output: 0 * output
        ):
            after = model(TRIO, boxes=truth["boxes"][:1])
    assert np.abs(after.joints - before.joints).max() > 1e-4


def test_row_k_answers_prompt_k(model, truth):
    order = [2, 0, 1]
    shuffled = {name: values[order] for name, values in truth.items()}
    keypoints = np.concatenate([shuffled["keypoints2d"], np.full((3, 17, 1), 2)], -1)
    assert pixel_error(model(TRIO, boxes=shuffled["boxes"].tolist()), shuffled).max() < 12
    assert pixel_error(model(TRIO, keypoints=keypoints), shuffled).max() < 3
    assert (keypoints[..., 2] == 2).all()


def test_keypoints_decide_who_is_meant_in_one_box(model, truth):
    pair = {"keypoints2d": truth["keypoints2d"][:2]}
    both = np.r_[truth["boxes"][:2, :2].min(0), truth["boxes"][:2, 2:].max(0)]
    keypoints = np.concatenate([pair["keypoints2d"], np.ones((2, 17, 1))], -1)
    assert pixel_error(model(TRIO, boxes=[both, both], keypoints=keypoints), pair).max() < 4


def test_two_overlapping_boxes_never_give_two_meshes_on_one_person(model, truth):
    boxes = truth["boxes"][0] + np.array([[0, 0, 0, 0], [0, -20, 30, 0]])
    found = model(TRIO, boxes=boxes)
    assert pixel_error(found, {"keypoints2d": truth["keypoints2d"][:2]}).max() < 15
    assert np.allclose(found.boxes, boxes)


def test_keypoint_source_replaces_the_head(truth):
    keypoints = np.concatenate([truth["keypoints2d"][:1] + np.array([15, 0]), np.ones((1, 17, 1))], -1)
    result = dgsynergy.load(keypoints=lambda picture, boxes: keypoints)(TRIO, boxes=truth["boxes"][:1])
    assert pixel_error(result, {"keypoints2d": keypoints[..., :2]}).max() < 3


def test_longer_lens_puts_people_farther_on_the_same_pixels(model, truth):
    near, far = (
        model(TRIO, boxes=truth["boxes"], intrinsics=[[f, 0, 320], [0, f, 240], [0, 0, 1]]) for f in (800, 1600)
    )
    assert far.joints[:, 0, 2] / near.joints[:, 0, 2] == pytest.approx([2] * 3, rel=0.15)
    assert pixel_error(far, truth).max() < 12


def test_head_and_shoulders_give_a_whole_body_with_unseen_legs_marked(model):
    result = model(np.array(Image.open(ROOT / "examples/photos/astronaut.jpg"))[:300])
    assert result.vertices.shape[0] == 1
    person = result[0]
    assert person.visibility[:3].min() > 0.7
    assert person.visibility[13:].max() < 0.1
    assert person.uncertainty[[7, 8]].min() > 3 * person.uncertainty[[16, 17]].max()
    assert person.joints[[7, 8], 1].min() > person.joints[0, 1]


def test_hands_too_small_to_read_are_relaxed_and_uncertain(scene):
    fingers = np.degrees(np.stack([scene.left_hand_pose, scene.right_hand_pose], 1)).reshape(-1, 2, 15, 3)[:, :, :12]
    curl = fingers[..., 2] * [[-1], [1]]  # towards the palm
    assert 0 < curl.min() < curl.max() < 45
    assert np.abs(fingers[..., :2]).max() < 15
    assert (scene.uncertainty[:, 25:].reshape(-1, 2, 15).min(2) > scene.uncertainty[:, [20, 21]]).all()


def test_stream_equals_single_calls_and_keeps_what_came_before_an_error(model, scene, tmp_path):
    results = model.stream([BLACK, TRIO, Image.open(TRIO), tmp_path / "missing.jpg"])
    assert next(results).vertices.shape == (0, 13718, 3)
    for _ in range(2):
        assert next(results).vertices == pytest.approx(scene.vertices, abs=0.01)
    with pytest.raises(dgsynergy.ImageError, match="missing"):
        next(results)


def test_threads_can_share_a_model(model, truth):
    def recover(box):
        return model(TRIO, boxes=[box]).joints

    with ThreadPoolExecutor(3) as pool:
        together = np.array(list(pool.map(recover, truth["boxes"])))
    assert together == pytest.approx(np.array([recover(box) for box in truth["boxes"]]), abs=0.01)


@pytest.mark.parametrize("size", [(1, 1), (3, 2000), (2000, 3)])
def test_odd_pictures_of_nobody(model, size):
    assert len(model(np.full((*size, 3), 90, np.uint8))) == 0


@pytest.mark.parametrize("people", [[], [1], [0, 1, 2]])
def test_files_round_trip(scene, tmp_path, people):
    part = scene[people]
    for name in ("a.NPZ", "a.obj", "a.png"):
        part.save(tmp_path / name)
    loaded = dgsynergy.Scene.load(tmp_path / "a.NPZ")
    assert all(
        np.array_equal(value, getattr(loaded, name)) for name, value in vars(part).items() if name not in part.UNSAVED
    )
    changed = (np.array(Image.open(tmp_path / "a.png"))[:, :640] != np.array(Image.open(TRIO))).any(-1)
    assert changed.any() == bool(people)
    if people:
        assert all(changed[y, x] for x, y in part.keypoints2d[:, 11].astype(int))
        mesh = trimesh.load(tmp_path / "a.obj", process=False, force="mesh")
        assert mesh.triangles == pytest.approx((part.vertices * [1, -1, -1])[:, part.faces].reshape(-1, 3, 3), abs=1e-5)
        assert mesh.volume > 0.03 * len(people)


def test_save_refuses_its_own_photo_and_load_refuses_other_files(model, tmp_path):
    Image.fromarray(BLACK).save(tmp_path / "a.png")
    (tmp_path / "b.png").hardlink_to(tmp_path / "a.png")  # one file under two names, as A.PNG is on macOS
    for name in ("a.png", "b.png"):
        with pytest.raises(ValueError, match="own photo"):
            model(tmp_path / "a.png", boxes=[]).save(tmp_path / name)
    assert overwritten([tmp_path / ("x" * 300)], [tmp_path / "a.png"]) is None  # one bad name stops no batch
    with pytest.raises(ValueError, match="not a whole"):
        dgsynergy.Scene.load(dgsynergy.OPEN_BODY)
    np.savez(tmp_path / "future.npz", format_version=99)
    with pytest.raises(ValueError, match="newer"):
        dgsynergy.Scene.load(tmp_path / "future.npz")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("boxes", [1, 2, 30, 40]),
        ("boxes", [[1, 2, np.nan, 40]]),
        ("boxes", [[50, 50, 20, 40]]),
        ("boxes", [[0.1, 0.1, 0.9, 0.9]]),
        ("boxes", [[500, 2, 600, 40]]),
        ("boxes", [[1, 2, 3], [1]]),
        ("boxes", "left"),
        ("boxes", np.tile([1, 2, 30, 40], (1001, 1))),
        ("keypoints", np.ones((1, 17, 2))),
        ("keypoints", np.full((1, 17, 3), np.nan)),
        ("keypoints", np.zeros((1, 17, 3))),
        ("intrinsics", np.eye(4)),
        ("intrinsics", np.full((3, 3), np.nan)),
        ("intrinsics", [[100, 0, 0], [0, 100, 0], [80, 60, 1]]),
    ],
)
def test_bad_argument_is_named(model, name, value):
    with pytest.raises(ValueError, match=name):
        model(BLACK, **{name: value})


def test_scene_passes_between_processes(model):
    scene = model(BLACK)
    assert pickle.loads(pickle.dumps(scene)).overlay() == scene.overlay()

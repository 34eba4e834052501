import json
import pickle
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import roma
import torch
import trimesh
from PIL import Image
from safetensors.torch import save_file
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torchmetrics.functional.image import lpips as their_lpips
from torchmetrics.functional.image import structural_similarity_index_measure
from torchvision.models.vgg import cfgs, make_layers

from dgsynergy import ImageError, SetupError, perceptual
from dgsynergy.camera import default_intrinsics
from dgsynergy.cli import main
from dgsynergy.data.figures import figure_scans, read_figure
from dgsynergy.data.scan_sets import FORMATS, find_scans
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.evaluation.avatar_metrics import Samples, TruePicture, register, surface_scores
from dgsynergy.evaluation.avatar_views import before_camera, photograph
from dgsynergy.evaluation.avatars import Truth, projected_body, score_avatars
from dgsynergy.render.raster import Mesh
from tests import scan_lookalikes as fake

UNMOVED = (1.0, np.eye(3), np.zeros(3))


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("scans")
    for name, write in fake.WRITERS.items():
        write(root / name)
    return root


@pytest.fixture(scope="module")
def figure(tmp_path_factory):
    path = tmp_path_factory.mktemp("figures") / "someone.glb"
    fake.write_figure(path)
    return path


def gaps(points, scan):
    return KDTree(scan.meshes[0].vertices).query(points)[0]


def posed(body, pose):
    rotations = roma.rotvec_to_rotmat(torch.tensor(np.pad(pose, ((0, 55 - len(pose)), (0, 0)))).float())
    return body.vertices(rotations, torch.zeros(20), body.skeleton(rotations, torch.zeros(20))).numpy()


def assert_dressed(scan):
    picture = photograph(before_camera(replace(scan, lit=True))).astype(int)
    for rows, colour in ((picture[100:200], fake.SHIRT), (picture[350:450], fake.TROUSERS)):
        assert np.median(rows[rows.min(2) < 250], 0) == pytest.approx(colour, abs=12)


@pytest.mark.parametrize(
    ("name", "people"),
    [("thuman2", [0, 1]), ("thuman3", [0, 0, 2]), ("customhumans", [0, 0, 2]), ("xhumans", [0, 0, 2])],
)
def test_scans_come_in_metres_facing_forward_with_their_fit(sets, body, name, people):
    files = find_scans(sets / name)
    assert [file.name for file in files] == sorted({file.name for file in find_scans(sets / name, name)})
    assert [[file.person for file in files].index(file.person) for file in files] == people
    scan = pickle.loads(pickle.dumps(files[0])).read()
    assert_dressed(scan)
    if name == "thuman3":
        assert scan.pose is None and gaps(fake.person()[0], scan).max() < 1e-5
        return
    assert scan.pose[:23].ravel() == pytest.approx(np.r_[0, 0, 0, fake.BODY_POSE, fake.JAW], abs=1e-6)
    assert gaps(posed(body, scan.pose[:23]) + scan.pelvis, scan).max() < 1e-4
    assert scan.shape is None


def test_thuman2_finds_fits_beside_the_scans_and_asks_for_missing_ones(sets, tmp_path):
    assert find_scans(sets / "thuman2/THuman2.0_Release")[1].read().pose is not None
    shutil.copytree(sets / "thuman2/THuman2.0_Release", tmp_path / "scans")
    with pytest.raises(SetupError, match=r"no 0001/smplx_param\.pkl"):
        find_scans(tmp_path / "scans")


def test_a_scan_of_unknown_unit_gets_a_usual_size(tmp_path):
    fake.write_thuman3(tmp_path, scale=100)
    assert np.ptp(find_scans(tmp_path)[0].read().bounds, axis=0).max() == pytest.approx(1.7)


def test_wrong_folders_are_named(sets):
    for arguments, cause in (
        ((sets / "nowhere",), "no folder"),
        ((sets,), "holds both"),
        ((sets / "thuman3", "xhumans"), "layout of xhumans"),
        ((sets, "cape"), ", ".join(FORMATS)),
    ):
        with pytest.raises(SetupError, match=cause):
            find_scans(*arguments)


@pytest.mark.parametrize(
    ("name", "pattern", "content", "cause"),
    [
        ("thuman2", "*.jpeg", None, "texture"),
        ("thuman3", "*.mtl", None, "texture"),
        ("thuman3", "*.png", b"not a picture", "texture"),
        ("thuman3", "*.obj", b"", r"mesh\.obj"),
        ("thuman2", "*.pkl", pickle.dumps({"scale": 0.5}), "lacks 'translation'"),
        ("thuman2", "*.pkl", pickle.dumps(print), "only arrays"),
        ("customhumans", "*.json", b"{", "CustomHumans fit"),
        ("xhumans", "atlas*", None, "atlas-f00001"),
        (
            "xhumans",
            "*smplx.pkl",
            pickle.dumps(dict(transl=[9] * 3, global_orient=[0] * 3, body_pose=[0] * 63)),
            "not inside",
        ),
    ],
)
def test_damaged_scans_give_one_line(sets, tmp_path, name, pattern, content, cause):
    for path in list(shutil.copytree(sets / name, tmp_path / name).rglob(pattern)):
        path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(SetupError, match=cause) as error:
        find_scans(tmp_path / name)[0].read()
    assert "\n" not in str(error.value)


def test_a_figure_at_rest_keeps_its_mesh_and_its_cut_outs(figure, tmp_path):
    assert_dressed(read_figure(figure))
    vertices = fake.write_figure(tmp_path / "cut.glb", alpha_mode="MASK")
    scan = read_figure(tmp_path / "cut.glb")
    assert gaps(vertices, scan).max() < 1e-5 and not scan.lit
    assert (photograph(before_camera(scan))[350:] == 255).all()


def test_a_figure_takes_a_pose_whatever_its_rest_pose_and_bone_axes(figure, body, bank):
    pose = bank.poses[3].numpy().copy()
    pose[10:12] = 0  # toes are not carried over
    distances = gaps(posed(body, pose), read_figure(figure, pose))
    assert np.median(distances) < 1e-3 and distances.max() < 0.03


def test_figures_get_the_same_poses_each_time_and_face_the_camera(figure, bank):
    files, again = (figure_scans(figure.parent, bank) for _ in range(2))
    assert [file.name for file in files] == ["someone/rest", "someone/pose1", "someone/pose2"]
    assert np.array_equal(pickle.loads(pickle.dumps(files[2])).read().bounds, again[2].read().bounds)
    sideways = replace(bank, poses=torch.zeros_like(bank.poses))
    sideways.poses[:, 0, 1] = 1.2
    turned = figure_scans(figure.parent, sideways)[1].read()
    assert turned.bounds == pytest.approx(read_figure(figure, np.zeros((22, 3))).bounds, abs=1e-5)


def test_unusable_figures_are_named(figure, tmp_path):
    with pytest.raises(SetupError, match=r"no \.glb"):
        figure_scans(tmp_path)
    fake.write_figure(path := tmp_path / "other.glb", prefix="rig_")
    with pytest.raises(SetupError, match="no bone 'hips'"):
        read_figure(path, np.zeros((22, 3)))
    path.write_bytes(figure.read_bytes()[:5000])
    with pytest.raises(SetupError, match=r"other\.glb"):
        read_figure(path)


def sphere(radius, centre=(0, 0, 0)):
    ball = trimesh.creation.icosphere(4, radius)
    return Mesh(ball.vertices + centre, ball.faces, fake.texture())


@pytest.mark.parametrize(("gap", "f_score"), [(0.008, 100), (0.02, 0)])
def test_concentric_spheres_are_their_gap_apart(gap, f_score):
    guess, truth = Samples([sphere(0.2 + 2 * gap)], 0, 20_000), Samples([sphere(0.1)], 1, 20_000)
    scores = surface_scores(guess, truth, 0.5, *UNMOVED[1:])
    assert [scores["to_scan_cm"], scores["from_scan_cm"]] == pytest.approx([100 * gap] * 2, rel=0.03)
    assert scores["normal_consistency"] > 0.995 and scores["f_score"] == pytest.approx(f_score)


def test_a_missing_half_costs_recall_only():
    guess, truth = Samples([sphere(0.05)], 0, 10_000), Samples([sphere(0.05), sphere(0.05, (1, 0, 0))], 1, 10_000)
    scores = surface_scores(guess, truth, *UNMOVED)
    assert scores["to_scan_cm"] < 0.2 and scores["from_scan_cm"] == pytest.approx(95 / 2, rel=0.03)
    assert scores["f_score"] == pytest.approx(200 / 3, abs=1)


def test_icp_undoes_a_similarity(figure):
    mesh, turn = read_figure(figure).meshes[0], Rotation.from_rotvec([0.1, -0.15, 0.08]).as_matrix()
    moved = replace(mesh, vertices=1.4 * mesh.vertices @ turn.T + [1, 2, 3])
    scale, rotation, shift = register(Samples([moved], 0), Samples([mesh], 1))
    assert scale * moved.vertices @ rotation.T + shift == pytest.approx(mesh.vertices, abs=2e-3)


def test_picture_scores():
    random = np.random.default_rng(0)
    truth = random.integers(0, 200, (32, 32, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    guess = truth + 51 * random.integers(0, 2, truth.shape, np.uint8)
    assert TruePicture(truth, None).scores(truth + 51)["psnr"] == pytest.approx(20 * np.log10(5))
    a, b = (torch.tensor(picture).permute(2, 0, 1)[None] / 255 for picture in (guess, truth))
    local = structural_similarity_index_measure(a, b, data_range=1.0, return_full_image=True)[1]
    expected = float(local[..., 5:-5, 5:-5].mean())  # where the window is whole
    assert TruePicture(truth, None).scores(guess)["ssim"] == pytest.approx(expected, abs=1e-4)


def test_lpips_agrees_with_torchmetrics_on_the_same_vgg(tmp_path, monkeypatch):
    torch.manual_seed(0)
    layers = make_layers(cfgs["D"])
    for weight in (p for p in layers.parameters() if p.ndim == 4):
        torch.nn.init.kaiming_normal_(weight)
    save_file({f"features.{name}": value for name, value in layers.state_dict().items()}, tmp_path / "vgg")
    monkeypatch.setattr(perceptual, "_vgg_file", lambda: str(tmp_path / "vgg"))
    monkeypatch.setattr(their_lpips, "_get_tv_model_features", lambda *_, **__: layers)
    lpips, a, b = perceptual.Lpips(), torch.rand(2, 3, 32, 24, requires_grad=True), torch.rand(2, 3, 32, 24)
    ours, theirs = lpips(a, b), their_lpips._LPIPS(net="vgg")(a, b, normalize=True).flatten()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
    torch.testing.assert_close(*(torch.autograd.grad(value.sum(), a) for value in (ours, theirs)), rtol=1e-2, atol=1e-5)
    assert not lpips.state_dict()


def test_the_truth_at_another_distance_scores_as_perfect(figure):
    scan = replace(read_figure(figure), lit=True)
    truth, mesh = Truth(scan), before_camera(scan).meshes[0]
    rows, columns = np.nonzero(truth.front.pixels.min(2) < 255)
    assert np.abs(np.r_[rows, columns] - 255.5).max() == pytest.approx(0.9 * 256, abs=1.5)
    figures, _ = truth.judge(replace(mesh, vertices=1.5 * mesh.vertices))
    assert figures["f_score"] > 99.9 and figures["to_scan_cm"] < 0.25 and figures["normal_consistency"] > 0.95
    assert figures["psnr_front"] > 50 and figures["psnr_back"] > 35 and figures["lpips_back"] is None


def test_the_back_camera_sees_the_other_side():
    near, far = (
        replace(sphere(0.2, (0.1, 0, z)), texture=fake.texture()[k : k + 1].copy()) for z, k in ((1, 0), (-1, 7))
    )
    truth = Truth(Scan([near, far]))
    assert (tuple(truth.front.pixels[256, 256]), tuple(truth.back.pixels[256, 256])) == (fake.SHIRT, fake.TROUSERS)


class Oracle:
    """A model that knows the body. Its avatar is the truth, unless the weights are "blind"."""

    def __init__(self, scan):
        self.mesh = before_camera(scan).meshes[0]

    def __call__(self, photo):
        class Found(SimpleNamespace):
            def __len__(self):
                return 2

        boxes, vertices = (
            np.array([[0, 0, 9, 9], [0, 0, 500, 500]]),
            np.stack([self.mesh.vertices + 1, self.mesh.vertices]),
        )
        return Found(boxes=boxes, vertices=vertices, faces=self.mesh.faces, intrinsics=default_intrinsics(512, 512))

    def avatar(self, photo, weights):
        if weights == "blind":
            raise ImageError("nobody")
        return replace(self.mesh, texture=self.mesh.texture[..., :3].copy())


def test_the_baseline_on_the_true_body_repeats_the_photo(figure):
    scan = read_figure(figure)
    photo = photograph(before_camera(scan))
    assert TruePicture(photo, None).scores(photograph(Scan([projected_body(Oracle(scan), photo)])))["psnr"] > 33


def test_missed_scans_are_counted_and_left_out_of_every_mean(figure):
    scan = read_figure(figure)
    scores = score_avatars(Oracle(scan), [ScanFile("a", "a", lambda: scan)], {"good": None, "bad": "blind"})
    assert scores.rows["a"]["good"]["f_score"] > 99 and scores.rows["a"]["bad"] is None
    assert scores.means()["good"] == {"scans": 0, "missed": 0} and scores.means()["bad"]["missed"] == 1


def test_eval_scores_figures_and_goes_on_after_a_damaged_one(figure, tmp_path, model, loaded_once, monkeypatch, capsys):
    def offline():
        raise SetupError("no VGG here")

    monkeypatch.setattr(perceptual, "_vgg_file", offline)
    monkeypatch.setattr(model, "avatar", Oracle(read_figure(figure)).avatar, raising=False)
    data = shutil.copytree(figure.parent, tmp_path / "figures")
    for name in ("damaged", "zzz"):
        (data / f"{name}.glb").write_bytes(b"glTF")
    assert main(["eval", str(data), "-o", str(tmp_path / "out"), "--limit", "2"]) == 1
    report = json.loads((tmp_path / "out/results.json").read_text())
    avatar, baseline = report["figures"]["avatar"], report["figures"]["baseline"]
    assert avatar["to_scan_cm"] < baseline["to_scan_cm"] < 4 and avatar["lpips_front"] is None
    assert list(report["scans"]) == ["someone/rest"] and len(report["unreadable"]) == 1
    assert "no VGG here" in capsys.readouterr().out
    assert Image.open(tmp_path / "out/sheet.png").size == (6 * 256, 256)


def test_eval_refuses_options_that_do_not_fit_the_data(sets, figure, coco_folder, capsys):
    for data, option, cause in (
        (sets / "xhumans", "--poses", "--poses is for"),
        (coco_folder / "labels.json", "--avatar-weights", "--avatar-weights is for"),
        (figure.parent, "--avatar-weights", "no avatar weights at"),
    ):
        assert main(["eval", str(data), option, "missing.safetensors"]) == 2
        assert cause in capsys.readouterr().err

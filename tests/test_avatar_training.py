import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import roma
import torch
import trimesh
from scipy.spatial import KDTree
from torch._subclasses import FakeTensorMode

import dgsynergy
from dgsynergy.avatar.animation import Cloud, skinned
from dgsynergy.avatar.config import AvatarConfig
from dgsynergy.avatar.network import read_avatar_weights
from dgsynergy.avatar.unet import UNet
from dgsynergy.cli import main
from dgsynergy.data.clouds import POINTS, scan_cloud
from dgsynergy.data.scans import Scan, ScanFile
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.training import avatar_data
from dgsynergy.training.avatar_losses import surface_losses
from dgsynergy.training.avatar_samples import posed
from dgsynergy.training.avatar_stages import STAGES
from dgsynergy.training.config import read_config
from tests import scan_lookalikes
from tests.conftest import ROOT, TRIO

TINY = AvatarConfig(
    side=32, down=(8, 16), up=(16, 8), groups=2, features=4, head_width=16, prior_widths=(8, 8), atlas=40
)
RED = np.array([[[200, 40, 30, 255]]], np.uint8)


def padded_person(body, seed):
    """The body, 2 cm fatter all round."""
    pose = 0.15 * torch.randn(55, 3, generator=torch.Generator().manual_seed(seed)) * (torch.arange(55) < 22)[:, None]
    rotations, shape = roma.rotvec_to_rotmat(pose), torch.zeros(20)
    mesh = trimesh.Trimesh(body.vertices(rotations, shape, body.skeleton(rotations, shape)), body.faces, process=False)
    return Scan([Mesh(mesh.vertices + 0.02 * mesh.vertex_normals, mesh.faces, RED)], False, pose.numpy(), np.zeros(3))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, body):
    """Every stage for two steps through the command line."""
    folder = tmp_path_factory.mktemp("avatar_runs")
    common = {"runs": str(folder), "avatar": asdict(TINY), "data": {"root": str(folder)}, "sat": {"views": 3}}
    common |= {"stage": "prepare", "steps": 2, "batch": 2, "warmup": 1, "accelerator": "cpu", "precision": "32-true"}
    (folder / "common.yaml").write_text(json.dumps(common))
    with pytest.MonkeyPatch.context() as patch:
        scans = [ScanFile(str(k), "one", lambda k=k: padded_person(body, k)) for k in range(2)]
        patch.setattr(avatar_data, "_scan_files", lambda *_: scans)
        assert main(["prepare", "scans", str(folder / "common.yaml")]) == 0
    for number, stage in enumerate(STAGES):
        start = [f"{folder}/{earlier}/weights.safetensors" for earlier in list(STAGES)[:number]]
        (folder / f"{stage}.yaml").write_text(
            json.dumps({"extends": "common.yaml", "stage": stage, "start_from": start})
        )
        assert main(["train", str(folder / f"{stage}.yaml")]) == 0
    return folder


def one_batch(runs, name, *overrides):
    stage = STAGES[name](read_config(runs / f"{name}.yaml", list(overrides)))
    return stage, stage.feed()(range(2), 0)


def test_stages_chain_into_weights_that_make_an_avatar(runs, model, scene):
    final = read_avatar_weights(runs / "texture/weights.safetensors")[1]
    assert {name.split(".")[0] for name in final} == {"priors", "geometry", "texture"}
    for frozen in ("priors", "geometry"):
        earlier = read_avatar_weights(runs / frozen / "weights.safetensors")[1]
        assert all(torch.equal(final[name], earlier[name]) for name in earlier)
    silhouette = rasterise([Mesh(scene.vertices[0], scene.faces, RED)], scene.intrinsics, scene.size).mask
    avatar = model.avatar(TRIO, weights=runs / "texture/weights.safetensors", mask=silhouette)
    assert np.linalg.norm(avatar.vertices - avatar.person.vertices, axis=1).mean() < 0.05
    with pytest.raises(dgsynergy.SetupError, match="has no texture"):
        model.avatar(TRIO, weights=runs / "geometry/weights.safetensors")


def test_supervisor_overfits_one_batch(runs):
    stage, batch = one_batch(runs, "supervisor", "sat.augmentation=none", "gradient_checkpointing=true")
    optimizer, history = torch.optim.Adam(stage.network.supervisor.parameters(), 0.01), []
    for _ in range(25):
        torch.manual_seed(0)
        losses = stage.losses(batch)
        history.append(losses["mask"].item())
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
    assert history[-1] < 0.6 * history[0]


@pytest.mark.parametrize("row", sorted(path.stem for path in (ROOT / "configs/avatar/ablations").iterdir()))
def test_each_ablation_changes_what_is_learned_and_trains_all_of_its_network(runs, row):
    ablation = read_config(ROOT / f"configs/avatar/ablations/{row}.yaml", [])
    base = read_config(runs / f"{ablation.stage}.yaml", [])
    avatar = replace(TINY, body=ablation.avatar.body, back_normals=ablation.avatar.back_normals)
    changed = replace(
        base,
        avatar=avatar,
        sat=replace(ablation.sat, views=3),
        fresh=ablation.fresh,
        seed=ablation.seed * ("seed" in row),
    )
    totals = []
    for config in (base, changed):
        torch.manual_seed(0)
        stage = STAGES[config.stage](config)
        getattr(stage.network, config.stage).head.output.weight.data.normal_(0, 0.1, generator=torch.manual_seed(1))
        totals.append(sum(stage.losses(stage.feed()(range(2), 0)).values()))
    totals[1].backward()
    learning = {name: p.grad for name, p in stage.network.named_parameters() if p.requires_grad}
    assert all(name.startswith(config.stage) and grad is not None for name, grad in learning.items())
    assert (totals[0] == totals[1]) == (row in ("geometry", "texture"))


@pytest.mark.parametrize(
    ("override", "message"),
    [("start_from=[]", "needs a trained"), ("data.root=nowhere", "prepare scans"), ("sat.augmentation=x", "skinning"),
     ("avatar.side=33", "halve"), ("avatar.body=rest", "trained with"), ("data.scans.thuman2=x", "prepare scans"),
     ("batch=1", "two or more"), ("avatar.features=5", "other sizes"),
     (f"start_from=[{dgsynergy.SHIPPED_WEIGHTS}]", "other weights")],
)  # fmt: skip
def test_wrong_call_is_one_line(runs, capsys, override, message):
    assert main(["train", str(runs / "texture.yaml"), "output=${runs}/wrong", override]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_geometry_starts_from_the_supervisor_unless_it_is_trained(runs):
    files = {name: runs / name / "weights.safetensors" for name in ("priors", "geometry", "supervisor")}
    for first, source in (("priors", "supervisor"), ("geometry", "geometry")):
        start = f"start_from=[{files[first]},{files['supervisor']}]"
        weight = one_batch(runs, "geometry", start, "sat.augmentation=none")[0].network.geometry.head.output.weight
        assert torch.equal(weight.half(), read_avatar_weights(files[source])[1][f"{source}.head.output.weight"])


def test_real_layouts_are_cached_on_their_bodies_and_a_set_without_fits_is_skipped(runs, tmp_path, body, capsys):
    scan_lookalikes.write_customhumans(tmp_path / "custom")
    scan_lookalikes.write_thuman3(tmp_path / "bare")
    options = [f"data.root={tmp_path}", "data.scans.thuman3=bare", "data.scans.customhumans=custom"]
    assert main(["prepare", "scans", str(runs / "common.yaml"), *options]) == 0
    assert "has no SMPL-X fit" in capsys.readouterr().err
    batch = avatar_data.ScanFeed(read_config(runs / "priors.yaml", options), paired=False)(range(1), 0)
    vertices = posed(body, batch["pose"], batch["shape"])[1][0]
    assert (batch["points"][0] - vertices[batch["nearest"][0].long()]).norm(dim=1).mean() < 0.04


def test_paper_preset_is_lgms_big():
    with FakeTensorMode():
        unet = UNet(read_config(ROOT / "configs/avatar/paper.yaml", []).avatar, 9, 14)
        output, hidden = unet(torch.zeros(1, 4, 9, 256, 256))
    assert round(sum(p.numel() for p in unet.parameters()) / 1e6) == 415
    assert output.shape == (1, 4, 14, 128, 128)
    assert len(hidden) == 6  # the middle block and five on the way up


def test_views_attend_to_one_another():
    torch.manual_seed(0)
    unet, pictures = UNet(TINY, 3, 4), torch.randn(2, 4, 3, 32, 32, requires_grad=True)
    unet(pictures).output[0, 0].square().sum().backward()
    assert (pictures.grad.abs().amax((2, 3, 4)) > 0).tolist() == [[True] * 4, [False] * 4]


def test_cloud_of_nested_spheres_is_the_outer_one():
    sphere = trimesh.creation.icosphere(4)
    cloud = scan_cloud(Scan([Mesh(r * sphere.vertices, sphere.faces, RED) for r in (0.2, 0.3)]), 0.2 * sphere.vertices)
    points = cloud["points"].astype(float)
    assert len(points) == POINTS
    assert np.abs(np.linalg.norm(points, axis=1) - 0.3).max() < 0.002
    assert (cloud["normals"] / 127 * points / 0.3).sum(1).min() > 0.95
    assert KDTree(points).query(0.3 * sphere.vertices)[0].max() < 0.01
    assert (cloud["colours"] == RED[0, 0, :3]).all()


def test_skinning_a_scan_of_the_resting_body_is_posing_the_body(body):
    shape, rest = torch.zeros(1, 20), torch.eye(3).repeat(1, 55, 1, 1)
    bent = roma.rotvec_to_rotmat(0.4 * torch.randn(1, 55, 3, generator=torch.Generator().manual_seed(0)))
    source, target = body.skeleton(rest, shape), body.skeleton(bent, shape)
    points = body.vertices(rest, shape, source)
    moved = skinned(Cloud(*[points] * 4), torch.arange(points.shape[1])[None], body.weights, source, target)
    torch.testing.assert_close(moved.points, body.vertices(bent, shape, target), atol=1e-3, rtol=0)


def test_surface_loss_grows_with_the_gap_between_spheres():
    torch.manual_seed(0)
    ways = torch.nn.functional.normalize(torch.randn(1, 3000, 3), dim=-1)
    near, far = (surface_losses(r * ways, ways, torch.ones(1, 1), Cloud(0.3 * ways, *[ways] * 3)) for r in (0.35, 0.4))
    assert (far["surface"] - near["surface"]) / 50 == pytest.approx(0.05, rel=0.05)
    assert far["normals"] < 0.005

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from timm.optim import Muon

import dgsynergy
from dgsynergy.cli import main
from dgsynergy.data.poses import PoseBank
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.layers import cell_centres
from dgsynergy.network.weights import Weights, read_weights
from dgsynergy.training.body_losses import pair_losses
from dgsynergy.training.config import read_config
from dgsynergy.training.full_stage import FullStage
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.muon import BatchedMuon
from dgsynergy.training.run import STAGES, Batches, train
from tests.conftest import ROOT, TRIO
from tests.test_evaluation import torchrun

ORDER = ("autoencoder", "denoiser", "controlnet", "lifting", "keypoints", "full")


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny, coco_folder, bank):
    """Every stage for two steps through the command line, each starting from the one before."""
    folder = tmp_path_factory.mktemp("runs")
    bank.save(folder / "poses.safetensors")
    source = {"format": "coco", "labels": "labels.json", "images": "."}
    data = {"root": str(coco_folder), "sources": {"trio": source}, "poses": [str(folder / "poses.safetensors")]}
    common = {"runs": str(folder), "network": asdict(tiny), "data": data, "steps": 2, "batch": 4, "lifting_batch": 4}
    (folder / "common.yaml").write_text(json.dumps(common | {"warmup": 1}))
    for previous, stage in zip((None, *ORDER), ORDER, strict=False):
        start = [f"{folder}/{previous}/weights.safetensors"] if previous else []
        (folder / f"{stage}.yaml").write_text(
            json.dumps({"extends": "common.yaml", "stage": stage, "start_from": start})
        )
        assert main(["train", str(folder / f"{stage}.yaml"), "accelerator=cpu"]) == 0
    return folder


def test_stages_chain_into_weights_that_load(runs):
    assert len(dgsynergy.load(runs / "full/weights.safetensors")(TRIO, boxes=[[100, 50, 300, 400]])) == 1
    assert all((runs / stage / "samples/000002.png").exists() for stage in ORDER)


def test_autoencoder_and_denoiser_stay_frozen(runs):
    early, late = (read_weights(runs / stage / "weights.safetensors")[1] for stage in ("denoiser", "full"))
    frozen = [name for name in early if not name.startswith("generative.prompt")]
    assert len(frozen) > 100
    assert all(torch.equal(early[name], late[name]) for name in frozen)


def one_batch(runs):
    config = read_config(runs / "full.yaml", [])
    torch.manual_seed(0)
    stage = FullStage(config)
    return stage, stage.feed()(range(4), 0)


def test_tiny_model_overfits_one_batch(runs):
    stage, batch = one_batch(runs)
    optimizer = Muon([p for p in stage.parameters() if p.requires_grad], lr=0.01, momentum=0.8, nesterov=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, 70)
    history = []
    for _ in range(70):
        losses = stage.losses(batch)
        history.append({name: value.item() for name, value in losses.items()})
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
        schedule.step()
    for name in ("reprojection", "heatmaps", "lifting"):
        assert history[-1][name] < 0.3 * history[0][name], name


def test_batched_muon_steps_as_timms_does():
    results = []
    for make in (BatchedMuon, lambda groups, decay: Muon(groups, weight_decay=decay, momentum=0.9, nesterov=True)):
        torch.manual_seed(0)
        start = [torch.randn(shape) for shape in [(16, 8)] * 3 + [(8, 4, 3, 3)] * 2 + [(8,), (8, 1, 3, 3)]]
        weights = [tensor.clone().requires_grad_() for tensor in start]
        optimizer = make([{"params": weights, "lr": 0.02}], 0.5)
        for _ in range(5):
            for tensor in weights:
                tensor.grad = torch.randn_like(tensor)
            optimizer.step()
        results.append([after.detach() - before for after, before in zip(weights, start, strict=True)])
    assert all((ours - theirs).norm() < 0.03 * theirs.norm() for ours, theirs in zip(*results, strict=True))


def test_pair_losses_punish_a_wrong_order_and_a_shared_place():
    true = torch.zeros(1, 2, 55, 3)
    true[:, 1, :, 2] = 0.5
    right, swapped, merged = (pair_losses(guess, true, torch.ones(1, 2)) for guess in (true, true.flip(1), 0 * true))
    assert right["depth_order"] == right["interpenetration"] == swapped["interpenetration"] == 0
    assert swapped["depth_order"] > merged["depth_order"] > 0 < merged["interpenetration"]


def test_mesh_loss_reaches_every_trained_module(runs):
    stage, batch = one_batch(runs)
    network = stage.network
    torch.nn.init.normal_(network.head.summarise.weight, std=0.1)
    losses = stage.losses(batch)
    losses["reprojection"].backward(retain_graph=True)
    losses["heatmaps"].backward()
    modules = (
        "discriminative keypoints generative.prompt generative.controlnet.controlnet_cond_embedding head regressor"
    )
    modules += " dcfl.explicit.guide dcfl.implicit.guide dcfl.borrow_explicit dcfl.borrow_implicit"
    for name in [*modules.split(), "camf.to_discriminative", "camf.to_generative", "camf.units"]:
        assert any(p.grad is not None and p.grad.abs().max() > 0 for p in network.get_submodule(name).parameters()), (
            name
        )
    assert all(p.grad is None for p in network.generative.denoiser.parameters())


def test_killed_run_resumes_to_the_same_weights(runs, tmp_path, monkeypatch):
    config = read_config(runs / "lifting.yaml", ["steps=6", "checkpoint_every=2", "accelerator=cpu"])
    whole = read_weights(train(replace(config, output=str(tmp_path / "whole"))))[1]
    steps = []

    class Killed(LiftingStage):
        def losses(self, batch):
            steps.append(self.global_step)
            if len(steps) == 4:
                raise MemoryError
            return super().losses(batch)

    monkeypatch.setitem(STAGES, "lifting", Killed)
    with pytest.raises(MemoryError):
        train(replace(config, output=str(tmp_path / "killed")))
    resumed = read_weights(train(replace(config, output=str(tmp_path / "killed"))))[1]
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_shipped_regressor_fits_labelled_photos(runs, tmp_path):
    start = f"start_from=[{dgsynergy.SHIPPED_WEIGHTS}]"
    (tmp_path / "fits.yaml").write_text(
        json.dumps({"stage": "prepare", "data": asdict(read_config(runs / "full.yaml", []).data)})
    )
    assert main(["prepare", "fits", str(tmp_path / "fits.yaml"), start, f"data.cache={tmp_path}"]) == 0
    # Three people and their mirror images; a fit that misses a keypoint by 4 cm is dropped.
    assert len(PoseBank.load(tmp_path / "fitted.safetensors").poses) in (5, 6)


@pytest.mark.parametrize(
    ("override", "message"),
    [("stepz=3", "stepz"), ("steps=many", "many"), ("stage=x", "unknown stage"), ("start_from=[]", "needs a trained"),
     ("data.root=nowhere", "nowhere"), ("output=${runs}/keypoints", "overwrite"), ("batch=0", "batch"),
     ("data.workers=-1", "workers"),
     ("rate_factors.haed=1", "haed"), ("network.fusion=x", "fusion"), ("network.diffusion=x", "small preset"),
     ("data.body=nowhere", "data.body")],
)  # fmt: skip
def test_wrong_call_is_one_line(runs, capsys, override, message):
    assert main(["train", str(runs / "full.yaml"), "output=${runs}/wrong", override]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "name", [path.relative_to(ROOT / "configs") for path in (ROOT / "configs").glob("**/*.yaml") if path.stem != "data"]
)
def test_shipped_configs_parse(name):
    config = read_config(ROOT / "configs" / name, ["data.root=/photos"])
    assert config.stage in (*STAGES, "prepare")
    assert config.data.cache in ("/photos/cache", "/photos/cache/thuman2", "/photos/cache/xhumans")


def test_version_1_checkpoint_resumes(runs, tmp_path):
    config = read_config(runs / "keypoints.yaml", [f"output={tmp_path}", "checkpoint_every=2", "accelerator=cpu"])
    train(replace(config, rate_factors={"keypoints.surfaces": 0}))
    stored = torch.load(tmp_path / "last.ckpt")
    stored["state_dict"].pop("network.keypoints.surfaces.weight", None)
    torch.save(stored | {"dgsynergy": {"format_version": 1, "stage": "keypoints"}}, tmp_path / "last.ckpt")
    for steps in (3, 4):
        train(replace(config, steps=steps))
        assert torch.load(tmp_path / "last.ckpt")["global_step"] == steps
    with pytest.raises(dgsynergy.SetupError, match="another `learning_rate`"):
        train(replace(config, learning_rate=1))


@pytest.mark.parametrize("version", [1, 2])
def test_run_keeps_the_default_view_that_it_began_with(runs, tmp_path, version):
    config = read_config(runs / "full.yaml", [f"output={tmp_path}", "checkpoint_every=1", "accelerator=cpu", "steps=1"])
    began = replace(config.network, view=(224, 168), patch_share=0.705)
    train(replace(config, network=began, rate_factors={"keypoints.surfaces": 0}))
    if version == 1:
        header = {"dgsynergy": {"format_version": 1, "stage": "full"}}
        torch.save(torch.load(tmp_path / "last.ckpt") | header, tmp_path / "last.ckpt")
    today = replace(began, view=NetworkConfig.view, patch_share=NetworkConfig.patch_share)
    for steps in (2, 3):
        resumed = read_weights(train(replace(config, network=today, steps=steps))).config
        assert (tuple(resumed.view), resumed.patch_share) == ((224, 168), 0.705)
    with pytest.raises(dgsynergy.SetupError, match="another `network`"):
        train(config)


def test_weights_start_a_network_of_another_view(tiny):
    """Embeddings that are a plane over the view are that plane on a finer grid too."""
    coarse, fine = (cell_centres(*grid, "cpu")[None] for grid in (tiny.grid, (16, 12)))
    resized = Weights(tiny, {"camf.positions": coarse}).for_grid((16, 12))["camf.positions"]
    between = (fine.abs() < coarse.amax(1)).all(-1)
    assert resized[between] == pytest.approx(fine[between], abs=1e-6)


def test_default_network_is_the_shipped_one():
    shipped = read_weights(dgsynergy.SHIPPED_WEIGHTS).config
    assert json.dumps(asdict(shipped)) == json.dumps(asdict(NetworkConfig()))


@pytest.mark.parametrize("row", ["camf", "concat", "dinov2", "diffusion", "untrained_denoiser"])
def test_ablations_train_every_part_that_they_keep(runs, row):
    ablation, config = read_config(ROOT / f"configs/ablations/{row}.yaml", []), read_config(runs / "full.yaml", [])
    network = replace(config.network, fusion=ablation.network.fusion, branches=ablation.network.branches)
    start = [str(runs / "full/weights.safetensors")]
    stage = FullStage(
        replace(config, network=network, fresh=ablation.fresh, rate_factors=ablation.rate_factors, start_from=start)
    )
    sum(stage.losses(one_batch(runs)[1]).values()).backward()
    assert all(p.grad is not None for p in stage.parameters() if p.requires_grad)  # DDP needs this
    assert set(stage.trained_tensors()) == set(stage.network.own_tensors())
    name = "generative.denoiser.conv_in.weight"
    if name in stage.trained_tensors():
        assert torch.equal(stage.trained_tensors()[name].half(), read_weights(start[0]).tensors[name]) != (
            row == "untrained_denoiser"
        )


def test_two_processes_split_each_batch_and_train(runs, tmp_path):
    config = read_config(runs / "full.yaml", [])
    samples = FullStage(config).feed()
    shares = [Batches(replace(config, devices=2), samples, rank, 0).batch(1)["picture"] for rank in range(2)]
    assert torch.equal(torch.stack(shares, 1).flatten(0, 1), Batches(config, samples, 0, 0).batch(1)["picture"])
    options = ["accelerator=cpu", "gradient_checkpointing=true", f"output={tmp_path}"]
    assert torchrun("train.py", runs / "full.yaml", *options).count("samples a second") == 1  # one run, not two
    assert read_weights(tmp_path / "weights.safetensors").tensors["head.summarise.weight"].any()


def test_fine_tuning_on_3dpw_needs_nothing_else_and_scores_own_up_to_it(pw3d, tmp_path, capsys):
    options = [f"data.root={pw3d[0]}", f"output={tmp_path}", "steps=2", "batch=2", "data.workers=0", "accelerator=cpu"]
    assert main(["train", str(ROOT / "configs/finetune_3dpw.yaml"), *options]) == 0
    assert "samples a second" in capsys.readouterr().out
    weights = str(tmp_path / "weights.safetensors")
    assert (
        main(
            [
                "eval",
                str(pw3d[0]),
                "--subset",
                "oc",
                "--weights",
                weights,
                "--no-fast",
                "-o",
                str(tmp_path),
                "--worst",
                "0",
            ]
        )
        == 0
    )
    assert "tuned on 2 of the 5 frames" in capsys.readouterr().out


def test_paper_preset_trains_on_a_diffusers_pipeline_and_stores_only_its_own(tiny, pw3d, truth, tmp_path):
    AutoencoderKL(block_out_channels=(8,), norm_num_groups=4).save_pretrained(tmp_path / "sd/vae")
    UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(8, 16),
        cross_attention_dim=768,
        attention_head_dim=2,
        norm_num_groups=4,
    ).save_pretrained(tmp_path / "sd/unet")
    sizes = f"backbone={tiny.backbone} diffusion={tmp_path}/sd taps=[1,2] view=[112,112]"
    sizes += " latent_grid=[8,8] people=2 width=48 regressor_width=32"
    options = f"data.sources.bedlam.weight=0 data.sources.coco.weight=0 data.root={pw3d[0]}"
    options += " data.body='' data.sources.3dpw.images=. data.workers=0"
    options += f" steps=2 batch=2 checkpoint_every=2 output={tmp_path} accelerator=cpu"
    assert (
        main(
            [
                "train",
                str(ROOT / "configs/paper.yaml"),
                *options.split(),
                *(f"network.{size}" for size in sizes.split()),
            ]
        )
        == 0
    )
    for names in (
        read_weights(tmp_path / "weights.safetensors").tensors,
        torch.load(tmp_path / "last.ckpt")["state_dict"],
    ):
        assert any("controlnet" in name for name in names)
        assert not any(part in name for name in names for part in ("denoiser", "autoencoder", "discriminative.blocks"))

    keypoints = np.dstack([truth["keypoints2d"], np.ones((3, 17))])
    model = dgsynergy.load(tmp_path / "weights.safetensors", keypoints=lambda *_: keypoints)
    found = model(TRIO, boxes=truth["boxes"])  # three people through two queries
    assert np.linalg.norm(found.keypoints2d.mean(1) - truth["keypoints2d"].mean(1), axis=1).max() < 40

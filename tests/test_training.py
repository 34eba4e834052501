import json
from dataclasses import asdict, replace

import pytest
import torch
from timm.optim import Muon
from torch.utils.data import default_collate

import dgsynergy
from dgsynergy.cli import main
from dgsynergy.data.poses import PoseBank
from dgsynergy.network.weights import read_weights
from dgsynergy.training.config import read_config
from dgsynergy.training.full_stage import FullStage
from dgsynergy.training.lifting_stage import LiftingStage
from dgsynergy.training.run import STAGES, train
from dgsynergy.training.sources import view_samples
from tests.conftest import ROOT, TRIO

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
    samples = view_samples(config)
    torch.manual_seed(0)
    return FullStage(config), default_collate([samples[k] for k in range(4)]) | {"step": torch.tensor(0)}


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
            steps.append(int(batch["step"]))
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
    assert len(PoseBank.load(tmp_path / "fitted.safetensors").poses) == 6  # three people and their mirror images


@pytest.mark.parametrize(
    ("override", "message"),
    [("stepz=3", "stepz"), ("steps=many", "many"), ("stage=x", "unknown stage"), ("start_from=[]", "needs a trained"),
     ("data.root=nowhere", "nowhere"), ("output=${runs}/keypoints", "overwrite"), ("batch=0", "batch")],
)  # fmt: skip
def test_wrong_call_is_one_line(runs, capsys, override, message):
    assert main(["train", str(runs / "full.yaml"), override]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("name", [path.name for path in (ROOT / "configs").glob("*.yaml") if path.stem != "data"])
def test_shipped_configs_parse(name):
    config = read_config(ROOT / "configs" / name, ["data.root=/photos"])
    assert config.stage in (*STAGES, "prepare")
    assert config.data.poses[0] == "/photos/cache/motion_train.safetensors"

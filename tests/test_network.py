import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel

from dgsynergy import SetupError
from dgsynergy.hub import pretrained
from dgsynergy.network.conditioning import pose_heatmaps
from dgsynergy.network.dcfl import fcc
from dgsynergy.network.discriminative import DiscriminativeBranch
from dgsynergy.network.features import normalise
from dgsynergy.network.keypoints import Heatmaps
from dgsynergy.network.layers import cell_centres, squared_distances
from dgsynergy.network.model import Network, load_network
from dgsynergy.network.prompts import Prompts
from dgsynergy.network.weights import Weights, write_weights


def test_fcc_is_pearson_after_removing_channel_means():
    x, y = np.random.default_rng(0).normal(3, 1, (2, 30, 5))
    expected = np.corrcoef((x - x.mean(0)).ravel(), (y - y.mean(0)).ravel())[0, 1]
    assert fcc(torch.tensor(x)[None], torch.tensor(y)[None]).item() == pytest.approx(expected, abs=1e-6)


def test_branch_reads_dinov2_and_merging_adapters_changes_nothing(tiny):
    branch, pictures = DiscriminativeBranch(replace(tiny, patch_share=1)), torch.rand(2, 3, *tiny.view)
    boxes = torch.tensor([[-0.5, -0.8, 0.5, 0.8]] * 2)
    dino = AutoModel.from_pretrained(tiny.backbone, attn_implementation="eager")
    expected = dino(normalise(pictures), output_attentions=True)
    features = branch(pictures, boxes)
    assert torch.allclose(features.values[:, 32:].flatten(2).mT, expected.last_hidden_state[:, 1:], atol=0.02)
    attention = expected.attentions[-1][:, :, 0, 1:]
    assert torch.allclose(features.attention.flatten(2), attention / attention.amax(-1, keepdim=True), atol=1e-4)

    for name, parameter in branch.named_parameters():
        if "adapter_up" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    adapted = branch(pictures, boxes).values
    branch.prepare_for_inference(torch.float32)
    assert not torch.allclose(adapted, features.values, atol=0.1)
    assert torch.allclose(branch(pictures, boxes).values, adapted, atol=1e-4)


def test_backbone_skips_only_patches_outside_the_box(tiny):
    read = (
        DiscriminativeBranch(tiny)(torch.rand(1, 3, *tiny.view), torch.tensor([[-0.25, -0.8, 0.25, 0.8]]))
        .values[0]
        .any(0)
    )
    assert read.sum() == round(tiny.patch_share * 48)
    assert read[:, 2:4].all()


def test_decoding_of_two_peaks():
    cells, peaks = cell_centres(64, 48, "cpu"), torch.tensor([[0.31, -0.42], [-0.4, 0.5]])
    heat = torch.tensor([0.7, 0.3]) @ (-squared_distances(peaks, cells) / (2 * 0.025**2)).softmax(-1)
    sure = torch.full((1,), 20.0)
    maps = Heatmaps(heat.log()[None], cells, *[sure] * 4, torch.zeros(64, 48))
    assert maps.peaks()[0].tolist() == pytest.approx([0.31, -0.42, 0.7], abs=0.01)
    assert maps.keypoints()[0].tolist() == pytest.approx([0.097, -0.144, 0.7], abs=0.01)
    assert maps.near(torch.tensor([[-0.35, 0.5]])).peaks()[0].tolist() == pytest.approx([-0.4, 0.5, 1], abs=0.01)
    assert maps.without(torch.tensor([[[0.3, -0.4, 1]]])).peaks()[0, :2].tolist() == pytest.approx(
        [-0.4, 0.5], abs=0.01
    )


def test_heatmaps_merge_people_by_maximum_and_skip_empty_slots():
    places = cell_centres(8, 6, "cpu")[[7, 7, 40]]
    keypoints = torch.cat([places, torch.tensor([[0.5], [0.8], [1.0]])], 1)[None, :, None].expand(1, 3, 17, 3)
    heat = pose_heatmaps(
        Prompts(torch.zeros(1, 3, 4), keypoints, torch.tensor([[True, True, False]]), torch.ones(1)), 8, 6
    )
    assert heat[0, 0].flatten()[[7, 40]].tolist() == pytest.approx([0.8, 0], abs=1e-3)


def test_weights_round_trip_and_refuse_other_files(tiny, tmp_path):
    tensors, path = Network(tiny).own_tensors(), tmp_path / "w.safetensors"
    write_weights(path, Weights(tiny, tensors))
    loaded = load_network(path)
    assert loaded.config == tiny
    assert all(torch.allclose(t, tensors[name], rtol=1e-3, atol=1e-6) for name, t in loaded.own_tensors().items())

    write_weights(path, Weights(tiny, {name: t for name, t in tensors.items() if not name.startswith("camf")}))
    with pytest.raises(SetupError, match="camf"):
        load_network(path)
    save_file({"a": torch.zeros(1)}, path)
    with pytest.raises(SetupError, match="not a weights"):
        load_network(path)
    with pytest.raises(SetupError, match="no weights file"):
        load_network(tmp_path / "missing")


def test_hub_model_without_safetensors_is_a_one_line_error(tiny, tmp_path):
    AutoModel.from_pretrained(tiny.backbone).config.save_pretrained(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"never unpickled")
    with pytest.raises(SetupError, match=r"^cannot fetch the model .*HF_HOME.*$"):
        pretrained(AutoModel, str(tmp_path), use_safetensors=True)


def test_version_1_weights_open_whole(tiny, tmp_path):
    tensors = {name: t.contiguous() for name, t in Network(tiny).own_tensors().items() if "surfaces" not in name}
    sizes = {
        name: value
        for name, value in asdict(tiny).items()
        if name not in ("whole_image", "diffusion", "branches", "fusion")
    }
    save_file(tensors, tmp_path / "old", {"dgsynergy": json.dumps({"format_version": 1, "network": sizes})})
    loaded = load_network(tmp_path / "old")
    assert loaded.config == tiny
    assert all(torch.equal(loaded.own_tensors()[name], t) for name, t in tensors.items())

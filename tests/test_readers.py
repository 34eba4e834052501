"""Data sets as they are downloaded."""

import json
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import sparse

import dgsynergy
from dgsynergy.camera import project
from dgsynergy.cli import main
from dgsynergy.data.bedlam import read_bedlam
from dgsynergy.data.coco import coco_photos, read_labels
from dgsynergy.data.pw3d import read_3dpw
from dgsynergy.data.samples import Source, ViewSamples
from dgsynergy.io.pickles import read_pickle
from dgsynergy.network.config import NetworkConfig
from tests import lookalikes
from tests.conftest import ROOT

VALUES = {
    "c": np.arange(6.0).reshape(2, 3),
    "fortran": np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3)),
    "big_endian": np.arange(200, dtype=">u4"),
    "empty": np.zeros((0, 3)),
    "scalar": np.float32(1.5),
    "nested": [np.ones(2, bool), np.zeros(2, bool)],
    "text": "m",
}


@pytest.mark.parametrize("protocol", ["python2", 0, 2, 4, 5])
def test_pickles_give_their_arrays(tmp_path, protocol):
    path, matrix = tmp_path / "a.pkl", sparse.csc_matrix(np.eye(3, 4, 1))
    if protocol == "python2":
        lookalikes.write_python2(path, VALUES | {"sparse": matrix, "c": lookalikes.Ch(VALUES["c"])})
    else:
        path.write_bytes(pickle.dumps(VALUES | {"sparse": matrix}, protocol))
    read = read_pickle(path)
    assert np.array_equal(read.pop("sparse").toarray(), np.eye(3, 4, 1))
    np.testing.assert_equal(read, VALUES)


def test_pickle_that_calls_a_function_is_refused(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (pickle.dumps({"poses": Call()}), pickle.dumps(VALUES)[:-30], b""):
        (tmp_path / "a.pkl").write_bytes(content)
        with pytest.raises(dgsynergy.SetupError, match=r"a\.pkl"):
            read_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "made").exists()


def test_3dpw_joints_land_on_the_bodies_in_the_camera_frame(pw3d):
    root, meshes = pw3d
    photos = read_3dpw(root, "test")
    assert [photo.name for photo in photos] == [f"downtown_stairs_00/image_{k:05d}" for k in (0, 2, 3)]
    for photo, pair in zip(photos, meshes[[0, 2, 3]], strict=True):
        assert photo.smpl.female.tolist() == [False, True]
        for joints, keypoints, box, mesh in zip(photo.bodies.joints, photo.keypoints, photo.boxes, pair, strict=True):
            assert torch.cdist(torch.tensor(joints).double(), torch.tensor(mesh)).amin(1).max() < 0.13
            assert keypoints[[9, 16]] == pytest.approx(project(joints[[20, 8]], photo.intrinsics), abs=0.01)
            pixels = project(mesh, photo.intrinsics).clip(0, [360, 480])
            assert box == pytest.approx(np.r_[pixels.min(0), pixels.max(0)], abs=35)


@pytest.mark.parametrize("scene", ["20221010_3_1000_batch01hand", "20221011_1_250_closeup_suburb"])
def test_bedlam_labels_match_the_smplx_package(tmp_path, other_body, bank, scene):
    joints = lookalikes.write_bedlam(tmp_path, scene, other_body, bank)
    photos = read_bedlam(tmp_path / "labels", tmp_path / "images", other_body)
    assert len(photos) == 2
    for k, photo in enumerate(photos):
        truth = joints[k::2][:, [55, 57, 56, 20, 21, 7, 8]]
        assert photo.keypoints[:, [0, 1, 2, 9, 10, 15, 16]] == pytest.approx(project(truth, photo.intrinsics), abs=0.01)
        assert np.linalg.norm(photo.bodies.keypoints[:, [0, 1, 2, 9, 10, 15, 16]] - truth, axis=-1).mean() < 0.04
        x, y = photo.keypoints[:, 11:15].reshape(-1, 2).astype(int).T
        assert np.isin(photo.read()[y, x], (7, 127, 247)).all()  # the figures' own colours
    assert read_bedlam(tmp_path / "labels", tmp_path / "images")[0].bodies.betas is None


def test_coco_reader(coco_folder, truth):
    (photo,) = coco_photos(read_labels(coco_folder / "labels.json"), coco_folder)
    assert photo.boxes == pytest.approx(truth["boxes"])
    assert photo.keypoints == pytest.approx(truth["keypoints2d"])
    assert photo.visible.tolist() == [[1] * 16 + [0]] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_ochuman_layouts_give_the_same_labels(coco_folder, tmp_path, encoding):
    native = lookalikes.native_ochuman(json.loads((coco_folder / "labels.json").read_text()))
    (tmp_path / "ochuman.json").write_text(native, encoding)
    (ours,), (theirs,) = (
        coco_photos(read_labels(path, "val"), coco_folder)
        for path in (tmp_path / "ochuman.json", coco_folder / "labels.json")
    )
    for name in ("boxes", "keypoints", "visible"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    assert ours.key == theirs.key
    with pytest.raises(dgsynergy.SetupError, match="test split"):
        read_labels(tmp_path / "ochuman.json", "test")


def test_corrupt_picture_is_reported_once_and_skipped(pw3d, tmp_path, capsys):
    good, bad = read_3dpw(pw3d[0], "test")[:2]
    (tmp_path / "cut.jpg").write_bytes(bad.path.read_bytes()[:900])
    bad = replace(bad, path=tmp_path / "cut.jpg")
    samples = ViewSamples([Source([good, bad], 1)], [], NetworkConfig(), seed=0)
    assert all(samples[k]["joints"].isfinite().all() for k in range(10))
    assert capsys.readouterr().err.count("cut.jpg") == 1
    with pytest.raises(dgsynergy.SetupError, match="in a row"):
        ViewSamples([Source([bad], 1)], [], NetworkConfig(), seed=0)[0]


def test_data_show_draws_a_mix_of_sources(pw3d, coco_folder, tmp_path):
    coco = [
        f"data.sources.coco.{item}"
        for item in ("format=coco", f"labels={coco_folder}/labels.json", f"images={coco_folder}")
    ]
    config = str(ROOT / "configs/finetune_3dpw.yaml")
    assert (
        main(["data", "show", config, f"data.root={pw3d[0]}", "--count", "8", *coco, "-o", str(tmp_path / "a.png")])
        == 0
    )
    side_views = np.array(Image.open(tmp_path / "a.png")).reshape(2, 280, 4, 2, 210, 3)[:, :, :, 1]
    assert 0 < (side_views != 40).any((1, 3, 4)).sum() < 8  # only 3DPW's people have 3D labels


def test_agora_has_its_own_folder_and_no_trans_cam(tmp_path, other_body, bank, capsys):
    joints = lookalikes.write_bedlam(tmp_path, "agora-body", other_body, bank)
    labels = dict(np.load(tmp_path / "labels/agora-body.npz"))
    labels["cam_ext"][:, :3, 3] += labels.pop("trans_cam")
    labels["shape"][:, 10] = [0, 0, 0.9, 0]
    np.savez(tmp_path / "labels/agora-body.npz", **labels)
    np.savez(tmp_path / "labels/not_downloaded.npz", imgname=["a.png"])
    (tmp_path / "images/agora-body/png").rename(tmp_path / "images/images")
    photo, _ = read_bedlam(tmp_path / "labels", tmp_path / "images")
    assert photo.bodies.pelvis[0] == pytest.approx(joints[0, 0], abs=0.04)
    assert np.isnan(photo.bodies.pelvis[1]).all()  # a child
    assert capsys.readouterr().err.count("not_downloaded") == 1


def test_resized_picture_is_not_paired_with_its_old_labels(coco_folder, tmp_path):
    Image.open(coco_folder / "trio.jpg").reduce(2).save(tmp_path / "trio.jpg")
    with pytest.raises(dgsynergy.ImageError, match=r"320x240.*640x480"):
        coco_photos(read_labels(coco_folder / "labels.json"), tmp_path)[0].read()

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import sparse
from scipy.spatial.transform import Rotation

from dgsynergy.cli import main
from dgsynergy.data.pw3d import read_3dpw
from dgsynergy.evaluation.protocol import Answer
from dgsynergy.evaluation.pw3d import Pw3d
from dgsynergy.evaluation.smpl import SmplKit
from dgsynergy.evaluation.stance import looks_standing
from tests import lookalikes
from tests.conftest import ROOT, TRIO

TURN = Rotation.from_euler("y", 0.3).as_matrix()


@pytest.fixture(scope="module")
def kit_folder(tmp_path_factory):
    return lookalikes.write_smpl_kit(tmp_path_factory.mktemp("smpl"))


@pytest.fixture(scope="module")
def kit(kit_folder):
    return SmplKit(kit_folder)


def test_smpl_truth_matches_the_smplx_package(pw3d, kit):
    photo = read_3dpw(pw3d[0], "test")[1]
    for person in range(2):
        ours = kit.true_vertices(photo.smpl, person).numpy() + photo.bodies.pelvis[person]
        assert np.abs(ours - pw3d[1][2, person]).max() < 1e-4


@pytest.mark.parametrize("standard", [False, True])
@pytest.mark.parametrize("change", ["none", "shifted", "turned", "scaled"])
def test_errors_have_their_closed_form(pw3d, kit, scene, standard, change, monkeypatch):
    monkeypatch.setattr(kit, "from_smplx", sparse.eye_array(6890))
    protocol = Pw3d(pw3d[0], ["test"], kit if standard else None)
    photo, meshes = protocol.photos[0], pw3d[1][0]

    def changed(points):
        return {"none": points, "shifted": points + 0.7, "turned": points @ TURN.T, "scaled": 1.1 * points}[change]

    def expected(points):  # about the pelvis, a turn moves a point along a chord
        chords = 2 * np.sin(0.15) * np.hypot(points[..., 0], points[..., 2])
        lengths = {"turned": chords, "scaled": 0.1 * np.linalg.norm(points, axis=-1)}.get(change, 0 * chords)
        return pytest.approx(1000 * lengths.mean(1), abs=0.1)

    guess = replace(scene[:2], vertices=changed(meshes), joints=changed(photo.bodies.joints))
    columns = protocol.measure(photo, Answer(guess, [0, 1], [0, 1]))
    assert columns["pa_mpjpe_mm"] == pytest.approx([0, 0], abs=0.1)
    if standard:
        joints = kit.regressor.numpy() @ meshes
        assert columns["mpjpe_mm"] == expected(
            (joints - joints[:, :1])[:, [1, 2, 3, 4, 5, 6, 8, 10, 11, 12, 13, 14, 15, 16]]
        )
        assert columns["pve_mm"] == expected(meshes - joints[:, :1])
    else:
        assert columns["mpjpe_mm"] == expected(photo.bodies.joints - photo.bodies.joints[:, :1])


def test_subsets_take_their_sequences_and_frames(tmp_path, bank):
    for split, name, frames in (
        ("validation", "courtyard_dancing_00", 64),
        ("train", "courtyard_box_00", 3),
        ("test", "office_call_00", 4),
    ):
        lookalikes.write_3dpw(tmp_path, split, name, frames, bank, people=1, pictures=False)
    protocol = Pw3d(tmp_path, ["test", "oc", "pc", "crowd"], None)
    assert {subset: len(names) for subset, names in protocol.members.items()} == {
        "test": 3,
        "oc": 2,
        "pc": 4,
        "crowd": 63,
    }
    assert len(protocol.photos) == 68
    assert any("pc is incomplete" in note for note in protocol.notes)


def test_standard_protocol_from_the_command_line(pw3d, kit_folder, other_body, tmp_path, capsys):
    command = ["eval", str(pw3d[0]), "--subset", "TEST", "--smpl", str(kit_folder), "-o", str(tmp_path), "--worst", "2"]
    assert main(command) == 2
    assert "--body SMPLX_NEUTRAL.npz" in capsys.readouterr().err
    assert main([*command, "--body", str(other_body)]) == 0
    report = json.loads((tmp_path / "results.json").read_text())
    figures = report["figures"]["test"]
    assert report["protocol"] == "3dpw-standard/true-boxes"
    assert (figures["people"], figures["recall_percent"]) == (6, 100)
    assert 20 < figures["pa_mpjpe_mm"] < figures["mpjpe_mm"]
    assert str(figures["pve_mm"]) in capsys.readouterr().out
    assert (tmp_path / "worst.png").exists()


def test_unreadable_frame_counts_as_missed(pw3d, tmp_path, capsys, loaded_once):
    shutil.copytree(pw3d[0], tmp_path / "data")
    (tmp_path / "data/imageFiles/downtown_stairs_00/image_00000.jpg").write_bytes(b"")
    assert main(["eval", str(tmp_path / "data"), "--subset", "test", "-o", str(tmp_path)]) == 1
    assert "image_00000.jpg" in capsys.readouterr().err
    assert json.loads((tmp_path / "results.json").read_text())["figures"]["test"]["recall_percent"] == 66.7


@pytest.mark.parametrize("boxes", ["true", "detected"])
def test_keypoint_ap_matches_pycocotools_on_our_json(model, truth, coco_folder, tmp_path, boxes, loaded_once):
    assert main(["eval", str(coco_folder / "labels.json"), "--boxes", boxes, "-o", str(tmp_path)]) == 0
    ours = json.loads((tmp_path / "results.json").read_text())
    assert ours["protocol"] == f"coco-keypoint-ap/{boxes}-boxes"

    labels = json.loads((coco_folder / "labels.json").read_text()) | {"categories": [{"id": 1}], "info": {}}
    for k, person in enumerate(labels["annotations"], 1):
        person |= {"id": k, "category_id": 1, "iscrowd": 0, "num_keypoints": 17, "area": np.prod(person["bbox"][2:])}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    picture = shutil.copy(TRIO, tmp_path / "0007.jpg")
    model(picture, boxes=truth["boxes"] if boxes == "true" else None).save(tmp_path / "guess.json")
    reference = COCO(tmp_path / "labels.json")
    scoring = COCOeval(reference, reference.loadRes(str(tmp_path / "guess.json")), "keypoints")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] > 0.5
    assert ours["figures"]["standing"]["people"] == looks_standing(truth["keypoints2d"]).sum()
    assert [ours["figures"]["all"][name] for name in ("ap", "ar")] == pytest.approx(
        100 * scoring.stats[[0, 5]], abs=0.06
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nowhere"], "nowhere"), (["ROOT", "--smpl", "nowhere"], "smpl.is.tue"), (["ROOT", "--subset", "x"], "subsets"),
     (["ROOT", "--body", "nowhere"], "smpl-x.is.tue")],
)  # fmt: skip
def test_wrong_call_stops_before_any_work(pw3d, tmp_path, capsys, arguments, message):
    assert (
        main(["eval", *(str(pw3d[0]) if word == "ROOT" else word for word in arguments), "-o", str(tmp_path / "out")])
        == 2
    )
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def torchrun(script, *arguments):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    return subprocess.run(
        [*launcher, ROOT / "tools" / script, *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_two_processes_score_and_infer_as_one_does(pw3d, model, tmp_path, loaded_once):
    torchrun("eval.py", pw3d[0], "-o", tmp_path / "two")
    assert main(["eval", str(pw3d[0]), "-o", str(tmp_path / "one")]) == 0
    one, two = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("one", "two"))
    assert {name: pytest.approx(row, abs=0.11) for name, row in one["figures"].items()} == two["figures"]

    printed = torchrun("infer.py", TRIO.parent, "-o", tmp_path, "--save", "npz")
    assert sorted(printed.count(f"photos: {count},") for count in (1, 2)) == [1, 1]
    for photo in TRIO.parent.iterdir():
        assert torch.allclose(
            *(torch.tensor(v) for v in (np.load(tmp_path / f"{photo.name}.npz")["joints"], model(photo).joints)),
            atol=1e-3,
        )

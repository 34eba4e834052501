import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import dgsynergy
from dgsynergy.cli import main
from tests.conftest import ROOT, TRIO


@pytest.fixture
def loaded_once(model, monkeypatch):
    monkeypatch.setattr(dgsynergy, "load", lambda *_, **__: model)


def test_folder_with_a_bad_file(tmp_path, capsys, loaded_once):
    (tmp_path / "a").mkdir()
    shutil.copy(TRIO, tmp_path / "a/三人 [b].JPG")
    (tmp_path / "[red]broken.jpg").write_bytes(b"no")
    Image.new("RGB", (60, 80)).save(tmp_path / "nobody.png")
    for _ in range(2):  # the second run must not take the first one's overlays as inputs
        assert main(["infer", str(tmp_path), "-o", str(tmp_path / "out"), "--save", "npz,OBJ, overlay"]) == 1
        printed = capsys.readouterr()
        assert "[red]broken.jpg" in printed.err
        assert "photos: 2, people: 3, failed: 1" in printed.out
    written = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*")}
    assert written == {
        name + end for name in ("a/三人 [b].JPG", "nobody.png") for end in (".npz", ".obj", ".overlay.jpg")
    }


def test_field_of_view_names_its_axis(tmp_path, loaded_once):
    Image.new("RGB", (60, 80)).save(tmp_path / "a.png")
    for option, focal in ((["--vertical-fov", "90"], 40), (["--intrinsics", "70", "70", "30", "40"], 70)):
        assert main(["infer", str(tmp_path / "a.png"), "-o", str(tmp_path), *option]) == 0
        assert np.load(tmp_path / "a.png.npz")["intrinsics"][1] == pytest.approx([0, focal, 40])


@pytest.mark.parametrize("option", ["--body", "--weights", "--device"])
def test_missing_model_file_stops_before_any_work(tmp_path, capsys, option):
    assert main(["infer", str(TRIO), "-o", str(tmp_path), option, "nowhere"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "nowhere" in line
    assert not list(tmp_path.iterdir())


def test_inputs_are_never_overwritten(tmp_path):
    inputs = [shutil.copy(TRIO, tmp_path / name) for name in ("a.jpg", "a.jpg.overlay.jpg")]
    assert main(["infer", *map(str, inputs), "-o", str(tmp_path)]) == 2
    assert inputs[1].read_bytes() == TRIO.read_bytes()


def test_script_without_the_hub_says_what_to_do(tmp_path):
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, ROOT / "tools/infer.py", TRIO, "-o", tmp_path]
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "hf download facebook/dinov2-small" in line


def test_imports_run_one_way():
    check = """
import sys, dgsynergy.cli
assert "torch" not in sys.modules
import dgsynergy.recovery.model
assert not {"dgsynergy.training", "dgsynergy.data", "lightning"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", check], check=True)


def test_readme_snippet_runs(tmp_path, monkeypatch, loaded_once):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    assert len(dgsynergy.Scene.load("trio.npz")) == 3

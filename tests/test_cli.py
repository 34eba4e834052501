import errno
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import dgsynergy
from dgsynergy.body.files import default_body
from dgsynergy.cli import main
from tests.conftest import ROOT, TRIO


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
    written = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("[!.]*.*")}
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
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1", "DGSYNERGY_CACHE": str(tmp_path)}
    command = [sys.executable, ROOT / "tools/infer.py", TRIO, "-o", tmp_path]
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "hf download facebook/dinov2-small" in line


def test_imports_run_one_way_and_a_warm_start_skips_the_slow_ones(model):
    check = """
import sys, dgsynergy.cli
assert "torch" not in sys.modules
dgsynergy.load(device="cpu")
assert not {"dgsynergy.training", "dgsynergy.data", "lightning", "transformers", "diffusers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", check], check=True)


SNIPPETS = {
    f"{page.stem}-{k}": code
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for k, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet_in_the_docs_runs(name, tmp_path, trio_video, monkeypatch, loaded_once):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(TRIO, tmp_path / "photo.jpg")
    shutil.copy(trio_video, tmp_path / "video.mp4")
    monkeypatch.chdir(tmp_path)
    exec(SNIPPETS[name], {})


def test_second_run_redoes_only_what_changed(tmp_path, capsys, loaded_once):
    for name in ("a.jpg", "b.jpg", "c.jpg"):
        shutil.copy(TRIO, tmp_path / name)

    def rerun(*options):
        before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
        assert main(["infer", str(tmp_path), "-o", str(tmp_path / "out"), "--save", "npz,bvh", *options]) == 0
        return {path.name[0] for path in tmp_path.rglob("*.npz") if before.get(path) != path.stat().st_mtime_ns}

    assert (rerun(), rerun()) == ({"a", "b", "c"}, set())
    assert "photos: 3, people: 9, failed: 0 (3 already done)" in capsys.readouterr().out
    Image.new("RGB", (60, 80)).save(tmp_path / "a.jpg")
    (tmp_path / "out/b.jpg.person_1.bvh").write_text("cut")
    with (tmp_path / "out/.dgsynergy-journal").open("a") as journal:
        journal.write('\n{"format_version": 1, "pla')
    assert (rerun(), rerun()) == ({"a", "b"}, set())
    assert not list(tmp_path.glob("out/a.*.bvh"))
    assert rerun("--vertical-fov", "40") == rerun("--vertical-fov", "40", "--redo") == {"a", "b", "c"}


def test_full_disk_leaves_no_half_result(tmp_path, capsys, monkeypatch, loaded_once):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert main(["infer", str(TRIO), "-o", str(tmp_path)]) == 1
    assert "No space left" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_body_in_the_documented_places(tmp_path, other_body, monkeypatch):
    monkeypatch.delenv("DGSYNERGY_BODY")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert default_body().name == "open_body.npz"
    (tmp_path / ".dgsynergy").mkdir()
    (tmp_path / ".dgsynergy/SMPLX_NEUTRAL.npz").symlink_to(other_body)
    assert default_body().samefile(other_body)
    monkeypatch.undo()
    monkeypatch.setenv("DGSYNERGY_BODY", str(other_body))
    assert dgsynergy.load()(TRIO).vertices.shape == (3, 10_475, 3)


def test_sidecar_of_another_program_is_kept(tmp_path, capsys, loaded_once):
    shutil.copy(TRIO, tmp_path)
    (tmp_path / "trio.jpg.json").write_text('{"title": "holiday"}')
    assert main(["infer", str(tmp_path), "-o", str(tmp_path), "--save", "json"]) == 1
    assert "another program" in capsys.readouterr().err
    assert "holiday" in (tmp_path / "trio.jpg.json").read_text()


def test_same_glob_again_does_not_take_our_overlays(tmp_path, capsys, loaded_once):
    shutil.copy(TRIO, tmp_path)
    for _ in range(2):
        assert main(["infer", *map(str, tmp_path.glob("*.jpg")), "-o", str(tmp_path)]) == 0
    assert "photos: 1, people: 3, failed: 0 (1 already done)" in capsys.readouterr().out

import json
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
import roma
import torch
from PIL import Image

import dgsynergy
from dgsynergy.cli import main
from dgsynergy.io.video import Video, write_video
from dgsynergy.network.regressor import Estimate
from dgsynergy.recovery.appearance import Appearance
from dgsynergy.recovery.identities import Identities, Sight
from dgsynergy.recovery.model import Model
from dgsynergy.recovery.smoothing import smooth, steady
from tests.conftest import TRIO, TRIO_TIMES


def test_written_video_keeps_uneven_times_and_odd_sizes(tmp_path):
    times = [0, 0.04, 0.05, 0.3, 0.35]
    with (tmp_path / "a.mp4").open("wb") as file:
        write_video(file, ((t, np.full((31, 45, 3), 40 * k, np.uint8)) for k, t in enumerate(times)), (31, 45), 12)
    with av.open(tmp_path / "a.mp4") as container:
        assert container.streams.video[0].codec_context.name == "h264"
    read = list(Video(tmp_path / "a.mp4"))
    assert [time for time, _ in read] == pytest.approx(times, abs=1e-4)
    assert [photo.pixels.mean() for _, photo in read] == pytest.approx([0, 40, 80, 120, 160], abs=3)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_rotation_tag_gives_upright_frames(tmp_path, degrees, mirrored):
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:16, :16] = 255
    stored = np.ascontiguousarray(np.rot90(np.fliplr(upright) if mirrored else upright, -degrees // 90))
    with av.open(tmp_path / "a.MOV", "w", "mov") as container:
        stream = container.add_stream("libx264", 30, height=stored.shape[0], width=stored.shape[1])
        stream.set_display_rotation(degrees, hflip=mirrored)  # anticlockwise, in FFmpeg's convention
        container.metadata["title"] = "cafe"
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(stored, "rgb24")), *stream.encode()])
    (tmp_path / "a.MOV").write_bytes((tmp_path / "a.MOV").read_bytes().replace(b"cafe", b"caf\xe9"))  # not UTF-8
    ((_, photo),) = Video(tmp_path / "a.MOV")
    assert np.abs(photo.pixels - upright.astype(int)).mean() < 3


def test_video_behind_a_sound_track_keeps_its_last_frames(tmp_path):
    levels = range(0, 240, 20)
    with av.open(tmp_path / "a.mkv", "w") as container:
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        stream = container.add_stream("libx264", 10, height=32, width=32)  # its decoder holds frames back
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.int16), layout="mono")
        silence.sample_rate = 8000
        container.mux(sound.encode(silence))
        for level in levels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), level, np.uint8), "rgb24")))
        container.mux(stream.encode())
    assert [photo.pixels.mean() for _, photo in Video(tmp_path / "a.mkv")] == pytest.approx(levels, abs=3)


def test_frames_of_a_folder_go_by_number(tmp_path):
    for number in (10, 2, 1):
        Image.new("L", (8, 8), number).save(tmp_path / f"frame{number}.png")
    assert [(time, photo.pixels[0, 0, 0]) for time, photo in Video(tmp_path, 4)] == [(0, 1), (0.25, 2), (0.5, 10)]
    Image.new("L", (9, 8)).save(tmp_path / "frame11.png")
    with pytest.raises(dgsynergy.ImageError, match="frame11"):
        list(Video(tmp_path))


@pytest.mark.parametrize("name", ["empty.mp4", "cut.mp4", "cut.mkv", "cut.avi", "list.mp4", "missing.mp4"])
def test_unreadable_video_is_named(tmp_path, name):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8)
    if name.startswith("cut"):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", Fraction(10), height=64, width=64)
            for picture in [*noise, None]:
                container.mux(
                    stream.encode(picture if picture is None else av.VideoFrame.from_ndarray(picture, "rgb24"))
                )
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    elif name != "missing.mp4":
        path.write_text("" if name == "empty.mp4" else "ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(dgsynergy.ImageError, match=name):
        list(Video(path))


def test_smoothing_has_its_closed_form_gain_and_no_lag():
    times = np.sort(np.r_[np.arange(0, 6, 0.01), np.random.default_rng(0).integers(0, 600, 1) / 100 + 0.005])
    wave = np.sin(9 * times)[:, None]
    assert smooth(times, wave, np.ones(len(times)), 0.1)[200:400] == pytest.approx(
        wave[200:400] / (1 + 0.9**4), abs=0.01
    )


def test_steadying_turns_through_half_a_circle_and_discounts_doubtful_frames(body):
    times, seen = np.arange(60) / 30, np.r_[0:25, 35:60]
    pose = torch.zeros(60, 55, 3)
    pose[:, 0, 1] = torch.linspace(2.4, 3.9, 60)
    truth, spread = roma.rotvec_to_rotmat(pose), torch.full((60, 55), 0.06)
    noisy = roma.rotvec_to_rotmat(0.05 * torch.randn(60, 55, 3, generator=torch.Generator().manual_seed(0))) @ truth
    noisy[10:13, 16], spread[10:13] = roma.rotvec_to_rotmat(torch.tensor([0, 0, 1.0])), 0.3
    shape = torch.randn(60, 20, generator=torch.Generator().manual_seed(1)) / 5
    result = steady(
        body,
        times,
        seen,
        Estimate(*(part[seen] for part in (noisy, shape, torch.tensor([0, 0, 4.0]).repeat(60, 1), spread))),
    )
    errors = roma.rotmat_geodesic_distance(result.rotations, truth)
    assert errors[seen].mean() < 0.6 * roma.rotmat_geodesic_distance(noisy, truth)[seen].mean()
    assert errors[:, [0, 16]].max() < 0.25
    assert result.shape[:, :10].std(0).max() < 1e-6
    assert result.spread[30].min() > 1.5 * result.spread[20].max()


@pytest.mark.parametrize("same_clothes", [False, True])
def test_identities_survive_a_crossing_with_a_second_out_of_sight(same_clothes):
    rng, identities = np.random.default_rng(0), Identities()
    clothes = rng.uniform(0, 1, (2, 5, 3))[[0, 0] if same_clothes else [0, 1]]
    for time in np.arange(0, 4, 0.1):
        people = [int(k) for k in rng.permutation(2) if k == 0 or abs(time - 2) > 0.5] if time else [0, 1]
        sights = [
            Sight(
                rng.normal([300 + (time - 2) * 60 * (-1) ** k, 200], 3),
                100,
                np.zeros(4),
                1,
                Appearance(clothes[k], np.ones(5)),
                0.07,
            )
            for k in people
        ]
        assert identities.name(sights, time) == people


def test_frames_and_identities_survive_dropped_detections(model, trio_video, truth):
    calls = []

    def forgetful(picture):
        calls.append(len(calls))
        scores, boxes = model.finder.graphs.detect(picture)
        return scores * (len(calls) % 2), boxes

    graphs = model.finder.graphs._replace(detect=forgetful)
    tracks = Model(replace(model.finder, graphs=graphs), model.solver).track(trio_video)
    assert 2 <= len(calls) < len(tracks) * 0.6
    assert tracks.times == pytest.approx(TRIO_TIMES, abs=1e-3)
    assert tracks.frames.tolist() == np.arange(len(TRIO_TIMES)).repeat(3).tolist()
    order = tracks[0].joints[:, 0, 0].argsort()
    for scene in tracks:
        moved = truth["keypoints2d"] + [40 * scene.time, 0]
        assert scene.ids.tolist() == [0, 1, 2]
        assert np.array_equal(scene.betas, tracks[0].betas)
        assert np.linalg.norm(scene.keypoints2d[order] - moved, axis=-1).mean(1).max() < 16
    assert tracks[6].scores.tolist() == [0, 0, 0]  # the black frame is bridged, and marked


def test_video_through_the_command_line(trio_video, tmp_path, capsys, loaded_once):
    assert (
        main(["infer", str(trio_video.parent), str(TRIO), "-o", str(tmp_path), "--save", "npz,overlay,json,obj"]) == 0
    )
    assert "videos: 1, photos: 1, people: 6, failed: 0" in capsys.readouterr().out
    (stored,) = tmp_path.rglob("*.mp4.npz")
    tracks = dgsynergy.Tracks.load(stored)
    assert (len(tracks), tracks[-1].vertices.shape, tracks.size) == (12, (3, 13718, 3), (480, 640))
    assert json.loads(stored.with_suffix(".json").read_text())[-1]["image_id"] == 11
    overlay = list(Video(stored.with_suffix(".overlay.mp4")))
    assert [time for time, _ in overlay] == pytest.approx(TRIO_TIMES, abs=1e-3)
    x, y = tracks[6].keypoints2d[0, 11].astype(int)
    assert overlay[6][1].pixels[y, x].max() > 60
    with pytest.raises(ValueError, match=r"Tracks\.load"):
        dgsynergy.Scene.load(stored)


def test_frames_of_nobody_give_empty_scenes(model, tmp_path, loaded_once):
    (tmp_path / "clip").mkdir()
    for number in range(3):
        Image.new("RGB", (64, 48)).save(tmp_path / f"clip/{number}.png")
    assert (
        main(["infer", str(tmp_path / "clip"), "--frames", "5", "-o", str(tmp_path), "--save", "npz,overlay,glb,bvh"])
        == 0
    )
    assert [(scene.frame, scene.time, len(scene)) for scene in dgsynergy.Tracks.load(tmp_path / "clip.npz")] == [
        (0, 0, 0),
        (1, 0.2, 0),
        (2, 0.4, 0),
    ]
    assert [scene.frame for scene in model.stream(tmp_path / "clip.overlay.mp4")] == [0, 1, 2]


def test_smoothing_stops_at_a_cut(model, tmp_path):
    wide = Image.open(TRIO).crop((370, 0, 640, 480))
    close = wide.crop((20, 110, 207, 443)).resize(wide.size).point(lambda level: 0.7 * level)
    for number in range(10):
        (wide if number < 5 else close).save(tmp_path / f"{number}.bmp")
    steadied, raw = (model.track(tmp_path, rate=10, smooth=smooth) for smooth in (True, False))
    assert steadied.frames.tolist() == raw.frames.tolist()
    assert np.linalg.norm(steadied.keypoints2d - raw.keypoints2d, axis=-1).mean(1).max() < 10

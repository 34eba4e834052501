"""An avatar's files through other people's readers, and its command. The avatar itself is a stand-in."""

import io
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pygltflib
import pytest
import torch
import trimesh
from PIL import Image
from plyfile import PlyData
from scipy.spatial.transform import Rotation
from scipy.special import expit

import dgsynergy
from dgsynergy.avatar.motion import one_person
from dgsynergy.avatar.turntable import turntable
from dgsynergy.body.joints import JOINTS, PARENTS
from dgsynergy.cli import main
from dgsynergy.io.folders import mirror
from tests.conftest import TRIO
from tests.stand_in import BLUE, GREEN, RED, paint, spin, stand_in
from tests.test_exports import Y_UP, accessor, skinned


@pytest.fixture(scope="module")
def avatar(scene):
    return stand_in(scene[2], discs=5000)


@pytest.fixture(scope="module")
def spinning(scene):
    return spin(scene)


def bones_of(path):
    graph = trimesh.load(path, process=False).graph
    return np.array([graph[name][0] for name in JOINTS])


def rows_of(picture, colour):
    return (np.abs(picture.astype(int) - colour).max(-1) < 30).nonzero()[0]


def test_splat_file_holds_the_same_gaussians(avatar, tmp_path):
    means, axes, opacities, colours = (part.numpy().copy() for part in avatar.gaussians)
    # A point, two lines, a circle, and discs that are long along each axis.
    axes[0], axes[1, :, 0], axes[2, :, 1], axes[3] = 0, 0, -axes[2, :, 0], 0.01 * np.eye(3, 2)
    axes[4:7] = np.stack([0.02 * np.eye(3), 0.01 * np.roll(np.eye(3), 1, 0)], -1)
    opacities[:2] = 0, 1
    gaussians = avatar.gaussians._replace(axes=torch.tensor(axes), opacities=torch.tensor(opacities))
    ply = PlyData.read(replace(avatar, gaussians=gaussians, bake=None).save(tmp_path / "a.PLY"))

    def columns(prefix, suffixes):
        return np.stack([ply["vertex"][prefix + suffix] for suffix in suffixes], 1)

    assert (ply.text, ply.byte_order) == (False, "<")
    assert np.isfinite(ply["vertex"].data.tolist()).all()
    np.testing.assert_allclose(columns("", "xyz"), means - avatar.pelvis, atol=1e-6)
    np.testing.assert_allclose(0.5 + 0.28209479 * columns("f_dc_", "012"), colours, atol=1e-6)
    np.testing.assert_allclose(expit(ply["vertex"]["opacity"]), opacities, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(columns("rot_", "0123"), axis=1), 1, atol=1e-5)
    rebuilt = Rotation.from_quat(columns("rot_", "1230")).as_matrix() * np.exp(columns("scale_", "012"))[:, None]
    np.testing.assert_allclose(rebuilt @ rebuilt.mT, axes @ axes.mT, atol=2e-4 * np.median((axes**2).sum((1, 2))))


def test_turntable_goes_around_an_upright_person(avatar, tmp_path):
    video, frames = cv2.VideoCapture(str(avatar.save(tmp_path / "a.Mp4"))), []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    assert (len(frames), video.get(cv2.CAP_PROP_FPS)) == (60, 20)
    for frame in frames[::5]:
        assert min(frame[[0, -1]].min(), frame[:, [0, -1]].min()) > 245
        assert np.ptp((frame.min(-1) < 128).nonzero()[0]) > 0.85 * len(frame)
    front, back = frames[0], frames[30]
    assert rows_of(front, RED).mean() < rows_of(front, BLUE).mean() - 100
    assert len(rows_of(front, RED)) > 3 * len(rows_of(back, RED))
    assert len(rows_of(back, GREEN)) > 2 * len(rows_of(front, GREEN))


@pytest.mark.parametrize(("degrees", "straightened"), [(25, True), (90, False)])
def test_turntable_undoes_a_tilted_camera_but_lets_people_lie(avatar, degrees, straightened):
    turn = Rotation.from_rotvec(np.radians(degrees) * avatar.pelvis / np.linalg.norm(avatar.pelvis)).as_matrix()
    means, axes, *rest = avatar.gaussians
    matrix, person = torch.tensor(turn).float(), replace(avatar.person, joints=avatar.person.joints @ turn.T)
    tilted = replace(avatar, gaussians=type(avatar.gaussians)(means @ matrix.T, matrix @ axes, *rest), person=person)
    before, after = (np.array(list(turntable(one, 3, 64)), float) for one in (avatar, tilted))
    assert (np.abs(before - after).mean() < 0.5) == straightened


def test_glb_is_the_textured_mesh_in_the_photos_pose(avatar, tmp_path):
    path = avatar.save(tmp_path / "a.GLB")
    gltf = pygltflib.GLTF2.load_binary(path)
    primitive = gltf.meshes[0].primitives[0]
    faces = accessor(gltf, primitive.indices).reshape(-1, 3)
    assert not gltf.animations
    assert np.abs(skinned(gltf, bones_of(path))[faces] - avatar.vertices[avatar.faces] * Y_UP).max() < 1e-3
    assert len(avatar.vertices) < faces.max() < 2 * len(avatar.vertices)

    normals = accessor(gltf, primitive.attributes.NORMAL)[faces]
    welded = np.empty_like(avatar.vertices)
    welded[avatar.faces] = normals
    assert np.array_equal(welded[avatar.faces], normals)
    theirs = trimesh.Trimesh(avatar.rest_vertices, avatar.faces, process=False).vertex_normals
    assert np.median((welded * theirs).sum(1)) > 0.99

    view = gltf.bufferViews[gltf.images[0].bufferView]
    picture = np.array(Image.open(io.BytesIO(gltf.binary_blob()[view.byteOffset :][: view.byteLength])), int)
    columns, rows = (accessor(gltf, primitive.attributes.TEXCOORD_0)[faces].mean(1) * len(picture)).astype(int).T
    wanted = paint(avatar.rest_vertices[avatar.faces].mean(1), avatar.rest_joints)
    assert (np.abs(picture[rows, columns] - wanted).max(1) < 30).mean() > 0.95


def test_a_still_pose_keeps_the_avatars_bones(avatar, scene, tmp_path):
    taller = replace(avatar, rest_vertices=1.2 * avatar.rest_vertices, rest_joints=1.2 * avatar.rest_joints)
    path = taller.save(tmp_path / "a.glb", motion=scene[[1]])
    assert path.read_bytes() == taller.save(tmp_path / "b.glb", motion=scene[1]).read_bytes()
    ours, theirs = bones_of(path)[:, :3, 3] * Y_UP, scene.joints[1]
    assert ours[0] == pytest.approx(theirs[0], abs=1e-5)
    ours, theirs, rest = (joints[1:22] - joints[list(PARENTS[1:22])] for joints in (ours, theirs, taller.rest_joints))
    lengths = np.linalg.norm(rest, axis=1)
    assert np.linalg.norm(ours, axis=1) == pytest.approx(lengths, abs=1e-5)
    assert np.median((ours * theirs).sum(1) / lengths / np.linalg.norm(theirs, axis=1)) > 0.99


def test_default_motion_is_the_longest_track_then_the_largest_person(scene, spinning):
    large = np.where(spinning.ids[:, None] == 1, [0, 0, 640, 480], spinning.boxes)
    assert set(one_person(replace(spinning, ids=7 - spinning.ids, boxes=large)).ids) == {7}
    assert set(one_person(replace(spinning, boxes=large)).ids) == {0}
    assert one_person(replace(scene, boxes=np.array([[0, 0, 5, 5], [0, 0, 9, 9], [8, 8, 12, 12]]))).ids == [1]


def test_wrong_saves_write_nothing(avatar, scene, tmp_path):
    for name, motion, message in (
        ("a.obj", None, r"use \.ply, \.glb, \.mp4"),
        ("a.ply", scene, r"only a \.glb"),
        ("a.glb", scene[[]], "nobody"),
        ("a.glb", "dance.npz", "must be a Tracks"),
    ):
        with pytest.raises(ValueError, match=message):
            avatar.save(tmp_path / name, motion=motion)
    assert not list(tmp_path.iterdir())
    photo = shutil.copyfile(TRIO, tmp_path / "photo.mp4")
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="own photo"):
        replace(avatar, person=replace(avatar.person, photo=photo)).save(tmp_path / "link/photo.mp4")
    assert photo.read_bytes() == TRIO.read_bytes()


@pytest.fixture
def calls(avatar, loaded_once, monkeypatch, tmp_path):
    """What the command asks of `Model.avatar`, in a folder that holds a photo."""
    asked = []

    def make(_, image, **options):
        asked.append(options)
        if options["person"] == 9:
            raise dgsynergy.ImageError(f"{image}: too hidden")
        return avatar

    monkeypatch.setattr(dgsynergy.Model, "avatar", make)
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(TRIO, "b.jpg")
    return asked


def test_command_names_its_files_and_infer_passes_them_by(calls, tmp_path):
    assert main(["avatar", "b.jpg", "-o", "."]) == 0
    for person in "01":
        assert main(["avatar", str(tmp_path / "b.jpg"), "-o", ".", "--person", person, "--save", "PLY"]) == 0
    endings = ".avatar.glb", ".avatar.mp4", ".avatar.ply", ".person_0.avatar.ply", ".person_1.avatar.ply"
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"b.jpg{ending}" for ending in ("", *endings)]
    assert [call["person"] for call in calls] == [None, 0, 1]
    assert list(mirror([tmp_path], tmp_path / "out")) == [tmp_path / "b.jpg"]


def test_command_plays_a_late_track_from_time_zero(calls, spinning, tmp_path):
    spinning.save("dance.npz")
    flags = "--motion dance.npz --motion-person 1 --save glb,ply --vertical-fov 90 --mask b.jpg --avatar-weights b.jpg"
    assert main(["avatar", "b.jpg", "-o", "new/out", *flags.split()]) == 0
    assert calls[0]["intrinsics"][1] == pytest.approx([0, 240, 240])
    assert calls[0]["mask"].name == calls[0]["weights"].name == "b.jpg"
    gltf = pygltflib.GLTF2.load_binary(tmp_path / "new/out/b.jpg.avatar.glb")
    (animation,) = gltf.animations
    paths = {channel.target.path: animation.samplers[channel.sampler] for channel in animation.channels}
    assert set(paths) == {"translation", "rotation"}
    assert accessor(gltf, paths["translation"].input)[:, 0] == pytest.approx(np.arange(21) / 24)
    assert accessor(gltf, paths["translation"].output) == pytest.approx(spinning.joints[spinning.ids == 1, 0] * Y_UP)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("b.jpg --person 9", 1, "too hidden"),
        ("dance.npz", 1, "not a picture"),
        ("gone.jpg", 2, "no file at gone.jpg"),
        (".", 2, "one photo"),
        ("b.jpg --person -1", 2, "0 or more"),
        ("b.jpg --mask gone.png", 2, "no file at gone.png"),
        ("b.jpg --avatar-weights gone", 2, "no file at gone"),
        ("b.jpg --intrinsics 0 0 1 1", 2, "FX and FY"),
        ("b.jpg --motion b.jpg", 2, "not a whole dgsynergy .npz"),
        ("b.jpg --motion dance.npz --motion-person 5", 2, "choose from 0, 1"),
        ("b.jpg --motion dance.npz --save ply", 2, "add glb"),
        ("b.jpg --motion-person 1", 2, "needs --motion"),
        ("b.jpg -o b.jpg/out", 2, "is a file"),
        ("b.jpg -o . --mask b.jpg.avatar.ply", 2, "would overwrite"),
    ],
)
def test_command_says_what_is_wrong_and_writes_nothing(calls, spinning, tmp_path, capsys, words, status, message):
    spinning.save("dance.npz")
    shutil.copyfile(TRIO, "b.jpg.avatar.ply")
    before = set(tmp_path.iterdir())
    assert main(["avatar", "-o", "out", *words.split()]) == status
    assert message in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before
    assert bool(calls) == (message == "too hidden")

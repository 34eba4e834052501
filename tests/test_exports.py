"""Our files, through other people's readers."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pygltflib
import pytest
import torch
import trimesh
from PIL import Image

import dgsynergy
from dgsynergy.body.joints import JOINTS
from dgsynergy.body.posing import posed_fields
from dgsynergy.data.clips import read_bvh
from tests.conftest import ROOT, TRIO
from tests.stand_in import BLUE, GREEN, RED, spin, stand_in
from tests.test_body import reference

Y_UP = np.array([1, -1, -1])
needs_blender = pytest.mark.skipif("BLENDER_PYTHON" not in os.environ, reason="needs bpy: run `make test-blender`")


def z_up(points):
    return points[..., [0, 2, 1]] * [1, 1, -1]


def accessor(gltf, index):
    entry = gltf.accessors[index]
    kind, width = (
        {5121: "u1", 5125: "u4", 5126: "f4"}[entry.componentType],
        {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}[entry.type],
    )
    return np.frombuffer(
        gltf.binary_blob(), kind, entry.count * width, gltf.bufferViews[entry.bufferView].byteOffset
    ).reshape(-1, width)


def skinned(gltf, bones):
    skin, attributes = gltf.skins[0], gltf.meshes[0].primitives[0].attributes
    joints, weights = (
        np.hstack([accessor(gltf, getattr(attributes, f"{name}_{k}")) for k in (0, 1)])
        for name in ("JOINTS", "WEIGHTS")
    )
    matrices = bones @ accessor(gltf, skin.inverseBindMatrices).reshape(-1, 4, 4).mT
    points = np.c_[accessor(gltf, attributes.POSITION), np.ones(len(joints))]
    return np.einsum("vk,vkab,vb->va", weights, matrices[joints], points)[:, :3]


@pytest.mark.parametrize("official", [False, True])
def test_glb_skins_to_our_mesh_by_the_specification(scene, other_body, official, tmp_path):
    scene = dgsynergy.load(body=other_body)(TRIO) if official else scene
    gltf = pygltflib.GLTF2.load_binary(scene.save(tmp_path / "a.glb")[0])
    graph = trimesh.load(tmp_path / "a.glb", process=False).graph
    assert gltf.cameras[0].perspective.yfov == pytest.approx(2 * np.arctan(240 / 800))
    assert [skin.name for skin in gltf.skins] == ["person_0", "person_1", "person_2"]
    assert tuple(gltf.nodes[k].name for k in gltf.skins[0].joints) == JOINTS
    bones = np.array([graph[name][0] for name in JOINTS])
    assert bones[:, :3, 3] == pytest.approx(scene.joints[0] * Y_UP, abs=1e-4)
    assert np.abs(skinned(gltf, bones) - scene.vertices[0] * Y_UP).max() < 1e-3


def test_bvh_takes_a_file_per_person(scene, tmp_path):
    paths = scene.save(tmp_path / "a.BVH")
    assert [path.name for path in paths] == [f"a.person_{k}.BVH" for k in range(3)]
    assert scene[[1]].save(tmp_path / "a.bvh") == [tmp_path / "a.bvh"]
    assert scene[[]].save(tmp_path / "nobody.bvh") == []
    clip = read_bvh(paths[1])
    positions = clip.positions[0, [clip.joints.index(name) for name in JOINTS]].numpy()
    assert positions == pytest.approx((scene.joints[1] - scene.joints[1, 0]) * Y_UP, abs=1e-4)


@pytest.mark.parametrize("official", [False, True])
def test_amass_stands_z_up_in_the_smplx_package(scene, other_body, official, tmp_path):
    person = (dgsynergy.load(body=other_body)(TRIO) if official else scene)[[0]]
    stored = np.load(person.save(tmp_path / "a.amass.npz")[0])
    assert stored["poses"].shape == (1, 165)
    assert (stored["mocap_frame_rate"], stored["gender"]) == (30, "neutral")
    assert stored["betas"].any() == official
    assert ("mean shape" in str(stored["note"])) != official
    parts = {
        "global_orient": stored["root_orient"],
        "body_pose": stored["pose_body"],
        "transl": stored["trans"],
        "betas": stored["betas"][None],
    }
    joints = reference(other_body if official else dgsynergy.OPEN_BODY, 1)(
        **{k: torch.tensor(v).float() for k, v in parts.items()}
    ).joints
    errors = np.linalg.norm(joints[0, :22].detach().numpy() - z_up(person.joints[0, :22]), axis=1)
    assert errors[0] < 1e-4
    assert errors.max() < (1e-3 if official else 0.15)


@pytest.mark.parametrize("people", [[], [0, 2]])
def test_ply_and_empty_files_open(scene, tmp_path, people):
    part = scene[people]
    assert len(json.loads(part.save(tmp_path / "a.json")[0].read_text())) == len(people)
    assert len(pygltflib.GLTF2.load_binary(part.save(tmp_path / "a.glb")[0]).skins) == len(people)
    mesh = trimesh.load(part.save(tmp_path / "a.ply")[0], process=False, force="mesh")
    assert mesh.triangles == pytest.approx((part.vertices * Y_UP)[:, part.faces].reshape(-1, 3, 3))


def test_loaded_result_finds_its_body_or_says_how(scene, other_body, tmp_path):
    assert (
        dgsynergy.Scene.load(scene.save(tmp_path / "a.npz")[0]).save(tmp_path / "a.glb")[0].read_bytes()
        == scene.save(tmp_path / "b.glb")[0].read_bytes()
    )
    replace(scene, body=other_body.name).save(tmp_path / "a.npz")
    with pytest.raises(dgsynergy.SetupError, match="body=PATH"):
        dgsynergy.Scene.load(tmp_path / "a.npz").save(tmp_path / "a.glb")
    assert dgsynergy.Scene.load(tmp_path / "a.npz", body=other_body).find_body() == other_body


def test_version_1_result_opens_whole(scene, tmp_path):
    names = "global_orient body_pose left_hand_pose right_hand_pose jaw_pose betas expression transl vertices"
    rest = "visibility uncertainty boxes scores faces intrinsics body"
    stored = {name: getattr(scene, name) for name in f"{names} joints keypoints3d keypoints2d {rest}".split()}
    np.savez(tmp_path / "old.npz", format_version=1, extra=0, **stored)
    loaded = dgsynergy.Scene.load(tmp_path / "old.npz")
    assert all(np.array_equal(getattr(loaded, name), value) for name, value in stored.items())
    assert (loaded.size, loaded.ids.tolist()) == ((480, 640), [0, 1, 2])


@pytest.mark.parametrize("size", [(320, 240), (480, 640)])
def test_overlay_refuses_a_resized_or_turned_photo(scene, size):
    with pytest.raises(ValueError, match=f"{size[0]}x{size[1]}.*640x480"):
        scene.overlay(Image.open(TRIO).resize(size))


def test_notebook_shows_the_overlay(scene):
    assert scene._repr_jpeg_().startswith(b"\xff\xd8")
    assert replace(scene, photo=None)._repr_jpeg_() is None


@pytest.fixture(scope="module")
def spinning(scene):
    return spin(scene)


def test_moving_exports_keep_time(spinning, tmp_path):
    spinning.save(tmp_path / "a.bvh")
    clip = read_bvh(tmp_path / "a.person_1.from_10.bvh")
    joints = spinning[20].joints[1]
    assert clip.positions[10, clip.joints.index("left_wrist")].numpy() == pytest.approx(
        (joints[20] - joints[0]) * Y_UP, abs=1e-4
    )
    stored = np.load(spinning.save(tmp_path / "a.amass.npz")[0])
    assert (stored["mocap_frame_rate"], len(stored["poses"])) == (30, 39)
    assert stored["poses"][15, 18 * 3 + 1] == pytest.approx(-12 / 20, abs=1e-5)
    gltf = pygltflib.GLTF2.load_binary(spinning.save(tmp_path / "a.glb")[0])
    (animation,) = gltf.animations
    root = next(
        animation.samplers[c.sampler]
        for c in animation.channels
        if (c.target.node, c.target.path) == (gltf.skins[0].joints[0], "rotation")
    )
    turns = accessor(gltf, root.output)
    assert accessor(gltf, root.input)[:, 0] == pytest.approx(spinning.times)
    assert (turns[1:] * turns[:-1]).sum(1).min() > 0.99


def in_blender(path, frames, *flags):
    script, output = ROOT / "tests/in_blender.py", path.with_name("seen.json")
    subprocess.run([os.environ["BLENDER_PYTHON"], script, path, output, *map(str, frames), *flags], check=True)
    return json.loads(output.read_text())


@needs_blender
@pytest.mark.parametrize("suffix", ["glb", "bvh"])
@pytest.mark.parametrize("moving", [False, True])
def test_blender_poses_our_joints(scene, spinning, tmp_path, suffix, moving):
    path = (spinning if moving else scene).save(tmp_path / f"a.{suffix}")[0]
    frames = [0, 15, 30] if moving else [0]
    for frame, seen in zip(frames, in_blender(path, frames), strict=True):
        ours = spinning[frame] if moving else scene
        for k in range(len(ours) if suffix == "glb" else 1):
            bones = seen["armatures"][k]
            assert np.abs(np.array([bones[name] for name in JOINTS]) - z_up(ours.joints[k])).max() < 1e-3
        if suffix == "glb":
            assert len(seen["armatures"]) == len(seen["bounds"]) == (2 if moving else 3)
            for bounds, mesh in zip(seen["bounds"], z_up(ours.vertices), strict=False):
                assert np.abs(bounds - np.array([mesh.min(0), mesh.max(0)])).max() < 1e-3


@needs_blender
def test_blender_plays_a_motion_on_the_textured_avatar(scene, spinning, body, tmp_path):
    person, frames = scene[2], [0, 15, 30]
    path = stand_in(person).save(tmp_path / "a.glb", motion=spinning)
    for frame, seen in zip(frames, in_blender(path, frames, "--render"), strict=True):
        played = spinning[frame][0]
        parameters = (torch.tensor(values)[None] for values in (played.pose, person.shape, played.joints[0]))
        ours = posed_fields(body, *parameters, scene.intrinsics)
        (bones,), (bounds,), mesh = seen["armatures"], seen["bounds"], z_up(ours["vertices"][0])
        assert np.abs(np.array([bones[name] for name in JOINTS]) - z_up(ours["joints"][0])).max() < 1e-3
        assert np.abs(bounds - np.array([mesh.min(0), mesh.max(0)])).max() < 0.01
    pixels = np.array(Image.open(tmp_path / "seen.png"), int)  # of the last frame, in a scene without lights
    red, green, blue = (np.abs(pixels - [*colour, 255]).max(-1) < 10 for colour in (RED, GREEN, BLUE))
    assert (red | green | blue).sum() > 0.75 * (pixels[..., 3] == 255).sum() > 500
    assert red.nonzero()[0].mean() < blue.nonzero()[0].mean() - 20


@pytest.mark.skipif("GLTF_VALIDATOR" not in os.environ, reason="needs Khronos' validator: run `make test-blender`")
def test_khronos_validator_finds_nothing(scene, spinning, tmp_path):
    script = "require(process.env.GLTF_VALIDATOR).validateBytes(fs.readFileSync(process.argv[1]))"
    script += ".then(r => console.log(JSON.stringify(r.issues)))"
    avatar = stand_in(scene[0])
    paths = [result.save(tmp_path / f"{k}.glb")[0] for k, result in enumerate((scene, scene[[]], spinning))]
    for path in (*paths, avatar.save(tmp_path / "still.glb"), avatar.save(tmp_path / "moving.glb", motion=spinning)):
        issues = json.loads(subprocess.check_output(["node", "-e", script, path]))
        assert issues["numErrors"] == issues["numWarnings"] == 0, issues["messages"][:5]

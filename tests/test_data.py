import json

import numpy as np
import pygltflib
import pytest
import roma
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import dgsynergy
from dgsynergy.body.joints import JOINT, JOINTS, PARENTS
from dgsynergy.cli import main
from dgsynergy.data.clips import Clip, read_bvh, read_glb
from dgsynergy.data.poses import Dice
from dgsynergy.data.retarget import retarget
from dgsynergy.data.samples import Source, ViewSamples
from dgsynergy.data.skeletons import skeleton_samples
from dgsynergy.data.synthetic import Studio, read_synthetic, write_scene
from dgsynergy.data.wardrobe import Wardrobe
from dgsynergy.network.config import NetworkConfig
from dgsynergy.network.keypoints import OWN

BVH = """HIERARCHY
ROOT Hips
{
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Leg
  {
    OFFSET 1 -2 0
    CHANNELS 3 Xrotation Yrotation Zrotation
    End Site
    {
      OFFSET 0 -3 0
    }
  }
}
MOTION
Frames: 1
Frame Time: 0.1
5 6 7 10 20 30 40 50 60
"""


@pytest.mark.parametrize("text", [BVH, "\ufeff" + BVH.replace("\n", "\r\n").replace("  ", "\t").upper()])
def test_bvh_matches_scipy(tmp_path, text):
    (tmp_path / "a.bvh").write_bytes(text.encode())
    hips, leg = (
        Rotation.from_euler("ZXY", [10, 20, 30], degrees=True),
        Rotation.from_euler("XYZ", [40, 50, 60], degrees=True),
    )
    expected = hips.apply([1, -2, 0]) + (hips * leg).apply([0, -3, 0])
    assert read_bvh(tmp_path / "a.bvh").positions[0, 2].numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("text", [BVH[:-10], BVH.replace("Yrotation", "Yrotation\0")])
def test_broken_bvh_is_named(tmp_path, text):
    (tmp_path / "cut.bvh").write_text(text)
    with pytest.raises(dgsynergy.SetupError, match=r"cut\.bvh"):
        read_bvh(tmp_path / "cut.bvh")


def test_glb_animation_moves_children(tmp_path):
    values = np.r_[0, 0.1, 0, 0, 0, 1, Rotation.from_euler("z", 90, degrees=True).as_quat()].astype("<f4")
    g = pygltflib
    target = g.AnimationChannelTarget(node=1, path="rotation")
    gltf = g.GLTF2(
        nodes=[g.Node(name="tip", translation=[2.0, 0, 0]), g.Node(name="root", children=[0])],
        buffers=[g.Buffer(byteLength=40)],
        bufferViews=[g.BufferView(buffer=0, byteLength=40)],
        accessors=[
            g.Accessor(bufferView=0, byteOffset=offset, componentType=g.FLOAT, count=2, type=kind)
            for offset, kind in ((0, "SCALAR"), (8, "VEC4"))
        ],
        animations=[
            g.Animation(
                channels=[g.AnimationChannel(sampler=0, target=target)],
                samplers=[g.AnimationSampler(input=0, output=1)],
            )
        ],
    )
    gltf.set_binary_blob(values.tobytes())
    gltf.save_binary(tmp_path / "a.glb")
    assert read_glb(tmp_path / "a.glb")[0].positions[:, 0].numpy() == pytest.approx(
        np.array([[2, 0, 0], [0, 2, 0]]), abs=1e-5
    )


@pytest.mark.parametrize("mirrored", [False, True])
def test_retargeting_keeps_limb_directions_whatever_the_zero_pose(body, mirrored):
    dice = Dice(60, 0)
    pose = torch.zeros(60, 55, 3)
    pose[:, 0, 1] = dice.uniform(-3, 3)
    pose[20:, [1, 2, 16, 17]] = 0.4 * dice.normal(4, 3)[20:]
    pose[20:, [4, 5], 0] = dice.uniform(0.5, 2, 2)[20:]
    pose[:, [18, 19], 1] = dice.uniform(0.5, 2, 2) * torch.tensor([-1, 1])
    source = body.skeleton(roma.rotvec_to_rotmat(pose), torch.zeros(20))
    rig = {"pelvis": "hips", "spine3": "chest2", "left_wrist": "lhand", "right_wrist": "rhand"}
    names = tuple(rig.get(name, name.replace("_", "")) for name in JOINTS)
    odd_zero_pose = roma.rotvec_to_rotmat(Dice(55, 1).normal(3))
    clip = Clip("a", names, 37 * source.joints, source.orientations @ odd_zero_pose)

    pose[:, :22] = retarget([clip], body.joint_template, mirrored=mirrored)
    result = body.skeleton(roma.rotvec_to_rotmat(pose), torch.zeros(20))
    for part in ("knee", "ankle", "elbow", "wrist"):
        ours, theirs = JOINT[f"left_{part}"], JOINT[f"{'right' if mirrored else 'left'}_{part}"]
        expected = (source.joints[:, theirs] - source.joints[:, PARENTS[theirs]]) * torch.tensor(
            [-1 if mirrored else 1, 1, 1]
        )
        assert torch.cosine_similarity(result.joints[:, ours] - result.joints[:, PARENTS[ours]], expected).min() > 0.999
    assert pose[20:, 4, 0].min() > 0.3


@pytest.fixture(scope="module")
def wardrobe(tmp_path_factory):
    """One skin, and one garment: a triangle a decimetre in front of three vertices of the chest."""
    folder = tmp_path_factory.mktemp("wardrobe")
    (garment := folder / "clothes/bib").mkdir(parents=True)
    (folder / "skins").mkdir()
    for path in (folder / "skins/a.webp", garment / "diffuse.webp"):
        Image.new("RGB", (8, 8), (200, 150, 120)).save(path)
    arrays = np.load(dgsynergy.OPEN_BODY)
    chest = np.linalg.norm(arrays["v_template"] - [0, -0.05, 0.12], axis=1).argsort()[:3]
    rows = "".join(f"{k} 0 0 1 0 0 0 0 1\n" for k in arrays["makehuman_index"][chest])
    (garment / "bib.mhclo").write_text(f"name bib\nverts 0\n{rows}delete_verts\n0 - 99 120\n")
    (garment / "bib.obj").write_text("vt 0 0\nf 1/1 2/1 3/1\n")
    return Wardrobe(folder, [np.zeros((32, 32, 3), np.uint8)]), arrays["v_template"][chest]


def test_garment_follows_its_anchors(wardrobe):
    closet, anchors = wardrobe
    assert closet.pieces["top"][0].template.numpy() == pytest.approx(anchors + np.array([0, 0, 0.1]), abs=0.01)


def assert_labels_agree(body, sample):
    shape = torch.cat([sample["betas"], sample["expression"]], -1)
    points = body.keypoints(sample["rotations"], shape, body.skeleton(sample["rotations"], shape))
    points = points + sample["pelvis"][..., None, :]
    projected = sample["focal"][..., None, None, None] * points[..., :2] / points[..., 2:]
    located = sample["located"] > 0
    assert located.any()
    assert torch.allclose(points, sample["keypoints3d"], atol=1e-3)
    assert torch.allclose(projected[located], sample["keypoints"][located], atol=1e-3)


def test_synthetic_labels_sit_on_the_picture_and_survive_augmentation(body, bank, wardrobe, tmp_path):
    studio = Studio(body, wardrobe[0], bank, [np.full((64, 64, 3), (0, 255, 0), np.uint8)])
    for seed in range(4):
        write_scene(tmp_path, studio, seed)
    photos = read_synthetic(tmp_path)
    on_people = []
    for photo in photos:
        x, y = photo.keypoints[photo.visible].astype(int).T
        on_people += list(np.abs(np.array(Image.open(photo.path))[y, x] - np.array([0, 255, 0])).sum(1) > 60)
    assert np.mean(on_people) > 0.97
    samples = ViewSamples([Source(photos, 1)], [], NetworkConfig(), seed=0)
    for index in range(12):
        assert_labels_agree(body, samples[index])
    on_own = []
    for sample in (samples[index] for index in range(12)):
        x, y = ((sample["keypoints"][0][sample["visible"][0] > 0] * 80 + torch.tensor([60, 80])) / 2).long().T
        on_own += sample["surfaces"][OWN, y, x].tolist()
    assert np.mean(on_own) > 0.85
    assert torch.equal(samples[3]["picture"], samples[3]["picture"])


def test_eval_command_scores_synthetic_scenes(body, bank, wardrobe, model, tmp_path, capsys, monkeypatch):
    studio = Studio(body, wardrobe[0], bank, [np.full((64, 64, 3), 90, np.uint8)])
    for seed in range(4):
        write_scene(tmp_path, studio, seed)
    monkeypatch.setattr(dgsynergy, "load", lambda *_, **__: model)
    assert main(["eval", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["people"] == sum(len(photo.subjects) for photo in read_synthetic(tmp_path))
    assert 20 < figures["pa_mpjpe_mm"] < figures["mpjpe_mm"] < 400  # millimetres, on contorted people


def test_keypoint_only_labels_agree(body, bank):
    assert_labels_agree(body, skeleton_samples(body, bank, 0.75, Dice(64, 0)))

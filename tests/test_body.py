import json

import numpy as np
import pytest
import roma
import smplx
import torch

import dgsynergy
from dgsynergy.body.convert import ShapeConverter
from dgsynergy.body.joints import JOINT
from dgsynergy.body.limits import within_limits
from dgsynergy.body.model import Body, blend
from dgsynergy.data.poses import Dice
from tests.conftest import ROOT


def reference(path, count):
    return smplx.SMPLX(str(path), use_pca=False, flat_hand_mean=True, batch_size=count)


@pytest.mark.parametrize("official", [False, True])
def test_skinning_matches_the_smplx_package(official, other_body):
    path = other_body if official else dgsynergy.OPEN_BODY
    torch.manual_seed(0)
    pose, shape, body = 0.5 * torch.randn(4, 55, 3), torch.randn(4, 20), Body(path)
    names = ("global_orient", "body_pose", "jaw_pose", "leye_pose", "reye_pose", "left_hand_pose", "right_hand_pose")
    parts = dict(zip(names, pose.flatten(1).split([3, 63, 3, 3, 3, 45, 45], 1), strict=True))
    expected = reference(path, 4)(betas=shape[:, :10], expression=shape[:, 10:], **parts)

    rotations = roma.rotvec_to_rotmat(pose)
    skeleton = body.skeleton(rotations, shape)
    pelvis = skeleton.rest[:, :1]
    assert (body.vertices(rotations, shape, skeleton) + pelvis - expected.vertices).abs().max() < 1e-5
    assert (skeleton.joints + pelvis - expected.joints[:, :55]).abs().max() < 1e-5
    face = body.keypoints(rotations, shape, skeleton)[:, :5] + pelvis
    assert (face - expected.joints[:, [55, 57, 56, 59, 58] if official else slice(-5, None)]).abs().max() < 1e-5


def test_rest_skeleton_is_that_of_smplx(body):
    for name, place in json.loads((ROOT / "tools/smplx_rest_joints.json").read_text()).items():
        assert body.joint_template[JOINT[name]].tolist() == pytest.approx(place, abs=1e-4)


def test_open_body_has_human_proportions_and_sides(body):
    shapes = torch.randn(200, 20, generator=torch.Generator().manual_seed(0))
    heights = np.ptp(blend(body.template, body.directions, shapes)[..., 1].numpy(), axis=1)
    assert heights.mean() == pytest.approx(1.72, abs=0.03)
    assert 0.06 < heights.std() < 0.14
    rest = torch.eye(3).repeat(55, 1, 1), torch.zeros(20)
    keypoints = body.keypoints(*rest, body.skeleton(*rest))
    assert (keypoints[1::2, 0] > keypoints[2::2, 0]).all()
    assert abs(keypoints[11, 1] - keypoints[12, 1]) < 0.002


def test_hips_divide_the_body_where_people_label_them(body):
    rest = torch.eye(3).repeat(55, 1, 1), torch.zeros(20)
    middles = body.keypoints(*rest, body.skeleton(*rest))[5:].unflatten(0, (6, 2)).mean(1)
    trunk, thigh = middles[[0, 3, 4], 1].diff()
    # Over straight-standing people, the median is 1.30 in COCO's training labels and 1.23 in LSP Extended's.
    assert 1.23 < trunk / thigh < 1.30


def test_knees_and_elbows_bend_one_way():
    pose = torch.zeros(22, 3)
    pose[[JOINT["left_knee"], JOINT["right_knee"]], 0] = 2
    pose[[JOINT["left_elbow"], JOINT["right_elbow"]], 1] = torch.tensor([-2.0, 2])
    assert torch.equal(within_limits(pose), pose)
    assert within_limits(-pose).abs().max() < 0.3


def test_shape_and_expression_convert_to_another_topology(body, other_body):
    other, dice = Body(other_body), Dice(64, 0)
    shape, rotations = dice.normal(20), roma.rotvec_to_rotmat(0.4 * dice.normal(55, 3))
    converted = ShapeConverter(body, other)(shape)

    def apart(theirs):
        return (other.skeleton(rotations, theirs).joints - body.skeleton(rotations, shape).joints).norm(dim=-1).mean(1)

    assert apart(converted).max() < 0.015 < 0.04 < apart(shape).mean()
    ours, theirs = (
        b.face_landmarks @ blend(0, b.directions[..., 10:], s[:, 10:]) for b, s in ((body, shape), (other, converted))
    )
    assert (ours - theirs).norm(dim=-1).mean() < 0.2 * ours.norm(dim=-1).mean()


@pytest.mark.parametrize("content", [None, b"", b"not a zip", b"PK\x03\x04 cut short"])
def test_unusable_body_file_says_where_to_get_one(tmp_path, content):
    if content is not None:
        (tmp_path / "body.npz").write_bytes(content)
    with pytest.raises(dgsynergy.SetupError, match=r"smpl-x\.is\.tue\.mpg\.de"):
        Body(tmp_path / "body.npz")

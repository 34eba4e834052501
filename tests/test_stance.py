import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dgsynergy.body.joints import JOINT, KEYPOINTS
from dgsynergy.evaluation.stance import looks_standing, stance, standing_row


def figure(thigh=0.0, shin=0.0, pitch=0.0):
    """Sticks that face the camera. Angles are in degrees from the vertical, with the lower end nearer."""
    down = Rotation.from_euler("x", [[-thigh], [-shin]], degrees=True).apply([0, 0.42, 0])
    line = {"shoulder": [0, -0.5, 0], "hip": [0, 0, 0], "knee": down[0], "ankle": down.sum(0)}
    joints = np.zeros((55, 3))
    for name, point in line.items():
        joints[[JOINT[f"left_{name}"], JOINT[f"right_{name}"]]] = np.add(point, [[0.1, 0, 0], [-0.1, 0, 0]])
    return Rotation.from_euler("x", pitch, degrees=True).apply(joints)[None]


def from_the_front(joints):
    return joints[:, [JOINT.get(name, 0) for name in KEYPOINTS], :2]


@pytest.mark.parametrize("pitch", [-20, 0, 12])
def test_a_tilted_body_leans_and_does_not_bend(pitch):
    assert np.concatenate(list(stance(figure(pitch=pitch)).values())) == pytest.approx(
        [0, 0, pitch, abs(pitch), 0], abs=1e-3
    )
    assert np.sign(figure(pitch=pitch)[0, JOINT["left_shoulder"], 2]) == -np.sign(pitch)  # towards the camera


def test_a_crouch_that_the_picture_hides_is_counted():
    crouch = figure(thigh=25, shin=-25)
    assert looks_standing(from_the_front(crouch))[0]
    assert np.concatenate(list(stance(crouch).values())) == pytest.approx([50, 25, 0, 0, 100], abs=1e-3)


def test_row_is_over_the_people_of_all_photos():
    two, nobody = np.concatenate([figure(pitch=10), figure(pitch=-4)]), figure()[:0]
    row = standing_row([stance(two, "a."), {}, stance(nobody, "a."), stance(figure(), "a.") | stance(two, "b.")], "a.")
    assert (row["people"], row["lean_degrees"], row["absolute_lean_degrees"]) == (3, 2, 4.7)
    assert standing_row([stance(nobody, "a.")], "a.") == {"people": 0}


def test_only_whole_upright_people_look_standing():
    standing = from_the_front(figure())
    legless = np.where(np.arange(17)[:, None] == 16, np.nan, standing)
    others = from_the_front(figure(thigh=80)), standing[..., ::-1], -standing, legless, 0 * standing
    assert looks_standing(np.concatenate([standing, *others])).tolist() == [True] + [False] * 5

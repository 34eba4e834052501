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
    assert stance(figure(pitch=pitch))[0] == pytest.approx([0, 0, pitch, abs(pitch), 0], abs=1e-3)
    assert np.sign(figure(pitch=pitch)[0, JOINT["left_shoulder"], 2]) == -np.sign(pitch)  # towards the camera


def test_a_crouch_that_the_picture_hides_is_counted():
    crouch = figure(thigh=25, shin=-25)
    assert looks_standing(from_the_front(crouch))[0]
    assert stance(crouch)[0] == pytest.approx([50, 25, 0, 0, 100], abs=1e-3)


def test_row_names_the_means():
    people = np.concatenate([figure(pitch=10), figure(pitch=-4), figure(thigh=24, shin=-24)])
    assert standing_row(stance(people)) == {
        "people": 3,
        "knee_bend_degrees": 16,
        "hip_bend_degrees": 8,
        "lean_degrees": 2,
        "absolute_lean_degrees": 4.7,
        "crouching_percent": 33.3,
    }
    assert standing_row(stance(people[:0])) == {"people": 0}


def test_only_whole_upright_people_look_standing():
    standing = from_the_front(figure())
    legless = np.where(np.arange(17)[:, None] == 16, np.nan, standing)
    others = from_the_front(figure(thigh=80)), standing[..., ::-1], -standing, legless, 0 * standing
    assert looks_standing(np.concatenate([standing, *others])).tolist() == [True] + [False] * 5

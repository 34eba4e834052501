"""Names and orders of SMPL-X's 55 joints and COCO's 17 keypoints."""

SIDES = ("left", "right")
FINGERS = ("index", "middle", "pinky", "ring", "thumb")


def _pair(name: str) -> tuple[str, str]:
    return f"left_{name}", f"right_{name}"


JOINTS = (
    *("pelvis", *_pair("hip"), "spine1", *_pair("knee"), "spine2", *_pair("ankle"), "spine3", *_pair("foot")),
    *("neck", *_pair("collar"), "head", *_pair("shoulder"), *_pair("elbow"), *_pair("wrist"), "jaw", *_pair("eye")),
    *(f"{side}_{finger}{k}" for side in SIDES for finger in FINGERS for k in (1, 2, 3)),
)
JOINT = {name: index for index, name in enumerate(JOINTS)}
PARENTS = (
    *(-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 15, 15, 15),
    *(JOINT[f"{side}_{name}"] for side in SIDES for f in FINGERS for name in ("wrist", f"{f}1", f"{f}2")),
)
BODY_JOINTS = 22  # the pelvis and the 21 joints of `body_pose`
FIRST_CHILD = [PARENTS.index(joint) if joint in PARENTS else joint for joint in range(len(JOINTS))]
POSE_FIELDS = {
    "global_orient": slice(0, 1),
    "body_pose": slice(1, BODY_JOINTS),
    "jaw_pose": slice(22, 23),
    "left_hand_pose": slice(25, 40),
    "right_hand_pose": slice(40, 55),
}
POSED_JOINTS = [index for index, name in enumerate(JOINTS) if not name.endswith("eye")]

KEYPOINTS = (
    "nose",
    *(name for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle") for name in _pair(part)),
)
FACE_KEYPOINTS = 5
LIMBS = ((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16), (5, 6), (11, 12), (5, 11), (6, 12))
# COCO's per-keypoint tolerances, relative to the square root of a person's area.
OKS_SIGMAS = tuple(s / 1000 for s in (26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89))


def _mirror(names: tuple[str, ...]) -> list[int]:
    other = {"left": "right", "right": "left"}
    return [names.index("_".join(other.get(word, word) for word in name.split("_"))) for name in names]


MIRRORED_JOINTS = _mirror(JOINTS)
MIRRORED_KEYPOINTS = _mirror(KEYPOINTS)

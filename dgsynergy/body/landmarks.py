"""COCO-WholeBody's 133 points on any body: 17 of the body, 6 of the feet, 68 of the face and 21 of each hand."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from dgsynergy.body.joints import JOINT, JOINTS, KEYPOINTS, PARENTS, SIDES
from dgsynergy.body.model import Body, Skeleton

WHOLE_BODY = 133
FACE, LEFT_HAND, RIGHT_HAND = slice(40, 91), slice(91, 112), slice(112, 133)
_FINGERS = ("thumb", "index", "middle", "ring", "pinky")


class WholeBody:
    """Toes, heels and fingertips are found on the mesh itself, so no body needs a table of them."""

    def __init__(self, body: Body) -> None:
        self.body = body
        extra = WHOLE_BODY - len(KEYPOINTS)
        on_joints, on_mesh = (body.template.new_zeros(WHOLE_BODY, count) for count in (len(JOINTS), len(body.template)))
        for side, sign, foot, hand in zip(SIDES, (1, -1), (17, 20), (LEFT_HAND.start, RIGHT_HAND.start), strict=True):
            for row, way in enumerate([(-0.3 * sign, 0, 1), (1.5 * sign, 0, 1), (0, -0.6, -1)], foot):
                on_mesh[row, self._farthest([f"{side}_ankle", f"{side}_foot"], body.template.new_tensor(way))] = 1
            on_joints[hand, JOINT[f"{side}_wrist"]] = 1
            for row, finger in zip(range(hand + 1, hand + 21, 4), _FINGERS, strict=True):
                knuckles = [JOINT[f"{side}_{finger}{k}"] for k in (1, 2, 3)]
                on_joints[range(row, row + 3), knuckles] = 1
                along = body.joint_template[knuckles[2]] - body.joint_template[knuckles[1]]
                on_mesh[row + 3, self._farthest([f"{side}_{finger}3"], along)] = 1
        if body.face_landmarks is not None:
            on_mesh[FACE] = body.face_landmarks
        self.used = on_mesh.any(0).nonzero()[:, 0]
        self.on_joints, self.on_mesh = on_joints[-extra:], on_mesh[-extra:, self.used]

        # The face's outline slides over the cheeks as the head turns, so it has no place on the mesh.
        self.placed: Bool[Tensor, "133"] = on_joints.any(1) | on_mesh.any(1)
        self.placed[: len(KEYPOINTS)] = True
        parents = torch.eye(len(JOINTS), device=on_mesh.device)[[0, *PARENTS[1:]]]
        carriers = self.on_joints @ parents + self.on_mesh @ body.weights[self.used]
        self.weights: Float[Tensor, "133 55"] = torch.cat([body.keypoint_weights(), carriers])

    def _farthest(self, joints: list[str], way: Float[Tensor, "3"]) -> Tensor:
        share = self.body.weights[:, [JOINT[name] for name in joints]].sum(1)
        return (self.body.template @ way).where(share >= 0.8 * share.max(), -torch.inf).argmax()

    def __call__(self, rotations: Tensor, shape: Tensor, skeleton: Skeleton) -> Float[Tensor, "... 133 3"]:
        vertices = self.body.vertices(rotations, shape, skeleton, self.used)
        extra = self.on_joints @ skeleton.joints + self.on_mesh @ vertices
        return torch.cat([self.body.keypoints(rotations, shape, skeleton), extra], -2)

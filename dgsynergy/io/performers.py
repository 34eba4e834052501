"""What the rigged formats are written from: one person's body and motion. A photo is a motion of one frame."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation, Slerp


@dataclass(frozen=True)
class Performer:
    id: int
    first_frame: int
    shape: Float[np.ndarray, "20"]
    times: Float[np.ndarray, " frames"]  # seconds
    pose: Float[np.ndarray, "frames 55 3"]  # axis-angle; the root's is in the camera frame, like `pelvis`
    pelvis: Float[np.ndarray, "frames 3"]

    @property
    def name(self) -> str:
        return f"person_{self.id}"

    def turned(self, rotation: Float[np.ndarray, "3 3"]) -> "Performer":
        """In another frame with the same origin."""
        pose = self.pose.copy()
        pose[:, 0] = (Rotation.from_matrix(rotation) * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
        return replace(self, pose=pose, pelvis=self.pelvis @ rotation.T)

    def from_the_start(self) -> "Performer":
        """Holding the first pose from time 0 until it begins."""
        if not self.first_frame:
            return self
        rows = np.r_[0, : len(self.times)]
        return replace(self, first_frame=0, times=np.r_[0, self.times], pose=self.pose[rows], pelvis=self.pelvis[rows])

    def resampled(self, rate: float) -> "Performer":
        """At even steps, from its own first frame to its last."""
        if len(self.times) == 1:
            return self
        times = self.times[0] + np.arange(round((self.times[-1] - self.times[0]) * rate) + 1) / rate
        held = times.clip(max=self.times[-1])
        joints = [
            Slerp(self.times, Rotation.from_rotvec(turns))(held).as_rotvec() for turns in self.pose.swapaxes(0, 1)
        ]
        pelvis = np.stack([np.interp(held, self.times, axis) for axis in self.pelvis.T], 1)
        return replace(self, times=times, pose=np.stack(joints, 1), pelvis=pelvis)

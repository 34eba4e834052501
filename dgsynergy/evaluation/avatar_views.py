"""The cameras that avatars are scored with. Meshes are in the front camera's frame."""

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from dgsynergy.camera import CAMERA_TO_Y_UP, default_intrinsics
from dgsynergy.data.scans import Scan
from dgsynergy.io.images import Picture
from dgsynergy.render.raster import rasterise

SIDE = 512
FILL = 0.9  # of the picture's height or width
SUPERSAMPLING = 2


def before_camera(scan: Scan) -> Scan:
    """A level camera on +z looks at the middle of the scan's box, from as near as `FILL` allows."""
    scan = scan.moved(CAMERA_TO_Y_UP, -CAMERA_TO_Y_UP @ scan.bounds.mean(0))
    points = np.concatenate([mesh.vertices[np.unique(mesh.faces)] for mesh in scan.meshes])
    reach = default_intrinsics(SIDE, SIDE)[0, 0] / (FILL * SIDE / 2)
    distance = (reach * np.abs(points[:, :2]).max(1) - points[:, 2]).max()
    return scan.moved(np.eye(3), np.array([0, 0, distance]))


def photograph(scan: Scan, degrees: float = 0, centre: Float[np.ndarray, "3"] | None = None) -> Picture:
    """On white, from the front camera carried round the vertical line through `centre`."""
    if centre is not None:
        rotation = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        scan = scan.moved(rotation, centre - rotation @ centre)
    side = SIDE * SUPERSAMPLING
    picture = scan.picture(rasterise(scan.meshes, default_intrinsics(side, side), (side, side)))
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

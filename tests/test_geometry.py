import numpy as np
import pytest
import roma
import torch
from scipy.spatial import procrustes
from torchvision.ops import box_iou

from dgsynergy.body.limits import within_limits
from dgsynergy.camera import pinhole, project
from dgsynergy.data.poses import Dice
from dgsynergy.data.skeletons import skeleton_samples
from dgsynergy.evaluation.metrics import aligned_errors
from dgsynergy.io.images import Photo
from dgsynergy.network.keypoints import FARTHER, NEARER, OWN, Heatmaps
from dgsynergy.network.layers import cell_centres
from dgsynergy.network.regressor import Estimate
from dgsynergy.people.boxes import box_overlaps
from dgsynergy.people.selection import distinct_people
from dgsynergy.recovery.arrange import Arrangement
from dgsynergy.recovery.crowd import Crowd, Sighting
from dgsynergy.recovery.refine import Refinement
from dgsynergy.recovery.views import MARGIN, View
from dgsynergy.render.colours import person_colours
from dgsynergy.render.overlay import draw_over
from dgsynergy.render.raster import Mesh, rasterise

QUAD = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
QUAD_FACES = np.array([[0, 2, 1], [0, 3, 2]])


@pytest.mark.parametrize("seed", range(12))
def test_view_is_a_real_camera_and_its_picture_agrees(seed):
    rng = np.random.default_rng(seed)
    intrinsics, size = pinhole(rng.uniform(700, 3000), 1200, 900), rng.uniform(60, 700)
    corner = rng.uniform(0, 900 - size, 2)
    box = np.r_[corner, corner + size * rng.uniform(0.5, 1, 2)]
    view = View.facing(box, intrinsics, (224, 168), roll=rng.normal(0, 0.3))
    pixel = box[:2] + rng.uniform(0.3, 0.7, 2) * (box[2:] - box[:2])
    point = 3 * np.linalg.inv(intrinsics) @ [*pixel, 1]

    assert np.linalg.det(view.R_view_camera) == pytest.approx(1)
    expected = project(view.R_view_camera @ point, pinhole(view.focal, 0, 0))
    assert view.from_photo(pixel) == pytest.approx(expected)
    assert view.to_photo(expected) == pytest.approx(pixel)
    assert np.abs(view.boxes_from_photo(box) / [0.75, 1, 0.75, 1]).max() == pytest.approx(1 / MARGIN)

    y, x = np.mgrid[:900, :1200] + 0.5
    spot = 255 * np.exp(-((x - pixel[0]) ** 2 + (y - pixel[1]) ** 2) / (size / 40) ** 2)
    red = view.picture(Photo.of(np.dstack([spot, 0 * spot, 0 * spot]).astype(np.uint8))).astype(float)
    mass = (red[..., 0] - 1.2 * red[..., 1]).clip(0)  # leaves out the grey padding
    y, x = np.mgrid[:224, :168] + 0.5
    assert [np.average(x, weights=mass), np.average(y, weights=mass)] == pytest.approx(
        expected * 112 + [84, 112], abs=0.2
    )


def test_overlaps_match_torchvision():
    corners = np.random.default_rng(0).uniform(1, 50, (20, 4))
    boxes = np.c_[corners[:, :2], corners[:, :2] + corners[:, 2:]]
    assert box_overlaps(boxes, boxes) == pytest.approx(box_iou(torch.tensor(boxes), torch.tensor(boxes)).numpy())


def test_rasteriser_matches_a_slanted_plane_in_closed_form():
    vertices = QUAD + np.c_[np.zeros((4, 2)), 4 + 0.5 * QUAD[:, 0]]
    surfaces = rasterise(
        [Mesh(vertices, QUAD_FACES, np.full((1, 1, 4), 255, np.uint8))], pinhole(101, 80, 80), (80, 80)
    )
    y, x = (np.mgrid[:80, :80] + 0.5 - 40) / 101
    depth = 4 / (1 - 0.5 * x)
    inside = (np.abs(x * depth) < 1) & (np.abs(y * depth) < 1)
    assert np.array_equal(surfaces.mask, inside)
    assert surfaces.depth[inside] == pytest.approx(depth[inside], rel=1e-5)
    assert surfaces.normals[40, 40] == pytest.approx(np.array([0.5, 0, -1]) / 1.25**0.5, abs=1e-5)


@pytest.mark.parametrize("near", [0, 1])
def test_nearer_people_hide_farther_ones(near):
    people = np.stack([QUAD + np.array([0, 0, 3 if k == near else 5]) for k in range(2)])
    pixel = draw_over(np.zeros((20, 20, 3), np.uint8), people, QUAD_FACES, pinhole(20, 20, 20), [0, 1])[10, 10]
    assert pixel / pixel.max() == pytest.approx(person_colours([near])[0] / 255, abs=0.02)


def test_refinement_lands_on_confident_keypoints_and_ignores_the_rest(body, bank):
    samples = skeleton_samples(body, bank, 0.75, Dice(16, 0))
    rotations, pelvis, points = (samples[name][:, 0] for name in ("rotations", "pelvis", "keypoints"))
    shape, focal = torch.cat([samples["betas"], samples["expression"]], -1)[:, 0], samples["focal"]
    wrong = roma.rotvec_to_rotmat(0.1 * Dice(16, 1).normal(55, 3)) @ rotations
    start = Estimate(wrong, shape, pelvis + 0.05, torch.full((16, 55), 0.08))

    def miss(estimate):
        found = body.keypoints(*estimate[:2], body.skeleton(*estimate[:2])) + estimate.pelvis[:, None]
        return (found[..., :2] - points / focal[:, None, None] * found[..., 2:]).norm(dim=-1).mean()

    keypoints = torch.cat([points, torch.ones(16, 17, 1)], -1)
    keypoints[:, 0] = torch.tensor([9.0, 9, 0])
    refined = Refinement(body)(start, keypoints, focal)
    assert miss(start) > 0.08
    assert miss(refined) < 0.015  # about the noise that refinement expects of a label
    pose = roma.rotmat_to_rotvec(refined.rotations[:, :22])
    assert torch.allclose(within_limits(pose), pose, atol=1e-4)


def test_a_second_detection_of_one_person_is_dropped(truth):
    keypoints = np.concatenate([truth["keypoints2d"], np.full((3, 17, 1), 0.9)], -1)[[0, 1, 0, 2, 2]]
    keypoints[2, :, :2] += 2
    keypoints[4] = [600, 20, 0.02]
    assert distinct_people(keypoints, truth["boxes"][[0, 1, 0, 2, 2]], np.array([1, 1, 0.95, 1, 1])) == [0, 1, 3]


def test_aligned_error_matches_scipy():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(14, 3))
    guess = 2 * truth @ roma.rotvec_to_rotmat(torch.tensor([1.0, 2, 0])).numpy() + rng.normal(0, 0.1, (14, 3))
    standard, moved, _ = procrustes(truth, guess)
    expected = np.linalg.norm(standard - moved, axis=1) * np.linalg.norm(truth - truth.mean(0))
    assert aligned_errors(torch.tensor(guess), torch.tensor(truth)).numpy() == pytest.approx(expected)


@pytest.mark.parametrize("front", [0, 1])
def test_masks_decide_who_is_nearer_and_pixels_stay(body, front):
    intrinsics, cells = pinhole(800, 640, 480), cell_centres(64, 48, "cpu")
    boxes = np.array([[240, 60, 390, 420.0], [260, 60, 410, 420]])
    seen = []
    for k, box in enumerate(boxes):
        view = View.facing(box, intrinsics, (224, 168))
        own = torch.from_numpy(view.to_photo(cells.numpy())[:, 0] < 325) == (k == 0)
        kinds = torch.where(own, OWN, FARTHER if k == front else NEARER).view(64, 48)
        logits = 5.0 * torch.nn.functional.one_hot(kinds, 4).permute(2, 0, 1)
        seen.append(Sighting(view, None, None, Heatmaps(None, cells, None, None, None, logits, None)))
    pelvis = torch.tensor([[-0.03, 0, 4.1], [0.07, 0, 4.0]])
    start = Estimate(torch.eye(3).repeat(2, 55, 1, 1), torch.zeros(2, 20), pelvis, torch.full((2, 55), 0.06))
    arranged = Arrangement(body)(Crowd(None, boxes, None, None, None, None, seen), start)
    assert 0.25 < arranged.pelvis[1 - front, 2] - arranged.pelvis[front, 2] < 0.6
    before, after = (project(estimate.keypoints(body).numpy(), intrinsics) for estimate in (start, arranged))
    assert np.abs(after - before).max() < 1.5

import pickle

import numpy as np
import pytest
import roma
import torch
import trimesh
from PIL import Image

import dgsynergy
from dgsynergy.avatar.framing import Framing
from dgsynergy.avatar.template import Template
from dgsynergy.avatar.texture import filled
from dgsynergy.avatar.views import FOUR, with_rays
from dgsynergy.body.joints import JOINT
from dgsynergy.body.model import chain, skin
from dgsynergy.camera import default_intrinsics, pinhole, project
from dgsynergy.cli import main
from dgsynergy.io.images import Photo, read_image
from dgsynergy.render.raster import Mesh, rasterise
from dgsynergy.render.splats import splat
from tests.conftest import TRIO

SKIN, HAIR, SHIRT, TROUSERS, GREEN = (215, 160, 130), (45, 30, 20), (190, 40, 40), (40, 55, 120), (30, 200, 60)
CAMERA = default_intrinsics(400, 512)


@pytest.fixture(scope="module")
def template():
    return Template()


@pytest.fixture(scope="module")
def sitter(body, template):
    """A person in a red shirt that stands 3 cm off the body, before a green wall: photo, mask and true vertices."""
    pose = torch.zeros(55, 3)
    pose[0, 0], pose[JOINT["left_shoulder"], 2], pose[JOINT["right_shoulder"], 2] = np.pi, -0.8, 0.8
    x, y, z = body.template.numpy().T
    head, hands = y > 0.12, np.abs(x) > 0.62
    part = np.select([head & ((z < 0.04) | (y > 0.34)), head | hands, y > -0.4], [1, 0, 2], 3)
    rotations, shape = roma.rotvec_to_rotmat(pose), torch.zeros(20)
    bare = body.vertices(rotations, shape, body.skeleton(rotations, shape))[None] + torch.tensor([0, -0.1, 2.5])
    ease = template.smoothed(torch.tensor([0, 0.01, 0.03, 0.02])[part][None, :, None], 3)
    vertices, faces = (bare + ease * template.smoothed(template.normals(bare), 6))[0].numpy(), body.faces.numpy()
    colours = np.array([SKIN, HAIR, SHIRT, TROUSERS])
    meshes = [Mesh(vertices, faces[part[faces[:, 0]] == k], np.uint8([[[*c, 255]]])) for k, c in enumerate(colours)]
    drawn = rasterise(meshes, CAMERA, (512, 400))
    lit = drawn.albedo * (0.6 - 0.4 * drawn.normals[..., 2:])
    return np.where(drawn.mask[..., None], lit, GREEN).astype(np.uint8), drawn.mask, vertices


@pytest.fixture(scope="module")
def avatar(model, sitter):
    return model.avatar(sitter[0])


def drawn(avatar, vertices=None):
    texture = np.dstack([avatar.texture, np.full(avatar.texture.shape[:2], 255, np.uint8)])
    mesh = Mesh(avatar.vertices if vertices is None else vertices, avatar.faces, texture, avatar.uv)
    return rasterise([mesh], CAMERA, (512, 400))


def greenish(avatar):
    red, green, blue = avatar.gaussians.colours.T
    return float((green > torch.maximum(red, blue) + 0.15).float().mean())


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


def test_avatar_fills_the_clothes_that_the_body_does_not(avatar, sitter):
    clothed, bare = (overlap(drawn(avatar, v).mask, sitter[1]) for v in (avatar.vertices, avatar.person.vertices))
    assert clothed > 0.85
    assert 1 - clothed < 0.6 * (1 - bare)


def test_front_is_the_photo_and_the_back_wears_its_colours(avatar, sitter):
    front = drawn(avatar)
    assert np.median(np.abs(front.albedo.astype(int) - sitter[0])[front.mask & sitter[1]]) <= 2
    row, column = np.moveaxis(((1 - avatar.uv[:, 0, 1], avatar.uv[:, 0, 0]) * np.array(1024)).astype(int), 0, 0)
    x, y, z = avatar.rest_vertices[avatar.faces[:, 0]].T
    backs = {SHIRT: (np.abs(y + 0.1) < 0.1) & (np.abs(x) < 0.1), TROUSERS: np.abs(y + 0.7) < 0.1, HAIR: y > 0.27}
    for colour, where in backs.items():
        painted = avatar.texture[row, column][where & (z < -0.06)].mean(0)
        assert min((SKIN, HAIR, SHIRT, TROUSERS), key=lambda c: np.linalg.norm(painted - 0.85 * np.array(c))) == colour


def test_background_and_occluder_stay_off_the_avatar(model, avatar, sitter):
    photo = sitter[0].copy()
    photo[270:330] = GREEN
    assert greenish(avatar) < 0.002
    assert greenish(model.avatar(photo)) < 0.005


def test_what_the_photo_leaves_out_is_dressed(model, sitter):
    avatar = model.avatar(sitter[0][:245])
    x, y, _ = avatar.rest_vertices[avatar.faces[:, 0]].T
    texels = ((1 - avatar.uv[:, 0, 1], avatar.uv[:, 0, 0]) * np.array(1024)).astype(int)
    thighs = avatar.texture[*texels][(np.abs(y + 0.65) < 0.15) & (np.abs(x) < 0.3)]
    assert thighs.max() < 90  # dark trousers: neither the skin nor the shirt


def test_avatar_pickles_and_its_gaussians_can_be_optimised(avatar):
    copy = pickle.loads(pickle.dumps(avatar))
    assert np.array_equal(copy.texture, avatar.texture)
    assert avatar.gaussians.means.detach().requires_grad_().sum().requires_grad


def test_mask_of_another_resolution_is_resized(model, sitter):
    whole, half = (model.avatar(sitter[0], mask=sitter[1][::step, ::step]) for step in (1, 2))
    assert np.linalg.norm(whole.vertices - half.vertices, axis=1).mean() < 0.01


def test_rig_reproduces_the_mesh(avatar):
    skeleton = chain(roma.rotvec_to_rotmat(torch.tensor(avatar.pose)), torch.tensor(avatar.rest_joints))
    posed = skin(torch.tensor(avatar.rest_vertices), torch.tensor(avatar.weights), skeleton).numpy() + avatar.pelvis
    assert np.abs(posed - avatar.vertices).max() < 1e-4


def test_gaussians_lie_on_the_mesh(avatar):
    mesh = trimesh.Trimesh(avatar.vertices, avatar.faces, process=False)
    assert mesh.kdtree.query(avatar.gaussians.means.numpy())[0].max() < 0.05
    assert all(part.isfinite().all() for part in avatar.gaussians)


@pytest.mark.parametrize("form", ["bool", "labels", "file", "16-bit", "tensor", "red", "alpha", "turned alpha"])
def test_masks_in_any_form_give_one_avatar(model, sitter, tmp_path, form):
    photo, mask = np.where(sitter[1][..., None], sitter[0], np.uint8(255)), sitter[1].copy()
    mask[380:] = False  # what our own mask would keep
    photo[380:] = 255 if "alpha" in form else photo[380:]
    expected, path = model.avatar(photo, mask=255 * mask.astype(np.uint8)), tmp_path / "mask.png"
    if "alpha" in form:
        cut_out, exif = Image.fromarray(np.dstack([photo, 255 * mask.astype(np.uint8)])), Image.Exif()
        exif[274] = 6 if "turned" in form else 1
        cut_out.rotate(90 * ("turned" in form), expand=True).save(path, exif=exif)
        made = model.avatar(path)
    else:
        Image.fromarray(mask.astype(np.uint16) if form == "16-bit" else mask).save(path)
        red = np.uint8(mask[..., None] * [128, 0, 0])
        made = model.avatar(
            photo,
            mask={"bool": mask, "labels": mask * 1, "tensor": torch.tensor(mask)[None], "red": red}.get(form, path),
        )
    assert np.array_equal(made.gaussians.colours, expected.gaussians.colours)
    assert not np.array_equal(made.gaussians.colours, model.avatar(photo).gaussians.colours)


def test_rounded_corners_are_not_a_mask(model, sitter):
    screenshot = np.dstack([sitter[0], np.full((512, 400), 255, np.uint8)])
    screenshot[:6, :6, 3] = 0
    assert greenish(model.avatar(Image.fromarray(screenshot))) < 0.002


def test_default_is_the_largest_and_a_row_or_a_mask_picks_another(model, scene):
    sizes = (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1)
    other = int(sizes.argsort()[-2])
    mask = rasterise(
        [Mesh(scene.vertices[other], scene.faces, np.full((1, 1, 4), 255, np.uint8))], scene.intrinsics, scene.size
    ).mask
    made = model.avatar(TRIO), model.avatar(TRIO, person=other), model.avatar(TRIO, mask=mask)
    assert [avatar.person.ids for avatar in made] == [sizes.argmax(), other, other]
    assert np.array_equal(made[1].person.vertices, scene.vertices[other])


def test_official_body_changes_nothing(avatar, sitter, other_body):
    assert np.allclose(dgsynergy.load(body=other_body).avatar(sitter[0]).vertices, avatar.vertices, atol=1e-4)


@pytest.mark.usefixtures("loaded_once")
@pytest.mark.parametrize(
    "case", ["nobody", "spans", "shows", "no person 4", "upright photo is", "marks nobody", "inverted", "labels"]
)
def test_refusals_name_their_cause_and_write_nothing(sitter, tmp_path, capsys, case):
    photo, mask = sitter[0], {"shows": sitter[1] & (np.arange(512) < 130)[:, None], "upright photo is": sitter[1].T}
    mask["marks nobody"] = np.zeros((512, 400), bool)
    mask["inverted"], mask["labels"] = ~sitter[1], np.uint8(sitter[1] * (1 + np.arange(512) // 100)[:, None])
    if case == "spans":
        photo = np.pad(np.array(Image.fromarray(photo).resize((70, 90))), ((60, 60), (100, 100), (0, 0)), "edge")
    Image.fromarray(photo * (case != "nobody")).save(tmp_path / "a.png")
    options = ["--person", "4"] * ("4" in case)
    if case in mask:
        Image.fromarray(mask[case]).save(tmp_path / "mask.png")
        options = ["--mask", str(tmp_path / "mask.png")]
    assert main(["avatar", str(tmp_path / "a.png"), "-o", str(tmp_path / "out"), *options]) == 1
    assert case in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("seed", range(5))
def test_cube_is_the_photo_seen_orthographically(seed):
    rng = np.random.default_rng(seed)
    points = torch.tensor(rng.uniform(-0.7, 0.7, (200, 3)) + rng.uniform([-2, -1, 2.5], [2, 1, 8]))
    framing, photo = Framing.around(points), Photo((480, 640), pinhole(500, 640, 480), read_image)
    inside = framing.to_cube(points)
    torch.testing.assert_close(framing.to_camera(inside), points)
    assert 0.7 < inside.abs().max() < 1
    assert np.allclose(
        framing.view(photo, 8).to_photo(inside[:, :2].numpy()), project(points.numpy(), photo.intrinsics)
    )


def test_gaussians_cover_what_the_rasteriser_draws(template):
    vertices = (template.body.template[None] + torch.tensor([0, 0.45, 0])) * torch.tensor([1, -1, -1])
    normals, sites = template.normals(vertices), template.sites(224)
    picture = splat(sites.discs(vertices, normals, sites.of(normals)), FOUR[:1], 256)[0, 0].movedim(0, -1).numpy()
    mesh = Mesh(
        vertices[0].numpy() + np.array([0, 0, 500]), template.body.faces.numpy(), np.full((1, 1, 4), 255, np.uint8)
    )
    truth = rasterise([mesh], pinhole(128 * 500, 256, 256), (256, 256))
    assert overlap(picture[..., 3] > 0.5, truth.mask) > 0.93
    assert np.median((picture[..., :3] * truth.normals).sum(-1)[truth.mask]) > 0.95
    assert np.linalg.norm(
        np.cross(*sites.strides(vertices)[0].numpy().transpose(2, 0, 1)), axis=1
    ).sum() == pytest.approx(trimesh.Trimesh(vertices[0], template.body.faces).area, rel=0.03)


def test_rays_are_plucker_coordinates():
    rays = with_rays(torch.zeros(1, 4, 0, 2, 2), [0, 1, 2, 3])[0, :, :, 0, 1]  # the top right pixel
    origins = 0.5 * FOUR[:, 0] - 0.5 * FOUR[:, 1]
    torch.testing.assert_close(rays, torch.cat([torch.linalg.cross(origins, FOUR[:, 2]), FOUR[:, 2]], 1))


def test_filling_keeps_what_is_known_and_nothing_else():
    torch.manual_seed(0)
    picture, known = torch.rand(1, 3, 32, 32), (torch.rand(1, 1, 32, 32) > 0.9).float()
    result = filled(picture, known)
    torch.testing.assert_close(result * known, picture * known)
    torch.testing.assert_close(filled(picture.where(known > 0, 9), known), result)

"""From a photo and one person's recovered body to their avatar."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Float, UInt8
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.avatar.cover import plain_clothes
from dgsynergy.avatar.framing import Framing
from dgsynergy.avatar.geometry import Shape
from dgsynergy.avatar.masking import check_seen, sight_of, surely
from dgsynergy.avatar.network import AvatarNetwork, load_avatar_network
from dgsynergy.avatar.result import Avatar
from dgsynergy.avatar.template import Sites, Template
from dgsynergy.avatar.unposing import rigged
from dgsynergy.avatar.views import body_drawing, sample
from dgsynergy.errors import ImageError
from dgsynergy.io.images import Photo
from dgsynergy.precision import fast_dtype
from dgsynergy.recovery.crowd import Sighting
from dgsynergy.render.splats import Gaussians
from dgsynergy.scene import Person

SMALLEST = 96  # pixels along the longer side of a person's box
PHOTO_SIDE = TEXTURE_SIDE = 1024
SPLAT_ATLAS = 448
OVERLAP = 1.3  # seen from close by, discs that only just tile would let the far side show through
PAINTED_TOGETHER = 8192  # sites; so many stay in a CPU's cache


@lru_cache(16)
def _network_as_of(path: Path, device: torch.device, _modified: int) -> AvatarNetwork:
    return load_avatar_network(path).to(device)


def network_at(path: Path, device: torch.device) -> AvatarNetwork:
    return _network_as_of(path.absolute(), device, path.stat().st_mtime_ns if path.exists() else 0)


@torch.no_grad()
def make_avatar(
    network: AvatarNetwork, photo: Photo, person: Person, seen: Sighting, mask: np.ndarray | None, *, fast: bool
) -> Avatar:
    """`person` is on the open body. `mask` is uint8, of the photo's size."""
    name, template = photo.path or "image", network.template
    if (size := (person.boxes[2:] - person.boxes[:2]).max()) < SMALLEST:
        raise ImageError(f"{name}: the person spans {size:.0f} pixels, and an avatar needs {SMALLEST}")
    like, body = template.area.new_tensor, template.body
    rotations, betas, pelvis = roma.rotvec_to_rotmat(like(person.pose)), like(person.shape), like(person.joints[0])
    bare = body.vertices(rotations, betas, body.skeleton(rotations, betas)) + pelvis
    framing = Framing.around(bare)
    anchors = framing.to_cube(bare)[None]
    drawn = body_drawing(template, anchors, network.config)
    picture = like(framing.view(photo, PHOTO_SIDE).picture(photo)).permute(2, 0, 1)[None] / 255
    sight = sight_of(picture, photo, framing, drawn, seen if mask is None else mask)

    halved = fast and fast_dtype(bare.device) == torch.bfloat16
    autocast = partial(torch.autocast, bare.device.type, torch.bfloat16, enabled=halved)
    with autocast():
        priors = network.priors(sight, drawn)
        shows = priors.seen.sigmoid() if mask is None else sight.rough
        check_seen(shows, template, anchors, name)
        shape = _held_back(template, network.shape(priors, anchors, drawn), anchors, sight.framed)
        painter = network.texture(template, shape, picture, shows if mask is not None else surely(shows, drawn))
    clothes = plain_clothes(template, *(part[0] for part in painter.photographed()))[None]

    @torch.no_grad()
    def paint(sites: Sites) -> Float[Tensor, "n 3"]:
        runs = (slice(k, k + PAINTED_TOGETHER) for k in range(0, len(sites.texels), PAINTED_TOGETHER))
        with autocast():
            return torch.cat([painter(sites.take(run), clothes)[0] for run in runs]).clamp(0, 1)

    clothed, sites = framing.to_camera(shape.vertices), template.sites(SPLAT_ATLAS)
    discs = sites.discs(clothed, template.normals(clothed), paint(sites)[None])
    discs = discs._replace(axes=OVERLAP * discs.axes)
    rig = rigged(template, clothed[0], rotations, betas, pelvis)
    return Avatar(
        gaussians=Gaussians(*(part[0].cpu() for part in discs)),
        vertices=clothed[0].cpu().numpy(),
        faces=person.faces,
        uv=template.uv.copy(),
        weights=body.weights.cpu().numpy().copy(),
        person=person,
        bake=lambda: _texture(template, paint),
        **{field: values.cpu().numpy() for field, values in rig._asdict().items()},
    )


def _held_back(template: Template, shape: Shape, anchors: Tensor, framed: Tensor) -> Shape:
    """Beyond the photo's edge, the network makes legs as bulky as the coat that it sees."""
    with torch.autocast(anchors.device.type, enabled=False):
        inside = sample(framed, anchors[..., :2])
        if inside.min() > 0.5:
            return shape
        vertices = anchors.lerp(shape.vertices, 0.4 + 0.6 * template.pooled(inside, torch.ones_like(inside)))
        return shape._replace(vertices=vertices, normals=template.normals(vertices))


def _texture(template: Template, paint: Callable[[Sites], Tensor]) -> UInt8[np.ndarray, "side side 3"]:
    sites, texture = template.sites(TEXTURE_SIDE), np.zeros((TEXTURE_SIDE, TEXTURE_SIDE, 4), np.uint8)
    texture.reshape(-1, 4)[sites.texels.cpu()] = F.pad(255 * paint(sites), (0, 1), value=1).round().byte().cpu()
    # The space between the atlas's islands takes their colours, or filtering would show the seams.
    rows, columns = distance_transform_edt(texture[..., 3] == 0, return_distances=False, return_indices=True)
    return texture[rows, columns, :3]

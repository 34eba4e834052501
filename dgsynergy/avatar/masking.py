"""Which pixels of the front view show the person, and whether there are enough of them."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional as F

from dgsynergy.avatar.framing import Framing, resampled
from dgsynergy.avatar.priors import Map, Sight
from dgsynergy.avatar.template import NECK, Template, Vertices
from dgsynergy.avatar.views import Drawing, sample
from dgsynergy.errors import ImageError
from dgsynergy.io.images import Photo
from dgsynergy.network.keypoints import OWN
from dgsynergy.recovery.crowd import Sighting

LEAST_SEEN = 0.25  # of the body's surface, front and back, must lie in the mask
MOST_BEYOND = 3  # times as much of a user's mask as lies on the body may lie beside it, as a wide dress does
PATCHY = 0.35  # a clean outline makes its surroundings less unsure than this


def sight_of(
    picture: Float[Tensor, "1 3 h h"],
    photo: Photo,
    framing: Framing,
    body: Drawing,
    source: Sighting | UInt8[np.ndarray, "h w"],
) -> Sight:
    """The rough mask is the user's, or the 2D head's, or without one the body's own outline."""
    outline, like = body.opacity[:, 0], picture.new_tensor
    side = outline.shape[-1]
    pixels = framing.pixels(photo, side)
    framed = like(((pixels >= 0) & (pixels <= photo.size[::-1])).all(-1))[None, None]
    if isinstance(source, np.ndarray):
        rough = framed * like(framing.view(photo, side).picture(Photo.of(cv2.merge([source] * 3)))[..., 0] / 255)
        if (rough * (1 - outline)).sum() > MOST_BEYOND * (rough * outline).sum():
            raise ImageError(
                f"{photo.path or 'image'}: the mask is not on the person: is it inverted, turned, or of someone else?"
            )
    elif source.heatmaps is None:
        rough = framed * outline
    else:
        own = source.heatmaps.kinds()[OWN].cpu().numpy()
        rough = framed * like(resampled(own, (source.view.from_photo(pixels) * len(own) + own.shape[::-1]) / 2))
    return Sight(F.interpolate(picture, side, mode="area"), rough, framed)


def check_seen(shows: Map, template: Template, anchors: Vertices, name: object) -> None:
    share = float((sample(shows, anchors[..., :2]).flatten() * template.area).sum() / template.area.sum())
    if share < LEAST_SEEN:
        raise ImageError(f"{name}: about {int(100 * share)}% of the person shows, and an avatar needs {LEAST_SEEN:.0%}")


def surely(shows: Map, body: Drawing) -> Map:
    """Real outlines bleed further than rendered ones, and a patchy mask means that something is in front."""
    patchy = F.avg_pool2d(4 * shows * (1 - shows), 9, 1, 4) > PATCHY
    head = F.max_pool2d(body.colours[:, 0, 4:5], 9, 1, 4) > NECK  # hair may be no more than a rim around the face
    return shows.where(head, F.avg_pool2d(shows, 3, 1, 1) * (1 - F.max_pool2d(patchy.float(), 5, 1, 2)))

"""Pictures as users bring them, turned into upright 8-bit RGB."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from dgsynergy.camera import default_intrinsics, pinhole
from dgsynergy.errors import ImageError

MAX_PIXELS = 256_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")  # not EPS, which Pillow hands to an interpreter
_PILLOW_LIMIT = threading.Lock()  # Pillow's size limit is below a phone's photos, and lifting it is global
_FULL_FRAME_DIAGONAL = 43.27  # millimetres


class Photo(NamedTuple):
    pixels: UInt8[np.ndarray, "h w 3"]
    intrinsics: Float[np.ndarray, "3 3"]  # from the EXIF focal length, or else a default
    path: Path | None = None


ImageSource = str | os.PathLike | Image.Image | np.ndarray | Photo


def read_image(source: ImageSource) -> UInt8[np.ndarray, "h w 3"]:
    return read_photo(source).pixels


def read_photo(source: ImageSource) -> Photo:
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim != 3 or source.shape[2] != 3 or not source.size:
            raise ImageError(f"image must be RGB uint8 of shape (height, width, 3), not {source.dtype} {source.shape}")
        _check_size(source.shape[1], source.shape[0], "image")
        return Photo(np.ascontiguousarray(source), default_intrinsics(source.shape[1], source.shape[0]))
    if isinstance(source, Image.Image):
        with _decoding("image"):
            return _upright(source, "image", None)
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"image must be a path, a PIL image or an RGB uint8 array, not {type(source).__name__}")
    with _decoding(str(source)), Image.open(source, formats=_FORMATS) as image:
        return _upright(image, str(source), os.fspath(source))


def _check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"{name}: {width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    _PILLOW_LIMIT.acquire()
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(f"{name}: not a picture in a format that we read ({', '.join(_FORMATS)})") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise ImageError(f"{name}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
        _PILLOW_LIMIT.release()


def _upright(image: Image.Image, name: str, path: str | None) -> Photo:
    _check_size(*image.size, name)
    millimetres = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F"):
        raise ImageError(f"{name}: 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip these
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    intrinsics = default_intrinsics(*image.size)
    if isinstance(millimetres, int) and 10 <= millimetres <= 2000:
        intrinsics = pinhole(millimetres / _FULL_FRAME_DIAGONAL * np.hypot(*image.size), *image.size)
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return Photo(pixels, intrinsics, Path(path).absolute() if path else None)

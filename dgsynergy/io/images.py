"""Pictures as users bring them, turned into upright 8-bit RGB."""

import io
import os
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from dgsynergy.camera import default_intrinsics, pinhole
from dgsynergy.errors import ImageError

register_heif_opener()

MAX_PIXELS = 256_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")  # not EPS, which Pillow hands to a program
_PILLOW_LIMIT = threading.Lock()  # Pillow's size limit is below a phone's photos, and lifting it is global
_FULL_FRAME_DIAGONAL = 43.27  # millimetres
# Pillow's `exif_transpose` also rewrites the EXIF, and fails on any odd tag.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_REDUCED_PIXELS = 1_000_000  # a reduced copy keeps at least this many

Picture = UInt8[np.ndarray, "h w 3"]


@dataclass(frozen=True, eq=False, repr=False)
class Photo:
    size: tuple[int, int]  # height and width
    intrinsics: Float[np.ndarray, "3 3"]  # from the EXIF focal length, or else a default
    decoder: Callable[[int], Picture]  # gives the pixels, up to that many times smaller
    path: Path | None = None
    decoded: dict[int, Picture] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: Picture) -> "Photo":
        height, width = pixels.shape[:2]
        return cls((height, width), default_intrinsics(width, height), partial(_smaller, pixels))

    @property
    def pixels(self) -> Picture:
        return self.reduced(1)

    def reduced(self, step: float) -> Picture:
        """Enough pixels for a sample at every `step`th. A large JPEG decodes several times faster at that size."""
        factor = 1
        while 2 * factor <= min(step, 8) and self.size[0] * self.size[1] >= _REDUCED_PIXELS * (2 * factor) ** 2:
            factor *= 2
        if factor not in self.decoded:
            self.decoded[factor] = self.decoder(factor)
        return self.decoded[factor]


ImageSource = str | os.PathLike | Image.Image | np.ndarray | Photo


def _smaller(pixels: Picture, factor: int) -> Picture:
    import cv2  # a tenth of a second that reading a result should not pay

    # Whole factors take OpenCV's fast path. The last few rows are less than a pixel of the result.
    rows, columns = (max(side // factor, 1) for side in pixels.shape[:2])
    whole = pixels[: rows * factor, : columns * factor]
    return pixels if factor == 1 else cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)


def read_image(source: ImageSource) -> Picture:
    return _open(source).pixels


def read_photo(source: ImageSource) -> Photo:
    photo = _open(source)
    photo.reduced(8)  # a truncated file fails here
    return photo


@contextmanager
def _opened(source: str | os.PathLike | Image.Image) -> Iterator[Image.Image]:
    name = "image" if isinstance(source, Image.Image) else str(source)
    with _decoding(name), ExitStack() as files:
        image = source if isinstance(source, Image.Image) else files.enter_context(Image.open(name, formats=_FORMATS))
        check_size(*image.size, name)
        yield image


def read_opacity(source: ImageSource) -> UInt8[np.ndarray, "h w"] | None:
    """The upright alpha channel, unless the picture is opaque throughout."""
    if isinstance(source, np.ndarray | Photo):
        return None
    with _opened(source) as image:
        opacity = np.asarray(_turned(image).convert("RGBA").getchannel("A")) if image.has_transparency_data else None
    return opacity if opacity is not None and opacity.min() < 128 else None


def read_levels(source: str | os.PathLike | Image.Image) -> np.ndarray:
    """A mask, upright: its alpha channel, or else its own numbers at their own depth, or else its colours."""
    if (opacity := read_opacity(source)) is not None:
        return opacity
    with _opened(source) as image:
        return np.asarray(_turned(image) if image.mode[0] in "IF" else _turned(image).convert("RGB"))


def _open(source: ImageSource) -> Photo:
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim != 3 or source.shape[2] != 3 or not source.size:
            raise ImageError(f"image must be RGB uint8 of shape (height, width, 3), not {source.dtype} {source.shape}")
        check_size(source.shape[1], source.shape[0], "image")
        return Photo.of(np.ascontiguousarray(source))
    if isinstance(source, Image.Image):
        with _decoding("image"):
            check_size(*source.size, "image")
            return _with_lens(Photo.of(_upright(source, "image")), source, None)
    if not isinstance(source, str | os.PathLike):
        raise ImageError(f"image must be a path, a PIL image or an RGB uint8 array, not {type(source).__name__}")
    path = Path(source)
    with _decoding(str(path)), Image.open(path, formats=_FORMATS) as image:
        check_size(*image.size, str(path))
        if image.format not in ("JPEG", "MPO"):
            return _with_lens(Photo.of(_upright(image, str(path))), image, path)
        sideways = _tag(image, ExifTags.Base.Orientation) in (5, 6, 7, 8)
        width, height = image.size[::-1] if sideways else image.size
        decode = partial(_decode_jpeg, path.read_bytes(), str(path))
        return _with_lens(Photo((height, width), default_intrinsics(width, height), decode), image, path)


def check_size(width: int, height: int, name: str) -> None:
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
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise ImageError(f"{name}: {getattr(error, 'strerror', None) or error}".strip()) from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
        _PILLOW_LIMIT.release()


def _decode_jpeg(content: bytes, name: str, factor: int) -> Picture:
    with _decoding(name), Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        image.draft(None, (max(image.width // factor, 1), max(image.height // factor, 1)))
        return _upright(image, name)


def _tag(image: Image.Image, tag: int) -> int:
    """0 unless it is there. Editors often leave damaged EXIF on a good picture."""
    with suppress(SyntaxError, ValueError, TypeError, OSError, struct.error):
        value = image.getexif().get(tag) or image.getexif().get_ifd(ExifTags.IFD.Exif).get(tag)
        return value if isinstance(value, int) else 0
    return 0


def _with_lens(photo: Photo, image: Image.Image, path: Path | None) -> Photo:
    millimetres = _tag(image, ExifTags.Base.FocalLengthIn35mmFilm)
    (height, width), intrinsics = photo.size, photo.intrinsics
    if 10 <= millimetres <= 2000:
        intrinsics = pinhole(millimetres / _FULL_FRAME_DIAGONAL * np.hypot(width, height), width, height)
    return Photo(photo.size, intrinsics, photo.decoder, path and path.absolute())


def _turned(image: Image.Image) -> Image.Image:
    image.load()  # TIFF turns itself upright as it loads
    turn = _TURNS.get(_tag(image, ExifTags.Base.Orientation))
    return image if turn is None else image.transpose(Image.Transpose[turn])


def _upright(image: Image.Image, name: str) -> Picture:
    image = _turned(image)
    if image.mode in ("I", "F"):
        raise ImageError(f"{name}: 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip these
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

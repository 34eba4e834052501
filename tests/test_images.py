import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from dgsynergy import ImageError
from dgsynergy.io.atomic import atomic_write
from dgsynergy.io.folders import mirror
from dgsynergy.io.images import read_image, read_photo
from tests.conftest import TRIO

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_gives_the_upright_picture(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED[orientation](PIXELS)).save(path, exif=exif, lossless=True)
    assert np.array_equal(read_image(path), PIXELS)
    with Image.open(path) as opened:
        assert np.array_equal(read_image(opened), PIXELS)


def test_exif_focal_length_sets_the_camera(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.new("RGB", (360, 240)).save(tmp_path / "a.jpg", exif=exif)
    assert read_photo(tmp_path / "a.jpg").intrinsics[:2].ravel() == pytest.approx([500, 0, 180, 0, 500, 120], abs=0.1)


def test_deep_inked_and_transparent_pictures(tmp_path):
    grey = PIXELS[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    assert np.array_equal(read_image(tmp_path / "deep.png"), np.dstack([grey] * 3))
    Image.fromarray(PIXELS).convert("CMYK").save(tmp_path / "inked.tif")
    assert np.array_equal(read_image(tmp_path / "inked.tif"), PIXELS)
    assert (read_image(Image.new("RGBA", (4, 4), (9, 9, 9, 0))) == 255).all()


@pytest.mark.parametrize("content", [b"", b"hello", TRIO.read_bytes()[:5000], None])
def test_unreadable_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=r"bad\.jpg"):
        read_image(tmp_path / "bad.jpg")


def test_huge_picture_is_refused_from_its_header(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "huge.png")
    data = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 30000, 30000) + data[24:29]
    (tmp_path / "huge.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ImageError, match="256 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("image", [PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS[:0], b"bytes"])
def test_wrong_array_says_what_to_pass(image):
    with pytest.raises(ValueError, match="RGB uint8"):
        read_image(image)


def test_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "a") as file:
        file.write(b"half")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_results_mirror_the_inputs_without_collisions(tmp_path):
    for name in ("x/a.jpg", "x/a.PNG", "x/._a.jpg", "x/a.jpg.overlay.jpg", "x/notes.txt", "x/deep/é b.webp", "y/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def places(*inputs):
        found = mirror([tmp_path / name for name in inputs], tmp_path / "out")
        return {path.relative_to(tmp_path / "out").as_posix() for path in found.values()}

    assert places("x") == {"a.jpg", "a.PNG", "deep/é b.webp"}
    assert places("x/a.jpg") == {"a.jpg"}
    assert places("x/a.jpg", "y/a.jpg", "y") == {"x/a.jpg", "y/a.jpg"}


@pytest.mark.parametrize("suffix", ["HEIC", "avif", "bmp", "gif", "webp", "JPG"])
def test_every_format_gives_the_picture(tmp_path, suffix):
    picture, exif = Image.open(TRIO).quantize().convert("RGB"), Image.Exif()
    turned = suffix not in ("bmp", "gif")
    exif[ExifTags.Base.Orientation] = 6
    picture.rotate(90 * turned, expand=True).save(
        tmp_path / f"a.{suffix}", quality=95, **{"exif": exif.tobytes()} if turned else {}
    )
    assert read_photo(tmp_path / f"a.{suffix}").size == (480, 640)
    assert np.abs(read_image(tmp_path / f"a.{suffix}") - np.array(picture, int)).mean() < 2.5
    content = (tmp_path / f"a.{suffix}").read_bytes()
    (tmp_path / f"a.{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(ImageError, match=suffix):
        read_photo(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("orientation", [1, 6])
def test_large_jpeg_decoded_small_gives_the_result_of_its_png(model, tmp_path, orientation):
    exif, large = Image.Exif(), np.array(Image.open(TRIO).resize((5001, 3751)))
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED.get(orientation, np.array)(large)).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert read_photo(tmp_path / "a.jpg").reduced(8).shape == (938, 1251, 3)
    boxes = model(large).boxes
    apart = (
        model(tmp_path / "a.jpg", boxes=boxes).keypoints2d
        - model(read_image(tmp_path / "a.jpg"), boxes=boxes).keypoints2d
    )
    assert np.linalg.norm(apart, axis=-1).mean() < 2 * 5001 / 640


ONE_OF_TWO_TAGS = b"Exif\0\0MM\0*\0\0\0\x08\0\x02\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"  # a quarter turn


@pytest.mark.parametrize(
    ("exif", "sizes"),
    [
        (ONE_OF_TWO_TAGS + b"\x01\x1a\0\x02\0\0\0\x03ab\0\0\0\0\0\0", [(20, 12)]),  # text in place of a number
        (ONE_OF_TWO_TAGS, [(20, 12), (12, 20)]),  # Pillow 13 drops a table that is cut short
        (b"Exif\0\0rubbish!", [(12, 20)]),
    ],
    ids=["odd tag", "cut short", "rubbish"],
)
def test_damaged_exif_does_not_cost_the_picture(tmp_path, exif, sizes):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif)
    with warnings.catch_warnings(action="ignore"):
        photo = read_photo(tmp_path / "a.jpg")
    assert photo.pixels.shape[:2] == photo.size and photo.size in sizes

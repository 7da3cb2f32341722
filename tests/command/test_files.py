"""Every kind of file gives the clean file's pixels, and keeps its profile and its alpha."""

import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image, ImageCms

from comfy_host import EXAMPLE
from diffbody_ops.command.picture import Picture
from diffbody_ops.command.reading import read_picture
from diffbody_ops.command.writing import write_picture
from diffbody_ops.core.errors import DiffBodyError

CLEAN = Image.open(EXAMPLE).convert("RGB")
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def levels(picture):
    return (picture.image * 255).round().numpy()


def saved(image, path, **options):
    image.save(path, **options)
    return read_picture(path)


# What a camera stores for each EXIF orientation, from the standard's table of rows and columns.
STORED = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("orientation", STORED)
def test_a_rotated_16_bit_file_comes_out_upright_with_its_alpha(tmp_path, orientation):
    upright = np.random.default_rng(0).integers(0, 2**16, (6, 4, 4), np.uint16)
    tags = [(0x0112, "H", 1, orientation, True)]
    stored = STORED[orientation](upright)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extratags=tags)
    picture = read_picture(tmp_path / "a.tif")
    assert np.array_equal((np.dstack([picture.image, picture.alpha]) * 65535).round(), upright)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_rotated_file_comes_out_upright(tmp_path, orientation, suffix):
    upright = np.array(CLEAN)[40:90, 90:130]
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](upright))
    picture = saved(stored, tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert np.array_equal(levels(picture), upright)


def test_a_damaged_tag_does_not_stop_the_rotation(tmp_path):
    # The orientation, and an XResolution that is typed as text.
    tags = struct.pack(">HHIH2x", 0x0112, 3, 1, 6) + struct.pack(">HHI4s", 0x011A, 2, 4, b"bad")
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + tags + bytes(4)
    picture = saved(CLEAN.rotate(90, expand=True), tmp_path / "a.png", exif=exif)
    assert np.array_equal(levels(picture), CLEAN)


@pytest.mark.parametrize("name", ["a.WEBP", "é ü 写真.PNG", "a.Tif", "a.bmp"])
def test_lossless_formats_and_odd_names_read_exactly(tmp_path, name):
    assert np.array_equal(levels(saved(CLEAN, tmp_path / name, lossless=True)), CLEAN)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_is_not_inverted(tmp_path, name):
    picture = saved(
        CLEAN.convert("CMYK"), tmp_path / name, **{"quality": 100} if "j" in name else {}
    )
    assert np.abs(levels(picture) - CLEAN).mean() < 1


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_colour_and_grey_are_scaled(tmp_path, suffix):
    colour, grey = np.array(CLEAN), np.array(CLEAN.convert("L"))
    cv2.imwrite(str(tmp_path / f"colour.{suffix}"), colour[..., ::-1].astype(np.uint16) * 257)
    cv2.imwrite(str(tmp_path / f"grey.{suffix}"), grey.astype(np.uint16) * 257)
    assert np.array_equal(levels(read_picture(tmp_path / f"colour.{suffix}")), colour)
    assert np.array_equal(levels(read_picture(tmp_path / f"grey.{suffix}")), np.dstack([grey] * 3))


def test_a_palette_keeps_its_colours_and_its_transparent_entry(tmp_path):
    palette = CLEAN.quantize(64)
    picture = saved(palette, tmp_path / "a.png", transparency=3)
    colours = np.reshape(palette.getpalette(), (-1, 3))
    assert np.array_equal(levels(picture), colours[np.array(palette)])
    assert np.array_equal(picture.alpha, np.array(palette) != 3)


def grey_profile(gamma):
    """The smallest ICC profile of a grey display: a header and one tone curve."""
    curve = b"curv" + struct.pack(">4xIH2x", 1, round(gamma * 256))
    header = struct.pack(">I4xI", 144 + len(curve), 0x02100000) + b"mntrGRAYXYZ " + bytes(12)
    white = struct.pack(">3I", 0xF6D6, 0x10000, 0xD32D)
    header = ((header + b"acsp").ljust(68, b"\0") + white).ljust(128, b"\0")
    return header + struct.pack(">I4sII", 1, b"kTRC", 144, len(curve)) + curve


def test_a_profile_that_cannot_describe_rgb_is_converted_to_srgb(tmp_path):
    picture = saved(Image.new("L", (8, 8), 128), tmp_path / "a.png", icc_profile=grey_profile(1))
    # Half of the light is level 188 in sRGB.
    assert np.abs(levels(picture) - 188).max() <= 1
    assert "sRGB" in ImageCms.getProfileName(io.BytesIO(picture.profile))


def test_16_bit_grey_with_a_profile_is_converted_at_16_bits(tmp_path):
    light = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    picture = saved(Image.fromarray(light), tmp_path / "a.png", icc_profile=grey_profile(1))
    linear = light / 65535
    srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    # The colour engine's tables are coarse in the shadows of so steep a curve.
    assert np.abs(picture.image.numpy() - srgb[..., None])[linear > 0.1].max() < 0.5 / 255
    assert len(picture.image.unique()) > 10_000


def test_a_profile_that_does_not_fit_the_pixels_is_ignored(tmp_path):
    picture = saved(CLEAN, tmp_path / "a.png", icc_profile=grey_profile(1))
    assert np.array_equal(levels(picture), CLEAN) and picture.profile is None


def test_a_masks_profile_leaves_its_values_alone(tmp_path):
    Image.new("L", (8, 8), 128).save(tmp_path / "a.png", icc_profile=grey_profile(1))
    assert (levels(read_picture(tmp_path / "a.png", is_mask=True)) == 128).all()


@pytest.mark.parametrize("kind", ["MPO", "GIF", "PNG", "WEBP", "TIFF"])
def test_of_several_frames_only_the_first_reaches_the_result(tmp_path, kind):
    first, second = (Image.new("RGB", (16, 16), (level,) * 3) for level in (200, 40))
    options = {"save_all": True, "append_images": [second], "lossless": True}
    write_picture(saved(first, tmp_path / "a", format=kind, **options), tmp_path / "b.jpg")
    assert np.array_equal(cv2.imread(str(tmp_path / "b.jpg")), first)
    assert (tmp_path / "b.jpg").read_bytes().count(b"\xff\xd8\xff") == 1


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_pixels_alpha_and_profile_survive_the_round_trip(tmp_path, suffix):
    source = CLEAN.copy()
    source.putalpha(Image.linear_gradient("L").resize(CLEAN.size))
    write_picture(
        saved(source, tmp_path / "a.png", icc_profile=SRGB), tmp_path / f"b.{suffix}", 100
    )
    result = Image.open(tmp_path / f"b.{suffix}")
    assert np.array_equal(result, source) and result.info["icc_profile"] == SRGB


def test_jpeg_keeps_profile_and_resolution_and_obeys_quality(tmp_path):
    picture = saved(CLEAN, tmp_path / "a.jpg", icc_profile=SRGB, dpi=(300, 300))
    write_picture(picture, tmp_path / "fine.jpg")
    write_picture(picture, tmp_path / "coarse.jpg", 40)
    info = Image.open(tmp_path / "fine.jpg").info
    assert (info["icc_profile"], info["dpi"]) == (SRGB, (300, 300))
    assert (tmp_path / "coarse.jpg").stat().st_size < (tmp_path / "fine.jpg").stat().st_size / 2


def test_jpeg_refuses_to_drop_transparency(tmp_path, photo):
    with pytest.raises(DiffBodyError, match="transparency"):
        write_picture(Picture(photo, photo[..., 0]), tmp_path / "a.jpg")
    assert not list(tmp_path.iterdir())


def test_heic_reads_with_the_extra_and_names_it_without(tmp_path, monkeypatch):
    path = tmp_path / "IMG.HEIC"
    pillow_heif.from_pillow(CLEAN).save(path, quality=-1, chroma=444)
    assert np.abs(levels(read_picture(path)) - CLEAN).mean() < 1
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(DiffBodyError, match="pillow-heif"):
        read_picture(path)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_truncated_file_gives_a_next_step(tmp_path, kind, kept):
    data = io.BytesIO()
    CLEAN.save(data, kind)
    (tmp_path / "a").write_bytes(data.getvalue()[: int(data.tell() * kept)])
    with pytest.raises(DiffBodyError, match=r"export it again|Save it as"):
        read_picture(tmp_path / "a")


@pytest.mark.parametrize(
    ("side", "message"), [(10_000, "cannot be read"), (13_000, "160 mega"), (90_000, "160 mega")]
)
def test_the_pixel_limit_is_judged_from_the_header_and_admits_100_mp(tmp_path, side, message):
    data = bytearray(cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1][:50])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(DiffBodyError, match=message):
        read_picture(tmp_path / "a.png")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.webp").write_bytes(b"old")
    too_wide_for_webp = Picture(torch.zeros(1, 17_000, 3))
    with pytest.raises(DiffBodyError, match="Could not write"):
        write_picture(too_wide_for_webp, tmp_path / "a.webp")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]

"""More than 8 bits come through whole. OpenCV, which the command does not use for files, judges."""

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

from diffbody_ops.command.reading import read_picture
from diffbody_ops.command.writing import write_picture
from diffbody_ops.core.errors import DiffBodyError

RGBA = np.random.default_rng(0).integers(0, 2**16, (32, 48, 4), np.uint16)
RGB, GREY = RGBA[..., :3].copy(), RGBA[..., 0].copy()
GREY_RGB = np.dstack([GREY] * 3)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def swapped(levels):
    """Between RGB and OpenCV's BGR."""
    return levels if levels.ndim == 2 else levels[..., [2, 1, 0, 3][: levels.shape[2]]]


def result_of(path, name="b.png"):
    write_picture(read_picture(path), path.with_name(name))
    return swapped(cv2.imread(name, cv2.IMREAD_UNCHANGED))


@pytest.mark.parametrize("target", ["png", "tif"])
@pytest.mark.parametrize("source", ["png", "tif"])
@pytest.mark.parametrize(("stored", "expected"), [(RGB, RGB), (RGBA, RGBA), (GREY, GREY_RGB)])
def test_16_bits_come_through_exactly(tmp_path, stored, expected, source, target):
    path = tmp_path / f"é 写真.{source}"
    path.write_bytes(cv2.imencode(path.suffix, swapped(stored))[1])
    assert np.array_equal(result_of(path, f"b.{target}"), expected)


def test_grey_with_alpha_and_a_transparent_level_keep_their_transparency(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(RGBA[..., [0, 3]].copy()))
    assert np.array_equal(result_of(tmp_path / "a.png"), RGBA[..., [0, 0, 0, 3]])
    Image.fromarray(GREY).save("a.png", transparency=int(GREY[0, 0]))
    assert np.array_equal(result_of(tmp_path / "a.png")[..., 3] > 0, GREY[0, 0] != GREY)


LAYOUTS = {
    "big-endian": (RGB, {"byteorder": ">"}),
    "BigTIFF": (RGB, {"bigtiff": True}),
    "tiles": (RGB, {"tile": (16, 16), "compression": "zlib", "predictor": True}),
    "planes": (np.moveaxis(RGB, 2, 0), {"planarconfig": "separate", "compression": "lzw"}),
    "saved selection": (RGBA, {"extrasamples": ["unspecified"]}),
    "white is zero": (65535 - GREY, {"photometric": "miniswhite"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_a_tiff_gives_the_same_pixels(tmp_path, layout):
    stored, options = LAYOUTS[layout]
    tifffile.imwrite("a.tif", stored, **{"photometric": "rgb"} | options)
    assert np.array_equal(result_of(tmp_path / "a.tif"), RGB if stored.ndim == 3 else GREY_RGB)


def test_16_bit_cmyk_is_not_inverted(tmp_path):
    inks = np.array([[[0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 1]]], np.uint16) * 65535
    tifffile.imwrite("a.tif", inks, photometric="separated")
    assert (result_of(tmp_path / "a.tif") / 65535).round().tolist() == [
        [[1, 1, 1], [1, 0, 0], [0, 0, 0]]
    ]


@pytest.mark.parametrize("white", [255, 65535])
def test_premultiplied_alpha_looks_the_same(tmp_path, white):
    levels = RGBA / 65535
    stored = (np.dstack([levels[..., :3] * levels[..., 3:], levels[..., 3]]) * white).round()
    stored = stored.astype(np.min_scalar_type(white))
    tifffile.imwrite("a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    result = result_of(tmp_path / "a.tif").astype(float)
    assert np.array_equal(result[..., 3], stored[..., 3])
    assert np.abs(result[..., :3] * result[..., 3:] / white - stored[..., :3]).max() < 1


def test_lab_becomes_srgb(tmp_path):
    # L is in 255ths. Under D50, L 54.3, a 80.8 and b 69.9 are sRGB's red.
    stored = np.full((4, 4, 3), (138, 81, 70), np.uint8)
    tifffile.imwrite("a.tif", stored, photometric="cielab")
    assert np.abs(result_of(tmp_path / "a.tif") - np.array([255, 0, 0])).max() < 8


@pytest.mark.parametrize("stored", [GREY, RGB], ids=["grey", "colour"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "uint32", "int32", "int16"])
def test_numbers_with_no_fixed_white_are_refused(tmp_path, stored, dtype):
    kind = "rgb" if stored.ndim == 3 else "minisblack"
    tifffile.imwrite("a.tif", (stored // 2).astype(dtype), photometric=kind)
    with pytest.raises(DiffBodyError, match="16 bits a channel"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("bits", [10, 12])
def test_heic_and_avif_keep_their_depth_and_their_white(tmp_path, monkeypatch, bits):
    levels = RGB >> (16 - bits)
    monkeypatch.setattr(pillow_heif.options, "SAVE_HDR_TO_12_BIT", bits == 12)
    heif = pillow_heif.from_bytes("RGB;16", (48, 32), (levels << (16 - bits)).tobytes())
    heif.save("a.heic", quality=-1, chroma=444, matrix_coefficients=0)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(levels, 100, bitspersample=bits))
    for name in "a.heic", "a.avif":
        assert np.abs(result_of(tmp_path / name) - levels / (2**bits - 1) * 65535).max() < 0.51


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bits_keep_profile_resolution_and_credit(tmp_path, suffix):
    tags = [(0x8298, "s", 0, "© Zoë".encode(), True)]
    tifffile.imwrite("a.tif", RGB, iccprofile=SRGB, resolution=(300, 240), extratags=tags)
    assert np.array_equal(result_of(tmp_path / "a.tif", f"b.{suffix}"), RGB)
    result = Image.open(f"b.{suffix}")
    assert result.info["icc_profile"] == SRGB
    assert np.allclose(np.array(result.info["dpi"], float), (300, 240), atol=0.02)
    assert "© Zoë".encode() in result.info["xmp" if suffix == "tif" else "exif"]
    assert read_picture(tmp_path / f"b.{suffix}").credit.copyright == "© Zoë"


def test_webp_takes_the_nearest_8_bit_level(tmp_path):
    cv2.imwrite("a.png", RGB)
    write_picture(read_picture(tmp_path / "a.png"), tmp_path / "b.webp", 100)
    assert np.array_equal(cv2.imread("b.webp"), (RGB / 257).round())


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_truncated_16_bit_file_gives_a_next_step(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    cv2.imwrite("whole.png", RGB)
    write_picture(read_picture(tmp_path / "whole.png"), path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DiffBodyError, match=r"export it again|Save it as"):
        read_picture(path)

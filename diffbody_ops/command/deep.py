"""Pixels of more than 8 bits a channel, which Pillow would cut to 8."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base

from ..core.errors import DiffBodyError
from .colour import avif_property

WHITE = 65535
_PNG_DEPTH_OFFSET = 24
_AV1_HIGH_DEPTH, _AV1_TWELVE_BITS = 0x40, 0x20
_TIFF_UNSIGNED = 1

Levels = NDArray[np.uint16]


@dataclass(frozen=True, eq=False)
class Samples:
    """As they are stored, but scaled to 16 bits and with straight alpha."""

    colour: Levels
    """(H, W, C) of grey, RGB or CMYK."""
    alpha: Levels | None


def read_deep(file: Image.Image, path: Path) -> Samples | None:
    """None if the file has 8 bits or fewer."""
    bits = _bits(file, path)
    if bits > 16:
        raise DiffBodyError(
            "The picture holds floating-point, signed or 32-bit values, and they do not say "
            "where white is. Export it with 16 bits a channel."
        )
    if bits <= 8:
        return None
    if file.format == "TIFF":
        return _read_tiff(path, bits)
    if file.format == "HEIF":
        import pillow_heif

        heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        return _split(_widened(np.asarray(heif), bits), heif.premultiplied_alpha)
    if file.format in ("PNG", "AVIF"):
        import imagecodecs

        data = path.read_bytes()
        is_png = file.format == "PNG"
        stored = imagecodecs.png_decode(data) if is_png else imagecodecs.avif_decode(data, index=0)
        return _split(_widened(stored, bits))
    return _split(np.asarray(file).astype(np.uint16))


def _bits(file: Image.Image, path: Path) -> int:
    """32 stands for every kind of number that has no fixed white."""
    if file.format == "TIFF":
        tags = cast(TiffImagePlugin.TiffImageFile, file).tag_v2
        unsigned = np.max(tags.get(Base.SampleFormat, _TIFF_UNSIGNED)) == _TIFF_UNSIGNED
        return int(np.max(tags.get(Base.BitsPerSample, 1))) if unsigned else 32
    if file.format == "PNG":
        with path.open("rb") as stream:
            return stream.read(_PNG_DEPTH_OFFSET + 1)[-1]
    if file.format == "AVIF":
        flags = avif_property(path, b"av1C").ljust(4, b"\0")[2]
        return 12 if flags & _AV1_TWELVE_BITS else 10 if flags & _AV1_HIGH_DEPTH else 8
    if file.format == "HEIF":
        return int(file.info["bit_depth"])
    if file.mode.startswith("I;16") or (file.format, file.mode) == ("PPM", "I"):
        return 16
    return 32 if file.mode in ("I", "F") else 8


def _read_tiff(path: Path, bits: int) -> Samples:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        stored = page.asarray()
    stored = _widened(np.moveaxis(stored, 0, -1) if page.axes[0] == "S" else stored, bits)
    kinds = tifffile.PHOTOMETRIC
    channels = {kinds.RGB: 3, kinds.SEPARATED: 4}.get(kinds(page.photometric), 1)
    colour = stored[..., :channels]
    colour = WHITE - colour if page.photometric == kinds.MINISWHITE else colour
    # An unspecified channel is a saved selection or a spot colour, and no transparency.
    extra = page.extrasamples[0] if page.extrasamples else tifffile.EXTRASAMPLE.UNASSALPHA
    if stored.shape[2] == channels or extra == tifffile.EXTRASAMPLE.UNSPECIFIED:
        return Samples(colour, None)
    return _with_alpha(colour, stored[..., channels], extra == tifffile.EXTRASAMPLE.ASSOCALPHA)


def _widened(stored: NDArray, bits: int) -> Levels:
    stored = np.atleast_3d(stored)
    if bits == 16:
        return stored
    return np.linspace(0, WHITE, 2**bits).round().astype(np.uint16).take(stored, mode="clip")


def _split(stored: Levels, premultiplied: bool = False) -> Samples:
    stored = np.atleast_3d(stored)
    if stored.shape[2] in (1, 3):
        return Samples(stored, None)
    return _with_alpha(stored[..., :-1], stored[..., -1], premultiplied)


def _with_alpha(colour: Levels, alpha: Levels, premultiplied: bool) -> Samples:
    if premultiplied:
        cover = alpha[..., None].clip(1).astype(np.uint32)
        colour = ((colour.astype(np.uint32) * WHITE + cover // 2) // cover).clip(0, WHITE)
    return Samples(colour.astype(np.uint16, copy=False), alpha)

"""What a file's numbers mean: its ICC profile, or one made from its other colour tags."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

_ICC_SPACE = slice(16, 20)
_PNG_CHUNK_BYTES = {b"cICP": 4, b"sRGB": 1, b"gAMA": 4, b"cHRM": 32}
_PNG_SIGNATURE_BYTES = 8
_PNG_UNIT = 100_000
# An AVIF's properties come before its pixels, and those of its main picture first.
_AVIF_HEAD_BYTES = 65_536
_EXIF_INTEROP_INDEX, _EXIF_UNCALIBRATED = 1, 0xFFFF

# By the code points of ITU-T H.273: x and y of white, red, green and blue.
_D65, _C = (0.3127, 0.3290), (0.310, 0.316)
_SRGB_PRIMARIES = (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)
_SMPTE_C = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_PRIMARIES = {
    4: (*_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),
    5: (*_D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),
    6: _SMPTE_C,
    7: _SMPTE_C,
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_BT709, _SRGB_CURVE, _PQ, _HLG = 1, 13, 16, 18
_CURVE_POINTS = 1024


@dataclass(frozen=True)
class Colour:
    """A file's colour tags, in the forms that a result can hold."""

    icc_profile: bytes | None = None
    png_chunks: Mapping[bytes, bytes] = field(default_factory=dict)

    @property
    def space(self) -> str:
        """What the ICC profile describes, such as RGB, GRAY or CMYK."""
        return (self.icc_profile or b"")[_ICC_SPACE].decode("latin-1").strip()

    def as_profile(self) -> bytes | None:
        """The profile, or else one that says what the chunks say, in PNG's order of precedence."""
        chunks = self.png_chunks
        if self.icc_profile or not chunks:
            return self.icc_profile
        if b"cICP" in chunks:
            return _profile_of_codes(*chunks[b"cICP"][:2])
        if b"sRGB" in chunks:
            return srgb_profile()
        primaries: tuple[float, ...] = _SRGB_PRIMARIES
        if any(chunks.get(b"cHRM", b"")):
            primaries = tuple(value / _PNG_UNIT for value in struct.unpack(">8I", chunks[b"cHRM"]))
        gamma = int.from_bytes(chunks.get(b"gAMA", b""))
        return _profile(primaries, _PNG_UNIT / gamma if gamma else _curve(_SRGB_CURVE))


def srgb_profile() -> bytes:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def read_colour(file: Image.Image, path: Path) -> Colour:
    profile = file.info.get("icc_profile") or None
    chunks = _png_chunks(path) if file.format == "PNG" else {}
    if profile or chunks:
        return Colour(profile, chunks)
    if _says_adobe_rgb(file.getexif()):
        import imagecodecs

        return Colour(imagecodecs.cms_profile("adobergb"))
    if codes := file.info.get("nclx_profile"):
        return _colour_of_codes(codes["color_primaries"], codes["transfer_characteristics"])
    if file.format == "AVIF" and (box := avif_property(path, b"colrnclx")):
        return _colour_of_codes(*struct.unpack_from(">2H", box))
    return Colour()


def avif_property(path: Path, name: bytes) -> bytes:
    """The first bytes of a property that Pillow does not pass on, or none."""
    with path.open("rb") as file:
        found = re.search(b"ipco.*?" + name + b"(.{4})", file.read(_AVIF_HEAD_BYTES), re.DOTALL)
    return found[1] if found else b""


def convert(values: NDArray, source: bytes, target: bytes) -> NDArray:
    """From one profile to an RGB one, at the values' own precision."""
    import imagecodecs

    return imagecodecs.cms_transform(
        np.ascontiguousarray(values),
        source,
        target,
        colorspace=Colour(source).space.lower(),
        outcolorspace="rgb",
        # Its quick tables are too coarse for the shadows of 16 bits.
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
    )


def _png_chunks(path: Path) -> dict[bytes, bytes]:
    chunks = {}
    with path.open("rb") as file:
        file.seek(_PNG_SIGNATURE_BYTES)
        stream = PngImagePlugin.ChunkStream(file)
        while (chunk := stream.read())[0] != b"IDAT":
            name, start, length = chunk
            if length == _PNG_CHUNK_BYTES.get(name):
                chunks[name] = file.read(length)
            file.seek(start + length + 4)  # past the checksum
    return chunks


def _says_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras embed no profile for it. They follow DCF 2.0, and call the file an option file."""
    details = exif.get_ifd(ExifTags.IFD.Exif)
    return (
        details.get(ExifTags.Base.ColorSpace) == _EXIF_UNCALIBRATED
        and ExifTags.IFD.Interop in details
        and exif.get_ifd(ExifTags.IFD.Interop).get(_EXIF_INTEROP_INDEX) == "R03"
    )


def _colour_of_codes(primaries: int, transfer: int) -> Colour:
    if primaries not in _PRIMARIES and transfer not in (*_GAMMAS, _PQ, _HLG):
        return Colour()  # sRGB, which needs no tag
    if transfer not in (_PQ, _HLG):
        return Colour(_profile_of_codes(primaries, transfer))
    # A profile cannot say that a picture is HDR. The decoded values are RGB, at full range.
    codes = bytes([primaries if primaries in _PRIMARIES else _BT709, transfer, 0, 1])
    return Colour(_profile_of_codes(primaries, transfer), {b"cICP": codes})


def _profile_of_codes(primaries: int, transfer: int) -> bytes:
    return _profile(
        _PRIMARIES.get(primaries, _SRGB_PRIMARIES), _GAMMAS.get(transfer) or _curve(transfer)
    )


def _curve(transfer: int) -> NDArray[np.float64]:
    """Light for evenly spaced signals. HDR is cut at its reference white (ITU-R BT.2408)."""
    signal = np.linspace(0, 1, _CURVE_POINTS)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        share = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        return (share * 10_000 / 203).clip(max=1)
    if transfer == _HLG:
        high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return (np.where(signal <= 0.5, signal**2 / 3, high) / 0.265).clip(max=1)
    # This also stands for video's camera curves, which viewers show in differing ways around it.
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _profile(primaries: tuple[float, ...], curve: float | NDArray[np.float64]) -> bytes:
    import imagecodecs

    make = partial(imagecodecs.cms_profile, whitepoint=primaries[:2], primaries=primaries[2:])
    if isinstance(curve, float):
        return make("rgb", gamma=curve)
    return make("rgb", transferfunction=(curve * 65535).round().astype(np.uint16))

"""What a file's numbers mean, as an ICC profile."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import numpy as np
import pyvips
import torch
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from torch import Tensor

from ..core.errors import DiffBodyError

_ICC_SPACE = slice(16, 20)
_EXIF_INTEROP_INDEX, _EXIF_UNCALIBRATED = 1, 0xFFFF
# PNG's gamma, and its x and y of white, red, green and blue.
_SRGB_IN_PNG: dict[str, float | tuple[float, ...]] = {
    "gamma": 0.45455,
    "chromaticity": (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
}
# Code points of ITU-T H.273. 2 is "not stated", and viewers show video's curves as sRGB's.
_SRGB_PRIMARIES, _P3_PRIMARIES, _SRGB_CURVES = (1, 2), 12, (1, 2, 6, 13)
_RESERVED = 0
_PNG_SIGNATURE_BYTES, _PNG_CRC_BYTES = 8, 4


def srgb_profile() -> bytes:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def space_of(profile: bytes | None) -> str:
    """What a profile describes, such as RGB, GRAY or CMYK."""
    return (profile or b"")[_ICC_SPACE].decode("latin-1").strip()


def read_profile(file: Image.Image, path: Path) -> bytes | None:
    """None stands for sRGB."""
    if profile := file.info.get("icc_profile"):
        return profile
    if _says_adobe_rgb(file.getexif()):
        return Path(__file__).with_name("adobe_rgb.icc").read_bytes()
    if codes := _code_points(file, path):
        primaries, usual = codes[0], codes[1] in _SRGB_CURVES
        if usual and primaries == _P3_PRIMARIES:
            return bytes(pyvips.Image.profile_load("p3"))
        is_srgb = usual and primaries in _SRGB_PRIMARIES
    else:
        is_srgb = "srgb" in file.info or all(
            np.allclose(file.info.get(tag, usual), usual, atol=0.01)
            for tag, usual in _SRGB_IN_PNG.items()
        )
    if not is_srgb:
        raise DiffBodyError(
            "The picture is HDR, or has unusual colours and no ICC profile, so a result would not "
            "look like it. Export it in sRGB, or with a profile."
        )
    return None


def converted(image: Tensor, source: bytes, target: bytes) -> Tensor:
    """From one RGB profile to another."""
    stored = pyvips.Image.new_from_array((image * 65535).round().to(torch.uint16).numpy())
    stored = stored.copy(interpretation="rgb16")
    stored.set_type(pyvips.GValue.blob_type, "icc-profile-data", source)
    with tempfile.TemporaryDirectory() as folder:  # libvips takes the target only as a file
        (path := Path(folder, "target.icc")).write_bytes(target)
        levels = stored.icc_transform(str(path), embedded=True, depth=16).numpy()
    return torch.from_numpy(levels.astype(np.float32)) / 65535


def _code_points(file: Image.Image, path: Path) -> tuple[int, int] | None:
    """The primaries and the curve that a PNG's cICP, or a HEIC's or an AVIF's nclx, states."""
    if file.format == "PNG":
        with path.open("rb") as stream:
            stream.seek(_PNG_SIGNATURE_BYTES)
            chunks = PngImagePlugin.ChunkStream(stream)
            while (chunk := chunks.read())[0] not in (b"cICP", b"IDAT"):
                stream.seek(chunk[2] + _PNG_CRC_BYTES, os.SEEK_CUR)
            if chunk[0] == b"cICP":
                primaries, curve, _, full_range = stream.read(4)
                return primaries, curve if full_range else _RESERVED
    elif file.format == "AVIF":
        import av  # Pillow and libvips both drop this tag

        with path.open("rb") as stream, av.open(stream, "r", format="mp4") as container:
            codec = container.streams.video[0].codec_context
            return codec.color_primaries, codec.color_trc
    elif codes := file.info.get("nclx_profile"):
        return codes["color_primaries"], codes["transfer_characteristics"]
    return None


def _says_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras embed no profile for it. They follow DCF 2.0, and call the file an option file."""
    details = exif.get_ifd(ExifTags.IFD.Exif)
    return (
        details.get(ExifTags.Base.ColorSpace) == _EXIF_UNCALIBRATED
        and ExifTags.IFD.Interop in details
        and exif.get_ifd(ExifTags.IFD.Interop).get(_EXIF_INTEROP_INDEX) == "R03"
    )

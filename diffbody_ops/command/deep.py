"""Pictures of more than 8 bits a channel, which Pillow would cut to 8. They go through libvips."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL import Image

from ..core.errors import DiffBodyError
from .picture import Picture

_WHITE = 65535
_MM_PER_INCH = 25.4
_PLAIN_DPI = (72.0, 72.0)  # libvips always writes a resolution, and this one says the least

pyvips.cache_set_max(0)  # it would hold on to the pixels of earlier photos


def open_deep(file: Image.Image, path: Path) -> pyvips.Image | None:
    """Upright and in 16 bits. None if the file has 8 bits or fewer."""
    if file.format == "HEIF" and file.info["bit_depth"] > 8:
        import pillow_heif

        heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
        stored = pyvips.Image.new_from_array(np.asarray(heif), interpretation="auto")
        return _full_range(stored, file.info["bit_depth"])
    if file.format in ("PNG", "TIFF", "AVIF") and file.mode != "LAB":  # Pillow opens only 8-bit Lab
        source = pyvips.Source.new_from_file(str(path))
        stored = pyvips.Image.new_from_source(source, "", fail_on="truncated")
        if stored.format == "uchar":
            return None
        if stored.format == "ushort":
            return _full_range(stored.autorot(), stored.get("bits-per-sample"))
    elif not file.mode.startswith(("I", "F")):
        return None
    raise DiffBodyError(
        "The picture holds floating-point, signed or 32-bit values, or is a rare kind of deep "
        "file. Export it as an RGB PNG or TIFF, with 16 bits a channel."
    )


def _full_range(stored: pyvips.Image, bits: int) -> pyvips.Image:
    """Decoders fill the low bits with zeros, which leaves white a little grey."""
    spare = 2 ** (16 - bits) - 1
    return (stored * (_WHITE / (_WHITE - spare)) + 0.5).cast("ushort") if spare else stored


def deep_levels(stored: pyvips.Image, source: bytes | None) -> tuple[NDArray, NDArray | None]:
    """(H, W, 3) colour, and the (H, W) channel after it. A `source` profile is applied."""
    if source:
        stored = stored.copy()
        stored.set_type(pyvips.GValue.blob_type, "icc-profile-data", source)
        stored = stored.icc_transform("srgb", embedded=True, depth=16)
    levels = stored.colourspace("rgb16").numpy()
    return levels[..., :3], levels[..., 3] if levels.shape[2] > 3 else None


def encode_deep(levels: NDArray, picture: Picture, kind: str) -> bytes:
    """(H, W, 3 or 4) levels as a PNG or a TIFF, with the picture's metadata."""
    x, y = (dots / _MM_PER_INCH for dots in picture.dpi or _PLAIN_DPI)
    stored = pyvips.Image.new_from_array(levels).copy(interpretation="rgb16", xres=x, yres=y)
    credit = picture.credit
    blobs = {"icc-profile-data": picture.profile, "exif-data": credit.exif, "xmp-data": credit.xmp}
    for name, blob in blobs.items():
        if blob:
            stored.set_type(pyvips.GValue.blob_type, name, blob)
    if kind == "PNG":
        return stored.pngsave_buffer(compression=1, filter="up")
    # LZW makes 16-bit photos larger.
    return stored.tiffsave_buffer(compression="deflate", level=1, resunit="inch")

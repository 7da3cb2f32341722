"""From a file to an upright RGB picture."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyvips
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps
from torch import Tensor

from ..core.errors import DiffBodyError
from ..core.limits import MAX_PIXELS, check_pixels
from .colour import read_profile, space_of, srgb_profile
from .deep import deep_levels, open_deep
from .metadata import read_credit, read_dpi
from .picture import Picture

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
PICTURE_SUFFIXES = {
    *(suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN),
    *HEIC_SUFFIXES,
}
_TRANSPOSED = (5, 6, 7, 8)  # the EXIF orientations that exchange rows and columns
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)


def read_picture(path: Path, is_mask: bool = False) -> Picture:
    """A mask's values are amounts and no colours, so its profile is not applied."""
    with _opened(path) as file:
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        dpi, credit = read_dpi(file), read_credit(file)
        # libheif has turned its picture already, and pillow-heif notes how.
        if dpi and (file.info.get("original_orientation") or orientation) in _TRANSPOSED:
            dpi = dpi[1], dpi[0]
        profile = None if is_mask else read_profile(file, path)
        # Converters leave behind profiles that do not fit the pixels, and viewers ignore them.
        profile = profile if space_of(profile) == _space(file) else None
        # No other profile can describe the RGB result, so those colours move to sRGB.
        source = None if space_of(profile) == "RGB" else profile
        if deep := open_deep(file, path):
            colour, alpha = deep_levels(deep, source)
            # A TIFF's fourth channel may be a saved selection or a spot colour.
            alpha = alpha if file.has_transparency_data else None
        else:
            colour, alpha = _levels(file, source)
        profile = srgb_profile() if source or file.mode == "LAB" else profile
    opacity = None if alpha is None else _to_float(alpha)
    return Picture(_to_float(colour), opacity, 16 if deep else 8, profile, dpi, credit)


def picture_size(path: Path) -> tuple[int, int]:
    """As stored, from the header alone."""
    with _opened(path) as file:
        return file.size


def read_bytes(path: Path, limit: int) -> bytes:
    """Up to one byte over the limit, which is enough for its reader to refuse a file."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise DiffBodyError(f"The file cannot be read: {error.strerror}. Check it.") from error


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in HEIC_SUFFIXES:
        _enable_heic()
    try:
        # Our own limit on pixels takes the place of Pillow's warning.
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quiet, Image.open(path) as file:
            check_pixels(file.size, "The picture")
            yield file
    except Image.DecompressionBombError as error:
        raise DiffBodyError(
            f"The picture is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."
        ) from error
    except FileNotFoundError as error:
        raise DiffBodyError("There is no such file. Check its name.") from error
    except Image.UnidentifiedImageError as error:
        raise DiffBodyError(
            "This is not a picture in a known format and colour mode. Save it as PNG, JPEG, WebP "
            "or TIFF, in RGB with 8 or 16 bits a channel."
        ) from error
    except DiffBodyError:
        raise
    except (*_DAMAGE, ImageCms.PyCMSError, pyvips.Error) as error:
        reason = " ".join(str(error).split())
        raise DiffBodyError(
            f"The picture cannot be read: {reason}. Copy or export it again."
        ) from error


def _enable_heic() -> None:
    try:
        import pillow_heif
    except ImportError as error:
        raise DiffBodyError(
            'HEIC files need the extra "heic". Install pillow-heif, or save the photo as JPEG.'
        ) from error
    pillow_heif.register_heif_opener()


def _space(file: Image.Image) -> str:
    """As a profile names it."""
    return (
        "CMYK" if file.mode == "CMYK" else "GRAY" if Image.getmodebase(file.mode) == "L" else "RGB"
    )


def _levels(file: Image.Image, source: bytes | None) -> tuple[NDArray, NDArray | None]:
    """Upright colour and alpha. With a `source` profile, the colour is converted to sRGB."""
    # Pillow would encode these data again, which fails if one of their tags is damaged.
    file.info.pop("exif", None)
    ImageOps.exif_transpose(file, in_place=True)
    colour = file.convert(file.mode.upper()) if file.mode in ("RGBa", "La") else file
    alpha = colour.convert("RGBA").getchannel("A") if colour.has_transparency_data else None
    if source:
        colour = colour if colour.mode == "CMYK" else colour.convert("L")
        profiles = io.BytesIO(source), io.BytesIO(srgb_profile())
        colour = ImageCms.buildTransform(*profiles, colour.mode, "RGB").apply(colour)
    colour = colour if colour.mode == "RGB" else colour.convert("RGB")
    return np.asarray(colour), None if alpha is None else np.asarray(alpha)


def _to_float(levels: NDArray) -> Tensor:
    white = np.iinfo(levels.dtype).max
    return torch.from_numpy(np.divide(levels, white, dtype=np.float32, order="C"))

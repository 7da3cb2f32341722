"""From a file to an upright RGB picture."""

from __future__ import annotations

import io
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps
from torch import Tensor

from ..core.errors import DiffBodyError
from ..core.limits import MAX_PIXELS, check_pixels
from .colour import Colour, convert, read_colour, srgb_profile
from .deep import WHITE, Samples, read_deep
from .metadata import read_credit, read_dpi
from .picture import Picture

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
# Of the EXIF orientations, those that exchange rows and columns, and those that then flip each.
_TRANSPOSED, _FLIPS_ROWS, _FLIPS_COLUMNS = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)
_CHANNELS = {"GRAY": 1, "CMYK": 4}


def read_picture(path: Path, is_mask: bool = False) -> Picture:
    """A mask's values are amounts and no colours, so its profile is not applied."""
    if path.suffix.lower() in HEIC_SUFFIXES:
        _enable_heic()
    try:
        # Our own limit on pixels takes the place of Pillow's warning.
        quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quiet, Image.open(path) as file:
            check_pixels(file.size, "The picture")
            return _read(file, path, is_mask)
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
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        raise DiffBodyError(
            f"The picture cannot be read: {error}. Copy or export it again."
        ) from error


def _enable_heic() -> None:
    try:
        import pillow_heif
    except ImportError as error:
        raise DiffBodyError(
            'HEIC files need the extra "heic". Install pillow-heif, or save the photo as JPEG.'
        ) from error
    pillow_heif.register_heif_opener()


def _read(file: Image.Image, path: Path, is_mask: bool) -> Picture:
    orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
    dpi, credit = read_dpi(file), read_credit(file)
    # libheif has turned its picture already, and pillow-heif notes how.
    if dpi and (file.info.get("original_orientation") or orientation) in _TRANSPOSED:
        dpi = dpi[1], dpi[0]
    colour = Colour() if is_mask else read_colour(file, path)
    samples = read_deep(file, path)
    channels = samples.colour.shape[2] if samples else _channels(file)
    source = colour.icc_profile if _CHANNELS.get(colour.space) == channels else None
    if source or file.mode == "LAB":
        # No such profile can describe the RGB result, so the colours move to sRGB.
        colour = Colour(srgb_profile())
    elif colour.space != "RGB":
        # Converters leave behind profiles that do not fit the pixels, and viewers ignore them.
        colour = replace(colour, icc_profile=None)

    if samples:
        picture = _from_samples(samples, orientation, source)
    else:
        # Pillow would encode these data again, which fails if one of their tags is damaged.
        file.info.pop("exif", None)
        ImageOps.exif_transpose(file, in_place=True)
        picture = _from_pillow(file, source)
    return replace(picture, colour=colour, dpi=dpi, credit=credit)


def _channels(file: Image.Image) -> int:
    return 1 if file.mode in ("1", "L", "LA", "La") else 4 if file.mode == "CMYK" else 3


def _from_pillow(file: Image.Image, source: bytes | None) -> Picture:
    colour = file.convert(file.mode.upper()) if file.mode in ("RGBa", "La") else file
    alpha = colour.convert("RGBA").getchannel("A") if colour.has_transparency_data else None
    if source:
        colour = colour if colour.mode == "CMYK" else colour.convert("L")
        profiles = io.BytesIO(source), io.BytesIO(srgb_profile())
        colour = ImageCms.buildTransform(*profiles, colour.mode, "RGB").apply(colour)
    colour = colour if colour.mode == "RGB" else colour.convert("RGB")
    return Picture(
        _to_float(np.asarray(colour)), None if alpha is None else _to_float(np.asarray(alpha))
    )


def _from_samples(samples: Samples, orientation: int, source: bytes | None) -> Picture:
    colour = samples.colour
    if source:
        colour = convert(colour[..., 0] if colour.shape[2] == 1 else colour, source, srgb_profile())
    elif colour.shape[2] == 4:
        light = WHITE - colour
        colour = (light[..., :3].astype(np.uint32) * light[..., 3:] // WHITE).astype(np.uint16)
    colour = np.broadcast_to(colour, (*colour.shape[:2], 3))
    alpha = None if samples.alpha is None else _to_float(_upright(samples.alpha, orientation))
    return Picture(_to_float(_upright(colour, orientation)), alpha, bits=16)


def _upright(stored: NDArray, orientation: int) -> NDArray:
    stored = stored.swapaxes(0, 1) if orientation in _TRANSPOSED else stored
    stored = stored[::-1] if orientation in _FLIPS_ROWS else stored
    return stored[:, ::-1] if orientation in _FLIPS_COLUMNS else stored


def _to_float(levels: NDArray) -> Tensor:
    white = np.iinfo(levels.dtype).max
    return torch.from_numpy(np.divide(levels, white, dtype=np.float32, order="C"))

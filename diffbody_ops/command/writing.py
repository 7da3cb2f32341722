"""Writing results, so that no half-written file ever has a result's name."""

from __future__ import annotations

import io
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base
from torch import Tensor

from ..body.skeleton import Pose
from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Grid
from ..perception.items import PALETTE
from ..rendering.stack import Stack
from ..texture.avatar import Avatar
from .deep import encode_deep
from .picture import Picture
from .video import encode

FORMATS = {
    "png": "PNG",
    "jpg": "JPEG",
    "jpeg": "JPEG",
    "webp": "WEBP",
    "tif": "TIFF",
    "tiff": "TIFF",
    "psd": "PSD",
    "glb": "GLB",
    "mp4": "MP4",
}
DEFAULT_QUALITY = 95
# Rows converted at a time, so that a large picture needs no second float copy.
BAND_ROWS = 256


def write_picture(picture: Picture, path: Path, quality: int = DEFAULT_QUALITY) -> None:
    """Write colour, or a mask, in the format that the path's suffix names."""
    kind = FORMATS[path.suffix[1:].lower()]
    if kind == "JPEG" and picture.alpha is not None and picture.alpha.amin() < 1:
        raise DiffBodyError("JPEG cannot hold the photo's transparency. Use --format png or webp.")
    with _atomic(path) as file:
        if picture.bits == 16 and kind in ("PNG", "TIFF"):
            file.write(encode_deep(_deep_levels(picture), picture, kind))
        else:
            _write_8_bits(picture, file, kind, quality)


def write_layers(stack: Stack, photo: Picture, path: Path) -> None:
    """A PSD, with the photo's metadata."""
    from ..psd import write_psd  # slow to import, and most runs write none

    with _atomic(path) as file:
        write_psd(stack, file, photo.profile, photo.dpi, photo.credit.xmp)


def write_clip(frames: Iterable[Picture], path: Path, fps: float, quality: int) -> None:
    """Each frame is encoded as it comes."""
    kind = FORMATS[path.suffix[1:].lower()]

    def levels(frame: Picture) -> NDArray:
        if frame.alpha is None or (kind == "MP4" and frame.alpha.amin() == 1):
            return _levels(frame.image, torch.uint8)
        if kind == "MP4":
            raise DiffBodyError("MP4 cannot hold the photo's transparency. Write a .webp.")
        return _levels(torch.cat([frame.image, frame.alpha[..., None]], -1), torch.uint8)

    with _atomic(path) as file:
        encode(map(levels, frames), file, kind, fps, quality)


def write_figure(avatar: Avatar, poses: Sequence[Pose], fps: float, path: Path) -> None:
    from ..rendering.glb import rigged_glb  # slow to import, and most runs write none

    data = rigged_glb(avatar, poses, fps)
    with _atomic(path) as file:
        file.write(data)


def thumbnail(picture: Picture, side_px: int) -> bytes:
    """A small WebP."""
    frame, file = Box.of_image(picture.image), io.BytesIO()
    grid = Grid.over(frame, min(side_px / max(frame.size), 1))
    alpha = None if picture.alpha is None else grid.take(picture.alpha)
    _write_8_bits(Picture(grid.take(picture.image), alpha, 8, picture.profile), file, "WEBP", 75)
    return file.getvalue()


def write_items(items: Tensor, path: Path) -> None:
    """An (H, W) uint8 map of items, as an indexed PNG."""
    indexed = Image.fromarray(items.numpy())
    indexed.putpalette([level for colour in PALETTE.values() for level in colour])
    with _atomic(path) as file:
        indexed.save(file, "PNG")


def write_text(text: str, path: Path) -> None:
    with _atomic(path) as file:
        file.write(text.encode())


def check_writable(folder: Path) -> None:
    """Try the folder, or the nearest one above it that exists."""
    existing = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    probe = _partial_in(existing)
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise DiffBodyError(
            f"Cannot write in {existing}: {error.strerror}. Choose another -o."
        ) from error


def _write_8_bits(picture: Picture, file: BinaryIO, kind: str, quality: int) -> None:
    result = Image.fromarray(_levels(picture.image, torch.uint8))
    if picture.alpha is not None and kind != "JPEG":
        result.putalpha(Image.fromarray(_levels(picture.alpha, torch.uint8)))
    options: dict[str, dict[str, Any]] = {
        # On photos, run-length coding is four times as quick as the default, and 3% larger.
        "PNG": {"compress_level": 1, "compress_type": zlib.Z_RLE},
        "JPEG": {"quality": quality, "subsampling": "4:4:4"},
        "WEBP": {"quality": quality, "lossless": quality == 100, "exact": True},
        "TIFF": {"compression": "tiff_lzw"},
    }
    result.save(file, kind, **options[kind], **_kept(picture, kind))


def _kept(picture: Picture, kind: str) -> dict[str, Any]:
    """The picture's metadata, as options of Pillow's `save`."""
    exif = Image.Exif()
    exif.update(picture.credit.exif_tags)
    if picture.dpi and kind == "WEBP":  # it has no field of its own for this
        exif[Base.XResolution], exif[Base.YResolution] = picture.dpi
    kept: dict[str, Any] = {"dpi": picture.dpi, "exif": exif, "icc_profile": picture.profile}
    if kind == "PNG":
        kept["pnginfo"] = PngImagePlugin.PngInfo()
        for key, text in picture.credit.png_texts.items():
            kept["pnginfo"].add_text(key, text)
    return {name: value for name, value in kept.items() if value}


def _deep_levels(picture: Picture) -> NDArray:
    colour = _levels(picture.image, torch.uint16)
    if picture.alpha is None:
        return colour
    return np.dstack([colour, _levels(picture.alpha, torch.uint16)])


def _levels(values: Tensor, dtype: torch.dtype) -> NDArray:
    result, white = torch.empty(values.shape, dtype=dtype), torch.iinfo(dtype).max
    for band, target in zip(values.split(BAND_ROWS), result.split(BAND_ROWS), strict=True):
        target.copy_(band.mul(white).round_().clamp_(0, white))
    return result.numpy()


def _partial_in(folder: Path) -> Path:
    # Runs in several containers may share a folder and a process id.
    return folder / f".diffbody-{secrets.token_hex(4)}.partial"


@contextmanager
def _atomic(path: Path) -> Iterator[BinaryIO]:
    partial = _partial_in(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DiffBodyError(
            f"Could not write {path}: {reason}. Choose another folder, name or format."
        ) from error

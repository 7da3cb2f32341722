"""Reads and writes video, a frame at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
import torch
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray
from torch import Tensor

from ..core.errors import DiffBodyError
from ..core.limits import check_pixels

# By the file's name. FFmpeg would guess by its content, and a playlist makes it open other files.
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mp4", ".webm": "matroska", ".mkv": "matroska"}
LONGEST_SIDE = 1280  # the pose network sees no more of a frame than this has
_BT709, _SRGB_CURVE = 1, 13  # ITU-T H.273's codes


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        with path.open("rb") as file, av.open(file, "r", CONTAINERS[path.suffix.lower()]) as video:
            if not video.streams.video:
                raise DiffBodyError("This file has no video in it. Give one that has.")
            stream = video.streams.video[0]
            check_pixels((stream.codec_context.width, stream.codec_context.height), "The video")
            yield video, stream
    except (av.FFmpegError, OSError) as error:
        reason = error.strerror or error
        raise DiffBodyError(f"The video cannot be read: {reason}. Export it again.") from error


def frame_rate(path: Path) -> float | None:
    with _opened(path) as (_, stream):
        return float(stream.average_rate) if stream.average_rate else None


def read_frames(path: Path) -> Iterator[Tensor]:
    """Upright, and no larger than is of use."""
    with _opened(path) as (video, stream):
        for frame in video.decode(stream):
            scale = min(LONGEST_SIDE / max(frame.width, frame.height), 1)
            width, height = (max(round(side * scale), 1) for side in (frame.width, frame.height))
            pixels = frame.to_ndarray(format="rgb24", width=width, height=height)
            yield torch.from_numpy(np.rot90(pixels, round(frame.rotation / 90)).copy()) / 255


def encode(frames: Iterable[NDArray], file: BinaryIO, kind: str, fps: float, quality: int) -> None:
    """(H, W, 3 or 4) 8-bit sRGB frames, as "MP4" or as a "WEBP" that loops."""
    frames = iter(frames)
    first, is_mp4 = next(frames), kind == "MP4"
    height, width, channels = first.shape
    # Colour is stored for each two pixels, so H.264 takes only even sizes.
    margins = [(0, side % 2 * is_mp4) for side in (height, width)] + [(0, 0)]
    rate = Fraction(fps).limit_denominator(1001)
    with av.open(file, "w", kind.lower(), {} if is_mp4 else {"loop": "0"}) as video:
        stream: Any = video.add_stream("libx264" if is_mp4 else "libwebp_anim", rate)
        codec = stream.codec_context
        codec.height, codec.width = height + margins[0][1], width + margins[1][1]
        if is_mp4:
            # A longer look ahead would hold more frames, for a file that is little smaller.
            codec.options = {"crf": str(round(51 - 0.37 * quality)), "rc-lookahead": "8"}
            codec.pix_fmt = "yuv420p"
            codec.colorspace = codec.color_primaries = _BT709
            codec.color_trc, codec.color_range = _SRGB_CURVE, ColorRange.MPEG
        else:
            codec.options = {"quality": str(quality), "lossless": str(int(quality == 100))}
            codec.pix_fmt = "bgra"
        for pixels in chain([first], frames):
            layout = "rgba" if channels == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, margins, "edge"), layout)
            if is_mp4:
                frame = frame.reformat(
                    format="yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                )
            video.mux(stream.encode(frame))
        video.mux(stream.encode())

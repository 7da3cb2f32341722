"""How much input we take. Each check comes before the allocation that it guards."""

from collections.abc import Sequence
from itertools import accumulate

from .errors import DiffBodyError

MAX_PIXELS = 160_000_000
# A batch is held in memory all at once, at 12 bytes a pixel.
MAX_BATCH = 4096
MAX_BATCH_PIXELS = 4_000_000_000
# An extended canvas, in areas of its photo. Spread arms on a narrow crop need 4.
MAX_CANVAS_GROWTH = 16
# What ComfyUI keeps of each photo, up to one posed render: bytes, and bytes for each pixel.
HELD_PER_PHOTO = (120_000_000, 90)
# The most that one process of the command takes: bytes, and bytes for each pixel of its photo.
WORKING = (1_500_000_000, 100)
# A further render is a picture with alpha and two masks, in float32.
RENDER_BYTES_PER_PIXEL = 24
MAX_CHART_BYTES = 1_000_000
MAX_JSON_BYTES = 64_000_000
MAX_JSON_DEPTH = 32


def check_pixels(size: tuple[int, int], what: str) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise DiffBodyError(
            f"{what} is {width}x{height}, which is over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels. Scale it down or crop it."
        )


def check_batch(count: int, what: str, pixels: int = 0) -> None:
    """`pixels` is the sum over the batch."""
    if count > MAX_BATCH:
        raise DiffBodyError(
            f"{what} has {count} items, which is over the limit of {MAX_BATCH}. Run it in parts."
        )
    if pixels > MAX_BATCH_PIXELS:
        raise DiffBodyError(
            f"{what} has {pixels // 10**6} megapixels in all, which is over the limit of "
            f"{MAX_BATCH_PIXELS // 10**6}. Run it in parts."
        )


def check_canvas(canvas: tuple[int, int], photo: tuple[int, int]) -> None:
    if canvas[0] * canvas[1] > MAX_CANVAS_GROWTH * photo[0] * photo[1]:
        raise DiffBodyError(
            "The extended canvas would be {}x{}, over {} times the photo's {}x{}. The pose puts "
            "the person far outside the picture: set `placement` or `canvas` to keep.".format(
                *canvas, MAX_CANVAS_GROWTH, *photo
            )
        )


def held_bytes(size: tuple[int, int]) -> int:
    return HELD_PER_PHOTO[0] + HELD_PER_PHOTO[1] * size[0] * size[1]


def working_bytes(size: tuple[int, int]) -> int:
    return WORKING[0] + WORKING[1] * size[0] * size[1]


def check_memory(needs: Sequence[int], free: int, what: str) -> None:
    """`needs` has the bytes of each item, and `what` is their name. One alone may always try."""
    fitting = max(sum(total <= free for total in accumulate(needs)), 1)
    if fitting < len(needs):
        raise DiffBodyError(
            f"{len(needs)} {what} need about {sum(needs) / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB are free. Run {fitting} at a time, or use the diffbody command, "
            "which holds one."
        )

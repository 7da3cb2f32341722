"""The lines and colours of skeleton drawings, and the proportions that make them a body."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.pixels import Array
from .keypoints import BODY_LINES, Point

Lines = tuple[tuple[int, int], ...]

HAND_REACH, FOOT_REACH = 0.55, 0.4  # of the longest line
MID_HIP = 18


@dataclass(frozen=True, eq=False)
class Scheme:
    """Joints are in our order, and hues in degrees. A line comes after the one that it hangs from.

    Attributes:
        reaches: for the joints beyond which more may be drawn than we read, how far that goes.
    """

    lines: Lines
    line_hues: tuple[float, ...]
    dot_hues: tuple[float, ...]
    reaches: Mapping[int, float]


def _of_cmu(lines: Lines, dot_hues: tuple[float, ...], reaches: Mapping[int, float]) -> Scheme:
    """CMU's OpenPose gives each line the colour of its outer dot."""
    return Scheme(lines, tuple(dot_hues[end] for _, end in lines), dot_hues, reaches)


_HANDS: dict[int, float] = dict.fromkeys((Point.LEFT_WRIST, Point.RIGHT_WRIST), HAND_REACH)
_FEET: dict[int, float] = dict.fromkeys((Point.LEFT_ANKLE, Point.RIGHT_ANKLE), FOOT_REACH)
_WHEEL = tuple(20.0 * index for index in range(18))
_CMU_HUES = (340.0, *_WHEEL[:13], 320.0, 280.0, 300.0, 260.0)
_BODY_25_LINES = (
    (Point.NECK, MID_HIP),
    *(
        (MID_HIP if end in (Point.LEFT_HIP, Point.RIGHT_HIP) else start, end)
        for start, end in BODY_LINES
    ),
)

CONTROL_NET = Scheme(BODY_LINES, _WHEEL[:17], _WHEEL, _HANDS)
SCHEMES = (
    CONTROL_NET,
    _of_cmu(_BODY_25_LINES, (*_CMU_HUES, 0.0), _HANDS | _FEET),
    _of_cmu(BODY_LINES, _CMU_HUES, _HANDS),
)

# Each of BODY_LINES on an average adult, in metres. A drawn face is allowed twice its true size.
_LENGTHS_M = np.array(
    [0.18, 0.18, *[0.28, 0.25] * 2, *[0.52, 0.42, 0.42] * 2, 0.25, *[0.1, 0.2] * 2]
)
# A line may be as short as it likes, since it may point at the camera. Perspective and style make
# it at most this many times longer than the others suggest.
_MOST_STRETCH = 2.5


def makes_a_body(body: Array) -> bool:
    """Whether (18, 2) joints, with NaN for a missing one, have proportions that a person could."""
    start, end = body[np.array(BODY_LINES).T]
    scales = np.linalg.norm(end - start, axis=1) / _LENGTHS_M
    return bool(np.nanmax(scales) < _MOST_STRETCH * np.nanquantile(scales, 0.7))

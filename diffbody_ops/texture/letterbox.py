"""Finds the bars around a letterboxed picture, which nobody can step in front of."""

from __future__ import annotations

from torch import Tensor

from ..core.box import Box

EVEN, STEP = 0.035, 0.08  # how far a bar's pixels stray, as in a JPEG; and the step at its edge
STEPPED_SHARE = 0.7  # of the edge. A plain backdrop ends only where the person begins.
_SAMPLES, _RINGING = 200, 3


def inside_bars(photo: Tensor) -> Box:
    rows, columns = (max(side // _SAMPLES, 1) for side in photo.shape[:2])
    down, across = photo[:, ::columns], photo[::rows].transpose(0, 1)
    top, bottom, left, right = (
        _bar(one) for lines in (down, across) for one in (lines, lines.flip(0))
    )
    return Box(left, top, photo.shape[1] - left - right, photo.shape[0] - top - bottom)


def _bar(lines: Tensor) -> int:
    """How many of the first of (N, M, 3) lines are a bar."""
    apart = (lines[: len(lines) // 2] - lines[0].median(0).values).abs().amax(-1)
    depth = int((apart.mean(1) < EVEN).cumprod(0).sum())
    if depth < 2 or depth + _RINGING >= len(apart):
        return 0
    plain = apart[:depth].mean() < EVEN / 3
    return depth if plain and (apart[depth + _RINGING] > STEP).float().mean() > STEPPED_SHARE else 0

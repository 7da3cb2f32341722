"""Reads keypoints back from the coloured OpenPose drawings that pose libraries hand out.

Each line of such a drawing has its own hue. The ends of coloured strokes and the centres of dots
are the candidates for each joint, and dynamic programming over the skeleton's tree picks those
whose connecting lines run over the right hues. So a line may be crossed, and a dot may be hidden.
A reading must account for the drawing. If ControlNet's colours do not, the other schemes are tried.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product, starmap

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Array, Grid
from .keypoints import BODY, BODY_LINES, COUNT, HAND_LINES, LEFT_HAND, RIGHT_HAND, Keypoints, Point
from .skeleton_schemes import CONTROL_NET, HAND_REACH, SCHEMES, Scheme, makes_a_body

_MOST_CELLS = 900_000
_GLANCE_SIDE = 384
_MOST_PEOPLE = 16
_MOST_CANDIDATES = 24  # strokes of one hue
_FEWEST_JOINTS = 4
_FEWEST_FURTHER = 8  # joints of a further person: head and shoulders. Less is a fragment.
_SMALLEST_PERSON = (
    0.3  # of the first one's size. Anything smaller is a hand, in much the same hues.
)
_FEWEST_HAND_JOINTS = 17
_LIT = 0.2  # the least value of a drawn pixel
_PURE = 0.6  # and its least saturation, which JPEG lowers
_HUE_TOLERANCE = 8.0  # degrees; neighbouring lines are 18 or 20 apart
_SAMPLES = 48
# What a line gains per cell that it runs over: its own hue gives 1.
_OVER_OTHER_HUE, _OVER_BACKGROUND = -0.4, -3.0
_DOT_WORTH = 7.0  # in radii
_LINE_COST = 2.5  # in radii: a dot has the hue of the next line, and must not pass for it
# The share of a drawing that a reading must account for: by the usual scheme, and by another.
_LEAST_EXPLAINED, _SURELY_EXPLAINED = 0.85, 0.93
_NECK_ASTRAY = 0.35  # of the longest line. Less refuses drawings whose joints were set by eye.
_LONG_STROKE = 0.08  # of the drawing. Dots and fingers are shorter.


@dataclass(frozen=True, eq=False)
class _Drawing:
    hue: Array  # degrees
    value: Array
    coloured: Array  # bool
    drawn: Array  # bool: coloured, white, or next to either

    def of_hue(self, degrees: float) -> Array:
        return self.coloured & _near(self.hue, degrees)

    def with_red_and_blue_swapped(self) -> _Drawing:
        return replace(self, hue=(240 - self.hue) % 360)


@dataclass(frozen=True, eq=False)
class _Reading:
    drawing: _Drawing
    scheme: Scheme
    bodies: list[Array]  # (18, 2) for each person, the best drawn first
    explained: float


def _near(hue: Array, degrees: float) -> Array:
    close: Array = np.abs(np.abs(hue - degrees) - 180) > 180 - _HUE_TOLERANCE
    return close


def _drawing(image: Tensor) -> _Drawing:
    hue, saturation, value = cv2.split(cv2.cvtColor(image.contiguous().numpy(), cv2.COLOR_RGB2HSV))
    coloured = (value > _LIT) & (saturation > _PURE)
    on_black = np.median(value) < _LIT
    drawn = (value > _LIT if on_black else coloured).astype(np.uint8)
    return _Drawing(hue, value, coloured, cv2.dilate(drawn, np.ones((3, 3), np.uint8)) > 0)


def _glance(image: Tensor) -> tuple[Tensor, int]:
    step = max(max(image.shape[:2]) // _GLANCE_SIDE, 1)
    return image[::step, ::step], step


def is_skeleton_picture(image: Tensor) -> bool:
    """Whether the picture is thin lines in many pure hues, on plain black or white."""
    small, _ = _glance(image)
    drawing = _drawing(small)
    black, white = small.amax(2).numpy() <= _LIT, small.amin(2).numpy() >= 1 - _LIT
    plain = max(black.mean(), white.mean())
    counts = np.array([drawing.of_hue(20 * line).sum() for line in range(len(BODY_LINES))])
    mostly_lines = counts.sum() > 0.4 * (1 - plain) * black.size
    varied = (counts > 0.01 * counts.sum()).sum() >= 5
    return bool(plain > 0.7 and mostly_lines and varied)


def read_skeleton_picture(image: Tensor) -> list[Keypoints]:
    """Everyone in an OpenPose drawing, with their hands where those are legible."""
    small, step = _glance(image)
    frame, seen = Box.of_image(image), Box.of_mask(torch.from_numpy(_drawing(small).coloured))
    box = Box(seen.x * step, seen.y * step, seen.width * step, seen.height * step)
    grid = Grid.within(box.grown(8 * step) & frame, _MOST_CELLS)
    drawing = _drawing(grid.take(image))

    best = _best_reading(drawing)
    if best is None:
        raise DiffBodyError(
            "No OpenPose skeleton could be read in the picture: its lines make no body. Use the "
            "pose's JSON file, or a drawing in the colours of ControlNet or of OpenPose."
        )
    people = []
    for body in best.bodies:
        cells = np.full((COUNT, 2), np.nan)
        cells[BODY] = body
        for hand, wrist in (LEFT_HAND, Point.LEFT_WRIST), (RIGHT_HAND, Point.RIGHT_WRIST):
            if best.scheme is CONTROL_NET and not np.isnan(body[wrist, 0]):
                cells[hand] = _hand(best.drawing, body, wrist)
        points = grid.to_px(torch.from_numpy(cells).float() + 0.5)
        scored = torch.cat([points, torch.ones(COUNT, 1)], 1)
        people.append(Keypoints(torch.where(points[:, :1].isnan(), 0, scored), frame.size))
    return people


def _longest_line(body: Array) -> float:
    start, end = body[np.array(BODY_LINES).T]
    return float(np.nan_to_num(np.linalg.norm(end - start, axis=1)).max())


def _best_reading(drawing: _Drawing) -> _Reading | None:
    usual = _read(drawing, CONTROL_NET)
    if usual.explained >= _LEAST_EXPLAINED:
        return usual
    _, *others = product((drawing, drawing.with_red_and_blue_swapped()), SCHEMES)
    # From the side, one scheme's trunk and legs can pass for another's arms, with no head.
    sure = [
        reading
        for reading in starmap(_read, others)
        if reading.explained >= _SURELY_EXPLAINED and _has_bust(reading.bodies[0])
    ]
    return max(sure, key=lambda reading: reading.explained, default=None)


def _has_bust(body: Array) -> bool:
    """A head, and a neck between two shoulders."""
    head = ~np.isnan(body[[Point.NOSE, Point.LEFT_EAR, Point.RIGHT_EAR], 0])
    astray = body[[Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER]].mean(0) - body[Point.NECK]
    return bool(head.any() and np.linalg.norm(astray) < _NECK_ASTRAY * _longest_line(body))


def _read(drawing: _Drawing, scheme: Scheme) -> _Reading:
    of_hue = {hue: drawing.of_hue(hue) for hue in {*scheme.line_hues, *scheme.dot_hues}}
    masks = [of_hue[hue].copy() for hue in scheme.line_hues]  # a line that is read is erased
    ends = [_stroke_ends(mask) for mask in masks]
    candidates = []
    for joint, hue in enumerate(scheme.dot_hues):
        touching = [ends[line] for line, pair in enumerate(scheme.lines) if joint in pair]
        candidates.append(np.concatenate([_dots(of_hue[hue], drawing.value), *touching]))

    bodies: list[Array] = []
    shortest = 0.08 * max(drawing.hue.shape)
    radius = float(np.median([_half_width(mask) for mask in masks if mask.any()] or [0]))
    while len(bodies) < _MOST_PEOPLE:
        body = _best_tree(drawing, scheme.lines, masks, candidates, radius)
        if (~np.isnan(body[:, 0])).sum() < _FEWEST_JOINTS or _longest_line(body) < shortest:
            break
        bodies.append(_with_loose_ears(body, candidates, radius))
        shortest = _SMALLEST_PERSON * _longest_line(bodies[0])
        for mask, (start, end) in zip(masks, scheme.lines, strict=True):
            if not np.isnan(body[[start, end]]).any():
                _erase(mask, body[start], body[end])
    bodies = [body for body in bodies if makes_a_body(body[BODY])]
    bodies[1:] = [body for body in bodies[1:] if (~np.isnan(body[:, 0])).sum() >= _FEWEST_FURTHER]
    explained = _explained(drawing, scheme, bodies, radius)
    return _Reading(drawing, scheme, [body[BODY] for body in bodies], explained)


def _explained(drawing: _Drawing, scheme: Scheme, bodies: list[Array], radius: float) -> float:
    """The share of the drawing's long strokes that lies on a line of their hue."""
    explained, aside, long = np.zeros((3, *drawing.hue.shape), np.uint8)
    for (start, end), hue in zip(scheme.lines, scheme.line_hues, strict=True):
        stroke = np.zeros_like(explained)
        for body in bodies:
            if not np.isnan(body[[start, end]]).any():
                cv2.line(stroke, _cell(body[start]), _cell(body[end]), (1,), round(3 * radius) + 3)
        explained |= stroke & drawing.of_hue(hue)
    for body in bodies:
        for joint in np.flatnonzero(~np.isnan(body[:, 0])).tolist():
            reach = scheme.reaches.get(joint, 0) * _longest_line(body)
            cv2.circle(aside, _cell(body[joint]), round(max(reach, 2 * radius)), (1,), cv2.FILLED)
    for hue in CONTROL_NET.dot_hues:
        for outline in _pieces(drawing.of_hue(hue)):
            if np.ptp(outline, axis=0).max() > _LONG_STROKE * max(long.shape):
                cv2.fillPoly(long, [outline.astype(np.int32)], (1,))
    unexplained = drawing.coloured & (long > aside) & (explained == 0)
    return float(explained.sum() / max(explained.sum() + unexplained.sum(), 1))


def _cell(point: Array) -> tuple[int, int]:
    return round(point[0]), round(point[1])


def _with_loose_ears(body: Array, candidates: list[Array], radius: float) -> Array:
    """From behind there are no eyes, so no line leads to the ears' dots."""
    for ear in (Point.LEFT_EAR, Point.RIGHT_EAR):
        distances = np.linalg.norm(candidates[ear][:, :2] - body[Point.NECK], axis=1)
        worth = candidates[ear][:, 2] * (distances < 0.7 * _longest_line(body))
        if np.isnan(body[[Point.NOSE, ear], 0]).all() and worth.max() > 0.4 * _DOT_WORTH * radius:
            body[ear] = candidates[ear][worth.argmax(), :2]
    return body


def _pieces(mask: Array) -> list[Array]:
    """The (N, 2) outlines of the largest connected pieces."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    longest = sorted(outlines, key=len, reverse=True)[:_MOST_CANDIDATES]
    return [outline[:, 0].astype(np.float32) for outline in longest if len(outline) > 3]


def _stroke_ends(mask: Array) -> Array:
    """(N, 3) x, y and a worth of zero."""
    ends: list[Array] = [np.zeros((0, 2))]
    for outline in _pieces(mask):
        # Strokes of one hue may cross, so every sharp corner of the hull counts.
        hull = cv2.convexHull(outline)
        ends.append(cv2.approxPolyDP(hull, 0.04 * cv2.arcLength(hull, True), True)[:, 0])
    return np.pad(np.concatenate(ends), ((0, 0), (0, 1)))


def _dots(mask: Array, value: Array) -> Array:
    """(N, 3) x, y and worth of the round pieces. Most drawings make them brighter than lines."""
    dots = [(0.0, 0.0, -1.0)]
    for each in (mask, mask & (value > 0.8)):
        for outline in _pieces(each):
            (x, y), radius = cv2.minEnclosingCircle(outline)
            roundness = cv2.contourArea(outline) / (np.pi * radius**2)
            if roundness > 0.4:
                dots.append((x, y, _DOT_WORTH * radius * roundness))
    return np.array(dots)


def _line_scores(drawing: _Drawing, own: Array, starts: Array, ends: Array) -> Array:
    """(A, B) how well a line from each start to each end is drawn."""
    along = ((np.arange(_SAMPLES) + 0.5) / _SAMPLES)[:, None]
    spans = ends[None, :, :2] - starts[:, None, :2]
    x, y = np.moveaxis((starts[:, None, None, :2] + spans[:, :, None] * along).round(), -1, 0)
    at = y.astype(int).clip(0, own.shape[0] - 1), x.astype(int).clip(0, own.shape[1] - 1)
    gains = np.where(own[at], 1, np.where(drawing.drawn[at], _OVER_OTHER_HUE, _OVER_BACKGROUND))
    scores: Array = np.where(own[at].any(2), gains.mean(2) * np.linalg.norm(spans, axis=2), -np.inf)
    return scores


def _best_tree(
    drawing: _Drawing,
    lines: Sequence[tuple[int, int]],
    masks: Sequence[Array],
    candidates: Sequence[Array],
    radius: float,
) -> Array:
    """(J, 2) the best of each joint's (N, 3) candidates, or NaN. Parents' lines come first."""
    totals = [each[:, 2] - _LINE_COST * radius for each in candidates]
    choices = {}
    for line, (start, end) in reversed(list(enumerate(lines))):
        scores = (
            _line_scores(drawing, masks[line], candidates[start], candidates[end]) + totals[end]
        )
        choices[end] = np.where(scores.max(1) > 0, scores.argmax(1), -1)
        totals[start] += scores.max(1).clip(0)
    root = lines[0][0]
    picked = {root: int(totals[root].argmax())}
    for start, end in lines:
        if start in picked and choices[end][picked[start]] >= 0:
            picked[end] = choices[end][picked[start]]
    points = np.full((len(candidates), 2), np.nan)
    for joint, index in picked.items():
        points[joint] = candidates[joint][index, :2]
    return points


def _hand(drawing: _Drawing, body: Array, wrist_point: Point) -> Array:
    """(21, 2), all NaN unless nearly the whole hand is found at this wrist."""
    wrist, reach = body[wrist_point], HAND_REACH * _longest_line(body)
    corner = (wrist - reach).clip(0).astype(int)
    right, bottom = (wrist + reach).astype(int) + 1
    window = slice(corner[1], bottom), slice(corner[0], right)
    near = _Drawing(*(layer[window].copy() for layer in vars(drawing).values()))
    for line, (start, end) in enumerate(BODY_LINES):
        if not np.isnan(body[[start, end]]).any():
            own = near.of_hue(20.0 * line)
            near.coloured[own] = False
            _erase(own, body[start] - corner, body[end] - corner)
            near.coloured[own] = True
    masks = [near.of_hue(18.0 * line) for line in range(len(HAND_LINES))]
    ends = [_stroke_ends(mask) for mask in masks]
    knuckles = _dots(near.of_hue(240), near.value) * [1, 1, 0.3]
    candidates = [
        np.concatenate([knuckles, *(ends[i] for i, pair in enumerate(HAND_LINES) if joint in pair)])
        for joint in range(21)
    ]
    roots = np.concatenate([candidates[0], [[*(wrist - corner), 0]]])
    candidates[0] = roots[np.linalg.norm(roots[:, :2] + corner - wrist, axis=1) < 0.15 * reach]
    hand: Array = _best_tree(near, HAND_LINES, masks, candidates, 0) + corner
    return hand if (~np.isnan(hand[:, 0])).sum() >= _FEWEST_HAND_JOINTS else hand * np.nan


def _half_width(mask: Array) -> float:
    return float(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).max())


def _erase(mask: Array, start: Array, end: Array) -> None:
    """Takes a line that has been read out of its hue's mask."""
    cells = mask.view(np.uint8)
    cv2.line(cells, _cell(start), _cell(end), (0,), round(2 * _half_width(mask)) + 3)

"""Whom a user's mask points to. It may be a dab, a stroke, a box, a ring or an outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, distance_to, inside, look_up, polygon
from .keypoints import BODY_LINES, Keypoints, Point, pixels_per_metre
from .sighting import Sighting

SURVEY_CELLS = 120_000
# A mask means someone if this much of it lies on them, or of them in it. Less lets a brush count.
MOSTLY = 0.55
DAB = 0.2  # of a person's area: a larger mask without their head may outline someone in front
SLACK_M = 0.1  # the pose network's mask misses this much of a wide coat. More takes in scenery.
LIMB_M = 0.16  # the width of a person who is known only by their keypoints
TRUNK = [Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER, Point.LEFT_HIP, Point.RIGHT_HIP]


@dataclass(frozen=True, eq=False)
class Mark:
    """A mask, as bools on a grid around it."""

    grid: Grid
    marked: Tensor

    @classmethod
    def of(cls, mask: Tensor) -> Mark | None:
        """None if the mask is empty. The grid is its own, so a dab on a huge photo survives."""
        box = Box.of_mask(mask > 0.5)
        if box.empty:
            return None
        grid = Grid.within(box.grown(max(box.size) // 8 + 2) & Box.of_image(mask), SURVEY_CELLS)
        share = grid.take(mask)
        return cls(grid, share > min(0.5, float(share.max()) / 2))

    @cached_property
    def hull(self) -> Mark:
        """All that the mask goes around."""
        return Mark(self.grid, polygon(self.marked.nonzero().flip(1), self.grid.size))

    def holds(self, points_px: Tensor) -> Tensor:
        cells = self.grid.to_cells(points_px)
        return look_up(self.marked, cells) & inside(cells, self.grid.size)

    @cached_property
    def points_px(self) -> Tensor:
        """(N, 2) its marked cells."""
        return self.grid.to_px(self.marked.nonzero().flip(1) + 0.5)


@dataclass(frozen=True)
class Overlap:
    """How a mask lies on one person."""

    of_person: float  # the share of them that is in the mask
    of_mask: float  # the share of the mask that is on them
    near: float  # the share of the mask that is on them or within SLACK_M
    has_head: bool

    @classmethod
    def of(cls, mark: Mark, person: Keypoints, sighting: Sighting | None) -> Overlap:
        unit, shown = pixels_per_metre(person), person.points[person.found, :2]
        box = Box.around(shown).grown(round(0.5 * unit) + 1) & Box(0, 0, *person.size)
        if box.empty:
            return cls(0, 0, 0, False)
        grid = Grid.within(box, SURVEY_CELLS // 4)
        body = _stick_figure(person, grid) if sighting is None else sighting.mask(grid) > 0.5
        held = mark.holds(Mark(grid, body).points_px)
        near = distance_to(body) <= SLACK_M * unit * grid.scale
        on, beside = (
            Mark(grid, area).holds(mark.points_px).float().mean() for area in (body, near)
        )
        head = person.points[Point.NOSE]
        has_head = bool(head[2] <= 0 or mark.holds(head[:2]))
        return cls(float(held.sum() / max(len(held), 1)), float(on), float(beside), has_head)

    @property
    def means_them(self) -> bool:
        return max(self.of_person, self.of_mask) > MOSTLY

    @property
    def leaves_no_doubt(self) -> bool:
        return self.means_them and (self.has_head or self.of_person < DAB)

    @property
    def iou(self) -> float:
        both = self.of_person * self.of_mask
        return both / max(self.of_person + self.of_mask - both, 1e-9)


def best_match(overlaps: Sequence[Overlap]) -> int | None:
    """The index of the person whom the mask means. Of several that it holds, it is the largest."""
    meant = [index for index, overlap in enumerate(overlaps) if overlap.means_them]
    return max(meant, key=lambda i: (overlaps[i].iou, overlaps[i].of_mask), default=None)


def _stick_figure(person: Keypoints, grid: Grid) -> Tensor:
    cells = grid.to_cells(person.points[:, :2])
    figure = polygon(cells[TRUNK][person.found[TRUNK]], grid.size).byte()
    width = min(max(round(LIMB_M * pixels_per_metre(person) * grid.scale), 1), max(grid.size))
    for line in BODY_LINES:
        if person.found[list(line)].all():
            start, end = cells[list(line)].int().tolist()
            cv2.line(figure.numpy(), start, end, (1,), width)
    return figure.bool()

"""Questions to the segmenter and the parser about one person's part of a photo."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.box import Box
from ..core.pixels import Grid, centres, resize
from ..core.weights import Models
from .keypoints import Keypoints, pixels_per_metre
from .parser import (
    HAND_BONES,
    Features,
    bones_of,
    distance_to_bones,
    features_of,
    guides_of,
    load_head,
    peaks_of,
)
from .segmenter import MASK_STRIDE, SIDE_STEP, Segmenter, encode

# The segmenter's time grows with this, and so does the detail of its outlines.
SEGMENTER_CELLS = 280_000
REACH_M = 0.28  # how far beside the person a bag may hang


def _grid_around(box: Box, person: Keypoints) -> Grid:
    """The grid on which a person in `box` is outlined."""
    box = box.grown(round(REACH_M * pixels_per_metre(person))) & Box(0, 0, *person.size)
    return Grid(box, segmenter_size(*box.size))


def segmenter_size(width: float, height: float, cells: int = SEGMENTER_CELLS) -> tuple[int, int]:
    """The segmenter's input for a crop of this shape."""
    steps = math.sqrt(cells / (width * height)) / SIDE_STEP
    return max(round(width * steps), 2) * SIDE_STEP, max(round(height * steps), 2) * SIDE_STEP


@dataclass(frozen=True, eq=False)
class Parsed:
    """The parser's reading of one person. Maps are (K, h, w) logits."""

    items: Tensor
    limbs: Tensor
    stretches: Tensor
    joints: Tensor  # (4, 3) the pixels of its `JOINTS`, and how sure it is of each
    maleness: float


@dataclass(frozen=True, eq=False)
class Outliner:
    """Both networks on one grid of the photo. Points are in that grid's cells."""

    grid: Grid
    image: Tensor
    segmenter: Segmenter
    features: Features
    cells_per_m: float

    @classmethod
    def of(cls, photo: Tensor, box: Box, person: Keypoints, models: Models) -> Outliner:
        # The segmenter's grid is stretched to whole windows. Ours has square cells.
        stretched = _grid_around(box, person)
        grid = Grid.over(stretched.box, stretched.scale)
        seen = stretched.take(photo)
        segmenter = encode(seen, models)
        features = features_of(seen, segmenter, models)
        unit = pixels_per_metre(person) * grid.scale
        return cls(grid, grid.take(photo), segmenter, features, unit)

    def parse(self, person: Keypoints) -> Parsed:
        points = self.points(person) * pad(self._stretch, (0, 1), value=1)
        points *= (person.points != 0).any(1, keepdim=True)
        _, rows, columns, _ = self.segmenter.fine.shape
        size = (MASK_STRIDE * columns, MASK_STRIDE * rows)
        guides = guides_of(points, self.cells_per_m * float(self._stretch.mean()), size)
        reading = load_head()(self.features, guides[None])
        items, limbs, stretches = (
            torch.stack([resize(one.contiguous(), self.grid.size) for one in logits[0]])
            for logits in reading[:3]
        )
        joints = peaks_of(reading.joints[0], self.cells_per_m / MASK_STRIDE)
        joints[:, :2] = self.grid.to_px(joints[:, :2] * MASK_STRIDE / self._stretch)
        return Parsed(items, limbs, stretches, joints, float((reading.male / 2).tanh()))

    @cached_property
    def _stretch(self) -> Tensor:
        """(2,) pixels of the segmenter's input for each cell."""
        _, rows, columns, _ = self.segmenter.fine.shape
        return MASK_STRIDE * torch.tensor([columns, rows]) / torch.tensor(self.grid.size)

    def ask(self, clicks: Tensor, kinds: Sequence[int]) -> tuple[Tensor, Tensor]:
        """(4, h, w) logits of the four readings, and their expected IoUs."""
        logits, quality = self.segmenter.outlines(clicks * self._stretch, torch.tensor(kinds))
        return torch.stack([resize(one.contiguous(), self.grid.size) for one in logits]), quality

    def points(self, person: Keypoints) -> Tensor:
        return torch.cat([self.grid.to_cells(person.points[:, :2]), person.points[:, 2:]], 1)

    def near_hands(self, person: Keypoints, reach_m: float) -> Tensor:
        """Bool: the cells within this of the line from either wrist to its finger tips."""
        bones, known = bones_of(self.points(person), self.cells_per_m)
        apart = distance_to_bones(self.cells, bones[HAND_BONES])
        return (apart[known[HAND_BONES]] < reach_m * self.cells_per_m).any(0)

    def corners(self, points: Tensor, margin_m: float) -> Tensor:
        low, high = points.aminmax(dim=0)
        margin = margin_m * self.cells_per_m
        return torch.stack([low - margin, high + margin])

    @cached_property
    def cells(self) -> Tensor:
        """(h, w, 2) the centre of each cell."""
        return centres(self.grid.size)

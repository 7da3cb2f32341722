"""Tells apart people who touch: each pixel goes to the one whom the segmenter is surest of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, inside
from ..core.weights import Models
from .keypoints import Keypoints, Point, pixels_per_metre
from .proposals import Proposal
from .segmenter import BOX_END, BOX_START, OFF, ON, SIDE_STEP, Segmenter, encode
from .sighting import Sighting
from .veil import Veil

# The segmenter's time grows with these, and so does the detail of the borders between people.
CELLS_PER_M, MOST_CELLS = 170, 400_000
NEAR_M = 0.8  # between heads or chests. More separates outstretched arms too, and takes longer.
LEAST_LOGIT = -1.0  # a little under 0, so that no rim of a neighbour stays in view
SURE_LEG = 0.7  # a click on a guessed knee may land on the neighbour
# Boxes, as margins from left and top, then to right and bottom: of head and hips, and of landmarks.
_BODY_MARGINS_M = ((-0.33, -0.17), (0.33, 0.95))
_LANDMARK_MARGINS_M = ((-0.1, -0.14), (0.1, 0.04))
_LEGS = [Point.LEFT_KNEE, Point.RIGHT_KNEE, Point.LEFT_ANKLE, Point.RIGHT_ANKLE]


@dataclass(frozen=True, eq=False)
class Prompt:
    """What points the segmenter to one person."""

    clicks_px: Tensor  # (N, 2) from the head down
    corners_px: Tensor  # (2, 2)
    px_per_m: float

    @classmethod
    def of_proposal(cls, proposal: Proposal) -> Prompt:
        head, hips = proposal.head_px, torch.tensor(proposal.region.centre_px)
        corners = _box(torch.stack([head, hips]), _BODY_MARGINS_M, proposal.px_per_m)
        return cls(torch.stack([head, head.lerp(hips, 0.45)]), corners, proposal.px_per_m)

    @classmethod
    def of_keypoints(cls, person: Keypoints) -> Prompt:
        points, unit = person.points, pixels_per_metre(person)
        neck = points[[Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER], :2].mean(0)
        hips = points[[Point.LEFT_HIP, Point.RIGHT_HIP], :2].mean(0)
        legs = points[_LEGS][points[_LEGS, 2] > SURE_LEG, :2]
        trunk = neck.lerp(hips, torch.tensor([[0.25], [0.9]]))
        head = points[Point.NOSE, :2] if person.found[Point.NOSE] else neck
        corners = _box(points[person.found, :2], _LANDMARK_MARGINS_M, unit)
        return cls(torch.cat([head[None], trunk, legs]), corners, unit)

    @classmethod
    def of_sighting(cls, seen: Sighting) -> Prompt:
        prompt = cls.of_keypoints(seen.keypoints)
        body = prompt.clicks_px[1:]
        clicks = torch.cat([seen.head_px[None], body[seen.covers(body[None])[0] > 0.7]])
        return cls(clicks, prompt.corners_px, prompt.px_per_m)

    def is_near(self, other: Prompt) -> bool:
        apart = torch.cdist(self.clicks_px[:2], other.clicks_px[:2]).min()
        return bool(apart < NEAR_M * min(self.px_per_m, other.px_per_m))


@dataclass(frozen=True, eq=False)
class Crowd:
    """The part of a photo that holds some people, encoded once."""

    grid: Grid
    segmenter: Segmenter

    @classmethod
    def of(cls, image: Tensor, prompts: Sequence[Prompt], models: Models) -> Crowd:
        units = [prompt.px_per_m for prompt in prompts]
        box = Box.around(torch.cat([prompt.corners_px for prompt in prompts]))
        box = box.grown(round(0.2 * max(units))) & Box.of_image(image)
        scale = min(CELLS_PER_M / min(units), math.sqrt(MOST_CELLS / (box.width * box.height)))
        width, height = (max(round(side * scale / SIDE_STEP), 2) * SIDE_STEP for side in box.size)
        grid = Grid(box, (width, height))
        return cls(grid, encode(grid.take(image), models))

    def veils(self, prompts: Sequence[Prompt]) -> list[Veil]:
        """For each person, the veil that hides the others."""
        best, owner = torch.stack([self.logits(own, prompts) for own in prompts]).max(0)
        grid = Grid(self.grid.box, Box.of_image(best).size)
        return [
            Veil(grid, ((best > LEAST_LOGIT) & (owner != index)).float())
            for index in range(len(prompts))
        ]

    def logits(self, own: Prompt, prompts: Sequence[Prompt]) -> Tensor:
        size = self.grid.size
        theirs = [one.clicks_px[:3] for one in prompts if one is not own and one.is_near(own)]
        clicks = self.grid.to_cells(torch.cat([own.clicks_px, *theirs]))
        kinds = torch.where(torch.arange(len(clicks)) < len(own.clicks_px), ON, OFF)
        corners = self.grid.to_cells(own.corners_px).clamp_min(0).minimum(torch.tensor(size))
        shown = inside(clicks, size)
        readings, _ = self.segmenter.outlines(
            torch.cat([corners, clicks[shown]]),
            torch.cat([torch.tensor([BOX_START, BOX_END]), kinds[shown]]),
        )
        # Most readings hold only a face or a garment, and together they hold the person.
        return blur(readings.amax(0), 1.0)


def _box(points_px: Tensor, margins_m: Sequence[Sequence[float]], px_per_m: float) -> Tensor:
    return torch.stack(tuple(points_px.aminmax(dim=0))) + px_per_m * torch.tensor(margins_m)

"""The pictures that DreamBooth learns from: the person and their face (Okuyama et al., 3)."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, cut
from ..fitting.body import Body
from ..rendering.figure import figure_of
from .crops import crop_around, crop_image, resample
from .settings import TrainSettings
from .views import head_grid, person_box

VIEWS = (8, 4)  # of the body and of the face. Each costs a pass through the VAE's encoder.
ZOOM, SHIFT = (0.7, 1.1), 0.08  # of a crop's side: more teaches less of where things were
TINT = 0.08  # of a background, about its grey


@dataclass(frozen=True, eq=False)
class Lesson:
    """A crop, and the (H, W) pixels of it that count. None stands for all."""

    image: Tensor
    mask: Tensor | None = None


def lessons(body: Body, resolution: int, settings: TrainSettings) -> list[list[Lesson]]:
    """Crops of one size of the person, then of their face if it is in view."""
    bare, frame = figure_of(body), Box.of_image(body.photo)
    person = (
        person_box(bare) | Box.of_mask(body.matte > 0.5) if settings.augment else person_box(bare)
    )
    grids = [crop_around(person, frame, resolution)]
    grids += filter(None, [head_grid(bare, resolution)])
    if not settings.augment:
        return [[Lesson(crop_image(body.photo, grid))] for grid in grids]
    generator = torch.Generator().manual_seed(settings.seed)
    turns = -(-settings.steps // len(grids))
    return [
        [
            _alone(body, _jittered(grid, frame, generator) if view else grid, generator)
            for view in range(min(count, turns))
        ]
        for grid, count in zip(grids, VIEWS, strict=False)
    ]


def _jittered(grid: Grid, frame: Box, generator: torch.Generator) -> Grid:
    """It leaves the frame no further than the grid does, since a person ends there."""
    room, draws = frame | grid.box, torch.rand(3, generator=generator)
    size, most = (torch.tensor(box.size) for box in (grid.box, room))
    zoom = min(ZOOM[0] + (ZOOM[1] - ZOOM[0]) * float(draws[0]), float((most / size).min()))
    new = (zoom * size).floor().clamp_min(1)
    play = (size - new).abs() / 2 + SHIFT * size
    corner = grid.box.corners.mean(0) - new / 2 + play * (2 * draws[1:] - 1)
    corner = corner.clamp(room.corners[0], room.corners[1] - new)
    return Grid(Box(*corner.long().tolist(), *new.long().tolist()), grid.size)


def _alone(body: Body, grid: Grid, generator: torch.Generator) -> Lesson:
    """The person before a soft backdrop of their own, so that no scene is learnt with them."""
    greys, tints = (torch.rand(3, 3, channels, generator=generator) for channels in (1, 3))
    light = 0.2 + 0.6 * torch.rand(1, generator=generator)
    backdrop = resample(light + 0.3 * (greys - 0.5) + TINT * (2 * tints - 1), grid.size)
    matte = resample(cut(body.matte, grid.box, 0.0)[..., None], grid.size).clamp(0, 1)
    image = torch.lerp(backdrop.clamp(0, 1), crop_image(body.photo, grid), matte)
    return Lesson(image, matte[..., 0])

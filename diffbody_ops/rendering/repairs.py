"""What a diffusion model should repaint in a render, and with how much noise."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import torch
from torch import Tensor

from ..body.measure import measure
from ..body.skeleton import Joint
from ..core.box import Box
from ..core.pixels import Grid, blur, centres, grow, polygon, ramp, resize, spread
from ..perception.keypoints import FACE, LEFT_HAND, RIGHT_HAND
from ..texture.avatar import Avatar
from .render import Render

# Shares of a model's timesteps. More noise can make more, and keeps less.
SEAM, FLESH, CONTINUED, BACKGROUND, GUESSED = 0.15, 0.2, 0.3, 0.5, 0.7
RIM = 0.02  # the opacity at which the person ends
CELLS_PER_M = 250  # of the maps
LARGE_CHANGE = (0.12, 0.3)  # of the BMI: from where flesh would fold or hollow, and fully
BELLY_M, NECK_M, HAND_M = (0.16, 0.13), 0.05, 0.02  # half sizes, and the reach beyond the bones
# Print is what stands out by this from the median of a square of this side.
PRINT_CONTRAST, PRINT_M, PRINT_MARGIN_M = 0.16, 0.08, 0.012
_JAW, _FEATURES = slice(3, 14), slice(17, 68)


@dataclass(frozen=True, eq=False)
class Repairs:
    """Maps of the canvas's size. The two masks share no pixel."""

    body_mask: Tensor
    background_mask: Tensor
    strength: Tensor


def outline_of(render: Render) -> Tensor:
    """The bool pixels that belong to the edited person."""
    return render.person_mask > RIM


def px_per_m(avatar: Avatar) -> float:
    return avatar.camera.focal_px / float(avatar.pose.position[2])


def repairs(avatar: Avatar, render: Render) -> Repairs:
    outline = outline_of(render)
    body, background = render.refine_mask * outline, render.refine_mask * ~outline
    strength = GUESSED * background  # new canvas holds only a reflection
    frame = Box.of_image(avatar.body.photo).relative_to(avatar.canvas).slices
    strength[frame] = BACKGROUND * background[frame]
    box = Box.of_mask(outline)
    if avatar.texture.projection == "paper" or box.empty:
        return Repairs(body, background, strength.add_(body, alpha=CONTINUED))
    grid = Grid.over(box, min(CELLS_PER_M / px_per_m(avatar), 1.0))
    level, seams, flesh = (resize(one, box.size) for one in _needs(avatar, render, grid))
    marked = body[box.slices]
    on_body = torch.maximum(marked * seams, flesh * ramp(render.person_mask[box.slices], 0.5, 1))
    strength[box.slices] += torch.maximum(level * marked * seams, FLESH * flesh) * (on_body > 0)
    body[box.slices] = on_body
    return Repairs(body, background, strength)


def _needs(avatar: Avatar, render: Render, grid: Grid) -> tuple[Tensor, Tensor, Tensor]:
    """On the grid: the noise of marked pixels, which of them are no print, and changed flesh."""
    unit, model = px_per_m(avatar) * grid.scale, avatar.body.model
    marks = grid.to_cells(avatar.camera.project(model.posed_landmarks(avatar.shape, avatar.pose)))
    joints = grid.to_cells(avatar.camera.project(model.bones(avatar.shape, avatar.pose).positions))

    def around(points: Tensor, reach_m: float) -> Tensor:
        return grow(polygon(points, grid.size), reach_m * unit)

    hands = around(marks[LEFT_HAND], HAND_M) | around(marks[RIGHT_HAND], HAND_M)
    face = around(marks[FACE][_FEATURES], 0.01)
    filled = guessed = torch.zeros(grid.size[::-1])
    if (unseen := render.unseen) is not None:
        theirs = Grid(unseen.grid.box.relative_to(avatar.canvas), unseen.grid.size)
        filled, guessed = (grid.take_from(theirs, m, 0) for m in (unseen.filled, unseen.guessed))
    # No cloth can be continued into fingers or an eye. A rim of a cell or two is only a seam.
    guessed = _without_rims(torch.maximum(guessed, filled * (hands | face)), unit)
    level = torch.maximum(SEAM + (CONTINUED - SEAM) * ramp(filled, 0.1, 0.6), GUESSED * guessed)

    plain = 1 - _print(grid.take(render.image), grid.take(render.person_mask), unit)
    sides = torch.tensor([[-NECK_M, 0], [NECK_M, 0]]) * unit
    neck = around(torch.cat([marks[FACE][_JAW], joints[Joint.NECK] + sides]), 0.01) & ~face
    apart = (centres(grid.size) - joints[Joint.SPINE1]) / (torch.tensor(BELLY_M) * unit)
    flesh = torch.maximum(
        blur(neck.float(), 0.004 * unit), ramp(apart.norm(dim=-1), 1, 0.7) * plain
    )
    before, after = (measure(model, shape).bmi for shape in (avatar.body.shape, avatar.shape))
    flesh *= ramp(torch.tensor(abs(after / before - 1)), *LARGE_CHANGE) * ~(hands | face)
    return level, torch.maximum(plain, ramp(filled, 0.3, 0.6)), ramp(flesh, 0.05, 1)


def _without_rims(share: Tensor, unit: float) -> Tensor:
    """The patches that are over a centimetre wide, with their seams."""
    core = grow(share > 0.5, -0.005 * unit)
    return ramp(blur(grow(core, 0.012 * unit).float(), 0.003 * unit), 0.1, 0.9)


def _print(image: Tensor, person: Tensor, unit: float) -> Tensor:
    """From 0 to 1: writing, patterns, buttons and fingers. A border of two garments is none."""
    within = grow(person > 0.9, -1.5)
    colour = spread(image, within.float())
    side = max(round(PRINT_M * unit) | 1, 3)
    usual = torch.from_numpy(cv2.medianBlur((colour * 255).round().byte().numpy(), side)) / 255
    strokes = ((colour - usual).abs().amax(-1) > PRINT_CONTRAST) & within
    return ramp(blur(grow(strokes, PRINT_MARGIN_M * unit).float(), 0.003 * unit), 0.1, 0.7)

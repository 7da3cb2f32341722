"""Keeps a contact closed: where a person draws back from a neighbour, the neighbour's rim follows.

No outline between two people is exact, and any gap would show its errors. A stretch shows none.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import Grid, blur, centres, distance_to, look_up, ramp, resize, sample
from ..perception.keypoints import Point, pixels_per_metre
from ..perception.observe import Observation
from ..perception.snapping import extended
from ..scene.protection import unprotected
from ..scene.reshape import shape_field
from ..texture.avatar import Avatar
from .drawing import STILL_PX, WISPS_M

CELLS_PER_M = 150
RIM_M = 0.12  # how much of the neighbour stretches. More stretches less, and moves more of them.
TOUCHING_M = (
    0.09,
    0.06,
)  # from an outline to a neighbour's, between which there may be loose cloth
FURTHEST_M = (0.07, 0.045)  # a longer step would show as a stretch, so there the two part
BACK_M = (
    0.0,
    0.002,
)  # the step away from the neighbour at which the rim starts to follow, and does
ALIKE = 1.8  # someone who looks this much larger or smaller stands too far off to touch
CLOTHES_M = 0.3  # how far a neighbour may reach beyond their joints
FACE_M = (0.1, 0.16)  # around a neighbour's nose, nothing moves
SMOOTH_M, MASS_M = 0.015, 0.05  # blurs: of the pull along the outline, and of the two people


@dataclass(frozen=True, eq=False)
class Pull:
    """(h, w, 2) flows lead from each pixel of a box of the canvas to its source."""

    box: Box
    flow_px: Tensor  # in the picture behind the person
    own_px: Tensor  # in the photo
    closed: Tensor  # (h, w) 1 where the neighbour follows all the way

    def change(self, behind: Tensor, edge: Tensor | None = None) -> Tensor:
        """What it adds to the box of a picture of the canvas without the person.

        `edge` is what the photo has more than its plate. With it, the contact is the photo's own.
        """
        places = centres(self.box.size).add_(self.box.corners[0])
        change = sample(behind, places + self.flow_px, sharp=True).sub_(behind[self.box.slices])
        if edge is not None:
            change.addcmul_(sample(edge, places + self.own_px, sharp=True), self.closed[..., None])
        return change.mul_((self.flow_px != 0).any(-1, keepdim=True))


def pull_of(avatar: Avatar, behind: Sequence[Avatar] = ()) -> Pull | None:
    """None if the person draws back from nobody. `behind` are those who are edited too."""
    body, cutout = avatar.body, avatar.texture.cutout
    outline, px_per_m = body.observation.outline, cutout.cells_per_m / cutout.grid.scale
    if not (_one_sheet(avatar) and outline.others.any()):
        return None
    box = cutout.grid.box.grown(round(RIM_M * px_per_m)) & Box.of_image(body.photo)
    grid = Grid.over(box, min(CELLS_PER_M / px_per_m, 1))
    unit, cells, person = px_per_m * grid.scale, centres(grid.size), grid.take(body.matte) > 0.5
    places = grid.to_px(cells)
    others = grid.take_from(outline.grid, outline.others.float(), 0) > 0.5
    others &= _beside(body.observation, grid)
    own_px = _step_px(avatar, places)
    step_px = own_px.clone()
    for other in filter(_one_sheet, behind):
        theirs = ramp(distance_to(grid.take(other.body.matte) > 0.5) / unit, *TOUCHING_M)
        step_px -= _step_px(other, places) * theirs[..., None]
    # Near the neighbour, not the ragged outline says which way is away, but the two masses.
    mass = blur(person.float() - others.float(), MASS_M * unit)
    away = normalize(torch.stack(torch.gradient(mass)[::-1], -1), dim=-1)
    share = ramp(distance_to(others) / unit, *TOUCHING_M)
    share *= ramp((step_px * away).sum(-1) / px_per_m, *BACK_M)
    share *= ramp(step_px.norm(dim=-1) / px_per_m, *FURTHEST_M)
    rim = person & (distance_to(~person) < 1.5)
    nearest = torch.stack([extended(one.contiguous(), rim) for one in cells.unbind(-1)], -1)
    share, step_px, own_px = (
        blur(look_up(one, nearest), SMOOTH_M * unit) for one in (share, step_px, own_px)
    )
    fade = ramp(distance_to(person) / unit, RIM_M, SMOOTH_M) * unprotected(avatar.texture, places)
    for index, seen in enumerate(body.observation.people):
        if index != body.observation.index and seen.found[Point.NOSE]:
            fade *= ramp((places - seen.points[Point.NOSE, :2]).norm(dim=-1) / px_per_m, *FACE_M)
    share = ramp(share, 0.05, 0.7) * fade
    flow_px = -step_px * share[..., None]
    flow_px *= flow_px.norm(dim=-1, keepdim=True) > STILL_PX
    if not flow_px.any():
        return None
    # A person who has hardly moved still has the photo's own edge.
    closed = ramp(share, 0.8, 1) * ramp(own_px.norm(dim=-1) / px_per_m, *WISPS_M)
    maps = (resize(one, box.size) for one in (flow_px, -own_px, closed))
    return Pull(box.relative_to(avatar.canvas), *maps)


def _beside(seen: Observation, grid: Grid) -> Tensor:
    """Bool: around those who are about as far from the lens. A passer-by is background."""
    near, own = torch.zeros(grid.size[::-1], dtype=torch.bool), pixels_per_metre(seen.keypoints)
    for index, other in enumerate(seen.people):
        if index != seen.index and 1 / ALIKE < pixels_per_metre(other) / own < ALIKE:
            joints = grid.to_cells(other.points[other.found, :2])
            box = Box.around(joints).grown(round(CLOTHES_M * own * grid.scale))
            near[(box & Box.of_image(near)).slices] = True
    return near


def _one_sheet(avatar: Avatar) -> bool:
    """Whether the person has moved, and only by the warp."""
    moved = avatar.stance is not avatar.body.pose
    return moved and avatar.pose is avatar.stance and avatar.texture.projection != "paper"


def _step_px(avatar: Avatar, places_px: Tensor) -> Tensor:
    grid = avatar.texture.cutout.grid
    return shape_field(avatar, grid.to_cells(places_px)) / grid.scales

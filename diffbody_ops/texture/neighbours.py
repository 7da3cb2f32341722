"""People who touch. Each carries on behind the other, so that no tear opens when they part."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.pixels import (
    blur,
    centres,
    distance_to,
    grow,
    joined_to,
    look_up,
    ramp,
    resize,
    sample,
    spread,
)
from ..fitting.body import Body
from ..perception.outline import Outline
from ..perception.snapping import extended
from .avatar import Avatar

# How far a neighbour runs on behind the person. More serves a larger loss of weight, and leaves a
# larger lump where an arm is taken away.
REACH_M = 0.07
GAP_M = 0.025  # half the width of a gap between two outlines that is only their error
RIM_CELLS = 2.0  # beside the matte, these have some of the person's colour
# From the first distance to a neighbour to the second, the mirror takes over from the plate's fill.
# Loose coats reach further than their outlines, and a backdrop is better filled.
NEAR_M = (0.16, 0.1)
SMOOTH_M = 0.008  # smaller wiggles of the outline do not bend the mirror


def with_neighbours_behind(avatar: Avatar) -> Avatar:
    """The avatar, with a plate that mirrors what lies beside them wherever a neighbour is near.

    A mirror image meets its source without a seam, even where the border runs through one coat.
    """
    texture, outline = avatar.texture, avatar.body.observation.outline
    plate, cutout = texture.plate, texture.cutout
    grid, unit = cutout.grid, cutout.cells_per_m
    apart_m = grid.take_from(outline.grid, distance_to(outline.others)) / outline.cells_per_m
    person, open_ = grow(cutout.alpha > 0.1, RIM_CELLS), cutout.alpha < 0.7
    person &= ~open_ | joined_to(open_, ~person)  # a pinhole in the matte keeps its own colour
    if person.all() or not (person & (apart_m < NEAR_M[0])).any():
        return avatar
    cells = centres(grid.size)
    edges = torch.stack([extended(one.contiguous(), ~person) for one in cells.unbind(-1)], -1)
    steps = blur(edges - cells, SMOOTH_M * unit)
    steps = normalize(steps, dim=-1) * (2 * distance_to(~person))[..., None]
    share = look_up(ramp(apart_m, *NEAR_M), edges)
    share = blur(share, SMOOTH_M * unit) * ramp(distance_to(~person) / unit, 1.3 * REACH_M, REACH_M)
    # A step that lands on the person again, as in a narrow gap, takes the gap's tone.
    tone = spread(grid.take(avatar.body.photo), (~person).float())
    astray = blur(look_up(person, cells + steps).float(), 1.0) * person
    box, filled = grid.box, plate.filled.clone()
    places = centres(box.size) + box.corners[0] + resize(steps / grid.scales, box.size)
    tone, astray, share = (resize(one, box.size) for one in (tone, astray, share))
    mirrored = sample(avatar.body.photo, places).lerp_(tone, astray[..., None])
    filled[box.relative_to(plate.grid.box).slices].lerp_(mirrored, share[..., None])
    return replace(avatar, texture=replace(texture, plate=replace(plate, filled=filled)))


def uncovered(body: Body, front: Avatar) -> Body:
    """Someone who stands behind `front`, as the photo would show them with that person gone."""
    ours, theirs = body.observation.outline, front.body.observation.outline
    photo, plate = front.body.photo.clone(), front.texture.plate
    photo[plate.grid.box.slices] = plate.image
    gone, hidden, rest = (
        ours.grid.take_from(theirs.grid, mask.float(), 0) > 0.5
        for mask in (theirs.items > 0, _hidden_neighbours(theirs), theirs.others)
    )
    seen = (ours.items > 0) & ~gone
    if not seen.any():  # the two outlines are of one figure
        return replace(body, photo=photo)
    own = seen | (hidden & extended(seen.byte(), seen | (rest & ~gone)).bool())
    gone = grow(gone, GAP_M * ours.cells_per_m) | own
    outline = replace(
        ours,
        items=extended(ours.items, seen) * own,
        limbs=extended(ours.limbs, seen),
        others=(ours.others & ~gone) | (hidden & ~own),
        in_front=ours.in_front & ~gone,
    )
    return replace(body, photo=photo, observation=replace(body.observation, outline=outline))


def _hidden_neighbours(outline: Outline) -> Tensor:
    """Bool: where a neighbour is taken to be behind the person, or in the crack between them."""
    person, others, unit = outline.items > 0, outline.others, outline.cells_per_m
    if not (grow(person, 2 * GAP_M * unit) & others).any():
        return torch.zeros_like(person)
    either = grow(grow(person | others, GAP_M * unit), -GAP_M * unit)
    between = either & ~person & grow(others, 2 * GAP_M * unit)
    theirs = spread((others | between).float()[..., None], (~grow(person, RIM_CELLS)).float())
    return (theirs[..., 0] > 0.5) & grow(others | between, REACH_M * unit) & ~others

"""The background without the person, and the shadow at their feet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import torch
from torch import Tensor

from ..body.skeleton import ARM_JOINTS, KNUCKLES, Joint
from ..core.box import Box
from ..core.pixels import (
    Grid,
    centres,
    cut,
    distance_to,
    grow,
    guided,
    joined_to,
    local_mean,
    pieces,
    ramp,
    resize,
    spread,
)
from ..fitting.body import Body
from ..fitting.surface import ARMS
from ..perception.items import Item, among
from ..perception.parser import distance_to_bones
from ..perception.straps import thick
from .fill import fill

FILL_CELLS = 170_000
CONTEXT_M = 0.3  # how much of the scene around the person the fill draws on
# The ring around the matte that is filled too: it holds stray hairs, glow and sharpening halos.
RING_M, HAIR_RING_M, FEATHER_M = 0.008, 0.014, 0.012
WISPS_M = 0.03  # more around hair, where the scene is plain enough to tell wisps from it
HAND_RING_M = 0.03  # the outline is least sure of fingers, handles and tassels
BUSY = (0.012, 0.04)  # the contrast of a plain scene, and of a busy one
LOOSE_CONTRAST, LOOSE_M, LOOSE_M2 = 0.22, 0.35, 0.01  # of a strap: its least, longest and largest
SLIT_M = 0.025
AURA_M = 0.02  # this near, the background is tinged by the person, and is not copied
SHADOW_M = (0.42, 0.14)  # half the width and the height of the ground that a foot may shade
FEET = ([Joint.LEFT_ANKLE, Joint.LEFT_FOOT], [Joint.RIGHT_ANKLE, Joint.RIGHT_FOOT])


@dataclass(frozen=True, eq=False)
class Plate:
    """What lies in `grid.box` of the photo once the person is gone."""

    grid: Grid
    photo: Tensor
    filled: Tensor  # at the photo's resolution too
    hole: Tensor  # on the grid: where it differs from the photo
    wide_hole: Tensor  # with room for whatever the outline missed of hands and bags
    calm: Tensor  # on the grid: 1 where the scene is so plain that the fill is as good as it
    invented: bool  # false if the user gave it
    shadows: Tensor  # (2, h, w, 3) on the grid: the share of the light that each foot takes away

    @cached_property
    def image(self) -> Tensor:
        return torch.lerp(self.photo, self.filled, resize(self.hole, self.grid.box.size)[..., None])

    def swept(self) -> Plate:
        """For hands that leave their places."""
        return replace(self, hole=self.wide_hole)


def clean_plate(body: Body, matte: Tensor, given: Tensor | None) -> Plate:
    """Removes what the (H, W) matte holds. `given` is the user's clean background."""
    outline, frame = body.observation.outline, Box.of_image(body.photo)
    px_per_m = outline.cells_per_m / outline.grid.scale
    grid = Grid.within(Box.of_mask(matte).grown(round(CONTEXT_M * px_per_m)) & frame, FILL_CELLS)
    unit, photo = px_per_m * grid.scale, grid.take(body.photo)
    person = grid.take(matte) > 0.02
    hair = grid.take_from(outline.grid, outline.hair.float(), 0) > 0.5
    calm = _calm(photo, ~grow(person, AURA_M * unit), unit)
    hole = distance_to(person) <= (RING_M * unit * calm).clamp_min(1.5)
    hole |= distance_to(hair) <= unit * (0.5 * HAIR_RING_M + WISPS_M * calm)
    joints = grid.to_cells(body.camera.project(body.bones.positions))[:, None]
    wrists, knuckles = joints[[arm[2] for arm in ARM_JOINTS]], joints[list(KNUCKLES)]
    hands = wrists.lerp(knuckles, torch.tensor([[0.5], [2.0]]))
    near = distance_to_bones(centres(grid.size), hands).amin(0) < 0.07 * unit
    skin, carried = (
        grid.take_from(outline.grid, (outline.items == item).float(), 0) > 0.5
        for item in (Item.SKIN, Item.CARRIED)
    )
    wide = hole | grow((skin & near) | (carried & ~thick(carried, unit)), HAND_RING_M * unit)
    wide |= grow(carried, HAIR_RING_M * unit)
    wide |= grow(_loose_ends(photo, person, carried, unit), RING_M * unit)
    # A slit beside an arm is in its shade, and so is a plain wall just behind it.
    arms = (
        grid.take_from(outline.grid, (among(outline.limbs, ARMS) & outline.person).float(), 0) > 0.5
    )
    wide |= grow(grow(person, SLIT_M * unit), -SLIT_M * unit) & grow(arms, 2 * SLIT_M * unit)
    wide |= distance_to(arms) < SLIT_M * unit * calm
    others = grid.take_from(outline.grid, outline.others.float(), 0) > 0.5
    feather = (FEATHER_M * unit * calm).clamp_min(2)
    soft, swept = (ramp(distance_to(one) / feather, 1, 0) for one in (hole, wide))
    hole = swept > 0
    ground = ~hole & ~grow(others, 2)
    shadows = _shadows(body, grid, photo, ground, unit)
    # Neither a clean background nor our fill has the shadow. It is put back, for the feet to keep.
    light = (1 - shadows).prod(0)
    if given is None:
        behind = fill(photo / light, hole, ground, ground & ~grow(hole, AURA_M * unit))
        filled = (behind.image * light).clamp_(0, 1)
        clean = replace(behind, image=filled).enlarged(cut(body.photo, grid.box))
    else:
        clean = cut(given, grid.box) * resize(light, grid.box.size)
    return Plate(grid, cut(body.photo, grid.box), clean, soft, swept, calm, given is None, shadows)


def _loose_ends(photo: Tensor, person: Tensor, carried: Tensor, unit: float) -> Tensor:
    """Bool: straps and tassels that hang from a bag over a plain ground, and that nothing found."""
    ends = torch.zeros_like(person)
    if not carried.any():
        return ends
    ground = (spread(photo, (~grow(person, 2)).float()) * 255).clamp(0, 255).byte().numpy()
    usual = torch.from_numpy(cv2.medianBlur(ground, 2 * round(0.04 * unit) + 1)) / 255
    strokes = ((photo - usual).norm(dim=-1) > LOOSE_CONTRAST) & ~grow(person, 1.5)
    near = grow(carried, LOOSE_M * unit)
    for stroke in pieces(joined_to(strokes, grow(carried, 0.03 * unit)), 3):
        if not (stroke & ~near).any() and stroke.sum() < LOOSE_M2 * unit**2:
            ends |= stroke
    return ends


def _calm(photo: Tensor, ground: Tensor, unit: float) -> Tensor:
    """On a busy scene a scrap is hardly seen and a fill is, and on a plain one the other way."""
    if not ground.any():
        return torch.zeros(ground.shape)
    detail = (photo - local_mean(photo, ground.float(), 0.02 * unit)).norm(dim=-1, keepdim=True)
    usual = spread(local_mean(detail, ground.float(), 0.02 * unit), ground.float())
    return ramp(usual[..., 0], *BUSY[::-1])


def foot_places(positions: Tensor) -> Tensor:
    """(2, 3) the middle of each sole, from (J, 3) joints in the camera frame."""
    return positions[torch.tensor(FEET)].mean(1) + torch.tensor([0, 0.03, 0])


def _shadows(body: Body, grid: Grid, photo: Tensor, ground: Tensor, unit: float) -> Tensor:
    """How much darker the ground is around each foot than on both sides of it, in the same rows."""
    feet = grid.to_cells(body.camera.project(foot_places(body.bones.positions)))
    places = centres(grid.size)
    apart = ((places - feet[:, None, None]) / (unit * torch.tensor(SHADOW_M))).norm(dim=-1)
    zone = ramp(apart.amin(0), 1.0, 0.5)
    if not zone.any():
        return torch.zeros(*apart.shape, 3)
    light = photo + 0.03
    aside = (places[..., 0] - feet[:, :1, None]).abs().amin(0) / (unit * SHADOW_M[0])
    beside = ground & (aside > 0.7) & (aside < 1.2)
    on_left = places[..., 0] < feet[:, 0].mean()
    rows = Box.of_mask(zone).slices[0]
    sides = [
        light[rows].masked_fill(~(beside & side)[rows, :, None], torch.nan)
        for side in (on_left, ~on_left)
    ]
    lit = torch.fmin(*(side.nanmedian(1, keepdim=True).values for side in sides))
    known = ground[rows] & lit[..., 0].isfinite()
    lost = spread((1 - light[rows] / lit).nan_to_num(), known.float()).contiguous()
    # The ground's own grain is smoothed away, and the edge of a hard shadow is kept.
    mean = lost.mean(-1)
    grain = float(mean[beside[rows]].abs().nanmedian().nan_to_num())
    radius, flatness = max(round(0.02 * unit), 1), 3 * (6 * grain + 0.005) ** 2
    lost = torch.stack([guided(lost, channel, radius, flatness) for channel in lost.unbind(-1)], -1)
    lost = (
        lost.clamp(0, 0.7)
        * (ramp(lost.mean(-1), 0.003 + grain, 0.02 + 2 * grain) * zone[rows])[..., None]
    )
    shadows = torch.zeros(*apart.shape, 3)
    shadows[:, rows] = 1 - (1 - lost) ** (-4 * apart[:, rows, :, None]).softmax(0)
    return shadows

"""The picture of the trunk, with the head and the legs, completed behind arms, hair and bags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import (
    blur,
    centres,
    distance_to,
    grow,
    joined_to,
    local_mean,
    pieces,
    polygon,
    ramp,
)
from ..perception.items import GARMENTS, Item, among, trait
from ..perception.snapping import borders, extended
from ..perception.straps import thick
from .complete import completed, usual_pixels
from .curves import bridged, smoothed
from .flanks import RIM_M, Flanks, Shown, flanks_of, legs_apart
from .hems import straightened
from .layer import Chart, seen_shares, smooth_outline
from .shoulder import Shoulder

ODD_RIM_M = 0.018  # this near to an arm, an odd colour is a gap, a deep shadow or the arm's
BAG_REACH_M = 0.05
CHINK_M = 0.02
SLIT_M, SLIT_CONTRAST = 0.016, 0.09
SLIVER_M = 0.008  # half the width of what is a rim of an arm, and no part of the trunk
SHADOW_M = 0.035  # how far beside what lay on it the trunk is lightened
MARKS_M, DEEP_SHADE = 0.03, 0.8  # what is this near and this dark cannot be lightened
MOST_LIGHTENING = 1.8


@dataclass(frozen=True, eq=False)
class TrunkView:
    """Bool maps on a chart whose rows run across the trunk."""

    chart: Chart
    items: Tensor
    own: Tensor  # all that no other layer draws
    unsure: Tensor  # the part of that which may belong to a hand
    forearms: Tensor  # with the hands
    hands: Tensor  # with what they hold
    hair: Tensor
    hidden: Tensor  # where someone else stands in front
    beneath: Tensor  # arms that pass behind the trunk
    bare: Tensor  # the fitted body's outline, without its arms
    neck_row: float
    legs: Tensor  # (3, 2) midway between the hips, the knees and the ankles
    unit: float


def trunk_pictures(
    view: TrunkView, shoulders: Sequence[Shoulder]
) -> tuple[Tensor, Tensor, Tensor, Flanks]:
    """`Layer.whole`, `Layer.seen`, the completed items, and the outline."""
    chart, unit, own = view.chart, view.unit, view.own
    person, rows = chart.alpha > 0.5, torch.arange(len(own))[:, None]
    cover = (person & (~own | view.unsure)) | view.hidden
    head = rows < view.neck_row
    cover |= _slits(chart.colour, person & ~cover, cover & ~view.hair & ~head, person, unit)
    bags = own & person & (view.items == Item.CARRIED)
    bags = joined_to(bags, grow(bags, -0.012 * unit))
    cloth = person & ~cover & ~bags
    cloth &= grow(grow(cloth, -SLIVER_M * unit), SLIVER_M * unit + 1) | ~grow(cover, 0.025 * unit)
    cloth = joined_to(cloth, grow(cloth, -0.015 * unit) & grow(view.bare, 0.03 * unit))
    joints = torch.stack([_region(one, chart) for one in shoulders]).amax(0)
    shared = (joints > 0) & person & ~view.hair & ~view.forearms & (view.items != Item.CARRIED)

    armpit_row = Box.of_mask(joints > 0).bottom - 0.05 * unit
    filled = torch.maximum(chart.alpha, view.hidden.float())
    over = (person & ~cloth) | view.hidden
    shown = Shown(cloth, over, view.beneath, view.bare, view.items, unit)
    flanks = flanks_of(shown, armpit_row)
    skull = smooth_outline(grow(cloth, 2) | (view.bare & over), 1.0)
    opacity = torch.where(head, skull, flanks.opacity * _leg_gap(view, shown))
    # Between fingers the matte takes cloth for background.
    chinks = (chart.alpha < 0.95) & grow(cover & ~view.hair, CHINK_M * unit) & ~head
    chinks &= grow(opacity > 0.5, -0.008 * unit) & view.bare
    chinks |= (chart.alpha < 0.95) & flanks.guessed & chart.in_frame
    filled, cover = filled.masked_fill(chinks, 1), cover | chinks
    opacity = opacity * filled
    opacity = torch.maximum(
        opacity, chart.alpha * ramp(joints, -0.7, 0.7) * ~grow(view.hair & ~view.bare, 1)
    )
    whole_bags = _whole_bags(bags, cover, cloth, unit)
    if whole_bags.any():
        opacity = torch.maximum(opacity, filled * smooth_outline(grow(whole_bags, 1), 0.002 * unit))

    apart = distance_to(cover & ~shared & ~view.hair)
    rim = (
        RIM_M
        * unit
        * (
            1
            + (view.items != Item.SKIN)
            * grow(cover & (view.items == Item.SKIN), 0.012 * unit)
            * grow(opacity > 0.5, -0.02 * unit)
        )
    )
    known = (cloth | bags) & (apart > rim + 1) & ~grow(view.hair & ~head, 0.004 * unit)
    for item in view.items[known & (apart < ODD_RIM_M * unit)].unique().tolist():
        own_item = known & (view.items == item)
        box = (Box.of_mask(own_item & (apart < 2 * ODD_RIM_M * unit))).slices
        odd = own_item[box] & ~usual_pixels(chart.colour[box], own_item[box], unit)
        known[box] &= ~odd | joined_to(odd, apart[box] > ODD_RIM_M * unit) | (item not in GARMENTS)
    known &= ~_marks_of_hands(view, known, apart)
    sources = known & (chart.alpha > 0.9) & (joints < 0)
    items = _items_behind(
        view,
        sources | (shared & (rows < armpit_row - 0.06 * unit)),
        opacity > 0.01,
        head,
        whole_bags,
    )
    kept = (shared & ~grow(view.hair, 0.004 * unit)) | (
        head & person & (own | view.hair) & (apart > 2)
    )
    items = torch.where(kept & head, view.items, items)
    bared = cover & ~shared & ~view.hair & (opacity > 0.5)  # the shade along an edge may stay
    light = _unshadowing(chart.colour, sources, items, distance_to(bared) / unit, unit)
    colour = (chart.colour * light[..., None]).clamp_(max=1)
    wanted = (opacity > 0.01) & grow(cover | (person & ~cloth & ~bags), MARKS_M * unit + 3) & ~kept
    alike = sources | (kept & (view.items == items) & (chart.alpha > 0.9))
    made = completed(colour, alike, items, wanted, unit)
    real = torch.maximum(ramp(distance_to(wanted & ~alike), 0, 2.5), kept.float())
    colour = torch.lerp(made, colour, real[..., None])
    seen = seen_shares(
        chart,
        (own | shared | (view.hair & head & view.bare)) & (chart.alpha > 0),
        real,
        opacity,
        light,
    )
    return torch.cat([colour, opacity[..., None]], -1), seen, items, flanks


def _slits(colour: Tensor, cloth: Tensor, arms: Tensor, person: Tensor, unit: float) -> Tensor:
    """Bool: background between an arm and the trunk, which the matte has taken for cloth."""
    edge = cloth & grow(arms, 1.5 * CHINK_M * unit) & grow(~person, 3 * CHINK_M * unit)
    edge &= grow(~cloth, SLIT_M * unit)
    inner = (cloth & ~grow(~cloth, SLIT_M * unit)).float()
    apart = (colour - local_mean(colour, inner, SLIT_M * unit)).norm(dim=-1, keepdim=True)
    unrest = local_mean(apart, inner, 2 * SLIT_M * unit)
    odd = edge & (apart > SLIT_CONTRAST + 3 * unrest)[..., 0] & (blur(inner, SLIT_M * unit) > 0.02)
    return edge & grow(joined_to(odd, grow(odd, -1.5)), 2)


def _marks_of_hands(view: TrunkView, known: Tensor, apart: Tensor) -> Tensor:
    """Bool: the deep shadow beside a hand or what it holds, and all the skin next to it."""
    unit, light = view.unit, view.chart.colour.mean(-1, keepdim=True) + 0.04
    near, marks = known & grow(view.hands, MARKS_M * unit), torch.zeros_like(known)
    for item in view.items[near].unique().tolist():
        own = known & (view.items == item)
        box = (Box.of_mask(own & near).grown(round(0.06 * unit)) & Box.of_image(own)).slices
        here = local_mean(light[box], own[box].float(), 0.003 * unit)[..., 0]
        there = local_mean(light[box], (own & ~near)[box].float(), 0.025 * unit)[..., 0]
        dark = own[box] & (here < DEEP_SHADE * there)
        marks[box] |= (
            dark & ~joined_to(dark, ~near[box]) & joined_to(dark, apart[box] < 0.012 * unit)
        )
    on_skin = (view.items == Item.SKIN) & grow(view.hands, 0.6 * MARKS_M * unit)
    return near & (
        grow(marks, 0.004 * unit) | (on_skin & (torch.arange(len(near))[:, None] > view.neck_row))
    )


def _region(shoulder: Shoulder, chart: Chart) -> Tensor:
    near = (chart.places - shoulder.pivot).abs().amax(-1) < 0.2 * shoulder.unit
    depth = torch.full(near.shape, -9.0)
    depth[near] = shoulder.depth(chart.places[near])
    return depth


def _leg_gap(view: TrunkView, seen: Shown) -> Tensor:
    """0 where the gap between two legs carries on behind a bag, and elsewhere 1."""
    cloth, cover = seen.cloth, seen.cover
    rows, (columns, levels) = torch.arange(len(cloth)), view.legs.T
    below = ramp((rows - levels[0]) / view.unit, 0.13, 0.18)
    if not (cover & grow(view.bare, 0.02 * view.unit))[below > 0].any():
        return torch.ones(cloth.shape)
    shown = cloth.sum(1)
    hanging = cloth & among(view.items, GARMENTS) & ~trait(view.items, "on_legs")
    parting = bridged(hanging.sum(1) / shown, shown > 0) < 0.1
    known = torch.isin(rows, levels.long().clamp(0, len(rows) - 1))
    middle = bridged(columns[(rows[:, None] - levels).abs().argmin(1)], known)
    legs = legs_apart(seen, middle)
    between = ramp((torch.arange(cloth.shape[1]) - middle[:, None]).abs() / view.unit, 0.14, 0.1)
    return 1 - (1 - legs) * between * (below * smoothed(parting, 2))[:, None]


def _whole_bags(bags: Tensor, cover: Tensor, cloth: Tensor, unit: float) -> Tensor:
    """Behind the arm that lies on it, a worn bag is convex, and reaches a little way further."""
    whole, size = bags.clone(), Box.of_image(bags).size
    for bag in pieces(grow(bags, 0.07 * unit)) if bags.any() else ():
        points = centres(size)[thick(bag & bags, unit)]
        if len(points) and cloth.any():
            inward = (centres(size)[cloth][:, 0].mean() - points[:, 0].mean()).sign()
            further = points.lerp(points.mean(0), 0.3) + torch.tensor(
                [inward * BAG_REACH_M * unit, 0]
            )
            hull = polygon(torch.cat([points, further]), size)
            whole |= grow(cover, 0.01 * unit) & (blur(hull.float(), 0.01 * unit) > 0.5)
    return whole


def _items_behind(
    view: TrunkView, known: Tensor, solid: Tensor, head: Tensor, bags: Tensor
) -> Tensor:
    """Hems run on."""
    # A scrap of an item is more likely a piece of what lay here than of what lay beneath.
    broad = grow(known & ~borders(view.items), -0.008 * view.unit)
    spreading = broad & among(view.items, (*GARMENTS, Item.SHOES, Item.SKIN, Item.ACCESSORY))
    spreading = joined_to(spreading, grow(spreading, -0.008 * view.unit)) | (known & head)
    items = extended(view.items, spreading if spreading.any() else known, 3)
    items = torch.where(known, view.items, items)
    cloth = known & (view.items != Item.CARRIED)
    items = straightened(items, cloth, solid & ~known & ~head, view.unit)
    return items.masked_fill(bags & ~known, Item.CARRIED)


def _unshadowing(
    colour: Tensor, known: Tensor, items: Tensor, apart_m: Tensor, unit: float
) -> Tensor:
    """The (h, w) factor that lifts the shadows on the trunk, by the same item further off."""
    light = colour.mean(-1, keepdim=True) + 0.04
    gain = torch.ones_like(light)
    near = known & (apart_m < SHADOW_M)
    for item in items[near].unique().tolist():
        box = Box.of_mask(near & (items == item)).grown(round(0.06 * unit)) & Box.of_image(near)
        own, away_m = known[box.slices] & (items[box.slices] == item), apart_m[box.slices]
        lit = own & (away_m > 0.7 * SHADOW_M)
        if lit.sum() > 0.002 * unit**2:
            here = local_mean(light[box.slices], own.float(), 0.008 * unit)
            there = local_mean(light[box.slices], lit.float(), 0.03 * unit)
            lift = (there / here.clamp_min(0.02)).clamp(1, MOST_LIGHTENING) ** 0.7
            lift = blur(lift[..., 0].contiguous(), 0.006 * unit) ** ramp(
                away_m, SHADOW_M, 0.3 * SHADOW_M
            )
            gain[box.slices] = torch.where(own, lift, gain[box.slices][..., 0])[..., None]
    return gain[..., 0]

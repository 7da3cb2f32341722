"""The picture of the trunk, with the head and the legs, completed behind arms, hair and bags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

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
from ..perception.items import GARMENTS, Item, among
from ..perception.snapping import extended
from .complete import completed
from .curves import between, beyond, extents, fair_curve, smoothed
from .layer import Chart, seen_shares, smooth_outline
from .shoulder import Shoulder

EDGE_M, HIDDEN_M = 0.002, 0.022  # how far an outline is smoothed: in view, and behind something
TUCK_M = 0.008  # how far the trunk runs on behind an arm that lies along it
NOTCH_M = 0.2  # the tallest bite that a hand or a forearm takes out of an outline
SLIVER_M = 0.008  # half the width of what is a rim of an arm, and no part of the trunk
RIM_M, SHADOW_M = 0.007, 0.035  # beside what lay on it: what is dropped, and what is lightened
MOST_LIGHTENING = 1.5


@dataclass(frozen=True, eq=False)
class TrunkView:
    """Bool maps on a chart whose rows run across the trunk."""

    chart: Chart
    items: Tensor
    own: Tensor  # all that no other layer draws
    hair: Tensor
    hidden: Tensor  # where someone else stands in front
    bare: Tensor  # the fitted body's outline, without its arms
    neck_row: float
    unit: float


def trunk_pictures(view: TrunkView, shoulders: Sequence[Shoulder]) -> tuple[Tensor, Tensor, Tensor]:
    """`Layer.whole`, `Layer.seen`, and the completed items."""
    chart, unit, own = view.chart, view.unit, view.own
    person, rows = chart.alpha > 0.5, torch.arange(len(own))[:, None]
    cover = (person & ~own) | view.hidden
    head = rows < view.neck_row
    bags = own & person & (view.items == Item.CARRIED)
    bags = joined_to(bags, grow(bags, -0.02 * unit))
    cloth = own & person & ~bags
    cloth &= grow(grow(cloth, -SLIVER_M * unit), SLIVER_M * unit + 1) | ~grow(cover, 0.025 * unit)
    cloth = joined_to(cloth, grow(cloth, -0.015 * unit) & grow(view.bare, 0.03 * unit))
    joints = torch.stack([_region(one, chart) for one in shoulders]).amax(0)
    shared = (joints > 0) & person & ~view.hair & (view.items != Item.CARRIED)

    armpit_row = Box.of_mask(joints > 0).bottom - 0.05 * unit
    filled = torch.maximum(chart.alpha, view.hidden.float())
    opacity = filled * _body_outline(view, cloth, (person & ~cloth) | view.hidden, head, armpit_row)
    opacity = torch.maximum(
        opacity, chart.alpha * ramp(joints, -0.7, 0.7) * ~grow(view.hair & ~view.bare, 1)
    )
    whole_bags = _whole_bags(bags, cover)
    if whole_bags.any():
        opacity = torch.maximum(opacity, filled * smooth_outline(grow(whole_bags, 1), 0.002 * unit))

    apart = distance_to(cover & ~shared & ~view.hair)
    known = (cloth | bags) & (apart > RIM_M * unit + 1) & ~grow(view.hair & ~head, 0.004 * unit)
    sources = known & (chart.alpha > 0.9) & (joints < 0)
    items = _items_behind(view, sources, head, whole_bags)
    kept = (shared & ~grow(view.hair, 0.004 * unit)) | (
        head & person & (own | view.hair) & (apart > 2)
    )
    items = torch.where(kept & head, view.items, items)
    light = _unshadowing(chart.colour, sources, items, apart / unit, unit)
    colour = (chart.colour * light[..., None]).clamp_(max=1)
    wanted = (opacity > 0.01) & grow(cover | (person & ~cloth & ~bags), RIM_M * unit + 3) & ~kept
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
    return torch.cat([colour, opacity[..., None]], -1), seen, items


def _region(shoulder: Shoulder, chart: Chart) -> Tensor:
    near = (chart.places - shoulder.pivot).abs().amax(-1) < 0.2 * shoulder.unit
    depth = torch.full(near.shape, -9.0)
    depth[near] = shoulder.depth(chart.places[near])
    return depth


def _body_outline(
    view: TrunkView, cloth: Tensor, cover: Tensor, head: Tensor, armpit_row: float
) -> Tensor:
    """What lies between the two sides of the dressed body, which carry on behind the `cover`."""
    unit, outward = view.unit, torch.tensor([[-1.0], [1.0]])
    edges, present = extents(cloth)
    bare, inhabited = extents(view.bare & (cloth | cover))
    free = ~beyond(cover, edges, range(round(0.004 * unit) + 2)).any(2) & present
    seen = torch.where(present, outward * edges, -1e4)
    # A leg that a bag hides whole leaves the other leg's edge as the row's outermost.
    free &= (outward * bare - seen < 0.05 * unit) | ~inhabited

    pool = 2 * round(NOTCH_M * unit / 2) + 1
    closed = -max_pool1d(-max_pool1d(seen, pool, 1, pool // 2), pool, 1, pool // 2)
    closed = torch.where(closed - seen > 0.012 * unit, closed - 0.006 * unit, seen)
    # Above the armpits it is hair that hides the outline, and the body's own is the better guess.
    closed = torch.where(torch.arange(len(cloth)) < armpit_row, seen, closed + TUCK_M * unit)
    guess = torch.maximum(closed, torch.where(inhabited, outward * bare, -1e4))
    reach, _ = extents(joined_to(cloth | cover, cloth))
    guess = torch.minimum(guess, outward * reach)
    used = present | inhabited
    targets = torch.where(free, seen, guess).where(used, 0)
    weights = torch.where(free, 1.0, (EDGE_M / HIDDEN_M) ** 4) * used
    # An outline steps at a hem. There the row in view says nothing about the hidden one beside it.
    steps = (targets.diff(dim=1, prepend=targets[:, :1]).abs() > 0.02 * unit) & (
        free | free.roll(1, 1)
    )
    curves = [
        fair_curve(*one, max(EDGE_M * unit, 1.2), breaks)
        for *one, breaks in zip(targets, weights, steps, strict=True)
    ]
    loose = 3 * ramp(smoothed(free, 0.004 * unit), 0.6, 1)  # there the matte has the say
    sides = between(outward * (torch.stack(curves) + loose), cloth.shape[1]) * used[:, None]
    sides = torch.maximum(sides, (grow(cloth, 3) & ~grow(cover, 0.02 * unit)).float())

    # The gap between two legs carries on behind a bag.
    gap = (sides > 0.5) & ~cloth & ~cover
    far = ~grow(view.bare, 0.01 * unit) & ~grow(cloth, 0.03 * unit)
    gap = cover & (
        (_vertically_between(gap, cover) & ~grow(cloth, 0.006 * unit))
        | (far & _vertically_beside(gap, cover))
    )
    sides = sides * (1 - smooth_outline(gap, 0.004 * unit))
    skull = smooth_outline(grow(cloth, 2) | (view.bare & cover), 1.0)
    return torch.where(head, skull, sides)


def _runs(ends: Tensor, through: Tensor) -> Tensor:
    """(2, h, w) bool: whether a run of `through` ends in `ends`, going up and going down."""
    found = []
    for flip in (False, True):
        stop, hit = ((one.flip(0) if flip else one) for one in (~through, ends))
        rows = (torch.arange(len(stop))[:, None] * stop).cummax(0).values
        found.append(hit.gather(0, rows).flip(0) if flip else hit.gather(0, rows))
    return torch.stack(found)


def _vertically_between(ends: Tensor, through: Tensor) -> Tensor:
    return _runs(ends, through).all(0)


def _vertically_beside(ends: Tensor, through: Tensor) -> Tensor:
    return _runs(ends, through).any(0)


def _whole_bags(bags: Tensor, cover: Tensor) -> Tensor:
    """A bag that is worn on the body is convex behind the arm that lies on it."""
    whole = bags.clone()
    for bag in pieces(bags | (cover & grow(grow(bags, 25), -25))) if bags.any() else ():
        body = grow(bag & bags, -3)
        whole |= (
            cover
            & polygon(centres(Box.of_image(bags).size)[body], Box.of_image(bags).size)
            & grow(body, 40)
        )
    return whole


def _items_behind(view: TrunkView, known: Tensor, head: Tensor, bags: Tensor) -> Tensor:
    """Hems run on. Skin does not spread over the trunk, so that hidden surface stays dressed."""
    skin = view.items == Item.SKIN
    spreading = known & (
        among(view.items, (*GARMENTS, Item.SHOES)) | grow(skin & known, -0.012 * view.unit) | head
    )
    items = extended(view.items, spreading if spreading.any() else known, 3)
    return torch.where(known, view.items, items.masked_fill(bags, Item.CARRIED))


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

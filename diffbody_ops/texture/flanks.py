"""The outline of the trunk and the legs, carried on behind arms and bags."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from ..core.pixels import distance_to, grow, joined_to, ramp
from ..perception.items import Item, among
from .curves import between, beyond, bridged, extents, fair_curves, smoothed

EDGE_M, HIDDEN_M = 0.002, 0.022  # how far an outline is smoothed: in view, and behind something
TUCK_M = 0.007  # how far the trunk runs on behind an arm that lies along it
# The fitted body is a guess, and a slimmer trunk is a smaller fault than an invented strip. So the
# outline goes only this share of the way out to the body's, or to within this of it.
BODY_SHARE, BODY_DOUBT_M = 0.4, 0.02
NOTCH_M = 0.2  # the tallest bite that a hand or a forearm takes out of an outline
FLARE = 0.25  # the most that cloth stands out for each unit that it hangs down
RIM_M = 0.005  # beside what lay on the trunk, its pixels are not trusted
# Up to this much of a hidden flank is made by stretching the cloth beside it, over so many times
# that width. Hems and stripes then run on, and the arm's shadow becomes the flank's shade.
MOST_STRETCH_M, STRETCHED = 0.027, 3.5
STRETCH_SLOPE = 0.3
_OUTWARD = torch.tensor([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Shown:
    """Bool maps of a picture whose rows run across the trunk, with `unit` pixels a metre."""

    cloth: Tensor  # what shows of the trunk
    cover: Tensor  # what lies on it or against it
    beneath: Tensor  # the part of that which the trunk itself hides in part
    bare: Tensor  # the fitted body
    items: Tensor  # uint8
    unit: float


@dataclass(frozen=True, eq=False)
class Flanks:
    opacity: Tensor  # (h, w) of the picture, before it is stretched
    guessed: Tensor  # (h, w) bool: just inside the stretches of its outline that are hidden
    edges: Tensor  # (2, h) its left and its right
    stretch: Tensor  # (2, h) how many texels further out each of those belongs

    def widening(self, texels: Tensor) -> Tensor:
        """How far to the right each of (..., 2) places moves, once the flanks are bared."""
        rows = texels[..., 1].long().clamp(0, self.edges.shape[1] - 1)
        edges, stretch = (
            smoothed(self.edges, 0.02 * len(self.edges[0]))[:, rows],
            self.stretch[:, rows],
        )
        depth = torch.stack([texels[..., 0] - edges[0], edges[1] - texels[..., 0]])
        left, right = (
            stretch * (1 - depth / (STRETCHED * self.stretch.max() + 1)).clamp(0, 1) ** 1.3
        )
        return right - left


def flanks_of(shown: Shown, armpit_row: float) -> Flanks:
    cloth, unit = shown.cloth, shown.unit
    below = (torch.arange(len(cloth)) - armpit_row) / unit
    curves, seen, free, used = _edges(shown, below > 0)
    hidden = (curves - seen + 1.5 * RIM_M * unit).clamp(0, MOST_STRETCH_M * unit) * ~free * used
    pool = 2 * round(0.02 * unit) + 1
    # It starts gently where the outline leaves the photo's own, so that no step shows there.
    gently = torch.stack([distance_to(one[None].contiguous())[0] for one in free]) * STRETCH_SLOPE
    stretch = max_pool1d(hidden, pool, 1, pool // 2).minimum(gently)
    stretch = smoothed(smoothed(stretch, 0.015 * unit).minimum(gently), 2.0) * ramp(
        below, -0.02, 0.05
    )
    edges = _OUTWARD * torch.stack([bridged(one, used) for one in curves - stretch])
    depths = _OUTWARD[..., None] * (edges[..., None] - torch.arange(cloth.shape[1]) - 0.5)
    guessed = (
        (depths > -1) & (depths < 0.02 * unit) & (~free & used & (below > 0))[..., None]
    ).any(0)
    return Flanks(_within(curves - stretch, free, used, shown), guessed, edges, stretch)


def legs_apart(shown: Shown, middle: Tensor) -> Tensor:
    """The opacity of two legs, each with two edges, on either side of the (h,) columns `middle`."""
    cloth = shown.cloth
    left = torch.arange(cloth.shape[1]) < middle[:, None]
    halves, everywhere = [], torch.ones(len(cloth), dtype=torch.bool)
    for half in (left, ~left):
        leg = replace(shown, cloth=cloth & half, bare=shown.bare & half)
        curves, _, free, used = _edges(leg, everywhere)
        halves.append(_within(curves, free, used, leg))
    return torch.maximum(*halves)


def _edges(shown: Shown, tucks: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """(2, h) outward places of the whole edges and the seen ones; which are real; rows in use.

    Args:
        tucks: (h,) false above the armpits. There hair hides the outline, and no arm.
    """
    cloth, cover, bare, unit = shown.cloth, shown.cover, shown.bare, shown.unit
    edges, present = extents(cloth)
    body, inhabited = extents(bare & (cloth | cover))
    seen, body = torch.where(present, _OUTWARD * edges, -1e4), _OUTWARD * body
    covered = beyond(cover, edges, range(round(0.004 * unit) + 2)).any(2)
    free = ~covered & present
    # A leg that a bag hides whole leaves the other leg's edge as the row's outermost.
    lost = (cover & bare & ~grow(cloth, 0.03 * unit)).sum(1) > 0.04 * unit
    free = in_view = free & ((body - seen < 0.05 * unit) | ~inhabited | ~lost)
    near = round(0.022 * unit)  # a finger tip's shadow and rim reach further than it does
    free = free & (max_pool1d((~free & present).float(), 2 * near + 1, 1, near) == 0)
    used = present | inhabited

    pool = 2 * round(NOTCH_M * unit / 2) + 1
    closed = -max_pool1d(-max_pool1d(seen, pool, 1, pool // 2), pool, 1, pool // 2)
    closed = torch.where(closed - seen > 0.012 * unit, closed - 0.008 * unit, seen)
    closed = torch.where(tucks, closed + TUCK_M * unit * covered, seen)
    toward = torch.maximum(
        seen.lerp(body, BODY_SHARE), body - BODY_DOUBT_M * unit * tucks * present
    )
    guess = torch.maximum(closed, torch.where(inhabited, toward, -1e4))
    in_front = beyond(shown.beneath, edges, range(round(0.004 * unit) + 2)).any(2) & present
    guess = torch.where(in_front, seen.lerp(guess, 0.2), guess)
    guess = torch.where(tucks, guess.maximum(_flare(seen, free, shown)), guess)
    reach, _ = extents(joined_to(cloth | cover, cloth | (bare & cover)))
    targets = torch.where(in_view, seen, torch.minimum(guess, _OUTWARD * reach)).where(used, 0)
    weights = torch.where(free, 1.0, (EDGE_M / HIDDEN_M) ** 4) * used

    # An outline steps at a hem. There the row in view says nothing about the hidden one beside it.
    rim, span = beyond(shown.items, edges, range(-4, -3))[..., 0], round(0.02 * unit)
    hem = (rim.roll(span, 1) != rim.roll(-span, 1)) & present.roll(span) | (free & free.roll(1, 1))
    steps = seen.diff(dim=1, prepend=seen[:, :1]).abs() > 0.02 * unit
    steps &= hem & (free | free.roll(1, 1))
    return fair_curves(targets, weights, max(EDGE_M * unit, 1.2), steps), seen, free, used


def _flare(seen: Tensor, free: Tensor, shown: Shown) -> Tensor:
    """(2, h) how far out a hanging garment must be, to reach the edges that show below."""
    rim = beyond(shown.items, _OUTWARD * seen.clamp_min(-1e3), range(-4, -3))[..., 0]
    hangs = free & among(rim, (Item.TOP, Item.COAT, Item.DRESS, Item.SKIRT))
    rise = FLARE * torch.arange(seen.shape[1])
    return torch.where(hangs, seen - rise, -1e4).flip(1).cummax(1).values.flip(1) + rise


def _within(curves: Tensor, free: Tensor, used: Tensor, shown: Shown) -> Tensor:
    cloth, cover, unit = shown.cloth, shown.cover, shown.unit
    loose = 3 * ramp(smoothed(free, 0.004 * unit), 0.6, 1)  # there the matte has the say
    sides = between(_OUTWARD * (curves + loose), cloth.shape[1]) * used[:, None]
    return torch.maximum(sides, (grow(cloth, 3) & ~grow(cover, 0.03 * unit)).float())

"""A limb's outline as two smooth curves, carried on where something hides it."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from ..body.skeleton import Joint
from ..core.pixels import (
    blur,
    distance_to,
    grow,
    ramp,
)
from ..perception.items import Item, trait
from .curves import between, beyond, bridged, fair_curves, smoothed
from .limb_view import HEM_M, OVERLAP_M, LimbView
from .ribbon import bend_of

# An edge against the background is followed this closely. One against the person is only as good
# as the parser, and a hidden one is a guess, so they are smoothed over more.
EDGE_M, CONTACT_M, HIDDEN_M = 0.003, 0.014, 0.03
SKIN_M = 0.006  # more, since skin has no folds
MOST_EASE_M = 0.1
# A limb that is partly hidden is widened by this share before any of it is invented. The shadow
# along what hid it then serves as the shade of its own edge.
STRETCH = 0.3
RIM_M, SHADOW_M = 0.003, 0.005  # what is dropped beside a neighbour, and beside what hid the limb


def outline_of(view: LimbView, twin: LimbView) -> tuple[Tensor, Tensor, Tensor]:
    """The (2, h) edges of the whole limb and of its picture, and its pixels that can be trusted."""
    unit, edges, chart, middle = view.unit, view.edges, view.chart, view.own.shape[1] / 2
    open_air = (chart.alpha < 0.5) & chart.in_frame
    free = beyond(open_air, edges, range(3)).any(2) & (view.width > 0)
    side_items = beyond(view.items, edges.clamp(4, 2 * middle - 4), range(-3, -2))[..., 0]
    item = view.items[:, int(middle)]
    usual = 0.9 * view.bare + 2 * trait(item, "ease_m") * unit
    alike = (item == twin.items[:, int(middle)]) & (twin.resolution > 0.7)
    usual = torch.maximum(usual, 0.85 * alike * twin.width.clamp(max=view.bare + 0.06 * unit))
    usual = smoothed(usual, 0.01 * unit)
    usual = usual * bridged((view.width / usual).clamp(0.8, 1), free.all(0), 1.0)

    in_view = (view.width > 0.5 * usual) | (free.any(0) & (view.width > 0.15 * usual))
    in_view &= view.along_m > 0.02
    missing = (usual - view.width).clamp(min=0) + (usual + MOST_EASE_M * unit - view.width).clamp(
        max=0
    )
    hidden = missing * ~free / (~free).sum(0).clamp_min(1)
    outward = torch.tensor([[-1.0], [1.0]])
    targets = edges + outward * hidden
    centre = bridged(
        smoothed(targets.mean(0) * in_view, 2) / smoothed(in_view, 2).clamp_min(1e-3),
        in_view,
        middle,
    )
    centre = centre + (middle - centre) * ramp(view.along_m, 0.14, 0.02) * (
        1 - _nearness(in_view, 0.05 * unit)
    )
    ease = bridged(targets.diff(dim=0)[0] - usual, in_view) * _nearness(in_view, 0.12 * unit)
    targets = torch.where(in_view, targets, centre + outward * (usual + ease) / 2)
    reach_m = torch.where(free, EDGE_M, torch.where(hidden > 0.01 * unit, HIDDEN_M, CONTACT_M))
    reach_m = torch.where(side_items == Item.SKIN, reach_m + SKIN_M, reach_m)
    weights = (EDGE_M / torch.where(in_view, reach_m, HIDDEN_M)) ** 4
    hems = (side_items == Item.SKIN).diff(dim=1, prepend=side_items[:, :1] == Item.SKIN) & in_view
    hems &= grow((item != Item.SKIN)[None], 2 * HEM_M * unit)
    full = fair_curves(targets, weights, max(EDGE_M * unit, 1.2), hems)
    full = full.mean(0) + outward * full.diff(dim=0).clamp_min(0.02 * unit) / 2
    to_end_m = view.lengths_m.sum() - view.along_m
    touched = max_pool1d((~free).float(), 2 * round(0.02 * unit) + 1, 1, round(0.02 * unit))
    inset = (
        hidden.clamp(min=0).clamp(max=STRETCH * usual) + (RIM_M * unit + 2.5) * touched
    ) * in_view
    narrow = full - outward * smoothed(inset, 0.025 * unit) * ramp(to_end_m, 0.0, 0.06)

    apart = distance_to(~view.own & ~open_air & ~grow(open_air, 1.5))
    dropped = torch.where(missing > 0.008 * unit, SHADOW_M, RIM_M)[:, None] * unit + 1
    light, skin = chart.colour.mean(-1), view.own & (view.items == Item.SKIN)
    specks = view.odd & skin & (light < 0.5 * light[skin].median())
    dropped = dropped + 2 * SHADOW_M * unit * grow(specks, 1)
    return full, narrow, view.plain & (apart > dropped) & (chart.alpha > 0.8)


def without_flaps(view: LimbView, edges: Tensor) -> Tensor:
    """An opacity that keeps skin to its own width, where a slanted hem shares its rows."""
    skin = view.items == Item.SKIN
    within = between(edges, skin.shape[1]) > 0.5
    bare = ~grow((within & ~skin).any(1)[None], HEM_M * view.unit)[0]
    if not bare.any():
        return torch.ones(1)
    # An arm is thicker toward the shoulder.
    wider = torch.tensor([[-1], [1]]) * 0.15 * distance_to(bare[None].contiguous())
    own = between(torch.stack([bridged(one, bare) for one in edges]) + wider, skin.shape[1])
    near = _nearness(bare, 0.15 * view.unit)[:, None] > 0.5
    return torch.maximum(own, blur((~(skin & near) | grow(view.own, 1)).float(), 0.7))


def _nearness(rows: Tensor, reach: float) -> Tensor:
    return ramp(distance_to(rows[None].contiguous())[0], reach, 0)


def ends_of(view: LimbView, edges: Tensor, cuffed: bool) -> Tensor:
    """The opacity of a limb that starts in a round, and ends in a cuff or fades into its tip."""
    unit, along = view.unit, view.along_m[:, None] * view.unit
    radius = edges.diff(dim=0).T / 2
    aside = torch.arange(view.own.shape[1]) + 0.5 - edges.mean(0)[:, None]
    round_start = ramp(radius - torch.hypot(aside, along.clamp(max=0)), -0.7, 0.7)
    # It must not stand out over the shoulder.
    start = torch.where(along < 0, round_start, 1.0)
    start = start * view.chart.alpha.maximum(ramp(along / unit, 0.02, 0.05))
    to_end = view.lengths_m.sum() * unit - along
    if cuffed and not view.ends_bare:
        return start * ramp(
            to_end - 0.009 * unit * (aside / radius).square().clamp(max=2) ** 1.5, -0.8, 0.8
        )
    return start * ramp(to_end / unit, *OVERLAP_M[::-1])


def relaxed_edges(view: LimbView, edges: Tensor) -> Tensor:
    """Edges as the limb would have them on other bones."""
    unit, outward = view.unit, torch.tensor([[-1.0], [1.0]])
    near_joint = (view.along_m - view.lengths_m[0]).abs() < 0.09
    folded = float(ramp(bend_of(view.joints).abs(), 0.4, 1.0))
    width = edges.diff(dim=0)[0]
    width = width.lerp(smoothed(bridged(width, ~near_joint), 0.015 * unit), folded)
    aside = edges.mean(0) - view.own.shape[1] / 2
    # The joints are a little off. Rows that hug the limb say by how much, and loose cloth does not.
    knots = torch.tensor([0, view.lengths_m[0], view.lengths_m.sum()])
    hats = torch.stack(
        [torch.from_numpy(np.interp(view.along_m, knots, one)).float() for one in torch.eye(3)[1:]],
        1,
    )
    snug = (view.bare / width.clamp_min(1)).clamp(max=1)[:, None] ** 3 * ~(
        near_joint & (folded > 0.5)
    )[:, None]
    astray = hats @ torch.linalg.lstsq(snug * hats, snug * aside[:, None]).solution[:, 0]
    astray *= view.chain[0] not in (Joint.LEFT_HIP, Joint.RIGHT_HIP)  # legs keep their own line
    astray = astray.lerp(
        smoothed(aside, 0.02 * unit), folded * ramp((view.along_m - knots[1]).abs(), 0.16, 0.08)
    )
    return edges.mean(0) - astray + outward * width / 2

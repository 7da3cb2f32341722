"""An arm or a leg as a ribbon: its pixels laid out straight along its bones.

There its outline is two smooth curves, its twin is its mirror image, and a bend is no special case.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from ..body.skeleton import ARM_JOINTS, PART_OF_JOINT, Joint
from ..core.box import Box
from ..core.pixels import (
    blur,
    centres,
    distance_to,
    grow,
    joined_to,
    look_up,
    pieces,
    ramp,
    sample,
    spread,
)
from ..perception.items import GARMENTS, Item, among, trait
from ..perception.parser import distance_to_bones
from ..perception.snapping import extended
from .complete import completed, usual_pixels
from .curves import between, beyond, bridged, extents, fair_curves, smoothed
from .cutout import Cutout
from .layer import Chart, Layer, grid_faces, seen_shares
from .ribbon import bend_of, on_ribbon

START_M, END_M, HALF_WIDTH_M = -0.09, 0.02, 0.17  # of the ribbon, around its bones
ROW_M, COLUMNS = 0.008, 13
# An edge against the background is followed this closely. One against the person is only as good
# as the parser, and a hidden one is a guess, so they are smoothed over more.
EDGE_M, CONTACT_M, HIDDEN_M = 0.003, 0.014, 0.03
SKIN_M = 0.006  # more, since skin has no folds
MOST_EASE_M = 0.1
# A limb that is partly hidden is widened by this share before any of it is invented. The shadow
# along what hid it then serves as the shade of its own edge.
STRETCH = 0.3
RIM_M, SHADOW_M = 0.003, 0.005  # what is dropped beside a neighbour, and beside what hid the limb
MOST_GAIN, BELIEVED = 0.6, 0.45  # the log of how much lighter than its twin a limb may be
REPEAT_M = 0.12  # the longest stretch of a limb that stands in for a hidden one
SCRAP_M = 0.13  # what runs further along an edge is a stripe or a shade
HEM_M = 0.015  # this near to a hem, the outline may still be the sleeve's
CUFF_M = 0.025  # how much wider than the wrist one is
FOLD_COSTS = 0.5  # a sleeve that the photo has folded keeps its creases
OVERLAP_M = (0.025, 0.004)  # before the last joint, where the hand or the foot takes over


@dataclass(frozen=True, eq=False)
class LimbView:
    """What the photo shows of a limb. Rows run along it, at the cutout's cells per metre."""

    chain: tuple[Joint, ...]
    joints: Tensor  # (3, 2) in cells
    lengths_m: Tensor
    along_m: Tensor  # (h,)
    bare: Tensor  # (h,) the bare limb's width in cells
    chart: Chart
    own: Tensor
    foreign: Tensor  # the part of that which is the other arm's hand
    items: Tensor  # carried on from `own`
    unit: float

    @cached_property
    def odd(self) -> Tensor:
        """Its pixels whose colour is unusual for their item."""
        odd = torch.zeros_like(self.own)
        for item in self.items[self.own].unique().tolist():
            region = self.own & (self.items == item)
            odd |= region & ~usual_pixels(self.chart.colour, region, self.unit)
        return odd

    @cached_property
    def plain(self) -> Tensor:
        """Its own pixels, without scraps of other things along its edges."""
        odd = self.odd | (
            self.own & (self.items != _mostly(self.items, self.own, self.unit)[:, None])
        )
        plain, widths = self.own & ~grow(self.foreign, 0.008 * self.unit), self.own.sum(1)
        for scrap in pieces(joined_to(odd, grow(~self.own, 2)), 3):
            rows = scrap.any(1)
            crosses = (scrap.sum(1) > 0.6 * widths).any()  # as a cuff or a hem does
            if not crosses and rows.sum() < SCRAP_M * self.unit and self.along_m[rows][0] > 0.03:
                plain &= ~scrap
        return plain

    @cached_property
    def edges(self) -> Tensor:
        return extents(self.plain)[0]

    @cached_property
    def width(self) -> Tensor:
        return self.edges.diff(dim=0)[0].clamp_min(0)

    @property
    def ends_bare(self) -> bool:
        rows = (self.along_m - self.lengths_m.sum() + OVERLAP_M[0]).abs() < 0.008
        return bool((self.items[rows, self.own.shape[1] // 2] == Item.SKIN).float().mean() > 0.5)

    @cached_property
    def resolution(self) -> Tensor:
        """(h,) 1 where the limb lies in the picture's plane, and 0 where it points at the lens."""
        shown = self.joints.diff(dim=0).norm(dim=1) / (self.lengths_m * self.unit)
        return smoothed(shown[(self.along_m > self.lengths_m[0]).long()], 0.02 * self.unit)


@dataclass(frozen=True, eq=False)
class Ribbon:
    """A limb's layer, whose vertices are a grid. Each `across` is (R, C) cells from the bones."""

    layer: Layer
    chain: tuple[Joint, ...]
    joints: Tensor
    lengths_m: Tensor
    along_m: Tensor  # (R,)
    across: Tensor  # as the photo has it
    across_whole: Tensor  # at its full width
    across_relaxed: Tensor  # and centred on its bones, without the crease of its joint
    bare: Tensor  # (R,) the bare limb's half width
    hidden: Tensor  # (R,) the share of its width that something hides
    shown: float  # the share of it that the photo shows well
    ends_bare: bool

    @cached_property
    def root_colour(self) -> Tensor:
        """(3,) of its first stretch."""
        texels = self.layer.texels.view(*self.across.shape, 2)[(self.along_m - 0.05).abs() < 0.04]
        return look_up(self.layer.whole, texels[:, 2:-2])[..., :3].mean((0, 1))


def ribbon_rows(lengths_m: Tensor, unit: float) -> Tensor:
    return (
        START_M
        + (torch.arange(round((lengths_m.sum().item() + END_M - START_M) * unit)) + 0.5) / unit
    )


def view_limb(
    chain: tuple[Joint, ...],
    points: Tensor,
    lengths_m: Tensor,
    bare_m: Tensor,
    cutout: Cutout,
    mask: Tensor,
    items: Tensor,
) -> LimbView:
    """Args:
    points: (4, 2) its joints and its tip, in cells.
    bare_m: its bare width at each of its `ribbon_rows`.
    mask: its pixels, on the cutout's grid.
    """
    unit = cutout.cells_per_m
    along_m, half = ribbon_rows(lengths_m, unit), round(HALF_WIDTH_M * unit)
    across = (torch.arange(-half, half) + 0.5).expand(len(along_m), -1)
    chart = Chart.at(on_ribbon(points[:3], lengths_m, along_m, across, unit), cutout)
    own = chart.take(mask) & (chart.alpha > 0.5)

    # A limb that is folded lies over itself, with its far end in front.
    past_m = (along_m - lengths_m[0])[:, None]
    ends = torch.stack([points[:2], points[1:3], points[2:]])
    ends[1, 0] = points[1].lerp(points[2], 0.35)
    upper, lower, tip = distance_to_bones(chart.places, ends)
    radius = (0.5 * bare_m[along_m > lengths_m[0]].mean() + 0.008) * unit
    if bend_of(points[:3]).abs() > 1.5:
        own &= ~((past_m < -0.03) & (torch.minimum(lower, tip) < radius))
        own &= ~((past_m > 0.03) & (upper < across.abs()) & (across.abs() > radius))
    own = joined_to(own, grow(own, -0.006 * unit) & (across.abs() < 0.6 * unit * bare_m[:, None]))
    labels = extended(chart.take(items).T.contiguous(), own.T.contiguous()).T.contiguous()
    labels = _without_trinkets(labels, own)
    foreign = _lying_on_sleeve(labels, own, along_m, unit) & (chain in ARM_JOINTS)
    labels = torch.where(foreign, extended(labels, own & ~foreign), labels)
    return LimbView(
        chain, points[:3], lengths_m, along_m, bare_m * unit, chart, own, foreign, labels, unit
    )


def _lying_on_sleeve(items: Tensor, own: Tensor, along_m: Tensor, unit: float) -> Tensor:
    """Bool: skin above the end of a sleeve, which must be a hand that rests on it."""
    sleeved = among(_mostly(items, own, unit), GARMENTS) & own.any(1)
    sleeved = grow(sleeved[None], -HEM_M * unit)[0]
    above = sleeved.flip(0).cummax(0).values.flip(0) & sleeved.cummax(0).values
    return (items == Item.SKIN) & (
        above & (along_m < along_m[sleeved | ~sleeved.any()].max() - 0.03)
    )[:, None]


def _mostly(items: Tensor, own: Tensor, unit: float) -> Tensor:
    """(h,) the commonest item around each row."""
    counts = torch.zeros(len(items), len(Item)).scatter_add_(1, items.long(), own.float())
    return smoothed(counts.T, 0.01 * unit).argmax(0)


def _without_trinkets(items: Tensor, own: Tensor) -> Tensor:
    """A watch or a bracelet does not carry on along a hidden arm."""
    plain = own & (items != Item.ACCESSORY)
    return torch.where(own, items, extended(items, plain, 3)) if plain.any() else items


def ribbon_of(view: LimbView, twin: LimbView, cloth: Tensor, cuffed: bool) -> Ribbon:
    """Args:
    cloth: (h, w, 3) what to make the limb of, if the photo shows neither it nor its twin.
    cuffed: whether a sleeve ends over a hand that is not the photo's, and so needs an edge.
    """
    unit, size = view.unit, view.own.shape[1]
    full, narrow, clean = _outline(view, twin)
    opacity = between(narrow, size) * _ends(view, narrow, cuffed)
    opacity *= _without_flaps(view, narrow)
    known = clean & (view.resolution[:, None] > 0.3)
    colour = _colours(view, twin, known, narrow, opacity > 0.01, cloth)
    real = ramp(blur(known.float(), max(0.002 * unit, 0.8)), 0.5, 0.95) * known

    # Vertices lie on smooth curves near the outline, whose details are the opacity's.
    soft_full, soft = (smoothed(edges, 0.015 * unit) for edges in (full, narrow))
    relaxed = _relaxed(view, soft_full)
    outward = torch.tensor([[-1.0], [1.0]])
    reach = torch.maximum(outward * narrow, torch.where(view.width > 0, outward * view.edges, -1e4))
    pool = 2 * round(0.02 * unit) + 1
    margin = smoothed(max_pool1d(reach - outward * soft, pool, 1, pool // 2), 0.005 * unit) + 3
    rows = torch.linspace(
        0, len(view.along_m) - 1, round(len(view.along_m) / (ROW_M * unit))
    ).long()
    shares = torch.linspace(0, 1, COLUMNS)

    def columns(edges: Tensor) -> Tensor:
        outer = edges + outward * margin.clamp_min(2) * edges.diff(dim=0) / soft.diff(dim=0)
        inner = edges[0, :, None].lerp(edges[1, :, None], shares)
        return torch.cat([outer[0, :, None], inner, outer[1, :, None]], 1)[rows] - size / 2

    across, along_m = columns(soft), view.along_m[rows]
    texels = torch.stack([across + size / 2, (rows[:, None] + 0.5).expand_as(across)], -1)
    depth = pad((shares * (1 - shares)).sqrt(), (1, 1))
    parts = torch.tensor([PART_OF_JOINT[joint] for joint in view.chain])
    layer = Layer(
        texels.flatten(0, 1),
        on_ribbon(view.joints, view.lengths_m, along_m, across, unit).flatten(0, 1),
        grid_faces(torch.arange(across.numel()).view_as(across)),
        (soft_full.diff(dim=0)[0, rows, None] / unit * depth).flatten(),
        parts[(along_m > view.lengths_m[0]).long()].repeat_interleave(COLUMNS + 2),
        torch.cat([colour, opacity[..., None]], -1),
        seen_shares(view.chart, view.own, real, opacity),
    )
    wide = (columns(soft_full), columns(relaxed))
    counted = (view.along_m > 0.08) & (view.along_m < view.lengths_m.sum())
    shown = (known.sum(1) / full.diff(dim=0)[0]).clamp(max=1) * view.resolution.clamp(max=0.85)
    shown = shown[counted].mean() * (1 - FOLD_COSTS * ramp(bend_of(view.joints).abs(), 0.7, 2.0))
    hidden = 1 - smoothed((view.width / full.diff(dim=0)[0]).clamp(max=1), 0.02 * unit)
    return Ribbon(
        layer,
        view.chain,
        view.joints,
        view.lengths_m,
        along_m,
        across,
        *wide,
        view.bare[rows] / 2,
        hidden[rows],
        float(shown),
        view.ends_bare,
    )


def mirror_ribbon(twin: Ribbon, own: Ribbon, unit: float) -> Ribbon:
    """The twin's mirror image on a limb's own bones, and in its light."""
    across, whole, relaxed = (
        -one.flip(1) for one in (twin.across, twin.across_whole, twin.across_relaxed)
    )
    off_centre = relaxed[:, [1, -2]].mean(1, keepdim=True) * ramp(own.along_m, 0.15, 0)[:, None]
    across, whole, relaxed = (one - off_centre for one in (across, whole, relaxed))
    ours, theirs = (one.layer.seen[..., 2:3] for one in (own, twin))
    rows = ours.sum(1).minimum(theirs.sum(1)).T / unit
    ours, theirs = (
        ((one.layer.whole[..., :3] * real).sum(1) / real.sum(1).clamp_min(1) + 0.05).T.log()
        for one, real in ((own, ours), (twin, theirs))
    )
    # A sliver of a limb lies in the shade of what hides it, so its tone is only half believed.
    trust = BELIEVED + (1 - BELIEVED) * ramp(
        torch.arange(rows.shape[1]) / unit + START_M, 0.15, 0.05
    )
    grey = (ours - theirs).mean(0).clamp(-MOST_GAIN, MOST_GAIN)
    tint = (ours - theirs - (ours - theirs).mean(0)).clamp(-0.5 * grey.abs(), 0.5 * grey.abs())
    gain = smoothed((grey + tint) * trust * rows, 0.07 * unit)
    gain = (gain / (smoothed(rows, 0.07 * unit) + 0.002)).exp().T[:, None]
    picture = (twin.layer.whole * pad(gain, (0, 1), value=1)).clamp_(max=1)
    layer = Layer(
        twin.layer.texels.view(*across.shape, 2).flip(1).flatten(0, 1),
        on_ribbon(own.joints, own.lengths_m, own.along_m, across, unit).flatten(0, 1),
        own.layer.faces,
        twin.layer.thickness_m,
        own.layer.parts,
        picture,
        pad(pad(picture[..., 3:], (0, 2)), (0, 1), value=1),
        in_photo=False,
    )
    return replace(
        own,
        layer=layer,
        across=across,
        across_whole=whole,
        across_relaxed=relaxed,
        ends_bare=twin.ends_bare,
    )


def tapered(ribbon: Ribbon, wrist_m: float, stands_in: bool, unit: float) -> Ribbon:
    """Fits a bare limb to its hand's wrist, and a cuff loosely to a hand that `stands_in`."""
    if wrist_m == 0 or not (ribbon.ends_bare or stands_in):
        return ribbon
    wrist_m += 0 if ribbon.ends_bare else CUFF_M
    to_end_m, across = ribbon.lengths_m.sum() - ribbon.along_m, ribbon.across_relaxed
    width = across[(to_end_m - 0.012).abs().argmin(), [1, -2]].diff()
    gain = (wrist_m * unit / width).clamp(0.55, 1.2) ** ramp(to_end_m, 0.16, 0.02)
    middle = across[:, [1, -2]].mean(1, keepdim=True)
    return replace(ribbon, across_relaxed=torch.lerp(middle, across, gain[:, None]))


def _outline(view: LimbView, twin: LimbView) -> tuple[Tensor, Tensor, Tensor]:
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
    dropped = dropped + 2 * SHADOW_M * unit * view.odd * (view.items == Item.SKIN)
    return full, narrow, view.plain & (apart > dropped) & (chart.alpha > 0.8)


def _without_flaps(view: LimbView, edges: Tensor) -> Tensor:
    """An opacity that keeps skin to its own width, where a slanted hem shares its rows."""
    skin = view.items == Item.SKIN
    within = between(edges, skin.shape[1]) > 0.5
    bare = ~grow((within & ~skin).any(1)[None], HEM_M * view.unit)[0]
    if not bare.any():
        return torch.ones(1)
    own = between(torch.stack([bridged(one, bare) for one in edges]), skin.shape[1])
    near = _nearness(bare, 0.15 * view.unit)[:, None] > 0.5
    return torch.maximum(own, blur((~(skin & near)).float(), 0.7))


def _nearness(rows: Tensor, reach: float) -> Tensor:
    return ramp(distance_to(rows[None].contiguous())[0], reach, 0)


def _ends(view: LimbView, edges: Tensor, cuffed: bool) -> Tensor:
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


def _relaxed(view: LimbView, edges: Tensor) -> Tensor:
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


def _repeated(good: Tensor, items: Tensor, unit: float) -> Tensor:
    """For each row, one of the bool `good` rows: the nearest stretch of one item, to and fro."""
    rows = torch.arange(len(good))
    nearest = rows[good][(rows[:, None] - rows[good]).abs().argmin(1)]
    steps = torch.arange(round(REPEAT_M * unit))
    onward = (nearest[:, None] + (nearest - rows).sign()[:, None] * steps).clamp(0, len(good) - 1)
    length = (good[onward] & (items[onward] == items[nearest, None])).cumprod(1).sum(1)
    phase = (nearest - rows).abs() % (2 * length)
    return onward[rows, torch.minimum(phase, 2 * length - 1 - phase)]


def _colours(
    view: LimbView, twin: LimbView, known: Tensor, edges: Tensor, wanted: Tensor, cloth: Tensor
) -> Tensor:
    """Hidden stretches come from the twin or from further along, and gaps from around them."""
    unit, colour, items = view.unit, view.chart.colour, view.items
    width = edges.diff(dim=0)[0]
    lacking = smoothed(known.sum(1) / width, 0.015 * unit) < 0.35
    lacking &= view.along_m > 0.05
    theirs = grow(twin.plain, -SHADOW_M * unit) & (twin.resolution[:, None] > 0.5)
    rows = torch.arange(len(width))
    borrowed = lacking & (theirs.sum(1) > 0.5 * width)
    sources = [(twin, theirs, rows, borrowed)]
    plain = known & (items != Item.ACCESSORY)
    good = (plain.sum(1) > 0.55 * width) & (view.along_m > 0.08)
    if good.sum() > 0.03 * unit:
        sources.append(
            (view, plain, _repeated(good, items[:, len(items.T) // 2], unit), lacking & ~borrowed)
        )
    for source, theirs, their_rows, borrowed in sources:
        if borrowed.sum() < 0.04 * unit:
            continue
        their_edges, present = extents(theirs)
        their_edges = smoothed(torch.stack([bridged(e, present) for e in their_edges]), 0.02 * unit)
        their_edges = their_edges[:, their_rows].flip([0] if source is twin else [])
        places = centres(Box.of_image(known).size)
        shares = (places[..., 0] - edges[0, :, None]) / width[:, None]
        places[..., 0] = their_edges[0, :, None].lerp(their_edges[1, :, None], shares.clamp(0, 1))
        places[..., 1] = their_rows[:, None] + 0.5
        copied, their_items = sample(source.chart.colour, places), look_up(source.items, places)
        usable = (sample(theirs.float(), places) > 0.9) & wanted
        both = usable & known & (their_items == items)
        if both.sum() > 0.001 * unit**2:  # the two sides are seldom in the same light
            gain = spread(((colour + 0.05) / (copied + 0.05)).log(), both.float())
            copied = ((copied + 0.05) * blur(gain, 0.02 * unit).exp() - 0.05).clamp(0, 1)
        taken = usable & borrowed[:, None] & ~grow(known, 0.004 * unit)
        colour, known = torch.where(taken[..., None], copied, colour), known | taken
        items = extended(torch.where(taken, their_items, items), known, 3)
    if known.sum() < 0.002 * unit**2:
        return cloth
    return completed(colour, known, items, wanted, unit)

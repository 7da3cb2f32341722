"""Arms and legs, each with its hand or its foot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.girths import bone_lengths_m, limb_widths_m
from ..body.skeleton import ARM_JOINTS, LEG_JOINTS, Joint
from ..core.box import Box
from ..core.pixels import centres, grow, look_up, resize, sample, unlike
from ..fitting.body import Body
from ..fitting.surface import FEET, HANDS, LEGS
from ..perception.items import Item, Stretch, among, trait
from ..perception.keypoints import ARMS
from ..perception.parser import distance_to_bones
from .cutout import Cutout
from .limb import Ribbon, mirror_ribbon, ribbon_of, tapered
from .limb_view import LimbView, ribbon_rows, view_limb
from .model_hand import model_hand
from .pieces import ARM_PIECES, HELD_PIECES, Piece, Pieces
from .shoulder import Shoulder
from .tips import Tip, mirror_image, seen_tip

# A hand that shows less than this is partly in a pocket, a sleeve or behind something. One that
# grips a thing is a fist, and has that thing to hide what it lacks.
HAND_M2, FIST_M2, FIST_M = 0.005, 0.003, 0.065
NARROWEST_HAND_M = 0.042  # on average; seen edge-on, a hand is no hand in another pose
BETTER_TWIN, FAR_DOUBT = 1.45, 0.7
BENEATH = 0.14  # the share of a limb's width that must be missing for something to hide it
THING_M2 = 0.002
SAME_HUE = 0.07  # an arm that is further from the face in hue is inked, gloved or misread
FOOT_M2 = 0.003
BRIGHTEST = 0.9  # of a drawn hand's colour, which needs room for its highlights
USUAL_SKIN = torch.tensor([0.78, 0.6, 0.5])  # for a person who shows none


@dataclass(frozen=True, eq=False)
class Extremity:
    ribbon: Ribbon
    whole_ribbon: Ribbon  # the same, or its twin's if the photo shows that far better
    seen_tip: Tip  # as much of it as the photo shows
    tip: Tip  # a whole one, for when the limb is posed anew
    # (3,) 1 for each joint that is near the trunk, and (2,) bool for each bone that the photo
    # shows in front of it.
    beside: Tensor = field(default_factory=lambda: torch.zeros(3))
    lies_on_trunk: Tensor = field(default_factory=lambda: torch.zeros(2, dtype=torch.bool))


def arms_of(
    body: Body, cutout: Cutout, pieces: Pieces, shoulders: Sequence[Shoulder]
) -> list[Extremity]:
    views, seen, whole = [], [], []
    least = THING_M2 * cutout.cells_per_m**2
    holds = [bool(((pieces.piece == one) * cutout.alpha).sum() > least) for one in HELD_PIECES]
    for side, shoulder in enumerate(shoulders):
        points = torch.cat([shoulder.pivot[None], pieces.arms[side, 1:]])
        mask = _with_root(pieces.piece == ARM_PIECES[side], shoulder, points, cutout, pieces)
        views.append(_view(body, cutout, ARM_JOINTS[side], points, mask, pieces.items))
        seen.append(seen_tip(points, HANDS[side], cutout, pieces.piece == ARM_PIECES[side]))
        whole.append(_is_whole(seen[-1], body, side, cutout, pieces, holds[side]))

    arms, unit = [], cutout.cells_per_m
    skin, face = (_skin_colour(cutout, pieces, one) for one in (ARM_PIECES, [Piece.CORE]))
    pairs = list(zip(views, views[::-1], whole, strict=True))
    cloths = [_cloth_near(body, cutout, view, Joint.SPINE2) for view in views]
    ribbons = [ribbon_of(a, b, c, not own) for (a, b, own), c in zip(pairs, cloths, strict=True)]
    for side, (view, twin, own) in enumerate(pairs):
        tip, tone, ribbon = (
            seen[side],
            _wrist_colour(view),
            _better(ribbons, side, unit, shoulders[side].behind and shoulders[side].sleeved),
        )
        # A hand on an arm that is mostly hidden is likely to be cut short too.
        own = own and (ribbon is ribbons[side] or (holds[side] and tip.area_m2 > HAND_M2))
        if not own and whole[1 - side] and not any(holds) and _is_open(1 - side, cutout, pieces):
            theirs = _wrist_colour(twin)
            gain = torch.ones(3) if tone is None or theirs is None else tone / theirs
            gain = gain.clamp(0.6, 1.6) if ribbon is ribbons[side] else torch.ones(3)
            tip = mirror_image(seen[1 - side], HANDS[side], gain)
        elif not (own if holds[side] else whole[side]):
            thumb_right = bool(shoulders[side].outward @ torch.tensor([1.0, 0]) < 0)
            tone = tone if ribbon is ribbons[side] else _wrist_colour(twin)
            colour = skin if tone is None else tone
            hues = normalize(torch.stack([colour, face]), p=1, dim=1)
            colour = face if hues.diff(dim=0).norm() > SAME_HUE else colour
            colour = colour * (BRIGHTEST / colour.max()).clamp(max=1)
            tip = model_hand(
                body.model, body.shape, HANDS[side], thumb_right, colour, unit, holds[side]
            )
        arms.append(
            Extremity(
                ribbons[side],
                tapered(ribbon, tip.width_m, tip is not seen[side], unit),
                seen[side],
                tip,
            )
        )
    return arms


def _better(pair: list[Ribbon], side: int, unit: float, far: bool = False) -> Ribbon:
    """A `far` sleeve is doubted, since the trunk's edge passes for a part of it."""
    own, twin, needed = pair[side], pair[1 - side], BETTER_TWIN * (FAR_DOUBT if far else 1)
    return mirror_ribbon(twin, own, unit) if twin.shown > needed * own.shown else own


def legs_of(body: Body, cutout: Cutout, items: Tensor, limbs: Tensor) -> list[Extremity]:
    """From the completed trunk, so that no hand or bag lies on them."""
    chains = [
        [*leg, foot]
        for leg, foot in zip(LEG_JOINTS, (Joint.LEFT_FOOT, Joint.RIGHT_FOOT), strict=True)
    ]
    points = cutout.project(body.bones.positions[torch.tensor(chains)])
    bones = torch.stack([points[:, :-1], points[:, 1:]], 2).flatten(0, 1)
    apart = distance_to_bones(centres(cutout.grid.size), bones).unflatten(0, (2, 3)).amin(1)
    either = trait(items, "on_legs")
    either |= (items == Item.ACCESSORY) & among(limbs, LEGS)
    views, seen = [], []
    for side, leg in enumerate(LEGS):
        nearer = ~among(limbs, LEGS) & (apart[side] <= apart[1 - side])
        nearer &= (apart[side] < 0.14 * cutout.cells_per_m) & (items != Item.SKIN)
        mask = either & ((limbs == leg) | nearer)
        views.append(_view(body, cutout, LEG_JOINTS[side], points[side], mask, items))
        seen.append(seen_tip(points[side], FEET[side], cutout, mask))
    legs, pairs = [], zip(views, views[::-1], strict=True)
    ribbons = [ribbon_of(a, b, _cloth_near(body, cutout, a, Joint.PELVIS), False) for a, b in pairs]
    for side, ribbon in enumerate(ribbons):
        tip, other = seen[side], seen[1 - side]
        if (tip.cut or tip.area_m2 < 0.5 * other.area_m2) and other.area_m2 > FOOT_M2:
            tip = tip if other.cut else mirror_image(other, FEET[side], torch.ones(3))
        legs.append(Extremity(ribbon, _better(ribbons, side, cutout.cells_per_m), seen[side], tip))
    return legs


def _view(
    body: Body,
    cutout: Cutout,
    chain: tuple[Joint, ...],
    points: Tensor,
    mask: Tensor,
    items: Tensor,
) -> LimbView:
    # Both limbs of a pair get the left one's lengths, so that their rows match.
    left = ARM_JOINTS[0] if chain in ARM_JOINTS else LEG_JOINTS[0]
    lengths_m = bone_lengths_m(body.model, body.shape, left)
    bare_m = limb_widths_m(body.model, body.shape, left, ribbon_rows(lengths_m, cutout.cells_per_m))
    return view_limb(chain, points, lengths_m, bare_m, cutout, mask, items)


def _with_root(
    mask: Tensor, shoulder: Shoulder, points: Tensor, cutout: Cutout, pieces: Pieces
) -> Tensor:
    """An arm's pixels, with those around its joint that are of the same item as its top."""
    places = centres(cutout.grid.size)
    near = ((places - shoulder.pivot).abs().amax(-1) < 0.16 * shoulder.unit) & (cutout.alpha > 0.5)
    top = (
        mask
        & near
        & ((places - points[0].lerp(points[1], 0.3)).norm(dim=-1) < 0.06 * shoulder.unit)
    )
    if not top.any():
        return mask
    near &= (pieces.items == pieces.items[top].mode().values) & (pieces.piece == Piece.CORE)
    chest = (pieces.piece == Piece.CORE) & (cutout.alpha > 0.5) & grow(near, 0.02 * shoulder.unit)
    near &= unlike(cutout.colour, chest & ~mask, mask & grow(top, 0.05 * shoulder.unit)) < 0.5
    mask = mask.clone()
    mask[near] = shoulder.depth(places[near]) > -0.004 * shoulder.unit
    return mask


def _is_whole(tip: Tip, body: Body, side: int, cutout: Cutout, pieces: Pieces, holds: bool) -> bool:
    """Whether the photo shows all of a hand, open or closed on something."""
    arm, unit = (pieces.piece == ARM_PIECES[side]) & (cutout.alpha > 0.5), cutout.cells_per_m
    bare = arm & among(pieces.items, (Item.SKIN, Item.ACCESSORY))
    shown = torch.bincount(pieces.stretches[bare], minlength=len(Stretch))
    if tip.cut or shown[Stretch.PART_OF_HAND] > shown[Stretch.OPEN_HAND] + shown[Stretch.FIST]:
        return False
    past = (tip.layer.whole[..., 3] > 0.5) & (
        centres(Box.of_image(tip.layer.whole).size)[..., 1] > tip.joint[1]
    )
    share = look_up(bare, tip.layer.places[look_up(past, tip.layer.texels)]).float().mean()
    area_m2 = tip.area_m2 * float(share.nan_to_num())
    if holds:
        return area_m2 > FIST_M2 and tip.length_m > FIST_M
    marks = body.keypoints.points[ARMS[side][1]]
    fingers = look_up(grow(arm, 0.012 * unit), cutout.grid.to_cells(marks[5:, :2]))
    hidden = (marks[:, 2] > 0).sum() > 12 and fingers.float().mean() < 0.7
    return not bool(hidden) and area_m2 > max(HAND_M2, NARROWEST_HAND_M * tip.length_m)


def _is_open(side: int, cutout: Cutout, pieces: Pieces) -> bool:
    """A fist may hide a phone, which its mirror image must not have too."""
    own = pieces.stretches[(pieces.piece == ARM_PIECES[side]) & (cutout.alpha > 0.5)]
    return bool((own == Stretch.OPEN_HAND).sum() > 0.5 * (own == Stretch.FIST).sum())


def _lit(colours: Tensor) -> Tensor:
    """The mean of (N, 3) colours, without shade, dark features or highlights."""
    order = colours.sum(1).argsort()
    return colours[order[len(order) * 9 // 20 : len(order) * 17 // 20 + 1]].mean(0)


def _skin_colour(cutout: Cutout, pieces: Pieces, where: Sequence[Piece]) -> Tensor:
    """Of some pieces, if they show any skin."""
    skin = grow((pieces.items == Item.SKIN) & (cutout.alpha > 0.9), -1.5)
    for region in (skin & among(pieces.piece, where), skin):
        if region.sum() > 0.002 * cutout.cells_per_m**2:
            return _lit(cutout.colour[region])
    return USUAL_SKIN


def _wrist_colour(view: LimbView) -> Tensor | None:
    """Of the last stretch of a bare arm that the photo shows."""
    skin = grow(view.own & (view.items == Item.SKIN), -2)
    if skin.sum() < 0.003 * view.unit**2:
        return None
    last_m = view.along_m[skin.any(1)].max()
    return view.chart.colour[skin & (view.along_m > last_m - 0.1)[:, None]].quantile(0.58, 0)


def _cloth_near(body: Body, cutout: Cutout, view: LimbView, joint: Joint) -> Tensor:
    """A picture for a limb that is wholly hidden: the colour around a joint, shaded as a tube."""
    offsets = (centres((9, 9)) - 4.5) * 0.02 * view.unit
    around = sample(cutout.small, cutout.project(body.bones.positions[joint]) + offsets)
    colour = around.flatten(0, 1)[:, :3].median(0).values
    aside = (torch.arange(view.own.shape[1]) - view.own.shape[1] / 2) / view.bare[:, None]
    return resize(
        colour * (1 - 0.7 * aside.square()).clamp_min(0.7)[..., None], Box.of_image(view.own).size
    )

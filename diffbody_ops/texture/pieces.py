"""Which piece of the person each pixel of the photo shows, at the cutout's resolution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import ARM_JOINTS, Joint
from ..core.box import Box
from ..core.pixels import (
    centres,
    distance_to,
    grow,
    joined_to,
    look_up,
    pieces,
    unlike,
)
from ..fitting.body import Body
from ..perception.hand_outline import outline_hand
from ..perception.items import GARMENTS, Item, Limb, Stretch, among, trait
from ..perception.keypoints import ARMS
from ..perception.recut import recut
from ..perception.snapping import extended, snapped
from ..perception.straps import thick
from .arm_regions import lifted_sleeve, mended, strap_on
from .cutout import Cutout
from .holding import Carrier, things_of

DOUBT_CELLS = 3.5  # how far the parser's borders may be off, in its own cells
RECUT_M, NEARBY_M = 0.028, 0.028  # an arm's border, by the colours that are this near
BAG_RECUT_M, SAME_COLOUR = 0.05, 0.1
HAND_M, SPECK_M = 0.17, 0.06
SKIN_HUE = 0.06  # how far the hues of one hand differ
LEAST_HAND_M2, STRAY_FINGER_M = 0.003, 0.035
SCRAP_M2, HEMMED_IN = 0.006, 0.3  # the second is a share of its outline
CUT_M = 0.04  # where the frame cuts off less, that is a tuft of hair or a toe


class Piece(IntEnum):
    """The core is the trunk with the head, the legs, and whatever is worn on them.

    The hair has all that lies over the shoulders and does not move with them: hats and straps too.
    """

    CORE = 0
    LEFT_ARM = 1
    RIGHT_ARM = 2
    HAIR = 3
    LEFT_HELD = 4
    RIGHT_HELD = 5


ARM_PIECES = (Piece.LEFT_ARM, Piece.RIGHT_ARM)
HELD_PIECES = (Piece.LEFT_HELD, Piece.RIGHT_HELD)


@dataclass(frozen=True, eq=False)
class Pieces:
    """uint8 maps on the cutout's grid. Each carries on past the person's outline."""

    items: Tensor
    limbs: Tensor
    stretches: Tensor
    piece: Tensor
    unsure: Tensor  # bool: what may be a piece of a hand, or of what it holds
    arms: Tensor  # (2, 4, 2) each shoulder, elbow, wrist and finger tip, in cells


def find_pieces(body: Body, cutout: Cutout, held: Tensor | None) -> Pieces:
    """Each thing in the user's (H, W) mask `held` goes to the nearer hand, and no other does."""
    outline, unit, person = body.observation.outline, cutout.cells_per_m, cutout.alpha > 0.5
    on_arm = among(outline.limbs, ARM_PIECES)
    limbs = outline.limbs * (~on_arm | trait(outline.items, "on_arms") | outline.carried)
    both = extended(outline.items + len(Item) * limbs, outline.items > 0)
    places = outline.grid.to_cells(cutout.grid.to_px(centres(cutout.grid.size)))
    both, stretches = look_up(both, places), look_up(outline.stretches, places)
    doubt = max(DOUBT_CELLS * unit / outline.cells_per_m, 2.0)
    for reach in (doubt, doubt / 2):
        both = snapped(both, cutout.colour, person, reach)
    both = extended(both, person)
    items, limbs = both % len(Item), both // len(Item)

    neck, hips = cutout.project(body.bones.positions[[Joint.NECK, Joint.PELVIS]])
    arms, down = _arm_points(body, cutout), normalize(hips - neck, dim=0)
    piece = limbs * (among(limbs, ARM_PIECES) & (items != Item.CARRIED))
    photo, rim = cutout.grid.take(body.photo), grow(~person, 2.5)
    for side, arm in enumerate(ARM_PIECES):
        points, core = arms[side], person & (piece == Piece.CORE)
        own = person & (piece == arm) | core & lifted_sleeve(items, points, down, unit)
        cut = recut(own, ~own, photo, RECUT_M * unit, NEARBY_M * unit) & person
        cut &= own | (items != Item.CARRIED)
        cut |= own & rim & grow(cut, 2.5)  # there the matte has the say
        # What changes sides takes the item of its new neighbours.
        items = torch.where(cut & ~own, extended(items, cut & own), items)
        items = torch.where(own & ~cut, extended(items, person & ~own & ~cut), items)
        cut = mended(cut, (core | own) & ~cut, items, points, unit)
        strap = strap_on(
            cut & (items != Item.SKIN), (core | own) & ~cut, photo, points, arms[1 - side, 0], unit
        )
        piece = (
            piece.masked_fill(piece == arm, Piece.CORE)
            .masked_fill(cut, arm)
            .masked_fill(strap, Piece.HAIR)
        )
    piece[among(items, (Item.HAIR, Item.HAT))] = Piece.HAIR
    carried = person & (items == Item.CARRIED)
    if held is None:
        cloth = person & among(items, GARMENTS) & (piece == Piece.CORE)
        lost = _cloth_in(carried, cloth, photo, unit)
        items, carried = torch.where(lost, extended(items, cloth), items), carried & ~lost
    else:
        carried = person & (cutout.grid.take(held) > 0.5)
    piece[carried & ~thick(carried, unit)] = Piece.HAIR
    hands = piece * (
        person & among(piece, ARM_PIECES) & among(stretches, (Stretch.OPEN_HAND, Stretch.FIST))
    )
    near_hands, specks = (
        grow(person & among(piece, ARM_PIECES) & (stretches > Stretch.FOREARM), SPECK_M * unit),
        torch.zeros_like(person),
    )
    for thing, holder in things_of(carried, Carrier(person, limbs, hands, arms, neck, unit)):
        if held is not None:
            holder = int(look_up(distance_to(thing), arms[:, 2:].mean(1)).argmin())
        if holder is not None:
            piece[thing] = HELD_PIECES[holder]
        elif near_hands[thing].all():  # a watch, say, which must not stay behind
            specks |= thing
    items = torch.where(specks, extended(items, person & ~carried & (piece == Piece.CORE)), items)
    piece[specks] = Piece.CORE
    _gather_scraps(piece, items, person, unit)
    legs, piece = limbs * (limbs >= Limb.LEFT_LEG), extended(piece, person)
    return Pieces(items, legs, stretches, piece, specks & (piece == Piece.CORE), arms)


def with_fine_hands(body: Body, cutout: Cutout, pieces: Pieces) -> Pieces:
    """The pieces, with each hand outlined from close up. Only a new pose needs that."""
    piece, items, unsure, unit = pieces.piece, pieces.items, pieces.unsure, cutout.cells_per_m
    person, places = cutout.alpha > 0.5, centres(cutout.grid.size)
    photo = cutout.grid.take(body.photo)
    for (_, _, wrist, tip), arm in zip(pieces.arms, ARM_PIECES, strict=True):
        past_m = (places - wrist) @ normalize(tip - wrist, dim=0) / unit
        near = (places - wrist.lerp(tip, 0.55)).norm(dim=-1) < 0.14 * unit
        rough = person & near & (past_m > -0.01) & (piece == arm) & (items == Item.SKIN)
        rough = joined_to(rough, grow(rough, -0.012 * unit))
        if rough.sum() < LEAST_HAND_M2 * unit**2:
            continue
        logits = outline_hand(body.photo, cutout.grid, rough, body.observation.models)
        if logits is not None:
            cuff_m = max(float(past_m[rough & (logits > 0)].quantile(0.05)), 0)
            zone = person & grow(rough, STRAY_FINGER_M * unit) & (past_m > cuff_m + 0.015)
            hand = zone & (logits > 0) & (piece != ARM_PIECES[arm == Piece.LEFT_ARM])
            # SAM closes the gaps between fingers, in which the clothes behind them show.
            around = grow(hand, 0.03 * unit) & ~grow(hand, 2) & ~(person & (piece == arm))
            hues = normalize(photo + 0.05, p=1, dim=-1)
            tinted = (hues - hues[rough].median(0).values).norm(dim=-1) > SKIN_HUE
            hand &= unlike(photo, around, grow(hand, -2) & ~tinted) < 0.6
            lost = zone & (piece == arm) & ~hand & (past_m > cuff_m + 0.035)
            others, unsure = person & (piece != arm) & ~hand, unsure | lost
            items = torch.where(lost, extended(items, others), items)
            items = items.masked_fill(hand & (items != Item.ACCESSORY), Item.SKIN)
            piece = torch.where(lost, extended(piece, others), piece).masked_fill(hand, arm)
    return replace(pieces, items=items, piece=extended(piece, person), unsure=unsure)


def cut_sides(cutout: Cutout, pieces: Pieces) -> Tensor:
    """(2, 2) bool, like a box's corners: the photo's edges that cut the head, trunk or legs."""
    core = (cutout.alpha > 0.5) & among(pieces.piece, (Piece.CORE, Piece.HAIR))
    lengths = [[core[:, 0].sum(), core[0].sum()], [core[:, -1].sum(), core[-1].sum()]]
    return torch.tensor(lengths) > CUT_M * cutout.cells_per_m


def _arm_points(body: Body, cutout: Cutout) -> Tensor:
    """The fitted joints. A hand's own landmarks place its wrist better."""
    points = cutout.project(body.bones.positions[torch.tensor(ARM_JOINTS)])
    tips = []
    for arm, (_, hand) in zip(points, ARMS, strict=True):
        marks = cutout.grid.to_cells(body.keypoints.points[hand, :2])
        onward = arm[2] - arm[1]
        if body.keypoints.found[hand].sum() > 12:
            arm[2], onward = marks[0], marks[5:].mean(0) - marks[0]
        tips.append(arm[2] + HAND_M * cutout.cells_per_m * normalize(onward, dim=0))
    return torch.cat([points, torch.stack(tips)[:, None]], 1)


def _cloth_in(carried: Tensor, cloth: Tensor, photo: Tensor, unit: float) -> Tensor:
    """The parts of the bool `carried` things that have the colours of the clothes beside them."""
    bags, reach = thick(carried, unit), BAG_RECUT_M * unit
    if not carried.any() or not cloth.any():
        return torch.zeros_like(carried)
    beside, lost = cloth & grow(carried, 2 * reach), bags & ~recut(bags, cloth, photo, reach, reach)
    lost |= carried & ~bags & (unlike(photo, beside, bags) > 0.6)
    for thing in pieces(carried):
        around = cloth & grow(thing, reach)
        if thing.sum() < 2 * SCRAP_M2 * unit**2 and around.any():
            lost |= thing & ((photo[thing].mean(0) - photo[around].mean(0)).norm() < SAME_COLOUR)
    return lost & grow(cloth, 2 * reach)


def _gather_scraps(piece: Tensor, items: Tensor, person: Tensor, unit: float) -> None:
    """A bit of anything but clothes that an arm or a held thing hems in joins it. In place."""
    loose = person & (piece == Piece.CORE) & ~among(items, (*GARMENTS, Item.SHOES))
    hair = person & (piece == Piece.HAIR) & (items == Item.HAIR)
    for scrap in chain(pieces(loose, 4), pieces(hair, 4)):
        if scrap.count_nonzero() > SCRAP_M2 * unit**2:
            continue
        box = Box.of_mask(scrap).grown(3) & Box.of_image(scrap)
        own, near = scrap[box.slices], piece[box.slices]
        around = near[grow(own, 2) & ~own & person[box.slices]]
        shares = torch.bincount(around, minlength=len(Piece)) / max(len(around), 1)
        if shares[[*ARM_PIECES, *HELD_PIECES]].sum() > HEMMED_IN:
            shares[[Piece.CORE, Piece.HAIR]] = 0
            shares[list(HELD_PIECES)] *= 3
            near[own] = int(shares.argmax())

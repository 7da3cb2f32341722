"""Puts each hand and foot on the end of its limb, and each held thing in its hand."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import PARENTS, Joint
from ..core.pixels import ramp
from ..texture.extremities import Extremity
from ..texture.layer import Layer
from ..texture.limb import Ribbon
from ..texture.ribbon import across_of, angle_of, turned, wrapped
from .limbs import Bearing
from .motion import Motion, Sheet
from .placed import PARTED_M, Placed

SHORTEST_HAND = 0.84  # a flat hand that is foreshortened by more looks squashed
MOST_TIP_TURN = math.radians(65)
TIP_BEND_M = (-0.005, 0.04)
FOOT_STRETCH = (0.75, 1.5)
TOES = 1.25  # how much further from the ankle they are than the ball of the foot
CLUTCH_M, BULK_M = (0.4, 0.46), 0.013  # the largest one's diagonal; the thickness of no strap


@dataclass(frozen=True, eq=False)
class PlacedTip:
    placed: Placed
    grip: Tensor  # (2,) where a hand holds things
    turn: Tensor  # clockwise radians from how the photo has it


def placed_tip(
    limb: Extremity,
    bearing: Bearing,
    ribbon: Placed,
    end: Joint | None,
    motion: Motion,
    sheet: Sheet,
) -> PlacedTip:
    """A hand points at the joint `end`. A foot, which has none, reaches for its toes."""
    layers, rows = motion.avatar.texture.layers, limb.ribbon
    cutout, unit, joint = layers.cutout, layers.cutout.cells_per_m, rows.chain[2]
    whole = bearing.reposed or motion.far
    tip, flip = limb.tip if whole else limb.seen_tip, -1 if motion.facing < 0 else 1
    last = int((rows.along_m - rows.lengths_m.sum() + 0.012).abs().argmin())
    rim = ribbon.cells.view(*rows.across.shape, 2)[last, [1, -2]]
    way = normalize(bearing.joints[2] - bearing.joints[1], dim=0)
    onward = (rows.lengths_m.sum() - rows.along_m[last]) / rows.lengths_m[1]
    origin = rim.mean(0) + onward * (bearing.joints[2] - bearing.joints[1])
    aside = rows.across[last, [1, -2]].mean() if tip is limb.seen_tip else tip.aside
    offsets = (tip.layer.texels - tip.joint - torch.tensor([aside, 0])) * torch.tensor([flip, 1])
    offsets = offsets * motion.before.positions[joint, 2] / bearing.depths[2]

    swing = wrapped(angle_of(way) - angle_of(rows.joints[2] - rows.joints[1]))
    if end is None:
        bend = -wrapped(angle_of(way) - angle_of(torch.tensor([0.0, 1]))) + flip * _lean(rows)
    else:
        hand = cutout.project(motion.after.positions[[joint, end]]).diff(dim=0)[0]
        length = motion.after.positions[[joint, end]].diff(dim=0).norm() * unit
        shorter = (hand.norm() / length).clamp(SHORTEST_HAND, 1) ** bearing.changed
        offsets[:, 1] = torch.where(offsets[:, 1] > 0, shorter * offsets[:, 1], offsets[:, 1])
        sure = ramp(hand.norm() / unit, 0.015, 0.05)
        bend = bearing.changed * (sure * wrapped(angle_of(hand) - angle_of(way)) - flip * tip.bend)
    bend = wrapped(bend).clamp(-MOST_TIP_TURN, MOST_TIP_TURN)
    share = ramp(offsets.norm(dim=1) * offsets[:, 1].sign() / unit, *TIP_BEND_M)
    share = torch.maximum(share, ramp(offsets[:, 0].abs() / unit, 0.035, 0.06))
    frame = torch.stack([across_of(way), way])
    cells = origin + turned(offsets, bend * share) @ frame

    cells = cells if end is not None else _toward_toes(cells, origin, joint, flip, motion)

    parted = ribbon.parted.view_as(rows.across)[last, 0].expand(len(cells))
    if tip is limb.seen_tip:
        on_trunk = layers.form.lattice.follow(sheet.cells, tip.layer.places)
        slid = ramp((cells - on_trunk).norm(dim=1).mean() / unit, *PARTED_M) if len(cells) else 0
        parted = torch.maximum(
            parted, bearing.slid * slid * ramp(offsets[:, 1] / unit, -0.02, 0.04)
        )
        cells = torch.lerp(on_trunk, cells, parted[:, None])
    grip = tip.fist @ cells if len(cells) else origin
    placed = Placed(
        tip.layer,
        tip.layer.faces,
        cells,
        bearing.depths[2].expand(len(cells)),
        0 * parted,
        parted,
        ribbon.tucked[-1:].expand(len(cells)),
    )
    return PlacedTip(placed, grip, swing + bend)


def _lean(ribbon: Ribbon) -> Tensor:
    """The clockwise angle of a limb's last bone from hanging, in the photo."""
    return wrapped(angle_of(ribbon.joints[2] - ribbon.joints[1]) - torch.pi / 2)


def _toward_toes(cells: Tensor, ankle: Tensor, joint: Joint, flip: int, motion: Motion) -> Tensor:
    """A foot's flat picture, turned and drawn out to where its toes now are."""
    cutout, ball = motion.avatar.texture.cutout, PARENTS.index(joint)
    before, after = (
        TOES * cutout.project(one.positions[[joint, ball]]).diff(dim=0)[0]
        for one in (motion.before, motion.after)
    )
    before = before * torch.tensor([flip, 1])
    offsets = cells - ankle
    if before[0] * after[0] < 0 and before[0].abs() > 0.05 * cutout.cells_per_m:
        offsets, before = (one * torch.tensor([-1, 1]) for one in (offsets, before))
    way, unit = normalize(before, dim=0), cutout.cells_per_m
    longer = (after.norm() / before.norm()).clamp(*FOOT_STRETCH)
    offsets = offsets + (longer - 1) * (offsets @ way).clamp_min(0)[:, None] * way
    sure = ramp(torch.minimum(before.norm(), after.norm()) / unit, 0.03, 0.08)
    turn = wrapped(angle_of(after) - angle_of(before)).clamp(-MOST_TIP_TURN, MOST_TIP_TURN)
    return ankle + turned(offsets, turn * sure * ramp(offsets @ way / unit, -0.02, 0.09))


def placed_thing(
    thing: Layer, limb: Extremity, bearing: Bearing, hand: PlacedTip, motion: Motion, sheet: Sheet
) -> Placed:
    """A thing stays upright and whole, and goes where the hand grips it."""
    layers, (_, elbow, wrist) = motion.avatar.texture.layers, limb.ribbon.joints
    unit, places = layers.cutout.cells_per_m, thing.places
    real = limb.seen_tip
    grip = real.fist @ real.layer.places if len(real.layer.faces) else wrist
    solid = places[thing.thickness_m > 0]
    solid = solid if len(solid) else places
    apart_m = (solid - grip).norm(dim=1) / unit
    bulk = (
        solid[thing.thickness_m[thing.thickness_m > 0] > BULK_M]
        if (thing.thickness_m > BULK_M).any()
        else solid
    )
    size_m = (bulk.amax(0) - bulk.amin(0)).norm() / unit
    handles_m = (bulk[:, 1].min() - solid[:, 1].min()) / unit
    # A clutch or a cup turns with the hand. A bag hangs.
    in_hand = ramp(size_m, *CLUTCH_M[::-1]) * ramp(handles_m, 0.09, 0.05)
    if bearing.reposed and limb.tip is real and apart_m.min() < 0.06:
        grip = grip.lerp(solid[apart_m.argmin()], 1 - in_hand)
    elif bearing.reposed:  # it hung on the forearm, or its hand was hidden
        top = solid[solid[:, 1] < solid[:, 1].min() + 0.035 * unit].mean(0)
        grip = top.lerp(
            bulk[(bulk - grip).norm(dim=1).argmin()].lerp(
                bulk.mean(0), 0 if limb.tip is real else 0.45
            ),
            in_hand,
        )
    offsets = (places - grip) * torch.tensor([-1 if motion.facing < 0 else 1, 1])
    along = ((grip if in_hand > 0 else solid.mean(0)) - elbow) @ (wrist - elbow)
    along = (along / (wrist - elbow).square().sum().clamp_min(1)).clamp(0, 1)
    hook = bearing.joints[1].lerp(bearing.joints[2], along)
    held_at = hook + turned(grip - elbow.lerp(wrist, along), hand.turn * in_hand)
    held_at = held_at.lerp(hand.grip, float(max(bearing.changed, motion.far)))
    cells = held_at + turned(offsets, hand.turn * in_hand * (motion.facing > 0))
    on_trunk = layers.form.lattice.follow(sheet.cells, places)
    parted = (
        ramp((cells - on_trunk).norm(dim=1).mean() / unit, *PARTED_M)
        .clamp(max=bearing.slid)
        .expand(len(cells))
    )
    first = replace(hand.placed, layer=thing, faces=thing.faces, parted=parted)
    return replace(
        first,
        cells=torch.lerp(on_trunk, cells, parted[:, None]),
        depth=bearing.depths[2].expand(len(cells)),
        order=0 * parted + 1,
        tucked=1 - parted,
    )

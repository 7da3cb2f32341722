"""The scene: every layer in the edited shape and pose. All outputs are drawn from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize

from ..body.skeleton import ANKLES, KNUCKLES, LEG_JOINTS, Joint
from ..core.pixels import blur, local_mean, look_up, ramp
from ..perception.items import Item
from ..texture.avatar import Avatar
from ..texture.extremities import BENEATH, Extremity
from ..texture.form import STEP_M, Nodes
from ..texture.layer import Layer
from ..texture.layers import Layers
from ..texture.pieces import ARM_PIECES
from ..texture.ribbon import turned
from ..texture.shoulder import Shoulder
from . import placed as order
from .armpit import smoothly_joined
from .limbs import Bearing, as_shown, bearing_of, placed_ribbon, seam_holds, swing_of
from .motion import Motion, Sheet, moved_sheet, trunk_surface
from .placed import PARTED_M, Join, Placed
from .riding import ridden_up, shrugged
from .shoes import shod
from .tips import placed_thing, placed_tip

STILL_LEGS_M = 0.03  # legs that move less than this against the hips are drawn with the trunk
ALIKE = (0.3, 0.15)  # colours from which a shoulder is of its sleeve's cloth
SEAM_M = (-0.02, 0.04)  # along an arm, where it comes out from behind the trunk's shoulder
BEHIND_M = 0.07  # a limb this much further from the lens than the spine is behind the trunk
NEIGHBOUR_M, JOIN_M, ROOT_M = 0.05, 0.04, 0.045


@dataclass(frozen=True, eq=False)
class Scene:
    motion: Motion
    layers: list[Placed]  # the trunk is the first
    sheet: Sheet  # the trunk's motion, everywhere
    parted: Tensor  # on the form's lattice: where a layer has left its place
    feet: Tensor  # (2, 2) how far each foot has moved, in cells
    legs_apart: bool  # whether the legs are layers of their own
    replaced: list[Layer]  # parts of the photo for which something else stands in
    hands_leave: bool  # whether either arm is posed anew
    joins: list[Join]


@torch.no_grad()
def scene_of(avatar: Avatar, *, apart: bool = False) -> Scene:
    """With `apart`, every limb is whole and on its own bones, as a puppet needs them."""
    motion, layers = Motion.of(avatar, apart), avatar.texture.layers
    form, unit = layers.form, layers.cutout.cells_per_m
    plain = moved_sheet(motion, form)
    plain = plain if motion.far else shrugged(plain, motion)
    bearings = [bearing_of(arm, Joint.SPINE3, motion, plain) for arm in layers.arms]
    leave = any(bearing.reposed for bearing in bearings)
    sheet = plain if motion.far else _with_shoulders(layers, bearings, motion, plain)

    arms = [_arm(side, bearings, motion, (plain, sheet)) for side in range(2)]
    left = [
        _left_places(arm, limb, form.lattice) for arm, limb in zip(arms, layers.arms, strict=True)
    ]
    for side, bearing in enumerate(bearings):  # an arm is uncovered when the other one leaves it
        if bearings[1 - side].reposed and not bearing.reposed:
            arms[side] = [_uncovered(one, left[1 - side], form.lattice) for one in arms[side]]
    legs = _legs(motion, (plain, sheet))
    left += [_left_places(leg, layers.legs[side], form.lattice) for side, leg in enumerate(legs)]
    parted = torch.stack(left).amax(0)
    if motion.far:
        trunk = [_turned_trunk(motion)]
    else:
        ride = ridden_up(plain, motion)
        plain, sheet = (replace(one, cells=one.cells + ride) for one in (plain, sheet))
        bared = blur(parted, 2.0)[..., None] * leave
        sheet = replace(sheet, cells=sheet.cells + bared * layers.widening)
        for side, (limb, shoulder) in enumerate(zip(layers.arms, layers.shoulders, strict=True)):
            if bearings[side].reposed:
                joined = smoothly_joined(sheet, arms[side][0], limb.ribbon, shoulder, layers)
                sheet, arms[side][0] = joined
        parted = parted.maximum(ramp((plain.cells - sheet.cells).norm(dim=-1) / unit, *PARTED_M))
        body = _on_sheet(layers.trunk_alone if legs else layers.trunk, sheet, order.TRUNK, parted)
        body = replace(body, order=body.order + _giving_way(layers, bearings).flatten())
        trunk = [body, _on_sheet(layers.hair, plain, order.HAIR, parted)]
    others = [one for arm in arms for one in arm]
    others += [replace(one, takes_shadow=True) for leg in legs for one in leg]
    trunk[0] = replace(trunk[0], takes_shadow=True)
    soles = layers.cutout.project(motion.avatar.body.bones.positions[ANKLES])
    feet = form.lattice.follow(sheet.cells, soles) - soles
    if legs:
        seen = torch.stack([leg.ribbon.joints[2] for leg in layers.legs])
        feet = (
            torch.stack(
                [bearing_of(leg, Joint.PELVIS, motion, plain).joints[2] for leg in layers.legs]
            )
            - seen
        )
    drawn = [one for one in (*trunk, *others) if len(one.faces)]
    limbs = [*layers.arms, *(layers.legs if legs else ())]
    return Scene(
        motion,
        drawn,
        sheet,
        parted,
        feet,
        bool(legs),
        _replaced(others, limbs),
        leave or motion.far,
        [] if motion.far else _joins(layers, bearings, sheet),
    )


def _joins(layers: Layers, bearings: list[Bearing], sheet: Sheet) -> list[Join]:
    """The shoulder with its armpit, and the wrist, of each arm that is posed anew."""
    joins = []
    for shoulder, bearing in zip(layers.shoulders, bearings, strict=True):
        if bearing.reposed:
            root, elbow, wrist = bearing.joints
            armpit = layers.form.lattice.follow(sheet.cells, shoulder.armpit)
            joins += [
                Join(torch.stack([root, armpit]), shoulder.radius / shoulder.unit + JOIN_M),
                Join(torch.stack([wrist.lerp(elbow, 0.2), wrist.lerp(elbow, 0.1)]), 1.4 * JOIN_M),
            ]
    return joins


def _replaced(drawn: list[Placed], limbs: list[Extremity]) -> list[Layer]:
    real = [layer for limb in limbs for layer in (limb.ribbon.layer, limb.seen_tip.layer)]
    return [layer for layer in real if all(one.layer is not layer for one in drawn)]


def _turned_trunk(motion: Motion) -> Placed:
    """The trunk, turned so far that its sides or its back show."""
    layers = motion.avatar.texture.layers
    layer, points = layers.closed.layer(True), trunk_surface(motion, layers.closed.solid(True))
    cells, ones = layers.cutout.project(points), torch.ones(len(points))
    return Placed(layer, layer.faces, cells, points[:, 2], 0 * ones, ones, 0 * ones, closed=True)


def _on_sheet(layer: Layer, sheet: Sheet, rank: float, parted: Tensor) -> Placed:
    depth, parted = sheet.depth.flatten(), parted.flatten()
    ranks = torch.full_like(depth, rank)
    return Placed(
        layer, layer.faces, sheet.cells.flatten(0, 1), depth, ranks, parted, ramp(parted, 0.6, 0.3)
    )


def _with_shoulders(layers: Layers, bearings: list[Bearing], motion: Motion, plain: Sheet) -> Sheet:
    """The cloth at each shoulder turns some of the way with its arm."""
    cells, lattice = plain.cells, layers.form.lattice
    places = lattice.places
    for arm, shoulder, bearing in zip(layers.arms, layers.shoulders, bearings, strict=True):
        near = (places - shoulder.pivot).norm(dim=-1) < 0.25 * shoulder.unit
        within = ramp(shoulder.depth(places[near]) / shoulder.unit, -0.05, -0.015)
        swing, shares = swing_of(arm, bearing, motion, plain), torch.zeros(near.shape)
        shares[near] = within * shoulder.share(places[near]) * seam_holds(swing, shoulder)
        sleeve = look_up(layers.pieces.piece, places) == ARM_PIECES[layers.arms.index(arm)]
        outer = (places - shoulder.pivot) @ shoulder.outward > 0
        shares *= (1.6 * blur((sleeve | outer).float(), 1.0)).clamp(max=1)  # a bust is no sleeve
        cells = cells + (
            turned(cells - bearing.joints[0], swing * shares) - cells + bearing.joints[0]
        )
    return Sheet(cells, plain.depth)


def _giving_way(layers: Layers, bearings: list[Bearing]) -> Tensor:
    """On the lattice, what to add to the trunk's order: its share of an arm fades into that arm."""
    lattice = layers.form.lattice
    trunk, more = look_up(layers.trunk.whole, lattice.texels), torch.zeros(lattice.size[::-1])
    skin = look_up(layers.pieces.items, lattice.places) == Item.SKIN
    trunk = local_mean(trunk[..., :3], trunk[..., 3], 0.7)
    for side, (shoulder, bearing) in enumerate(zip(layers.shoulders, bearings, strict=True)):
        if bearing.reposed:
            way = normalize(bearing.joints[1] - bearing.joints[0], dim=0)
            offsets = (lattice.places - shoulder.pivot) / shoulder.unit
            alike = ramp((trunk - layers.arms[side].whole_ribbon.root_colour).norm(dim=-1), *ALIKE)
            own = look_up(layers.pieces.piece, lattice.places) == ARM_PIECES[side]
            share = torch.maximum(alike, own * (offsets @ shoulder.outward > 0))
            share *= ramp(blur((skin != shoulder.sleeved).float(), 0.7), 0.6, 1)
            more += ramp(offsets @ way, *SEAM_M) * share * ramp(offsets.norm(dim=-1), 0.12, 0.09)
    return 2 * order.BESIDE_TRUNK * blur(more, 0.9)


def _arm(
    side: int, bearings: list[Bearing], motion: Motion, sheets: tuple[Sheet, Sheet]
) -> list[Placed]:
    layers, bearing = motion.avatar.texture.layers, bearings[side]
    arm, thing = as_shown(layers.arms[side], bearing, motion), layers.held[side]
    ribbon = placed_ribbon(arm, bearing, layers.shoulders[side], motion, sheets)
    hand = placed_tip(arm, bearing, ribbon, KNUCKLES[side], motion, sheets[1])
    upper, lower = _arm_order(arm, layers.shoulders[side], bearing, motion)
    lower -= 4 * bool(lower < 0 and bearing.depths[2] < bearings[1 - side].depths[2])
    along_m = arm.ribbon.along_m.repeat_interleave(arm.ribbon.across.shape[1])
    # From behind the trunk's share of the shoulder, the arm fades in over it.
    emerging = ramp(along_m, *SEAM_M) * 1.2 - 0.6
    ranks = torch.where(emerging < 0.6, -emerging, upper) if upper < 0 else upper + 0 * along_m
    shadow = bearing.reposed and lower < 0
    first, second = _halves(arm, ribbon)
    parts = [
        replace(first, order=ranks),
        replace(second, order=lower - 1 + 0 * ranks, casts_shadow=shadow),
        replace(hand.placed, order=hand.placed.order + lower, casts_shadow=shadow),
    ]
    if thing is not None:
        held = placed_thing(thing, arm, bearing, hand, motion, sheets[1])
        raised = bearing.reposed and bearing.joints[2, 1] < bearing.joints[0, 1]
        rank = max(upper, lower) + 1 if raised else lower  # then it hangs behind all of its arm
        parts.append(replace(held, order=held.order + rank, casts_shadow=shadow))
    return parts


def _halves(limb: Extremity, ribbon: Placed) -> tuple[Placed, Placed]:
    """A limb's two bones are drawn apart, since one can lie over the other."""
    rows = ribbon.faces[:, 0] // limb.ribbon.across.shape[1]
    first = limb.ribbon.along_m[rows] < limb.ribbon.lengths_m[0]
    return replace(ribbon, faces=ribbon.faces[first]), replace(ribbon, faces=ribbon.faces[~first])


def _arm_order(
    arm: Extremity, shoulder: Shoulder, bearing: Bearing, motion: Motion
) -> tuple[float, float]:
    """Of the upper arm, and of the forearm with its hand. What the photo shows outranks the fit."""
    chain = list(arm.ribbon.chain)
    then, now = (
        b.positions[chain, 2] - b.positions[Joint.SPINE2, 2] for b in (motion.before, motion.after)
    )
    hidden = arm.ribbon.hidden[(arm.ribbon.along_m - 0.15).abs() < 0.06].mean() > BENEATH
    if bearing.reposed or motion.far:
        spine = motion.after.positions[[Joint.PELVIS, Joint.SPINE2, Joint.NECK]]
        beside = spine[(spine[:, 1] - motion.after.positions[chain[2], 1]).abs().argmin(), 2]
        far_side = ((hidden | shoulder.behind) & (not motion.far)) | (
            now[:2].mean() > 1.5 * BEHIND_M
        )
        behind = torch.stack([far_side, bearing.depths[2] - beside > BEHIND_M])
        if motion.far and bearing.depths[0] - spine[2, 2] > 0.5 * BEHIND_M:
            behind = torch.stack([torch.tensor(True), bearing.depths[2] > beside - BEHIND_M])
    else:
        recedes = (now - then)[:2].max() > 0.4 * BEHIND_M
        behind = (recedes | hidden) & ~arm.lies_on_trunk.cummax(0).values
    upper, lower = (order.BEHIND_TRUNK if one else order.BEFORE_TRUNK for one in behind)
    upper = order.BESIDE_TRUNK if upper > 0 and bearing.reposed and not motion.far else upper
    at_face = bearing.depths[2] < motion.after.positions[Joint.HEAD, 2] - 0.12
    return upper, order.BEFORE_HAIR if at_face and lower < 0 else lower - 2


def _legs_move_m(motion: Motion) -> float:
    """How far knees and ankles move against their hips."""
    legs = torch.tensor(LEG_JOINTS)
    before, after = (
        b.positions[legs[:, 1:]] - b.positions[legs[:, :1]] for b in (motion.before, motion.after)
    )
    return float((after - before @ motion.turns[Joint.PELVIS].T).norm(dim=-1).max())


def _legs(motion: Motion, sheets: tuple[Sheet, Sheet]) -> list[list[Placed]]:
    in_clip = any(leg[0] in motion.avatar.moving for leg in LEG_JOINTS)
    if not (motion.far or in_clip) and _legs_move_m(motion) < STILL_LEGS_M:
        return []
    legs = motion.avatar.texture.layers.legs
    bearings = [bearing_of(leg, Joint.PELVIS, motion, sheets[0]) for leg in legs]
    placed = []
    for side, (bearing, other) in enumerate(zip(bearings, bearings[::-1], strict=True)):
        leg = as_shown(legs[side], bearing, motion)
        ribbon = placed_ribbon(leg, bearing, None, motion, sheets)
        foot = shod(placed_tip(leg, bearing, ribbon, None, motion, sheets[1]).placed, side, motion)
        rank = 1.0 if bearing.depths[1:].sum() < other.depths[1:].sum() else 4.0
        thigh, shin = _halves(leg, ribbon)
        parts = ((thigh, 1), (shin, 0), (foot, 1))
        placed.append(
            [
                replace(one, order=one.order + rank + more, tucked=0 * one.tucked)
                for one, more in parts
            ]
        )
    return placed


def _left_places(parts: list[Placed], limb: Extremity, lattice: Nodes) -> Tensor:
    """On the lattice: how far the limb that lay near each node has parted from it."""
    columns, rows = lattice.size
    field = torch.zeros(rows * columns)
    moved = [(one.layer, one.parted) for one in parts if one.layer.in_photo]
    moved += [(one, torch.ones(len(one.places))) for one in _replaced(parts, [limb])]
    for layer, parted in moved:
        if layer is limb.ribbon.layer:  # its root is the trunk's too, and uncovers no neck or hair
            parted = parted * (limb.ribbon.along_m > ROOT_M).repeat_interleave(
                limb.ribbon.across.shape[1]
            )
        x, y = lattice.nodes_of(layer.places).long().T
        nodes = y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)
        field.scatter_reduce_(0, nodes, parted, "amax")
    reach = round(NEIGHBOUR_M / STEP_M)
    return blur(max_pool2d(field.view(1, rows, columns), 2 * reach + 1, 1, reach)[0], 0.8).clamp(
        0, 1
    )


def _uncovered(one: Placed, left: Tensor, lattice: Nodes) -> Placed:
    bared = lattice.read(left[..., None], one.layer.places)[:, 0]
    return replace(one, parted=torch.maximum(one.parted, bared), tucked=one.tucked * (1 - bared))

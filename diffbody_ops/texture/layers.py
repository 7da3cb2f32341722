"""The person as layers that can move over each other, each complete behind what hid it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize

from ..body.skeleton import ARM_JOINTS, LEG_JOINTS, Joint, Part
from ..core.pixels import (
    blur,
    centres,
    depth_in,
    distance_to,
    grow,
    joined_to,
    look_up,
    polygon,
    ramp,
    sample,
)
from ..core.raster import rasterise
from ..fitting.body import Body
from ..perception.items import Item, Stretch, among, trait
from ..perception.keypoints import FACE
from ..perception.parser import distance_to_bones
from ..perception.snapping import extended
from ..perception.straps import thick
from .closed import Closed
from .complete import completed
from .cutout import Cutout
from .extremities import BENEATH, Extremity, arms_of, legs_of
from .form import Form, Frame, Nodes, bare_faces, form_of
from .layer import Chart, Layer, grid_faces, seen_shares, smooth_outline
from .pieces import ARM_PIECES, HELD_PIECES, Piece, Pieces, cut_sides
from .shoulder import Shoulder, find_shoulders
from .stiffness import Stiffness
from .tips import tip_layer
from .trunk import TrunkView, trunk_pictures

# Depths inside the trunk's outline.
ON_TRUNK_M, BESIDE_M = 0.02, (-0.26, -0.16)
_LEGS = [*(joint for leg in LEG_JOINTS for joint in leg), Joint.LEFT_FOOT, Joint.RIGHT_FOOT]
LIMBS_KEEP, LEGS_KEEP, FACE_KEEPS = 0.9, 0.75, 0.8  # the shares of their form, in a turn
THING_M = 0.006
CROTCH_M = (0.085, 0.15)  # below the hip joints, the trunk gives way to the legs between these


@dataclass(frozen=True, eq=False)
class Layers:
    """The trunk and the hair have a vertex for each node of the form. Pairs are left and right."""

    body: Body
    cutout: Cutout
    pieces: Pieces
    form: Form
    trunk: Layer  # with the head and the legs
    items: Tensor  # of the trunk's texels
    widening: Tensor  # on the lattice: its (2,) motion in cells once the flanks are bared
    hair: Layer
    shoulders: list[Shoulder]
    arms: list[Extremity]
    held: list[Layer | None]
    others: tuple[Layers, ...] = ()  # of the same person in other photos

    @property
    def real_hands(self) -> tuple[bool, ...]:
        return tuple(arm.tip is arm.seen_tip for arm in self.arms)

    @cached_property
    def legs(self) -> list[Extremity]:
        """Most edits leave the legs as they are, and draw them with the trunk."""
        frame, cutout = self.form.lattice.frame, self.cutout
        texels = frame.to_texels(centres(cutout.grid.size))
        whole, seen, items = (
            look_up(one, texels) for one in (self.trunk.whole, self.trunk.seen, self.items)
        )
        real = seen[..., 2] * (seen[..., 3] < 1.02)
        limbs = extended(
            self.pieces.limbs, (cutout.alpha > 0.5) & (self.pieces.piece == Piece.CORE)
        )
        return legs_of(self.body, replace(cutout, small=whole, real=real), items, limbs)

    @cached_property
    def stiffness(self) -> Stiffness:
        cutout, places, keypoints = self.cutout, self.form.lattice.places, self.body.keypoints
        person, piece = cutout.alpha > 0.5, self.pieces.piece
        parts = among(piece, (*ARM_PIECES, *HELD_PIECES)) | (self.pieces.items == Item.CARRIED)
        kept = LIMBS_KEEP * look_up(grow(parts & person, 0.008 * cutout.cells_per_m), places)
        legs = look_up(person & trait(self.pieces.items, "on_legs"), places)
        kept = kept.maximum(LEGS_KEEP * legs * self.form.weights[..., _LEGS].sum(-1))
        marks = keypoints.points[FACE][17:68][keypoints.found[FACE][17:68], :2]
        if len(marks):
            face = polygon(cutout.grid.to_cells(marks), cutout.grid.size)
            face = grow(face, 0.012 * cutout.cells_per_m)
        else:  # a face that the frame cuts, or one in profile
            skin = (self.pieces.items == Item.SKIN) & (piece == Piece.CORE) & person
            head = self.form.lattice.read(
                self.form.weights[..., [Joint.HEAD]], centres(cutout.grid.size)
            )
            face = skin & (head[..., 0] > 0.5)
        return Stiffness.of(blur(torch.maximum(kept, FACE_KEEPS * look_up(face, places)), 0.6))

    @cached_property
    def closed(self) -> Closed:
        return Closed(self)

    @cached_property
    def trunk_alone(self) -> Layer:
        """Without the legs. What hangs over them stays."""
        frame, unit, layer = self.form.lattice.frame, self.cutout.cells_per_m, self.trunk
        hips = self.cutout.project(self.body.bones.positions[[leg[0] for leg in LEG_JOINTS]])
        below_m = (centres(frame.size)[..., 1] - frame.to_texels(hips)[:, 1].mean()) / unit
        legs = trait(self.items, "on_legs") | ((self.items == Item.ACCESSORY) & (below_m > 0.5))
        kept = 1 - smooth_outline(grow(legs, 1), 0.002 * unit) * ramp(below_m, *CROTCH_M)
        whole, seen = layer.whole.clone(), layer.seen.clone()
        whole[..., 3] *= kept
        seen[..., 0] *= 1 - ramp(distance_to(~legs), 1, 2.5) * ramp(below_m, *CROTCH_M)
        # Closed, it rounds off into the thighs.
        fuller = ramp(depth_in(blur(kept, 2.0) > 0.5) / unit, -0.01, 0.13).sqrt()
        thickness = layer.thickness_m * look_up(fuller, layer.texels)
        return replace(layer, whole=whole, seen=seen, thickness_m=thickness)


def build_layers(body: Body, cutout: Cutout, pieces: Pieces) -> Layers:
    unit, joints = cutout.cells_per_m, cutout.project(body.bones.positions)
    down = normalize(joints[Joint.PELVIS] - joints[Joint.NECK], dim=0)
    person, hair = cutout.alpha > 0.5, pieces.piece == Piece.HAIR
    roots = body.bones.positions[[arm[0] for arm in ARM_JOINTS]]
    shoulders = find_shoulders(roots, down, cutout, pieces)
    arms = arms_of(body, cutout, pieces, shoulders)
    held = [_held(cutout, pieces, side) for side in range(2)]

    frame = Frame.upright(down, cutout.grid.size)
    chart = Chart.at(frame.to_cells(centres(frame.size)), cutout)
    drawn = _drawn_by(
        [layer for arm in arms for layer in (arm.ribbon.layer, arm.seen_tip.layer)], frame
    )
    piece = chart.take(pieces.piece)
    rim = grow(~among(piece, ARM_PIECES) | (chart.alpha < 0.5), 3)
    drawn = grow(drawn, -1.5) | (grow(drawn, 2) & rim)  # where a ribbon ends, the trunk overlaps it
    taken = (among(piece, ARM_PIECES) & drawn) | among(piece, (Piece.HAIR, *HELD_PIECES))
    outline = body.observation.outline
    in_front = look_up(outline.in_front, outline.grid.to_cells(cutout.grid.to_px(chart.places)))
    texels = frame.to_texels(cutout.project(body.vertices))
    bare = rasterise(texels, body.vertices[:, 2], bare_faces(body), frame.size).covered
    neck_row = float(frame.to_texels(joints[Joint.NECK].lerp(joints[Joint.HEAD], 0.5))[1])
    own_hair = chart.take(hair & person)
    legs = frame.to_texels(joints[torch.tensor(LEG_JOINTS)].mean(0))
    beneath = torch.stack([_hidden_stretches(arm, frame) for arm in arms]).any(0)
    items, hidden = chart.take(pieces.items), in_front & bare
    lower = torch.stack([pieces.arms[:, 1:3].mean(1), pieces.arms[:, 3]], 1)
    forearms = among(piece, ARM_PIECES) & (
        distance_to_bones(chart.places, lower).amin(0) < 0.065 * unit
    )
    hands = among(piece, ARM_PIECES) & (chart.take(pieces.stretches) > Stretch.FOREARM)
    hands |= forearms & (depth_in(chart.alpha > 0.5) > 0.09 * unit)  # as crossed arms are
    view = TrunkView(
        chart,
        items,
        ~taken,
        chart.take(pieces.unsure) | (among(piece, ARM_PIECES) & ~drawn),
        forearms,
        (hands | among(piece, HELD_PIECES)) & (chart.alpha > 0.5),
        own_hair,
        hidden,
        beneath,
        bare,
        neck_row,
        legs,
        unit,
    )
    whole, seen, items, flanks = trunk_pictures(view, shoulders)
    hair_pictures = _hair(view, piece)

    lattice = Nodes.over(frame, unit)
    texels = _reflected(lattice.texels, frame)
    on_head = lattice.texels[..., 1] < neck_row
    solid = (sample(whole, texels)[..., 3] > 0.5) | (look_up(own_hair, texels) & on_head)
    hips_row = frame.to_texels(joints[Joint.PELVIS])[1]
    skirt = among(look_up(items, texels), (Item.TOP, Item.COAT, Item.DRESS, Item.SKIRT)) & solid
    rounds = torch.stack([one.in_round(lattice.places) for one in shoulders]).any(0)
    form = form_of(
        body, cutout, lattice, solid, skirt & (lattice.texels[..., 1] > hips_row), rounds
    )
    reach = cutout.grid.to_px(lattice.places)
    reach = _within_reach(reach, body.camera.size, cut_sides(cutout, pieces))
    trunk, hair_layer = (
        _on_lattice(form, texels, reach, *pictures) for pictures in ((whole, seen), hair_pictures)
    )
    arms = [_against(arms[side], held[side], whole[..., 3] > 0.5, frame, unit) for side in range(2)]
    widening = flanks.widening(lattice.texels)[..., None] * frame.axes[0]
    return Layers(
        body, cutout, pieces, form, trunk, items, widening, hair_layer, shoulders, arms, held
    )


def _against(
    arm: Extremity, thing: Layer | None, trunk: Tensor, frame: Frame, unit: float
) -> Extremity:
    """The arm, with how it lies to the bool outline of the completed trunk."""
    depth_m, ribbon, hand = depth_in(trunk) / unit, arm.ribbon, arm.seen_tip.layer

    def lying(layer: Layer) -> Tensor:
        """For each vertex: whether it is in view, and well over the trunk."""
        shown = look_up(layer.seen[..., 2], layer.texels) > 0.5
        return shown & (look_up(depth_m, frame.to_texels(layer.places)) > ON_TRUNK_M)

    rows = lying(ribbon.layer).view_as(ribbon.across).float().mean(1)
    upper = (ribbon.along_m > 0.13) & (ribbon.along_m < ribbon.lengths_m[0])
    lower = rows[ribbon.along_m > ribbon.lengths_m[0]].mean() > 0.08 or lying(hand).sum() > 20
    holds_there = thing is not None and lying(thing).sum() > 40
    beside = ramp(look_up(depth_m, frame.to_texels(ribbon.joints)), *BESIDE_M)
    beside[1] = beside[1:].max()  # a hand on the hip holds its elbow
    lies = torch.tensor([bool(rows[upper].mean() > 0.2), bool(lower or holds_there)])
    return replace(arm, beside=beside, lies_on_trunk=lies)


def _reflected(texels: Tensor, frame: Frame) -> Tensor:
    """Past the photo's edge, a person whom it cuts carries on as their mirror image."""
    size = torch.tensor(frame.size)
    return size - (size - texels.abs()).abs()


def _within_reach(places_px: Tensor, size: tuple[int, int], cut: Tensor) -> Tensor:
    """Bool: places in the photo, or past one of the (2, 2) sides that `cut` the person."""
    past = torch.stack([places_px < 0, places_px > torch.tensor(size)], -2)
    return ~(past & ~cut).flatten(-2).any(-1)


def _drawn_by(layers: list[Layer], frame: Frame) -> Tensor:
    """Bool: where any of the layers shows the photo."""
    drawn = torch.zeros(frame.size[::-1], dtype=torch.bool)
    for layer in (one for one in layers if len(one.faces)):
        shown = sample(layer.seen, layer.texels[None], 0)[0, :, 1]
        places = frame.to_texels(layer.places)
        fragments = rasterise(places, 2 - shown, layer.faces, frame.size)
        drawn |= sample(layer.seen, fragments.interpolate(layer.texels), 0)[..., 1] > 0.5
    return drawn


def _hidden_stretches(arm: Extremity, frame: Frame) -> Tensor:
    """Bool: where an arm is narrower than it should be, and so passes behind its neighbour."""
    ribbon, layer = arm.ribbon, arm.ribbon.layer
    rows = layer.faces[:, 0] // ribbon.across.shape[1]
    faces, flat = layer.faces[ribbon.hidden[rows] > BENEATH], torch.ones(len(layer.places))
    return rasterise(frame.to_texels(layer.places), flat, faces, frame.size).covered


def _on_lattice(form: Form, texels: Tensor, reach: Tensor, whole: Tensor, seen: Tensor) -> Layer:
    lattice, unit = form.lattice, form.lattice.step
    shown = grow((seen[..., 0] > 0) | (whole[..., 3] > 0), 2 * unit)
    # The cutout has a margin, so only a side that the photo's edge cuts has anything to reflect.
    edge = lattice.texels.clamp(torch.zeros(2), torch.tensor(lattice.frame.size))
    at_edge = max_pool2d(look_up(seen[..., 0] > 0, edge)[None].float(), 7, 1, 3)[0] > 0
    within = (texels - lattice.texels).abs().amax(-1) < 2.1 * unit
    used = look_up(shown, texels) & (within | (at_edge & reach))
    faces = grid_faces(torch.arange(used.numel()).view_as(used))
    texels = torch.where(reach[..., None], texels, lattice.texels)
    return Layer(
        texels.flatten(0, 1),
        lattice.places.flatten(0, 1),
        faces[used.flatten()[faces].all(1)],
        (form.thickness + form.relief).flatten(),
        form.parts.flatten(),
        whole,
        seen,
    )


def _hair(view: TrunkView, piece: Tensor) -> tuple[Tensor, Tensor]:
    """`Layer.whole` and `Layer.seen` of the hair, which carries on behind a hand."""
    chart, unit, own = view.chart, view.unit, piece == Piece.HAIR
    arms = among(piece, (*ARM_PIECES, *HELD_PIECES)) & (chart.alpha > 0.5)
    # A bit that touches neither head nor trunk is a dark spot on a hand.
    worn = joined_to(view.hair, grow((piece == Piece.CORE) & (chart.alpha > 0.5), 2))
    loose = grow(view.hair & ~worn, 3)
    behind = arms & grow(grow(worn, 0.09 * unit), -0.09 * unit)
    opacity = chart.alpha * ramp(
        blur(((own & ~loose) | behind).float(), max(0.002 * unit, 0.8)), 0.2, 0.8
    )
    colour, real = chart.colour, torch.ones_like(opacity)
    if behind.any():
        known = view.hair & ~grow(behind, 2)
        real = ramp(distance_to(behind), 1, 3)
        colour = torch.lerp(
            completed(
                colour,
                known & (chart.alpha > 0.9),
                Item.HAIR * torch.ones_like(piece),
                grow(behind, 3),
                unit,
            ),
            colour,
            real[..., None],
        )
    seen = seen_shares(chart, own & (chart.alpha > 0), real, opacity)
    return torch.cat([colour, opacity[..., None]], -1), seen


def _held(cutout: Cutout, pieces: Pieces, side: int) -> Layer | None:
    """What one hand carries, which carries on behind the fingers."""
    unit, own = cutout.cells_per_m, (pieces.piece == HELD_PIECES[side]) & (cutout.alpha > 0.05)
    if not (own & (cutout.alpha > 0.5)).any():
        return None
    own &= (
        joined_to(grow(own, 0.004 * unit), grow(own, -0.008 * unit))
        | ~grow(own, -0.008 * unit).any()
    )
    corners = centres(cutout.grid.size)[own].aminmax(dim=0)
    low, high = corners.min.floor() - 6, corners.max.ceil() + 6
    width, height = (high - low).long().tolist()
    chart = Chart.at(centres((width, height)) + low, cutout)
    own, piece = chart.take(own), chart.take(pieces.piece)
    body = thick(own & (chart.alpha > 0.5), unit)
    hull = polygon(centres((width, height))[body], (width, height)) & grow(body, 0.09 * unit)
    behind = (hull | grow(grow(own, 0.012 * unit), -0.012 * unit)) & among(piece, ARM_PIECES)
    behind &= chart.alpha > 0.5
    others = (chart.alpha > 0.5) & ~own & ~behind
    opacity = chart.alpha * smooth_outline(grow(own | behind, 2) & ~others, 0.002 * unit)
    # Made things have smooth edges, and only their straps are thin.
    bulk = thick(opacity > 0.5, unit)
    straps = ramp(distance_to((opacity > 0.5) & ~grow(bulk, 0.008 * unit)) / unit, 0.02, 0.01)
    opacity = torch.lerp(smooth_outline(opacity > 0.5, THING_M * unit), opacity, straps)
    pure = own & (distance_to((chart.alpha > 0.5) & ~own) > 0.002 * unit + 1)
    pure = pure if pure.any() else own
    real = ramp(blur(pure.float(), 0.7), 0.4, 0.9) * pure
    made = completed(chart.colour, pure, Item.CARRIED * torch.ones_like(piece), opacity > 0, unit)
    colour = torch.lerp(made, chart.colour, real[..., None])
    whole, seen = (
        torch.cat([colour, opacity[..., None]], -1),
        seen_shares(chart, own, real, opacity),
    )
    return tip_layer(whole, seen, chart.places, (Part.LEFT_HAND, Part.RIGHT_HAND)[side], unit)

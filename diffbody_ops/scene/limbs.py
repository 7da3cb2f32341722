"""Lays each limb along its posed bones, in the picture's plane.

A limb is round, so it looks the same from all sides: it always shows the side that the photo saw,
at the width that the photo saw.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from ..body.girths import limb_offsets_m, limb_widths_m
from ..body.skeleton import ARM_JOINTS, Joint
from ..core.pixels import ramp
from ..texture.curves import smoothed
from ..texture.extremities import Extremity
from ..texture.limb import Ribbon
from ..texture.ribbon import across_of, angle_of, on_ribbon, turned, wrapped
from ..texture.shoulder import Shoulder
from .motion import Motion, Sheet
from .placed import PARTED_M, Placed
from .riding import pulls, sleeve_slide_m

# As a bone turns against the trunk from the first angle to the second, it stops being the photo's
# bone, slightly moved, and becomes the skeleton's.
CHANGED_DEGREES = (4.0, 18.0)
# Up to the first angle a sleeve bends at its seam. Past the second it turns as one piece.
SEAM_HOLDS_DEGREES = (60.0, 100.0)
ROOT_M, HIP_ROOT_M = (
    (0.05, 0.17),
    (0.07, 0.24),
)  # where a limb goes from the trunk's motion to its own
SNUG_M, DRAPE = 0.012, 0.45  # a sleeve's top loses this share of its ease beyond that
MOST_STICKING_M = 0.25  # how far a hand that lies on the trunk is carried along by it
BUNCHED = 0.16  # how much wider a raised arm is at its root


@dataclass(frozen=True, eq=False)
class Bearing:
    """Where a limb's joints go."""

    joints: Tensor  # (3, 2) in cells
    depths: Tensor  # (3,)
    changed: float  # from 0 to 1
    slid: float  # the most that any of it may part from the trunk's sheet, from 0 to 1

    @property
    def reposed(self) -> bool:
        return self.changed > 0.5


def bearing_of(limb: Extremity, base: Joint, motion: Motion, sheet: Sheet) -> Bearing:
    """`base` is the bone of the trunk that the limb hangs on."""
    layers, chain = motion.avatar.texture.layers, list(limb.ribbon.chain)
    cutout, seen = layers.cutout, limb.ribbon.joints
    before, after = motion.before.positions[chain], motion.after.positions[chain]
    carried = motion.carried(before, base)
    angles = cosine_similarity(after.diff(dim=0), carried.diff(dim=0)).clamp(-1, 1).acos()
    changed = ramp(angles.rad2deg(), *CHANGED_DEGREES).cummax(0).values
    changed = changed.clamp_min(chain[0] in motion.avatar.moving)
    changed = torch.cat([torch.zeros(1), changed])[:, None]

    on_trunk = layers.form.lattice.follow(sheet.cells, seen)
    own = motion.reshaped(seen) + cutout.project(after) - cutout.project(before)
    stuck = on_trunk + cutout.project(after) - cutout.project(carried) - own
    reach = MOST_STICKING_M * cutout.cells_per_m
    stuck = stuck * (reach / stuck.norm(dim=1, keepdim=True).clamp_min(1e-6)).clamp(max=1)
    # An arm hangs on the trunk's outline. A leg does not follow the hips' front as that slides.
    on_trunk[0] = on_trunk[0] if base != Joint.PELVIS else own[0]
    root_error = on_trunk[0] - own[0]
    # Depth is the fit's weakest guess, so an arm near the trunk goes with it and opens no gap.
    beside = limb.beside[:, None] * (not motion.far)
    nudged = own + torch.lerp(root_error * torch.tensor([[1], [0.5], [0]]), stuck, beside)
    exact = cutout.project(after)
    exact = exact + (on_trunk[0] - exact[0]) * torch.tensor([[1], [0.2], [0]])
    joints = torch.lerp(nudged, exact, torch.ones(1) if motion.far else changed)
    joints[0] = on_trunk[0]
    slid = ramp((joints - on_trunk).norm(dim=1).max() / cutout.cells_per_m, *PARTED_M)
    most = float(changed.max())
    return Bearing(joints, after[:, 2], most, max(float(slid), most, motion.far))


def swing_of(limb: Extremity, bearing: Bearing, motion: Motion, sheet: Sheet) -> Tensor:
    """The clockwise angle by which a limb's first bone turns against the trunk at its root."""
    root, next_joint, _ = limb.ribbon.joints
    reach = 0.06 * motion.avatar.texture.cutout.cells_per_m * normalize(next_joint - root, dim=0)
    lattice = motion.avatar.texture.layers.form.lattice
    ends = lattice.follow(sheet.cells, torch.stack([root - reach, root + reach]))
    return wrapped(angle_of(bearing.joints[1] - bearing.joints[0]) - angle_of(ends[1] - ends[0]))


def seam_holds(swing: Tensor, shoulder: Shoulder) -> Tensor:
    """From 0 to 1. Skin has no pattern that would show twice, and needs no seam."""
    return ramp(swing.abs().rad2deg(), *SEAM_HOLDS_DEGREES[::-1]) * (
        shoulder.sleeved and not shoulder.behind
    )


def as_shown(limb: Extremity, bearing: Bearing, motion: Motion) -> Extremity:
    """The limb with the ribbon that is to be drawn."""
    return replace(limb, ribbon=limb.whole_ribbon) if bearing.reposed or motion.far else limb


def _draped(ribbon: Ribbon, across: Tensor, shoulder: Shoulder, swing: Tensor) -> Tensor:
    """A sleeve that stood out from a hanging arm lies on it once the arm is lifted."""
    side = (shoulder.outward @ across_of(shoulder.down)).sign()
    skin = ribbon.bare[:, None] + SNUG_M * shoulder.unit
    ease = (side * across - skin).clamp_min(0)
    lifted = ramp(-side * swing.rad2deg(), 5, 40)
    return across - side * ease * DRAPE * lifted


def placed_ribbon(
    limb: Extremity,
    bearing: Bearing,
    shoulder: Shoulder | None,
    motion: Motion,
    sheets: tuple[Sheet, Sheet],
) -> Placed:
    """`sheets` are the trunk without and with the turn of the cloth at the shoulders."""
    avatar, ribbon = motion.avatar, limb.ribbon
    body, unit = avatar.body, avatar.texture.cutout.cells_per_m
    places, along_m = ribbon.layer.places.view(*ribbon.across.shape, 2), ribbon.along_m
    lattice = avatar.texture.layers.form.lattice
    on_trunk = lattice.follow(sheets[1].cells, places)

    depth = _along(bearing.depths, ribbon.lengths_m, along_m)
    scale = (
        _along(motion.before.positions[list(ribbon.chain), 2], ribbon.lengths_m, along_m) / depth
    )
    if avatar.shape is not body.shape:
        old, new = (
            limb_widths_m(body.model, s, ribbon.chain, along_m) for s in (body.shape, avatar.shape)
        )
        scale = scale * (
            1 + (new - old) * unit / (ribbon.across_whole[:, -2] - ribbon.across_whole[:, 1])
        )
    pull = torch.zeros(()) if shoulder is None else pulls(motion)[ARM_JOINTS.index(ribbon.chain)]
    scale = scale * (1 + BUNCHED * pull.clamp_min(0) * ramp(along_m, 0.2, 0.04))
    scale = scale[:, None] * (-1 if motion.facing < 0 else 1)

    turn, share = swing_of(limb, bearing, motion, sheets[0]), torch.zeros(1)
    if shoulder is not None:
        share = shoulder.share(places).maximum(ramp(along_m, 0.08, 0.15)[:, None])
        share = torch.lerp(torch.ones(1), share, seam_holds(turn, shoulder))
    own_share = ramp(along_m, *(HIP_ROOT_M if shoulder is None else ROOT_M))[:, None, None]
    own_share = torch.ones(1) if motion.far else own_share * own_share * (3 - 2 * own_share)

    slid_to_m, flesh = along_m, _flesh_shift(ribbon, bearing, motion)[:, None]
    if shoulder is not None and shoulder.sleeved:
        slid_to_m = along_m - sleeve_slide_m(pull, along_m, float(ribbon.lengths_m[0]))

    def laid(across: Tensor) -> Tensor:
        rest = on_ribbon(ribbon.joints, ribbon.lengths_m, along_m, across, unit)
        plain = lattice.follow(sheets[0].cells, rest)
        rooted = bearing.joints[0] + turned(plain - bearing.joints[0], turn * share)
        own = on_ribbon(bearing.joints, ribbon.lengths_m, slid_to_m, across * scale + flesh, unit)
        return torch.lerp(rooted, own, own_share)

    slid_m = (laid(ribbon.across) - on_trunk)[:, 1:-1].norm(dim=-1).mean(1) / unit
    parted = smoothed(ramp(slid_m, *PARTED_M), 2.0).clamp(max=bearing.slid)
    parted = parted.clamp_min(
        bearing.changed * ramp(along_m, 0.05, 0.15).clamp_min(not ribbon.layer.in_photo)
    ).clamp_min(motion.far)
    across = ribbon.across.lerp(ribbon.across_whole, parted[:, None])
    across = across.lerp(ribbon.across_relaxed, bearing.changed * parted[:, None])
    across = across if shoulder is None else _draped(ribbon, across, shoulder, turn)
    cells = torch.lerp(on_trunk, laid(across), parted.clamp_min(bearing.changed)[:, None, None])
    if shoulder is not None:  # the arm's own round must not stand out over the shoulder's
        offsets = cells - bearing.joints[0]
        within = (
            0.92 * max(shoulder.room, 0.03 * unit) / offsets.norm(dim=-1, keepdim=True)
        ).clamp(max=1)
        cells = (
            cells
            - offsets
            * (1 - within)
            * (ramp(along_m, 0.02, -0.02) * parted.clamp_min(bearing.changed))[:, None, None]
        )

    def each(rows: Tensor) -> Tensor:
        return rows.repeat_interleave(across.shape[1])

    tucked = torch.full_like(depth, not (bearing.reposed or motion.far))
    if shoulder is not None and ribbon.layer.in_photo and not motion.far:
        tucked = tucked.maximum(ramp(along_m, 0.11, 0.09))
    layer = ribbon.layer
    return Placed(
        layer,
        layer.faces,
        cells.flatten(0, 1),
        each(depth),
        each(0 * depth),
        each(parted),
        each(tucked),
    )


def _flesh_shift(ribbon: Ribbon, bearing: Bearing, motion: Motion) -> Tensor:
    """(R,) cells across. A calf lies behind its bone, which shows once the leg has turned."""
    avatar, chain = motion.avatar, list(ribbon.chain)
    offsets_m = limb_offsets_m(avatar.body.model, avatar.shape, chain, ribbon.along_m)
    second = (ribbon.along_m > ribbon.lengths_m[0]).long()
    before, after = (
        (
            (bones.rotations[chain][second] @ offsets_m[..., None])[:, :2, 0]
            * across_of(normalize(joints.diff(dim=0), dim=1))[second]
        ).sum(1)
        for bones, joints in ((motion.before, ribbon.joints), (motion.after, bearing.joints))
    )
    shift_m = after - before * (-1 if motion.facing < 0 else 1)
    return smoothed(shift_m, 3.0) * avatar.texture.cutout.cells_per_m


def _along(values: Tensor, lengths_m: Tensor, along_m: Tensor) -> Tensor:
    """(3,) values at the joints, for each row."""
    first, second = (
        ramp(along_m, 0, float(lengths_m[0])),
        ramp(along_m - lengths_m[0], 0, float(lengths_m[1])),
    )
    return values[0] + first * (values[1] - values[0]) + second * (values[2] - values[1])

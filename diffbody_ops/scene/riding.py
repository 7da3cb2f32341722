"""A raised arm pulls its side of the top up, and its sleeve slides toward the shoulder."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import ARM_JOINTS, Joint
from ..core.pixels import look_up, ramp
from ..perception.items import Item, among
from .motion import Motion, Sheet

RAISED = (-0.55, 0.6)  # the upward part of an upper arm's direction, over which cloth is pulled
HEM_M, SLEEVE_M = 0.055, 0.04  # how far each rides
TUCKED_M = (-0.08, -0.02)  # a top that ends this far above the hip joints may be tucked in
LOWEST_M, FADE_M = 0.12, 0.25  # below the hip joints: where the pull ends, and over what it fades
SHRUG_M = 0.022
CUFF_M = 0.16  # along the arm, where a sleeve slides most


def pulls(motion: Motion) -> Tensor:
    """(2,) from -1 to 1: how much higher each arm is than in the photo."""
    before, after = (
        normalize(bones.positions[torch.tensor(ARM_JOINTS)].diff(dim=1)[:, 0], dim=1)
        @ bones.orientations[Joint.SPINE3, :, 1]
        for bones in (motion.before, motion.after)
    )
    return ramp(after, *RAISED) - ramp(before, *RAISED)


def sleeve_slide_m(pull: Tensor, along_m: Tensor, upper_m: float) -> Tensor:
    """For each row of an arm."""
    return SLEEVE_M * pull * ramp(along_m, 0, CUFF_M) * ramp(along_m, upper_m + 0.05, CUFF_M)


def shrugged(sheet: Sheet, motion: Motion) -> Sheet:
    """The shoulder of a raised arm comes in toward the neck."""
    layers, cells = motion.avatar.texture.layers, sheet.cells
    lattice = layers.form.lattice
    for shoulder, pull in zip(layers.shoulders, pulls(motion), strict=True):
        offsets_m = (lattice.places - shoulder.pivot) / shoulder.unit
        share = ramp(offsets_m @ shoulder.outward, -0.1, 0) * ramp(
            offsets_m @ shoulder.down, 0.2, 0
        )
        share *= ramp(offsets_m @ shoulder.down, -0.14, -0.07) * (
            1 - layers.form.weights[..., Joint.HEAD]
        )
        ends = lattice.follow(
            sheet.cells,
            shoulder.pivot + torch.tensor([[0], [-0.05]]) * shoulder.unit * shoulder.outward,
        )
        cells = cells + SHRUG_M / 0.05 * ramp(pull, 0.3, 1) * share[..., None] * ends.diff(dim=0)[0]
    return Sheet(cells, sheet.depth)


def ridden_up(sheet: Sheet, motion: Motion) -> Tensor:
    """(rows, columns, 2) how far each node of the sheet rides."""
    pull, layers = pulls(motion), motion.avatar.texture.layers
    if pull.abs().max() < 0.01:
        return 0 * sheet.cells
    lattice, unit = layers.form.lattice, layers.cutout.cells_per_m
    joints = layers.cutout.project(layers.body.bones.positions[[Joint.NECK, Joint.PELVIS]])
    (_, neck), (middle, hips) = lattice.frame.to_texels(joints).tolist()
    x, y = lattice.texels.unbind(-1)
    solid = look_up(layers.trunk.whole[..., 3], lattice.texels) > 0.5
    top = solid & among(look_up(layers.items, lattice.texels), (Item.TOP, Item.COAT, Item.DRESS))
    rows = y[top.sum(1) > 0.3 * solid.sum(1), 0]
    if len(rows) == 0 or hips < neck + 0.25 * unit:
        return 0 * sheet.cells
    hem = min(max(float(rows.max()), hips - 0.1 * unit), hips + LOWEST_M * unit)
    share = ramp(y, neck, hem) * ramp(y, hem + FADE_M * unit, hem)
    share *= ramp(torch.tensor((hem - hips) / unit), *TUCKED_M)
    left = (layers.shoulders[0].outward @ lattice.frame.axes[0]).sign() * (x - middle) / unit
    share *= torch.lerp(pull[1], pull[0], ramp(left, -0.22, 0.22))
    up = normalize(lattice.follow(sheet.cells, joints).diff(dim=0)[0], dim=0)
    return -HEM_M * unit * share[..., None] * up

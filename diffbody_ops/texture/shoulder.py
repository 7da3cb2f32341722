"""Where an arm joins the trunk.

Both layers hold the pixels around the joint. The trunk's share of them ends in a straight edge from
the armpit to the joint's far side, which is the web of the armpit once the arm is raised.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.pixels import blur, centres, depth_in, look_up, ramp
from ..perception.items import Item
from ..perception.parser import distance_to_bones
from .cutout import Cutout
from .pieces import Piece, Pieces
from .ribbon import across_of

RADIUS_M = (0.043, 0.075)  # of a bare shoulder, and of the most padded
# The arm turns about the centre of the shoulder's round, which keeps that round. It lies up to this
# far above and outside the fitted joint, and has this share of the joint's depth in the outline.
CORNER_M, ROUND = 0.02, 0.75
ARMPIT_M = 0.072  # below the joint's round
ARMPIT_INWARD_M = 0.035
GATHERED = (-0.3, 2.5)  # radians from the top of the shoulder, over which its cloth gathers
BEHIND_M = 0.075  # a shoulder that is this much further off than the other is the far one
HINGE_M = 0.075  # the stretch of sleeve over which cloth takes up the arm's turn


@dataclass(frozen=True, eq=False)
class Shoulder:
    """In the cutout's cells."""

    pivot: Tensor
    radius: float
    room: float  # from the pivot to the outline
    armpit: Tensor
    down: Tensor  # a unit vector along the trunk
    outward: Tensor  # and one across it
    sleeve: Tensor  # and one along the upper arm
    sleeved: bool
    behind: bool  # the far one, whose arm comes out from behind the chest
    unit: float

    def depth(self, places: Tensor) -> Tensor:
        """How many cells inside the shared region each of (..., 2) places is."""
        tail = self.armpit - self.pivot
        along = ((places - self.pivot) @ tail / tail.square().sum())[..., None]
        shares = (along + torch.linspace(-0.6, 0.1, 8)).clamp(0, 1)
        apart = (places[..., None, :] - self.pivot - shares[..., None] * tail).norm(dim=-1)
        # It also takes in the top of the shoulder, toward the neck.
        yoke = torch.stack([self.pivot, self.pivot - self.radius * (self.down + self.outward)])
        to_yoke = distance_to_bones(places.reshape(1, -1, 2), yoke[None]).view(places.shape[:-1])
        return torch.maximum((self.radius * (1 - shares) - apart).amax(-1), self.radius - to_yoke)

    def in_round(self, places: Tensor) -> Tensor:
        """Bool: the outer half of the joint, which goes wherever its arm does."""
        offsets = places - self.pivot
        return (offsets.norm(dim=-1) < 1.6 * self.radius) & (
            offsets @ self.outward > -0.1 * self.radius
        )

    def share(self, places: Tensor) -> Tensor:
        """From 0 at the sleeve's seam to 1 on the arm."""
        top = self.pivot - self.radius * (self.down + 0.5 * self.outward)
        normal = across_of(normalize(self.armpit - top, dim=0))
        beyond = (places - self.armpit) @ (normal * (normal @ self.outward).sign())
        share = ramp(beyond, 0, HINGE_M * self.unit)
        offsets = places - self.pivot
        angles = torch.atan2(offsets @ self.outward, -offsets @ self.down)
        around = ramp(torch.remainder(angles + 1.2, 2 * torch.pi) - 1.2, *GATHERED)
        around = torch.maximum(
            around, ramp(offsets @ self.sleeve, 0.04 * self.unit, 0.14 * self.unit)
        )
        return share * share * (3 - 2 * share) * around


def _below(joints: Tensor, down: Tensor, cutout: Cutout) -> Tensor:
    """Bool: where hair lies on the shoulders, and not above them."""
    yoke = torch.stack([joints, joints + 0.3 * cutout.cells_per_m * down], 1)
    bones = torch.cat([yoke, yoke[None, :, 0]])
    apart = distance_to_bones(centres(cutout.grid.size), bones).amin(0)
    return apart < 0.055 * cutout.cells_per_m


def find_shoulders(joints: Tensor, down: Tensor, cutout: Cutout, pieces: Pieces) -> list[Shoulder]:
    """From the (2, 3) fitted joints, moved so that their rounds lie inside the person."""
    unit, cells = cutout.cells_per_m, cutout.project(joints)
    solid = (cutout.alpha > 0.5) & ((pieces.piece != Piece.HAIR) | _below(cells, down, cutout))
    depth = blur(depth_in(solid), 0.01 * unit)
    slopes = torch.stack(torch.gradient(depth)[::-1], -1)
    least, most = (radius * unit for radius in RADIUS_M)
    shoulders, across = [], across_of(down)
    for side, (joint, other) in enumerate(zip(cells, cells.flip(0), strict=True)):
        apart = float((joint - other) @ across)
        outward = across if apart > 0 else -across
        radius = min(max(ROUND * float(look_up(depth, joint)), least), most)
        pivot = joint + CORNER_M * (outward * min(abs(apart) / 0.3, unit) - down * unit)
        for _ in range(5):
            lack = min(max(radius - float(look_up(depth, pivot)), 0), 0.012 * unit)
            pivot = pivot + lack * normalize(look_up(slopes, pivot), dim=0)
        inward = ARMPIT_INWARD_M * min(abs(apart) / 0.3, unit)
        sleeve = normalize(pieces.arms[side, 1] - pivot, dim=0)
        sleeved = int(look_up(pieces.items, pivot + 0.5 * radius * (down + outward))) != Item.SKIN
        upper = pivot + torch.linspace(0.08, 0.18, 6)[:, None] * unit * sleeve
        covered = (look_up(pieces.piece, upper) == Piece.CORE).float().mean() > 0.5
        behind = bool(joints[side, 2] - joints[1 - side, 2] > BEHIND_M * (0.2 if covered else 1))
        armpit = (
            pivot + down * (radius + ARMPIT_M * unit * (0.4 if behind else 1)) - outward * inward
        )
        shoulders.append(
            Shoulder(
                pivot,
                radius,
                float(look_up(depth, pivot)),
                armpit,
                down,
                outward,
                sleeve,
                sleeved,
                behind,
                unit,
            )
        )
    return shoulders

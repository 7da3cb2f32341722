"""How the edit moves the skeleton, and through it the trunk."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import Bones
from ..body.skeleton import BODY_JOINTS, COLLARS, Joint
from ..core.pixels import blur, look_up, ramp
from ..texture.avatar import Avatar
from ..texture.form import Form
from ..texture.solid import Solid
from .reshape import held_at_frame, shape_field

# Up to this turn the trunk is the photo's own sheet, slid around an ellipse. Past it, the sheet's
# far side would fold away, and it is closed into a solid.
FAR_DEGREES = 48.0
UPPER_BODY = [Joint.PELVIS, Joint.SPINE1, Joint.SPINE2, Joint.SPINE3, *COLLARS]
MOST_SLIDE = 0.42  # of the half width; at 0.67 the far side has no width left


@dataclass(frozen=True, eq=False)
class Motion:
    """From the photo's stance, on the edited shape, to the edited pose."""

    avatar: Avatar
    before: Bones
    after: Bones
    apart: bool = False  # whether to treat it as a far turn, in which every layer is on its own

    @classmethod
    def of(cls, avatar: Avatar, apart: bool = False) -> Motion:
        model, shape = avatar.body.model, avatar.shape
        return cls(
            avatar, model.bones(shape, avatar.stance), model.bones(shape, avatar.pose), apart
        )

    @cached_property
    def turns(self) -> Tensor:
        return self.after.rotations @ self.before.rotations.mT

    @cached_property
    def shifts(self) -> Tensor:
        return self.after.positions - (self.turns @ self.before.positions[..., None])[..., 0]

    def carried(self, points: Tensor, joint: Joint) -> Tensor:
        """(..., 3) points, moved as if they were fixed to one bone."""
        return points @ self.turns[joint].T + self.shifts[joint]

    def blended(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The (..., 3, 3) turns and (..., 3) shifts of points with these weights on the body."""
        turns = (weights @ self.turns[BODY_JOINTS].flatten(1)).unflatten(-1, (3, 3))
        return turns, weights @ self.shifts[BODY_JOINTS]

    @cached_property
    def facing(self) -> float:
        """The cosine from the side of the chest that the photo saw to the new line of sight."""
        then, now = (normalize(b.positions[Joint.SPINE3], dim=0) for b in (self.before, self.after))
        return float(self.turns[Joint.SPINE2] @ then @ now)

    @cached_property
    def turning(self) -> float:
        """From 0 to 1, as the trunk or the head starts to turn out of the picture's plane."""
        aside = self.turns[[Joint.PELVIS, Joint.SPINE2, Joint.HEAD], :2, 2].norm(dim=1).max()
        return float(ramp(aside, 0.01, 0.05))

    @property
    def far(self) -> bool:
        return self.apart or self.facing < math.cos(math.radians(FAR_DEGREES))

    @cached_property
    def rest(self) -> Tensor:
        """(rows, columns, 2) the form's nodes after the change of shape."""
        lattice = self.avatar.texture.layers.form.lattice
        places = lattice.places
        return places + shape_field(self.avatar, places)

    def reshaped(self, places: Tensor) -> Tensor:
        return self.avatar.texture.layers.form.lattice.follow(self.rest, places)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The form's nodes in the edited pose."""

    cells: Tensor  # (rows, columns, 2)
    depth: Tensor


def moved_sheet(motion: Motion, form: Form) -> Sheet:
    """Skins the form's middle, and slides each cross-section's front around its ellipse.

    The outline stays the outline, so a turn shows no invented surface.
    """
    cutout, (turns, shifts) = motion.avatar.texture.cutout, motion.blended(form.weights)
    middle = cutout.unproject(motion.rest, form.middle)
    posed = (turns @ middle[..., None])[..., 0] + shifts
    cells = cutout.project(posed)
    if motion.far:
        return Sheet(cells, posed[..., 2])

    toward = (turns @ -normalize(middle, dim=-1)[..., None])[..., 0]
    slide = (cutout.project(posed + 0.1 * toward) - cells) / (0.1 * cutout.cells_per_m)
    along = blur(torch.gradient(cells, dim=1)[0].contiguous(), 2) / form.lattice.step
    narrowed, ratio = along.norm(dim=-1, keepdim=True), form.roundness[..., None]
    # The trunk's flank does not come into view: on one side an arm would cover it.
    flank = 1 - blur((form.weights[..., UPPER_BODY].sum(-1) > 0.5).float(), 6.0)[..., None]
    width = torch.hypot(narrowed, flank * ratio * slide.norm(dim=-1, keepdim=True))
    slide = ratio * slide
    slide = slide * (MOST_SLIDE * width / slide.norm(dim=-1, keepdim=True).clamp_min(1e-6)).clamp(
        max=1
    )
    change = normalize(along, dim=-1) * (width - narrowed) * form.aside[..., None]
    change = change + slide * form.bulge[..., None]
    change *= cutout.cells_per_m
    turned = cells + change
    if motion.turning > 0:
        nearer = (form.middle / posed[..., 2])[:, 1:, None]
        whole = normalize(along, dim=-1)[:, 1:] * motion.rest.diff(dim=1).norm(dim=-1, keepdim=True)
        stiffness = motion.avatar.texture.layers.stiffness
        undone = stiffness.undoing(turned.diff(dim=1) - whole * nearer, change.diff(dim=0))
        turned = turned + motion.turning * undone
    return Sheet(_kept_at_cuts(turned, motion), posed[..., 2])


def _kept_at_cuts(cells: Tensor, motion: Motion) -> Tensor:
    """Where the frame cuts the person, nothing comes into view from beyond it."""
    layers, cutout = motion.avatar.texture.layers, motion.avatar.texture.cutout
    nodes = cutout.grid.to_px(layers.form.lattice.places).flatten(0, 1)
    steps = cutout.grid.to_px(cells).flatten(0, 1) - nodes
    used = look_up(cutout.alpha, layers.form.lattice.places).flatten() > 0.5
    used[layers.trunk.faces] = used[layers.hair.faces] = True
    px_per_m = cutout.cells_per_m / cutout.grid.scale
    steps = held_at_frame(nodes, steps, used, cutout.camera.size, px_per_m)
    return cutout.grid.to_cells(nodes + steps).view_as(cells)


def trunk_surface(motion: Motion, solid: Solid) -> Tensor:
    """(M, 3) the closed trunk in the edited pose, in the camera frame."""
    layers = motion.avatar.texture.layers
    form, cutout = layers.form, layers.cutout
    depth = solid.of(form.middle.flatten()) - solid.heights_m
    points = cutout.unproject(solid.of(motion.rest.flatten(0, 1)), depth)
    turns, shifts = motion.blended(solid.of(form.weights.flatten(0, 1)))
    return (turns @ points[..., None])[..., 0] + shifts

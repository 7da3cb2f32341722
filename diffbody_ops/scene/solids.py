"""The scene's layers as closed surfaces, for far turns, guides, the mesh and the editor."""

from __future__ import annotations

import torch
from torch import Tensor

from ..texture.solid import Solid
from .motion import Motion
from .placed import TRUNK, Placed


def trunk_surface(motion: Motion, solid: Solid) -> Tensor:
    """(M, 3) the closed trunk in the edited pose, in the camera frame."""
    layers = motion.avatar.texture.layers
    form, cutout = layers.form, layers.cutout
    depth = solid.of(form.middle.flatten()) - solid.heights_m
    points = cutout.unproject(solid.of(motion.rest.flatten(0, 1)), depth)
    turns, shifts = motion.blended(solid.of(form.weights.flatten(0, 1)))
    return (turns @ points[..., None])[..., 0] + shifts


def turned_trunk(motion: Motion) -> Placed:
    """The trunk, turned so far that its sides or its back show."""
    layers = motion.avatar.texture.layers
    solid, layer = layers.closed_trunk
    points = trunk_surface(motion, solid)
    cells, ones = layers.cutout.project(points), torch.ones(len(points))
    return Placed(layer, layer.faces, cells, points[:, 2], TRUNK * ones, ones, 0 * ones, closed=True)

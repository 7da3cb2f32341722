"""The trunk's form in space: a lattice over the photo, bound to the body and given a thickness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad

from ..body.model import CHAINS
from ..body.skeleton import ARM_JOINTS, BODY_JOINTS, COLLARS, LEG_JOINTS, Joint, Part
from ..core.pixels import blur, centres, distance_to, ramp, spread
from ..core.raster import rasterise
from ..fitting.body import Body
from ..fitting.surface import ARMS, factorised, laplacian, surface_of
from ..perception.items import among
from .cutout import Cutout
from .ribbon import across_of

STEP_M, BEYOND_M = 0.012, 0.2  # the lattice's pitch, and how far it runs on past the photo
BLEND_M = 0.03  # cloth follows the bones more smoothly than skin does
# Depth over width. A little under the true ones, so that a turn does not wipe out the far side.
ROUNDNESS = {Part.HEAD: 1.2, Part.NECK: 0.9, Part.TORSO: 0.72}
ROUND_LIMB = 0.85
GENTLE_RIM = 0.5  # as a power: a turn stretches least at the rim, where cheeks and arms lie
SKIRT_FOLLOWS = 0.75  # how much of the thighs' motion a hem has


@dataclass(frozen=True, eq=False)
class Frame:
    """The cutout's grid, turned by quarters so that the person stands upright in it."""

    origin: Tensor  # (2,) the cell at its top left corner
    axes: Tensor  # (2, 2) its right and its down
    size: tuple[int, int]

    @classmethod
    def upright(cls, down: Tensor, size: tuple[int, int]) -> Frame:
        # Sideways only if clearly so, since a leaning person's hems are still level.
        sideways = int(down[0].abs() > 1.5 * down[1].abs())
        way = torch.eye(2)[1 - sideways] * (1 if down[1 - sideways] >= 0 else -1)
        axes, extent = torch.stack([across_of(way), way]), torch.tensor(size).float()
        turned = size[::-1] if sideways else size
        return cls(extent / 2 - torch.tensor(turned) / 2 @ axes, axes, turned)

    def to_cells(self, texels: Tensor) -> Tensor:
        return self.origin + texels @ self.axes

    def to_texels(self, cells: Tensor) -> Tensor:
        return (cells - self.origin) @ self.axes.T


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes in rows and columns over a frame, and a little beyond it."""

    frame: Frame
    step: float
    margin: int  # nodes before the frame's corner
    size: tuple[int, int]

    @classmethod
    def over(cls, frame: Frame, unit: float) -> Nodes:
        step, margin = STEP_M * unit, round(BEYOND_M / STEP_M)
        columns, rows = (round(side / step) + 2 * margin + 1 for side in frame.size)
        return cls(frame, step, margin, (columns, rows))

    @cached_property
    def places(self) -> Tensor:
        return self.frame.to_cells(self.texels)

    @cached_property
    def texels(self) -> Tensor:
        return (centres(self.size) - 0.5 - self.margin) * self.step

    def nodes_of(self, cells: Tensor) -> Tensor:
        """Places as coordinates in which each node is the centre of a pixel."""
        return self.frame.to_texels(cells) / self.step + self.margin + 0.5

    def read(self, field: Tensor, cells: Tensor) -> Tensor:
        """A (rows, columns, C) field at (..., 2) places."""
        where = 2 * self.nodes_of(cells) / torch.tensor(self.size) - 1
        batch = field.permute(2, 0, 1)[None]
        values = grid_sample(batch, where.reshape(1, 1, -1, 2), "bilinear", "border", False)
        return values[0, :, 0].T.reshape(*cells.shape[:-1], field.shape[2])

    def follow(self, moved: Tensor, cells: Tensor) -> Tensor:
        """Where (..., 2) places go, when the nodes go to (rows, columns, 2) `moved`."""
        return cells + self.read(moved - self.places, cells)


@dataclass(frozen=True, eq=False)
class Form:
    """(rows, columns) fields on a lattice. Lengths are in metres."""

    lattice: Nodes
    middle: Tensor  # the depth halfway through the body
    weights: Tensor  # (rows, columns, 22) for the body's joints
    parts: Tensor
    thickness: Tensor  # from the middle to the front, or to the back
    relief: Tensor  # how far the fitted body's front stands out from that, as a nose does
    # Each cross-section is taken for an ellipse.
    aside: Tensor  # from its centre
    roundness: Tensor  # its depth over its width
    bulge: Tensor  # its half width at its centre, falling to 0 at its rim


def bare_faces(body: Body) -> Tensor:
    """The body's faces without those of its arms."""
    return body.model.faces[~among(surface_of(body.model).limbs, ARMS)[body.model.faces].any(1)]


def form_of(
    body: Body, cutout: Cutout, lattice: Nodes, solid: Tensor, skirt: Tensor, joints: Tensor
) -> Form:
    """`solid` and `skirt` are bool on the lattice: the trunk, and what hangs over both legs.

    `joints` is the part of it that is a shoulder, and no part of the chest's ellipse.
    """
    nodes, depths = lattice.nodes_of(cutout.project(body.vertices)), body.vertices[:, 2]
    faces = bare_faces(body)
    front = rasterise(nodes, depths, faces, lattice.size)
    back = rasterise(nodes, 2 * depths.max() - depths, faces, lattice.size)
    near, far = front.scatter(front.depths), back.scatter(2 * depths.max() - back.depths)
    covered = front.covered.float()

    def carried_on(field: Tensor, sigma_m: float) -> Tensor:
        return _each(lambda some: blur(spread(some, covered), sigma_m / STEP_M), field)

    middle = carried_on(((near + far) / 2)[..., None], 0.06)[..., 0]
    weights = carried_on(front.interpolate(_trunk_weights(body)), BLEND_M).clamp_min(0)
    weights = normalize(weights + 1e-9, p=1, dim=-1)
    weights = _with_skirt(weights, skirt)
    parts = body.model.parts[front.corners[:, 0]]
    roundness = torch.tensor([ROUNDNESS.get(part, ROUND_LIMB) for part in Part])[parts]
    roundness = carried_on(front.scatter(roundness)[..., None], BLEND_M)[..., 0]
    roundness = roundness.lerp(torch.tensor(ROUNDNESS[Part.TORSO]), blur(skirt.float(), 3))
    nearest = front.scatter(parts, Part.TORSO)

    height = inflated(solid) * STEP_M**2
    aside = -torch.gradient(height, dim=1)[0] / (2 * STEP_M)
    inner = (solid & solid.roll(1, 1) & solid.roll(-1, 1)).float()
    rim = spread(torch.stack([aside, (height + aside**2).sqrt()], -1), inner)
    aside, half_width = blur(rim[..., 0].contiguous(), 1.5), blur(rim[..., 1].contiguous(), 2)
    thickness = roundness * height.sqrt()
    fine = spread((blur(spread(near[..., None], covered)[..., 0], 2.5) - near)[..., None], covered)
    relief = fine[..., 0] * ramp(distance_to(~front.covered), 1, 4) * (nearest == Part.HEAD)
    bulge = inflated(solid & ~joints) * STEP_M**2 / half_width.clamp_min(0.01) ** 2
    bulge = blur(half_width * bulge * bulge.clamp(max=1) ** GENTLE_RIM, 1.0)
    return Form(lattice, middle, weights, nearest, thickness, relief, aside, roundness, bulge)


def _each(function: Callable[[Tensor], Tensor], field: Tensor) -> Tensor:
    """A filter on a field with any number of channels, which OpenCV takes a few at a time."""
    results = [function(some.contiguous()) for some in field.split(3, -1)]
    return torch.cat([one.reshape(*field.shape[:2], -1) for one in results], -1)


def _trunk_weights(body: Body) -> Tensor:
    """(V, 22), in which what an arm would carry stays with its collar bone."""
    weights = body.model.surface.weights.clone()
    for collar, (shoulder, _, _) in zip(COLLARS, ARM_JOINTS, strict=True):
        below = CHAINS[:, shoulder].bool()
        weights[:, collar] += weights[:, below].sum(1)
        weights[:, below] = 0
    return weights[:, BODY_JOINTS].contiguous()


def _with_skirt(weights: Tensor, skirt: Tensor) -> Tensor:
    """A skirt or a coat follows both thighs loosely, and neither shin."""
    legs = torch.stack([weights @ CHAINS[BODY_JOINTS, hip] for hip, _, _ in LEG_JOINTS], -1)
    loose = weights * ~CHAINS[BODY_JOINTS][:, [leg[0] for leg in LEG_JOINTS]].any(1)
    shares = normalize(blur(legs, 0.09 / STEP_M) + 1e-6, p=1, dim=-1) * legs.sum(-1, keepdim=True)
    loose[..., [leg[0] for leg in LEG_JOINTS]] = SKIRT_FOLLOWS * shares
    loose[..., Joint.PELVIS] += (1 - SKIRT_FOLLOWS) * legs.sum(-1)
    share = ramp(distance_to(skirt), 0.1 / STEP_M, 0.02 / STEP_M)[..., None]
    return torch.lerp(weights, loose, share)


def inflated(solid: Tensor) -> Tensor:
    """The h whose Laplacian is -2 inside a bool mask, and which is zero around it."""
    if not solid.any():
        return solid.float()
    index = pad(
        torch.where(solid, solid.flatten().cumsum(0).view_as(solid) - 1, -1), (0, 1, 0, 1), value=-1
    )
    pairs = [torch.stack([index, index.roll(1, axis)], -1).flatten(0, 1) for axis in range(2)]
    edges = torch.cat(pairs)
    links = laplacian(edges[(edges >= 0).all(1)], int(solid.sum()))
    system = links + sparse.diags_array(4 - links.diagonal())
    solved = factorised(system).solve(np.full(system.shape[0], 2.0))
    return torch.zeros(solid.shape).masked_scatter_(solid, torch.from_numpy(solved).float())

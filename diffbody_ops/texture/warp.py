"""A smooth sheet over the person, which follows the body when its shape changes.

Drawing a reshaped mesh would tear the photo wherever the mesh's contours miss the real ones. The
sheet cannot tear, so hair, fingers, hems and print come through whole.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import SuperLU
from scipy.spatial import KDTree
from torch import Tensor

from ..body.skeleton import Joint, Part
from ..core.pixels import depth_in, grow, inside, joined_to, look_up, ramp
from ..core.raster import facing_camera, vertex_normals
from ..fitting.body import Body
from ..fitting.surface import ARMS, FEET, HANDS, LEGS, factorised, laplacian, surface_of
from ..perception.items import Item, among
from ..perception.straps import thick
from .cutout import Cutout
from .lattice import Lattice, lattice_over
from .pieces import ARM_PIECES, HELD_PIECES, Pieces
from .plate import Plate
from .prints import Prints, prints_on

STEP_M = 0.012
# Stiffer hides the body's contours under the clothes; softer lets print wobble with them.
STIFFNESS = 4.0
GRIP_STIFFNESS = 300.0  # hands move whole, and so does whatever they hold
RIGID = 60.0  # how much closer the head, feet and held things follow the body than cloth does
# A garment's outline follows the body's. Within it, cloth spans the body's forms more than it
# follows them.
RIM_M, INNER = 0.03, 0.04
TOUCHING = 0.3  # a hand that lies on the body goes with it, and drags it little
LEANING, STRAP_M = 0.004, 0.03  # the pull on such a thing, and half the width of its widest strap
GAP = 0.03  # of the stiffness, across the background between two limbs
NEIGHBOURS = 6
SLIT_M = 0.006  # half the width of the widest gap in the matte that is taken for a flaw
HUNG_LEVEL = 0.2  # of the thigh. Below it, a skirt or a coat hangs free.


@dataclass(frozen=True, eq=False)
class Warp:
    lattice: Lattice  # in the cutout's cells
    depth: Tensor  # (N,) cells inside the person: where the sheet folds, the deeper node is on top
    anchors: Tensor  # (N, NEIGHBOURS) the body's vertices under each node
    whole: Tensor  # (N,) from 0 to 1: how far all that the matte missed comes along
    prints: Prints | None
    _weights: Tensor
    _solver: SuperLU

    def follow(self, motion: Tensor) -> Tensor:
        """(N, 2) motion of the nodes for (V, 2) motion of the body's vertices."""
        pulls = motion[self.anchors].mean(1) * self._weights[:, None]
        return torch.from_numpy(self._solver.solve(pulls.double().numpy())).float()


def build_warp(
    body: Body, cutout: Cutout, pieces: Pieces, plate: Plate, keep: Tensor | None
) -> Warp:
    unit, alpha = cutout.cells_per_m, cutout.alpha
    lattice = lattice_over(
        cutout.grid.take_from(plate.grid, plate.hole, 0) > 0, max(round(STEP_M * unit), 2)
    )
    nodes, count = lattice.nodes, len(lattice.nodes)
    piece, items = look_up(pieces.piece, nodes), look_up(pieces.items, nodes)
    anchors = _anchors(body, cutout, nodes, piece, items)
    parts, on_arm = body.model.parts[anchors[:, 0]], among(piece, ARM_PIECES)
    held = among(piece, HELD_PIECES)

    core = (alpha > 0.5) & ~among(pieces.piece, (*ARM_PIECES, *HELD_PIECES))
    depth = look_up(depth_in(alpha > 0.5), nodes)
    rim = ramp(look_up(depth_in(core), nodes) / unit, RIM_M, RIM_M / 3)
    # A hem goes with the legs that come out of it, and only its ends with the hips.
    rim = torch.where(
        _hangs(items), ramp(look_up(_across(core), nodes) / unit, RIM_M, RIM_M / 3), rim
    )
    weights = torch.where(on_arm | (items == Item.SKIN), 1.0, INNER + (1 - INNER) * rim)
    weights = torch.where(
        _hangs(items) & among(surface_of(body.model).limbs[anchors[:, 0]], LEGS),
        rim + 0.002,
        weights,
    )
    weights = torch.where(among(parts, (Part.HEAD, *FEET)) | held, RIGID, weights)
    for (_, elbow, wrist, _), arm, thing in zip(pieces.arms, ARM_PIECES, HELD_PIECES, strict=True):
        lower = (nodes - elbow) @ (wrist - elbow) > 0.3 * (wrist - elbow).square().sum()
        lower &= among(piece, (arm, thing)) & (look_up(alpha, nodes) > 0.5)
        if (lower & look_up(grow(core, STEP_M * unit), nodes)).sum() > 3:
            weights = torch.where(lower, TOUCHING, weights)
    # A thing that lies against the body goes where that pushes it, and a strap bends.
    things = (among(pieces.piece, HELD_PIECES) | (pieces.items == Item.CARRIED)) & (alpha > 0.5)
    leaning = joined_to(things, grow(core & ~things, STEP_M * unit))
    weights = torch.where(look_up(leaning, nodes), LEANING, weights)
    straps = look_up(leaning & ~thick(things, unit, STRAP_M), nodes)
    weights = weights * look_up(alpha, nodes) * inside(nodes, cutout.grid.size) + 1e-5

    rigid = held | (on_arm & among(parts, HANDS)) | (items == Item.CARRIED)
    rigid &= ~straps & look_up(grow(alpha > 0.5, STEP_M * unit), nodes)
    edges, bending = lattice.edges, _bending(lattice.index, look_up(alpha, nodes) > 0.5)
    system = sparse.diags_array(weights.double().numpy()) + STIFFNESS * bending
    system = system + GRIP_STIFFNESS * laplacian(edges[rigid[edges].all(1)], count)
    prints = prints_on(lattice, bending, cutout, pieces, keep)
    # On a plain backdrop, and in a slit, what lies beside the matte is more often the person.
    closed = grow(grow(alpha > 0.5, SLIT_M * unit), -SLIT_M * unit - 1)
    slit = grow(closed & (alpha < 0.5), lattice.step)
    whole = look_up(cutout.grid.take_from(plate.grid, plate.calm).maximum(slit.float()), nodes)
    return Warp(lattice, depth, anchors, whole, prints, weights, factorised(system))


def _hangs(items: Tensor) -> Tensor:
    return among(items, (Item.COAT, Item.DRESS, Item.SKIRT))


def _across(mask: Tensor) -> Tensor:
    """Pixels along each row to the nearest that is not in a bool mask."""
    columns = torch.arange(mask.shape[1])
    left = columns - torch.where(mask, -1, columns).cummax(1).values
    right = torch.where(mask, len(columns), columns).flip(1).cummin(1).values.flip(1) - columns
    return torch.minimum(left, right).float()


def _anchors(body: Body, cutout: Cutout, nodes: Tensor, piece: Tensor, items: Tensor) -> Tensor:
    """The nearest vertices of each node's own limb. Loose cloth keeps its distance from them."""
    model, surface = body.model, surface_of(body.model)
    cells, front = cutout.project(body.vertices), torch.zeros(len(body.vertices), dtype=torch.bool)
    front[model.faces[facing_camera(cells, model.faces)]] = True
    core = front & ~among(surface.limbs, ARMS)
    # A skirt or a coat hangs from the outside of the hips and thighs, and knows nothing of shins.
    outward = (
        vertex_normals(model.surface.template, model.faces)[:, 0]
        * model.surface.template[:, 0].sign()
    )
    hung = core & (
        ~among(surface.limbs, LEGS) | ((surface.leg_level < HUNG_LEVEL) & (outward > -0.1))
    )
    hangs = _hangs(items)
    wrists = model.surface.weights[:, [Joint.LEFT_WRIST, Joint.RIGHT_WRIST]].T > 0.9
    groups = [(torch.ones_like(hangs), core), (hangs, hung)]
    groups += [(piece == arm, front & (surface.limbs == arm)) for arm in ARM_PIECES]
    groups += [(piece == held, wrist) for held, wrist in zip(HELD_PIECES, wrists, strict=True)]
    anchors = torch.zeros(len(nodes), NEIGHBOURS, dtype=torch.long)
    for chosen, vertices in groups:
        index = vertices.nonzero()[:, 0]
        _, nearest = KDTree(cells[index].numpy()).query(nodes[chosen].numpy(), NEIGHBOURS)
        anchors[chosen] = index[torch.from_numpy(nearest)]
    return anchors


def _bending(index: Tensor, solid: Tensor) -> sparse.sparray:
    """The thin-plate energy of the lattice, under which stretching evenly is free."""
    count = len(solid)
    stencils = (
        ([index[:, :-2], index[:, 1:-1], index[:, 2:]], [1, -2, 1]),
        ([index[:-2], index[1:-1], index[2:]], [1, -2, 1]),
        ([index[:-1, :-1], index[1:, 1:], index[:-1, 1:], index[1:, :-1]], [1.4, 1.4, -1.4, -1.4]),
    )
    blocks = []
    for taps, factors in stencils:
        nodes = torch.stack(taps, -1).flatten(0, 1)
        columns = nodes[(nodes >= 0).all(1)].numpy()
        rows = np.repeat(np.arange(len(columns)), len(factors))
        firmness = np.where(solid.numpy()[columns].all(1), 1.0, GAP**0.5)
        values = np.outer(firmness, factors).ravel()
        blocks.append(sparse.csr_array((values, (rows, columns.ravel())), (len(columns), count)))
    differences = sparse.vstack(blocks)
    return differences.T @ differences

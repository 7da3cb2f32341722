"""Logos, text, buttons and buckles, which keep their aspect while plain cloth stretches."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import SuperLU
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from ..core.pixels import Grid, blur, depth_in, grow, joined_to, look_up, resize, spread
from ..fitting.surface import factorised, laplacian
from ..perception.items import GARMENTS, Item, among
from .cutout import Cutout
from .lattice import Lattice
from .pieces import ARM_PIECES, Pieces

CELLS_PER_M = 330
# The change of colour in one cell, at an edge and across the weaker way of a corner. Less would
# take in folds and weave; more would lose dark buttons on dark cloth.
EDGE, CORNER, SURE_CORNER = 0.055, 0.016, 0.022
CORNER_M, JOINED_M = 0.004, 0.012  # the size of a corner, and how near letters make one word
RIM_M, MOST_ON_RIM = 0.02, 0.04  # a pattern that runs out to the outline has to stretch with it
LARGEST_M, COMPACT = 0.42, 0.5  # the second is the least share of its box that a print fills
GIVE_M = 0.05  # around what the user marks, even the outline gives way
SMOOTHNESS = 3.0  # more spreads the difference more softly, and crowds it more in the middle


def find_print(image: Tensor, cloth: Tensor, cells_per_m: float) -> Tensor:
    """Bool: what has corners or a closed edge on the bool `cloth`. Hems and folds have neither."""
    cloth = grow(cloth, -1.5)
    colour = blur(spread(image.sqrt(), cloth.float()).contiguous(), 0.002 * cells_per_m)
    down, across = (
        slope * cells_per_m / CELLS_PER_M for slope in torch.gradient(colour, dim=(0, 1))
    )
    products = torch.stack([across * across, down * down, across * down], -1).mean(2)
    xx, yy, xy = blur(products, CORNER_M * cells_per_m).unbind(-1)
    weaker = ((xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)) * cloth
    corners = joined_to(weaker > CORNER**2, weaker > SURE_CORNER**2)
    edges = (products[..., 0] + products[..., 1] > EDGE**2) & cloth
    islands = edges & ~joined_to(edges, ~grow(cloth, -2))
    reach = JOINED_M * cells_per_m
    marks = grow(grow(corners | joined_to(islands, corners), reach), -reach) & cloth
    return torch.from_numpy(ndimage.binary_fill_holes(marks.numpy())) & cloth


@dataclass(frozen=True, eq=False)
class Prints:
    """Patches of a lattice that only move, turn and scale."""

    held: Tensor  # (H,) nodes
    patches: Tensor  # (H,) the patch of each
    places: Tensor  # (H,) complex, from the middle of their patch
    free: Tensor  # (K,) the nodes of plain cloth, which take up the difference
    _coupling: sparse.sparray
    _solver: SuperLU

    def kept(self, motion: Tensor) -> Tensor:
        """The (N, 2) motion of the nodes, with each patch's replaced by the nearest similarity."""

        def summed(values: Tensor) -> Tensor:
            return torch.zeros_like(values).index_add_(0, self.patches, values)[self.patches]

        steps, places = torch.view_as_complex(motion[self.held]), self.places
        growth = summed(steps * places.conj()) / summed(places.abs().square())
        mean = summed(steps) / summed(torch.ones(len(steps)))
        change = torch.view_as_real(mean + growth * places - steps)
        around = self._solver.solve(-(self._coupling @ change.double().numpy()))
        motion = motion.index_add(0, self.held, change)
        return motion.index_add_(0, self.free, torch.from_numpy(around).float())


def prints_on(
    lattice: Lattice, bending: sparse.sparray, cutout: Cutout, pieces: Pieces, keep: Tensor | None
) -> Prints | None:
    """Those that we find and those in the user's (H, W) mask, or None if there are neither."""
    unit = min(CELLS_PER_M, cutout.cells_per_m)
    grid = Grid.over(cutout.grid.box, cutout.grid.scale * unit / cutout.cells_per_m)
    worn = among(pieces.items, (*GARMENTS, Item.ACCESSORY)) & (cutout.alpha > 0.5)
    inner = depth_in(worn) > RIM_M * cutout.cells_per_m
    cloth, within = (grid.take_from(cutout.grid, one.float()) > 0.5 for one in (worn, inner))
    found = _apart(find_print(resize(cutout.colour, grid.size), cloth, unit), ~within, unit)
    marked = cutout.grid.take_from(grid, found.float()) > 0.5
    marked &= grow(inner, -lattice.step)
    on_arm = among(pieces.piece, ARM_PIECES)  # no patch joins an arm to the trunk
    marked &= ~(on_arm & grow(worn & ~on_arm, 3 * lattice.step))
    if keep is not None:
        given = (cutout.grid.take(keep) > 0.5) & (cutout.alpha > 0.5)
        marked, inner = marked | given, inner | grow(given, GIVE_M * cutout.cells_per_m)

    squares = max_pool2d(marked[None].float(), lattice.step, ceil_mode=True)
    corners = (max_pool2d(pad(squares, (2, 2, 2, 2)), 2, 1)[0] > 0) & (lattice.index >= 0)
    if not corners.any():
        return None
    labels = torch.from_numpy(cv2.connectedComponents(corners.byte().numpy())[1])
    held, patches = lattice.index[corners], labels[corners].long() - 1
    places = torch.view_as_complex(cutout.grid.to_px(lattice.nodes[held]))
    middles = torch.zeros_like(places).index_add_(0, patches, places)[patches]
    places = places - middles / torch.bincount(patches)[patches]

    free = look_up(inner, lattice.nodes).index_fill(0, held, False).nonzero()[:, 0]
    energy = sparse.csr_array(laplacian(lattice.edges, len(lattice.nodes)) + SMOOTHNESS * bending)
    rows = energy[free.numpy()]
    solver = factorised(rows[:, free.numpy()] + 1e-4 * sparse.eye_array(len(free)))
    return Prints(held, patches, places, free, rows[:, held.numpy()], solver)


def _apart(marks: Tensor, rim: Tensor, unit: float) -> Tensor:
    """Those of the bool marks that have plain cloth around them, and do not straggle like folds."""
    near = grow(marks, JOINED_M * unit)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(near.byte().numpy())
    width, height, area = boxes[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT, cv2.CC_STAT_AREA]].T
    on_rim = np.bincount(labels.ravel(), (rim & marks).numpy().ravel())
    kept = (np.maximum(width, height) < LARGEST_M * unit) & (area > COMPACT * width * height)
    return marks & torch.from_numpy((kept & (on_rim <= MOST_ON_RIM * area))[labels])

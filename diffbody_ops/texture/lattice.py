"""Square meshes over parts of a picture."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad


@dataclass(frozen=True, eq=False)
class Lattice:
    nodes: Tensor  # (N, 2) in the picture's pixels
    faces: Tensor  # (F, 3)
    index: Tensor  # (rows, columns) of the nodes, -1 where there is none
    step: int

    @property
    def edges(self) -> Tensor:
        """(E, 2) the left and the lower side of each square."""
        return torch.cat([self.faces[::2, :2], self.faces[::2, 1:]])


def lattice_over(mask: Tensor, step: int) -> Lattice:
    """Every square of side `step` that touches a bool mask, and one ring beyond the picture."""
    used = max_pool2d(mask[None].float(), step, ceil_mode=True)
    used = pad(used[None], (1, 1, 1, 1), mode="replicate")[0]
    present = max_pool2d(pad(used, (1, 1, 1, 1)), 2, 1)[0] > 0
    index = torch.full(present.shape, -1)
    index[present] = torch.arange(int(present.sum()))
    corners = (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:])
    a, b, c, d = (corner[used[0] > 0] for corner in corners)
    nodes = (present.nonzero().flip(1) - 1).float() * step
    return Lattice(nodes, torch.stack([a, b, c, a, c, d], 1).view(-1, 3), index, step)

"""Keeps faces, arms and things from being squashed when the trunk's sheet turns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import SuperLU
from torch import Tensor

from ..fitting.surface import factorised

FIRMNESS = 12.0  # of a stiff edge, against one of cloth
REACH_NODES = 12.0  # how far the cloth around gives way


@dataclass(frozen=True, eq=False)
class Stiffness:
    """Of a (rows, columns) lattice. Its edges are those across, then those down."""

    _pulls: sparse.sparray
    _solver: SuperLU

    @classmethod
    def of(cls, kept: Tensor) -> Stiffness:
        """`kept` is the share of its form that each node's surroundings keep."""
        rows, columns = kept.shape
        steps = [
            sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n)) for n in kept.shape
        ]
        across, down = (
            sparse.kron(sparse.eye_array(rows), steps[1]),
            sparse.kron(steps[0], sparse.eye_array(columns)),
        )
        edges = sparse.vstack([across, down])
        shares = np.concatenate(
            [
                torch.minimum(kept[:, 1:], kept[:, :-1]).ravel(),
                torch.minimum(kept[1:], kept[:-1]).ravel(),
            ]
        )
        weighted = edges.T @ sparse.diags_array(1 + FIRMNESS * shares)
        system = weighted @ edges + sparse.eye_array(kept.numel()) / REACH_NODES**2
        return cls(weighted @ sparse.diags_array(shares), factorised(system))

    def undoing(self, across: Tensor, down: Tensor) -> Tensor:
        """The (rows, columns, 2) motion that takes this excess off the stiff edges."""
        excess = torch.cat([across.flatten(0, 1), down.flatten(0, 1)]).double().numpy()
        motion = torch.from_numpy(self._solver.solve(-(self._pulls @ excess))).float()
        return motion.reshape(len(across), -1, 2)

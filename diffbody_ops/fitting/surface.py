"""What the fitter derives once from a body model's mesh."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import CHAINS, BodyModel
from ..body.skeleton import Joint, Part, part_weights
from ..core.pixels import ramp


class Limb(IntEnum):
    """The pieces of a person that can hide each other. The trunk has the head and any skirt."""

    TRUNK = 0
    LEFT_ARM = 1
    RIGHT_ARM = 2
    LEFT_LEG = 3
    RIGHT_LEG = 4


ARMS, LEGS = (Limb.LEFT_ARM, Limb.RIGHT_ARM), (Limb.LEFT_LEG, Limb.RIGHT_LEG)
HANDS = (Part.LEFT_HAND, Part.RIGHT_HAND)
FEET = (Part.LEFT_FOOT, Part.RIGHT_FOOT)


def _limb_of(part: Part) -> Limb:
    side, _, name = part.name.partition("_")
    if not name:
        return Limb.TRUNK
    return Limb[f"{side}_{'LEG' if name in ('THIGH', 'SHIN', 'FOOT') else 'ARM'}"]


LIMB_OF_PART = torch.tensor([_limb_of(part) for part in Part])


def limb_weights(weights: Tensor) -> Tensor:
    """(N, J) skinning weights summed into (N, len(Limb))."""
    return torch.zeros(len(weights), len(Limb)).index_add_(1, LIMB_OF_PART, part_weights(weights))


def among(labels: Tensor, wanted: tuple[int, ...]) -> Tensor:
    return torch.isin(labels, torch.tensor(wanted))


def factorised(matrix: sparse.sparray) -> SuperLU:
    """A solver for a sparse, symmetric, positive definite matrix."""
    return splu(
        sparse.csc_array(matrix),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )


def laplacian(edges: Tensor, count: int) -> sparse.sparray:
    """The graph Laplacian of (E, 2) edges, which may repeat."""
    links = sparse.coo_array((np.ones(len(edges)), edges.T.numpy()), (count, count))
    links = ((links + links.T) > 0).astype(np.float64)
    return sparse.diags_array(links.sum(1)) - links


@dataclass(frozen=True, eq=False)
class Surface:
    limbs: Tensor  # (V,)
    leg_level: Tensor  # (V,) 0 at the hip joint, 1 at the knee, 2 at the ankle
    face: Tensor  # (V,) bool: the head's bare front
    areas: Tensor  # (V,) in square metres
    _broad: SuperLU
    _close: SuperLU

    def relaxed(self, points: Tensor) -> Tensor:
        """(V, 3) points, without the mesh's finest bumps."""
        centre = points.mean(0)
        weighted = ((points - centre) * self.areas[:, None]).double().numpy()
        return torch.from_numpy(self._close.solve(weighted)).float() + centre

    def smoothed(self, values: Tensor, weights: Tensor, *, broad: bool) -> Tensor:
        """The weighted mean of (V, C) values around each vertex, along the surface.

        Where no weight is within reach, the mean fades to zero.
        """
        columns = torch.cat([values, torch.ones(len(values), 1)], 1) * weights[:, None]
        solver = self._broad if broad else self._close
        sums = torch.from_numpy(solver.solve(columns.numpy().astype(np.float64))).float()
        return sums[:, :-1] / (sums[:, -1:] + 2e-3 * sums[:, -1].max() + 1e-12)


# How far a measured gap between body and outline spreads: the cut of a garment, and its folds.
BROAD_M, CLOSE_M = 0.05, 0.012


@lru_cache(maxsize=2)
def cloth_weights(model: BodyModel) -> Tensor:
    """(V, J) skinning weights for clothes, which web across an armpit where skin folds."""
    surface, weights = surface_of(model), model.surface.weights
    shoulders = model.joints.template[[Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER]]
    below = shoulders - torch.tensor([0, 0.1, 0])
    near = ramp(torch.cdist(model.surface.template, below).amin(1, keepdim=True), 0.24, 0.12)
    near = near * (model.parts > Part.NECK)[:, None]
    arms = CHAINS[:, [Joint.LEFT_COLLAR, Joint.RIGHT_COLLAR]].any(1) & (
        torch.arange(len(Joint)) <= Joint.RIGHT_ELBOW
    )
    used = arms | among(torch.arange(len(Joint)), (Joint.SPINE1, Joint.SPINE2, Joint.SPINE3))
    wide = weights.clone()
    wide[:, used] = surface.smoothed(weights[:, used], surface.areas, broad=True).clamp_min(0)
    return normalize(torch.lerp(weights, wide, near), p=1, dim=1)


@lru_cache(maxsize=2)
def surface_of(model: BodyModel) -> Surface:
    points, joints = model.surface.template, model.joints.template
    a, b, c = points[model.faces].unbind(1)
    thirds = torch.linalg.cross(b - a, c - a).norm(dim=1).repeat_interleave(3) / 6
    areas = torch.bincount(model.faces.flatten(), thirds, minlength=len(points)).clamp_min(1e-9)
    edges = torch.stack([model.faces, model.faces.roll(1, 1)], -1).flatten(0, 1)
    mass, stiffness = sparse.diags_array(areas.double().numpy()), laplacian(edges, len(points))
    hip, knee, ankle = joints[[Joint.LEFT_HIP, Joint.LEFT_KNEE, Joint.LEFT_ANKLE], 1]
    height = points[:, 1]
    level = torch.where(
        height > knee, (hip - height) / (hip - knee), 1 + (knee - height) / (knee - ankle)
    )
    front = points[:, 2] > joints[Joint.HEAD, 2] + 0.04
    return Surface(
        LIMB_OF_PART[model.parts],
        level,
        (model.parts == Part.HEAD) & (model.scalp < 0.1) & front,
        areas,
        *(factorised(mass + 0.5 * reach**2 * stiffness) for reach in (BROAD_M, CLOSE_M)),
    )

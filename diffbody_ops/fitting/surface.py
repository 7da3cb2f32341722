"""What the fitter derives once from a body model's mesh."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu
from torch import Tensor

from ..body.model import BodyModel
from ..body.skeleton import Joint, Part, part_weights
from ..perception.items import Limb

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
    areas: Tensor  # (V,) in square metres


@lru_cache(maxsize=2)
def surface_of(model: BodyModel) -> Surface:
    points, joints = model.surface.template, model.joints.template
    a, b, c = points[model.faces].unbind(1)
    thirds = torch.linalg.cross(b - a, c - a).norm(dim=1).repeat_interleave(3) / 6
    areas = torch.bincount(model.faces.flatten(), thirds, minlength=len(points)).clamp_min(1e-9)
    hip, knee, ankle = joints[[Joint.LEFT_HIP, Joint.LEFT_KNEE, Joint.LEFT_ANKLE], 1]
    height = points[:, 1]
    level = torch.where(
        height > knee, (hip - height) / (hip - knee), 1 + (knee - height) / (knee - ankle)
    )
    return Surface(LIMB_OF_PART[model.parts], level, areas)

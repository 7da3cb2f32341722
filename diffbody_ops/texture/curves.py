"""An outline as one x for each row, which can be carried on where something hides it."""

from __future__ import annotations

import numpy as np
import torch
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..core.pixels import ramp


def extents(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The (2, h) left and right edges of each row of a bool mask, and which rows have any."""
    columns = torch.arange(mask.shape[1], dtype=torch.int16)
    left = torch.where(mask, columns, mask.shape[1]).amin(1)
    return torch.stack([left, (mask * (columns + 1)).amax(1)]).float(), mask.any(1)


def beyond(picture: Tensor, edges: Tensor, steps: range) -> Tensor:
    """(2, h, len(steps)) a picture's values so many pixels outward of (2, h) edges."""
    outward = torch.tensor([-1, 1])[:, None, None] * (torch.tensor(steps) + 0.5)
    columns = (edges[..., None] + outward).long().clamp(0, picture.shape[1] - 1)
    return picture.expand(2, -1, -1).gather(2, columns)


def fair_curves(targets: Tensor, weights: Tensor, scale: float, breaks: Tensor) -> Tensor:
    """`_fair_curve` for each row of (2, h) tensors."""
    return torch.stack([_fair_curve(targets[i], weights[i], scale, breaks[i]) for i in range(2)])


def _fair_curve(targets: Tensor, weights: Tensor, scale: float, breaks: Tensor) -> Tensor:
    """The curve near (h,) targets that bends least. At a weight of 1 it smooths over `scale` rows.

    It may jump at the rows of the bool `breaks`, as an outline does at a hem.
    """
    count = len(targets)
    joined = 1 - 0.99999 * breaks.double().numpy()
    bending = scale**4 * joined[1:-1] * joined[2:]
    # A little tension keeps a long hidden stretch from swinging wide.
    tension = 0.05 * scale**2 * joined[1:]
    bands = np.zeros((3, count))
    bands[0] = weights.double().numpy() + 1e-7
    for shift, factor in enumerate((1, 4, 1)):
        bands[0, shift : count - 2 + shift] += factor * bending
    for shift in range(2):
        bands[0, shift : count - 1 + shift] += tension
        bands[1, shift : count - 2 + shift] -= 2 * bending
    bands[1, :-1] -= tension
    bands[2, :-2] = bending
    pulls = ((weights.double() + 1e-7) * targets).numpy()
    return torch.from_numpy(solveh_banded(bands, pulls, lower=True)).float()


def smoothed(values: Tensor, sigma: float) -> Tensor:
    """Along the last axis."""
    return torch.from_numpy(gaussian_filter1d(values.float().numpy(), sigma, mode="nearest"))


def bridged(values: Tensor, known: Tensor, otherwise: float = 0.0) -> Tensor:
    """(h,) values, with those that are not `known` on straight lines between those that are."""
    if not known.any():
        return torch.full_like(values, otherwise)
    rows = np.arange(len(values))
    return torch.from_numpy(np.interp(rows, rows[known.numpy()], values[known].numpy())).float()


def between(edges: Tensor, width: int, softness: float = 1.3) -> Tensor:
    """The (h, width) anti-aliased opacity of what lies between (2, h) edges."""
    columns = torch.arange(width) + 0.5
    slopes = torch.gradient(smoothed(edges, 1.0), dim=1)[0].clamp(-3, 3)
    depths = torch.stack([columns - edges[0, :, None], edges[1, :, None] - columns])
    return ramp((depths / (1 + slopes[..., None] ** 2).sqrt()).amin(0), -softness / 2, softness / 2)

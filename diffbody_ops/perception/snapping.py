"""Moves the borders of a label map onto the photo's own edges."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core.pixels import array, distance_to, ramp

TAPS = 7  # voters along each side of a pixel's window
COLOUR_SPREAD = 0.06  # a voter whose colour is this far off counts for a third
_CHUNK = 40_000


def borders(labels: Tensor) -> Tensor:
    """Bool: the pixels of a uint8 map that touch another label."""
    steps = cv2.morphologyEx(array(labels), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return torch.from_numpy(steps) > 0


def extended(labels: Tensor, known: Tensor, down_cost: float = 1.0) -> Tensor:
    """A map in which each pixel has the value of the nearest `known` one.

    With a `down_cost` above 1 the values spread sideways first, so that hems run on.
    """
    if known.all() or not known.any():
        return labels
    step = round(down_cost)
    unknown = array(~known).repeat(step, 0)
    _, nearest = cv2.distanceTransformWithLabels(
        unknown, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    values = array(labels).repeat(step, 0)[unknown == 0]
    return torch.from_numpy(values[nearest[step // 2 :: step] - 1]).to(labels.dtype)


def snapped(labels: Tensor, image: Tensor, valid: Tensor, doubt_px: float) -> Tensor:
    """A uint8 map whose borders may be `doubt_px` off, with each pixel near one voted on.

    The voters are the `valid` pixels around it. They count by how alike their colour is, and by
    how far from a border they are. Where the two sides look alike, a border is only smoothed.
    """
    apart = distance_to(borders(labels) & valid)
    sure = (0.05 + ramp(apart, 0, doubt_px)) * valid
    # A finger or a strap is all border. Its middle line is as sure as anything.
    ridge = apart >= torch.from_numpy(cv2.dilate(array(apart), np.ones((3, 3), np.uint8)))
    sure = torch.where(ridge & valid & (apart > 0), sure.clamp_min(0.6), sure).flatten()
    taps = torch.linspace(-1, 1, TAPS)
    offsets = torch.cartesian_prod(taps, taps)
    offsets = offsets[offsets.norm(dim=1) < 1.2]
    offsets = offsets * offsets.norm(dim=1, keepdim=True).sqrt()  # denser toward the middle
    nearness = (-1.5 * offsets.square().sum(1)).exp()
    dy, dx = (offsets * (2 * doubt_px + 1)).round().long().T
    height, width = labels.shape
    names, flat = labels.flatten().unique(return_inverse=True)
    colours, result = image.reshape(-1, 3), labels.flatten().clone()
    for pixels in ((apart <= doubt_px) & valid).flatten().nonzero().split(_CHUNK):
        rows, columns = pixels // width + dy, pixels % width + dx
        voters = rows.clamp_(0, height - 1) * width + columns.clamp_(0, width - 1)
        unlike = (colours[voters] - colours[pixels]).square_() @ torch.ones(3) / COLOUR_SPREAD**2
        weights = sure[voters] * nearness / (1 + 0.7 * unlike).square_()
        votes = torch.zeros(len(pixels), len(names)).scatter_add_(1, flat[voters], weights)
        result[pixels[:, 0]] = names[votes.argmax(1)]
    return result.view_as(labels)

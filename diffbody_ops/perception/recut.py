"""Moves a mask's border to where the colours on its two sides change.

The parser and the segmenter see in steps of about a centimetre, so they give a sleeve a strip of
the shirt beside it, and a hand what shows between its fingers.
"""

from __future__ import annotations

import cv2
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..core.box import Box
from ..core.pixels import array, distance_to, guided, ramp

COLOURS, ROUNDS = 20, 2
# In logits: what a pixel gains for lying `doubt` inside, the most that its colour counts for, and
# the part of that which is chance.
PLACE, MOST_SAY, CHANCE = 3.5, 3.5, 0.8
_LAB_GAINS = torch.tensor([0.55, 1.0, 1.0])  # a shadow changes the lightness more than the hue


def recut(mask: Tensor, rivals: Tensor, image: Tensor, doubt_px: float, reach_px: float) -> Tensor:
    """The bool mask, after it has traded pixels with the bool `rivals`.

    Args:
        doubt_px: how far off the border may be.
        reach_px: over how far the colours of each side are counted.
    """
    box = Box.of_mask(mask).grown(round(doubt_px + 2 * reach_px)) & Box.of_image(mask)
    own, others = mask[box.slices], (rivals & ~mask)[box.slices]
    if not mask.any() or not others.any():
        return mask
    image, either = image[box.slices].contiguous(), own | others
    depth = torch.where(own, distance_to(others), -distance_to(own)) / doubt_px
    near = either & (depth.abs() < 1 + 2 * reach_px / doubt_px)
    kinds = _kinds_of_colour(image, near)
    cells = ((near.nonzero().flip(1) + 0.5) / reach_px * 2).long()
    size = (cells.amax(0) + 1).tolist()
    bins = (cells[:, 1] * size[0] + cells[:, 0]) * COLOURS + kinds
    weights, logits = 0.1 + ramp(depth[near].abs(), 0.2, 1), PLACE * depth.clamp(-2, 2)
    for _ in range(ROUNDS):
        ours = logits[near] > 0
        here, there = (_shares(bins, weights * side, size)[bins] for side in (ours, ~ours))
        ratio = torch.nn.functional.softshrink((here / there).log(), CHANCE)
        say = torch.zeros_like(depth).masked_scatter_(near, ratio.clamp(-MOST_SAY, MOST_SAY))
        logits = guided(image, say, 1, 1e-3) + PLACE * depth.clamp(-2, 2)
    result = mask.clone()
    result[box.slices] = either & (logits > 0)
    return result


def _kinds_of_colour(image: Tensor, chosen: Tensor) -> Tensor:
    """For each chosen pixel, the nearest of `COLOURS` colours, by k-means from a fixed start."""
    colours = torch.from_numpy(cv2.cvtColor(array(image), cv2.COLOR_RGB2Lab))[chosen] * _LAB_GAINS
    some = colours[:: len(colours) // 2000 + 1]
    means = some[:1]
    for _ in range(COLOURS - 1):  # each starts far from the others, but not at a lone pixel
        apart = torch.cdist(some, means).amin(1)
        means = torch.cat([means, some[apart.kthvalue(max(len(some) * 98 // 100, 1))[1]][None]])
    for _ in range(4):
        members = one_hot(torch.cdist(some, means).argmin(1), COLOURS).float().T
        means = (members @ some + 1e-3 * means) / (members.sum(1, keepdim=True) + 1e-3)
    return torch.addmm(means.square().sum(1), colours, means.T, alpha=-2).min(1).indices


def _shares(bins: Tensor, weights: Tensor, size: list[int]) -> Tensor:
    """Flat (h, w, COLOURS): each colour's share of the pixels around each coarse cell."""
    counts = torch.bincount(bins, weights, size[0] * size[1] * COLOURS).view(size[1], size[0], -1)
    counts = torch.from_numpy(cv2.GaussianBlur(counts.numpy(), (0, 0), 2))
    return (counts / counts.sum(-1, keepdim=True).clamp_min(1e-6) + 0.004).flatten()

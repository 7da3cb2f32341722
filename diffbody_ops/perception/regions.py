"""From the parser's opinion of each pixel to whole items."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, distance_to, grow, pieces
from .items import GARMENTS, Item, among
from .outliner import Outliner
from .segmenter import BOX_END, BOX_START, ON

SMALLEST_GARMENT_M2, SMALLEST_BAG_M2 = 0.008, 0.003
BAG_DOUBT_M = 0.06
VOTE_LOGITS = 1.5  # what a region gains for being one thing to the segmenter too
# A border between two garments is sharp. Where the parser's doubt between two of them covers this
# share of the smaller, they are one garment, for which it has two names.
DOUBT_LOGITS, ONE_GARMENT = 2.0, 0.5


def whole_items(outliner: Outliner, logits: Tensor, person: Tensor) -> Tensor:
    """The (h, w) uint8 item of each cell of the bool `person`, from (len(Item), h, w) logits."""
    window = Box.of_mask(person).grown(2) & Box.of_image(person)
    items = torch.zeros(person.shape, dtype=torch.uint8)
    if not person.any():
        return items
    unit, within = outliner.cells_per_m, person[window.slices]
    logits = logits[:, *window.slices].clone()
    logits[Item.BACKGROUND] = -torch.inf
    first = logits.max(0).indices * within
    for item in GARMENTS:
        if (first == item).sum() > SMALLEST_BAG_M2 * unit**2:
            logits[item] += VOTE_LOGITS * _one_thing(outliner, first == item, window)
    labels = _merged(logits, logits.max(0).indices * within, unit)
    items[window.slices] = _without_islands(logits, labels, unit).byte()
    return items


def whole_bags(outliner: Outliner, carried: Tensor) -> Tensor:
    """The segmenter's outlines of those of the bool `carried` things that it sees too."""
    unit, frame = outliner.cells_per_m, Box.of_image(carried)
    bags = torch.zeros_like(carried)
    for bag in pieces(carried, SMALLEST_BAG_M2 * unit**2):
        bags |= _one_thing(outliner, bag, frame) & grow(bag, BAG_DOUBT_M * unit)
    return bags


def _one_thing(outliner: Outliner, region: Tensor, window: Box) -> Tensor:
    """The segmenter's outline of the thing that a region of the window mostly is, if any."""
    depth, clicks = distance_to(~region), []
    for band in _thirds(depth, region):
        y, x = divmod(int(band.argmax()), band.shape[1])
        clicks += [[x + 0.5, y + 0.5]] * bool(band[y, x] > 0)
    core = Box.of_mask(depth > min(2.0, float(depth.max()) / 2)).grown(2)
    asked = torch.cat([core.corners, torch.tensor(clicks).view(-1, 2)]) + window.corners[0]
    readings = outliner.ask(asked, [BOX_START, BOX_END] + [ON] * len(clicks))[0]
    masks = readings[:, *window.slices] > 0
    agreement = (masks & region).sum((1, 2)) / (masks | region).sum((1, 2))
    return masks[agreement.argmax()] & (agreement.max() > 0.5)


def _thirds(values: Tensor, region: Tensor) -> list[Tensor]:
    box, rows = Box.of_mask(region), torch.arange(len(values))[:, None]
    return [values * ((rows - box.y) * 3 // box.height == third) for third in range(3)]


def _merged(logits: Tensor, labels: Tensor, unit: float) -> Tensor:
    """Gives each doubtful patch of a garment the name of the larger garment that it touches."""
    best, areas = logits.amax(0), torch.bincount(labels.flatten(), minlength=len(Item))
    for item in sorted(GARMENTS, key=lambda one: int(areas[one])):
        for patch in pieces(labels == item, 0.0005 * unit**2) if areas[item] else ():
            box = Box.of_mask(patch).grown(3) & Box.of_image(patch)
            own, near = patch[box.slices], labels[box.slices]
            touching = torch.bincount(near[grow(own, 2) & ~own], minlength=len(Item))
            lead = (best[box.slices] - logits[:, *box.slices])[:, own]
            doubt = (lead < DOUBT_LOGITS).float().mean(1) * (touching > 0.1 * touching.sum())
            doubt *= among(torch.arange(len(Item)), GARMENTS) & (areas > own.sum())
            if doubt.max() > ONE_GARMENT:
                near[own] = int(doubt.argmax())
    return labels


def _without_islands(logits: Tensor, labels: Tensor, unit: float) -> Tensor:
    """A speck of a garment or of a bag, or a logo, belongs to the garment around it."""
    smallest = dict.fromkeys((*GARMENTS, Item.ACCESSORY), SMALLEST_GARMENT_M2)
    smallest |= dict.fromkeys((Item.CARRIED, Item.HAT, Item.SHOES), SMALLEST_BAG_M2)
    for item, least_m2 in smallest.items():
        for patch in pieces(labels == item) if (labels == item).any() else ():
            if patch.count_nonzero() < least_m2 * unit**2:
                box = Box.of_mask(patch).grown(3) & Box.of_image(patch)
                own, near = patch[box.slices], labels[box.slices]
                around = torch.bincount(near[grow(own, 2) & ~own], minlength=len(Item))
                around = around * among(torch.arange(len(Item)), GARMENTS) / around[1:].sum()
                sure = blur(logits[:, *box.slices].softmax(0)[item], 1.0)[own].mean() > 0.75
                if around.max() > (0.97 if sure else 0.6):
                    near[own] = int(around.argmax())
    return labels

"""Which pixels around a person are someone else's, and who stands in front."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, centres, grow, joined_to
from ..core.weights import Models
from .crowd import Crowd, Prompt
from .keypoints import Keypoints, Point, pixels_per_metre
from .recut import recut

SURE_LOGIT = 2.0  # from here, a pixel is the person's even where the parser doubts it
DOUBT_M = 0.02  # how far the segmenter's coarse border between two people may be off


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Bool maps. The parser cannot tell two coats of one colour apart, and the segmenter can."""

    own: Tensor  # surely the person's
    theirs: Tensor  # a neighbour's
    rather_theirs: Tensor  # a neighbour's, if it is anyone's
    in_front: Tensor  # where the likeliest owner stands nearer to the camera


def neighbours_of(
    photo: Tensor, grid: Grid, person: Keypoints, others: Sequence[Keypoints], models: Models
) -> Neighbours:
    """On a `grid` around the person."""
    prompts = {other: Prompt.of_keypoints(other) for other in others}
    near = [
        other for other in others if not (Box.around(prompts[other].corners_px) & grid.box).empty
    ]
    if not near:
        return Neighbours(*torch.zeros(4, *grid.size[::-1], dtype=torch.bool))
    asked = [Prompt.of_keypoints(person), *(prompts[other] for other in near)]
    crowd = Crowd.of(photo, asked, models)
    read = [crowd.logits(own, asked) for own in asked]
    seen = Grid(crowd.grid.box, Box.of_image(read[0]).size)
    logits = _without_islands(torch.stack(read), [seen.to_cells(one.clicks_px) for one in asked])
    best, owner = torch.stack([grid.take_from(seen, one) for one in logits]).max(0)
    ahead = torch.tensor([False, *(nearer(other, person) for other in near)])
    theirs, unit = (owner > 0) & (best > 0), pixels_per_metre(person) * grid.scale
    theirs = recut(theirs, ~theirs, grid.take(photo), DOUBT_M * unit, 1.5 * DOUBT_M * unit)
    rather = (owner > 0) & grow(theirs, 2 * DOUBT_M * unit)
    return Neighbours((owner == 0) & (best > SURE_LOGIT), theirs, rather, ahead[owner])


def _without_islands(logits: Tensor, clicks: Sequence[Tensor]) -> Tensor:
    """(N, h, w) logits, in which each neighbour keeps only the pieces that hold their clicks."""
    best, owner = logits.max(0)
    cells, logits = centres(Box.of_image(best).size), logits.clone()
    for index in range(1, len(logits)):
        claimed = (owner == index) & (best > 0)
        clicked = (cells[..., None, :] - clicks[index]).norm(dim=-1).amin(-1) < 2
        logits[index][grow(claimed & ~joined_to(claimed, clicked), 1)] = -2 * SURE_LOGIT
    return logits


def nearer(other: Keypoints, person: Keypoints) -> bool:
    """On level ground the nearer feet are lower in the picture. Without feet, size decides."""
    ankles = [one.points[[Point.LEFT_ANKLE, Point.RIGHT_ANKLE]] for one in (other, person)]
    if all(pair[:, 2].max() > 0.5 for pair in ankles):
        return bool(ankles[0][:, 1].max() > ankles[1][:, 1].max())
    return pixels_per_metre(other) > pixels_per_metre(person)

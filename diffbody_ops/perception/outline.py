"""What each pixel around one person shows: whose it is, which item, and which limb.

The parser knows what things are, and the segmenter where they end.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, depth_in, grow, inside, joined_to, look_up, ramp
from .items import Item, among
from .keypoints import Keypoints, Point
from .neighbours import Neighbours
from .outliner import Outliner, Parsed
from .parser import HAND_BONES, bones_of
from .regions import VOTE_LOGITS, whole_bags, whole_items
from .segmenter import BOX_END, BOX_START, ON
from .straps import with_straps
from .strays import held_things

# The parser's training labels are rough at their edges. Within this of its outline, or where it
# is in doubt, the segmenter has the larger say.
EDGE_M, PARSER_LOGITS, SEGMENTER_LOGITS = 0.02, 4.0, 6.0
THING_M = 0.012  # half the width of the narrowest thing that is no error of an outline

_SPINE_AND_LEGS = [
    Point.NOSE,
    *(Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER, Point.LEFT_HIP, Point.RIGHT_HIP),
    *(Point.LEFT_KNEE, Point.RIGHT_KNEE, Point.LEFT_ANKLE, Point.RIGHT_ANKLE),
]


@dataclass(frozen=True, eq=False)
class Outline:
    """Maps on one grid around the person."""

    grid: Grid
    cells_per_m: float
    items: Tensor  # uint8 `Item`s
    limbs: Tensor  # uint8 `Limb`s, of which those on the person count
    stretches: Tensor  # uint8 `Stretch`es, of which those on an arm count
    others: Tensor
    in_front: Tensor  # those of the others who stand nearer to the camera
    maleness: float  # by their looks, from -1 to 1

    @cached_property
    def person(self) -> Tensor:
        """Without what they carry."""
        return (self.items > 0) & ~self.carried

    @cached_property
    def carried(self) -> Tensor:
        return self.items == Item.CARRIED

    @cached_property
    def hair(self) -> Tensor:
        return among(self.items, (Item.HAIR, Item.HAT))


def outline_person(
    outliner: Outliner, person: Keypoints, reading: Parsed, given: Tensor | None, others: Neighbours
) -> Outline:
    """A `given` matte of the person is taken as it is."""
    items = reading.items.clone()
    parsed = items[1:].logsumexp(0) - items[0]
    segmented = _segmented(outliner, person, parsed > 0)
    logits = _fused(outliner, parsed, segmented) if given is None else 20 * (given - 0.5)

    crowd = others.theirs | (others.rather_theirs & (parsed > 0))
    crowd &= ~(outliner.near_hands(person, 0.05) & (items.argmax(0) == Item.SKIN))
    in_front = crowd & others.in_front
    bags = whole_bags(outliner, items.max(0).indices == Item.CARRIED)
    if given is None:
        logits = logits.clamp_min(
            torch.where(bags | (others.own & (parsed > -2)), PARSER_LOGITS, -torch.inf)
        )
    mask = _whole(outliner, logits.masked_fill(crowd, -10), person)

    # What the person's outline holds and the parser has no name for is something that they hold.
    unit = outliner.cells_per_m
    nameless = (parsed < -0.5) & ~crowd & (mask if given is not None else segmented > 2)
    things = grow(grow(nameless, -THING_M * unit), 1.5 * THING_M * unit) & nameless
    things = joined_to(things, outliner.near_hands(person, 0.05))
    bare = items[Item.SKIN] > items[Item.CARRIED] + 1  # the segmenter takes in the hand too
    items[Item.CARRIED] += 2 * VOTE_LOGITS * (bags & ~bare)
    labels = whole_items(outliner, items, mask).masked_fill(things, Item.CARRIED)
    labels = with_straps(labels, outliner.image, outliner.points(person), unit)
    labels = labels.masked_fill(
        held_things(outliner, person, labels, parsed) & ~crowd, Item.CARRIED
    )
    labels = labels if given is None else labels * mask
    limbs, stretches = (one.max(0).indices.byte() for one in (reading.limbs, reading.stretches))
    return Outline(outliner.grid, unit, labels, limbs, stretches, crowd, in_front, reading.maleness)


def _segmented(outliner: Outliner, person: Keypoints, parsed: Tensor) -> Tensor:
    """The segmenter's logits of the whole person, from those readings that agree with `parsed`."""
    points, unit = outliner.points(person), outliner.cells_per_m
    bones, known = bones_of(points, unit)
    hands = bones[HAND_BONES][known[HAND_BONES]]
    clicks = torch.cat([points[_SPINE_AND_LEGS][points[_SPINE_AND_LEGS, 2] > 0.3, :2], hands[:, 0]])
    clicks = clicks[look_up(parsed, clicks)]
    box = Box.of_mask(joined_to(parsed, grow(parsed, -3))).grown(3)
    for hand in hands:  # with room for what it holds
        box |= Box.around(hand).grown(round(0.04 * unit)) & Box.of_image(parsed)
    corners = box.corners
    kinds = [BOX_START, BOX_END] + [ON] * len(clicks)
    readings = outliner.ask(torch.cat([corners, clicks]), kinds)[0]
    masks = readings > 0
    agreement = (masks & parsed).sum((1, 2)) / (masks | parsed).sum((1, 2)).clamp_min(1)
    return torch.einsum("k,khw->hw", (60 * agreement).softmax(0), readings)


def _fused(outliner: Outliner, parsed: Tensor, segmented: Tensor) -> Tensor:
    """Where the segmenter has left out a whole thing, such as a bag or a hat, it has no say."""
    unit = outliner.cells_per_m
    left_out = grow((parsed > 0) & (segmented < 0), -0.5 * EDGE_M * unit)
    say = ramp(blur(grow(left_out, EDGE_M * unit).float(), 2), 1, 0)
    say = torch.maximum(say, ramp(blur(parsed, EDGE_M * unit / 2), PARSER_LOGITS, 1))
    # It also takes in a bench or a neighbour, of which the parser is sure that they are none.
    say *= ramp(depth_in(parsed > 0), -3 * EDGE_M * unit, -2 * EDGE_M * unit).maximum(
        ramp(parsed, -PARSER_LOGITS, -1)
    )
    parsed = parsed.clamp(-PARSER_LOGITS, PARSER_LOGITS)
    return parsed + say * 2.5 * segmented.clamp(-SEGMENTER_LOGITS, SEGMENTER_LOGITS)


def _whole(outliner: Outliner, logits: Tensor, person: Keypoints) -> Tensor:
    """The pieces of a mask that hold a landmark or lie by a hand, without pinholes."""
    mask, unit = blur(logits, 0.8) > 0, outliner.cells_per_m
    points = outliner.points(person)[person.found, :2]
    landmarks = torch.zeros_like(mask)
    x, y = points[inside(points, outliner.grid.size)].long().T
    landmarks[y, x] = True
    mask = joined_to(mask, grow(landmarks, 0.03 * unit) | outliner.near_hands(person, 0.22))
    return ~joined_to(~mask, (logits < -3) | grow(~mask, -0.012 * unit))

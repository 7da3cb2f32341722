"""The outlines of one person, their arms, their hair and what they carry.

The landmarks say where to click, and the segmenter says what lies under each click.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import (
    Grid,
    blur,
    depth_in,
    grow,
    inside,
    joined_to,
    look_up,
    pieces,
    polygon,
    ramp,
    unlike,
)
from .belongings import hanging, held, lies_over
from .hair import find_hair
from .keypoints import ARMS, BODY, Keypoints, Point, pixels_per_metre
from .outliner import Outliner
from .segmenter import BOX_END, BOX_START, OFF, ON
from .skin import like_skin, skin_colour

SCENERY_LOGITS = 3.0  # opens narrow gaps beside an arm or between the legs
FAR_M, HIDDEN_SCORE = 0.05, 0.35  # of a shoulder behind the neck, and of its arm's landmarks
GAP_LOGITS = -2.0  # below this, the segmenter overrules the coarse mask on backdrop colours
DOUBT_LOGITS, DOUBT_M = 1.8, 0.025  # nearer to zero, over more than this around, is a coin toss

_TORSO = [Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER, Point.LEFT_HIP, Point.RIGHT_HIP]
_SPINE_AND_LEGS = [
    Point.NOSE,
    *_TORSO,
    Point.LEFT_KNEE,
    Point.RIGHT_KNEE,
    Point.LEFT_ANKLE,
    Point.RIGHT_ANKLE,
]


@dataclass(frozen=True, eq=False)
class Outline:
    """Bool masks on one grid around the person. Pairs are the left, then the right."""

    grid: Grid
    image: Tensor
    cells_per_m: float
    person: Tensor  # without what hangs beside them
    arms: Tensor  # (2, h, w) logits, where 0 is no opinion
    hair: Tensor
    skin: Tensor  # (3,) its colour
    carried: Tensor  # (2, h, w)
    others: Tensor
    in_front: Tensor  # those of the others who stand nearer to the camera


def outline_person(
    outliner: Outliner,
    person: Keypoints,
    coarse: Tensor | None,
    given: Tensor | None,
    others: Sequence[tuple[Keypoints, Tensor | None]],
) -> Outline:
    """Outlines `person` from a network's `coarse` mask, or takes the `given` one as it is."""
    unit, size = outliner.cells_per_m, outliner.grid.size
    logits = _person(outliner, person, coarse) if given is None else 20 * (given - 0.5)
    crowd, in_front = torch.zeros(2, *logits.shape, dtype=torch.bool)
    for other, other_coarse in others:
        if inside(outliner.points(other)[BODY, :2], size)[other.found[BODY]].sum() > 1:
            own = logits if given is None else _person(outliner, person, coarse)
            theirs = _person(outliner, other, other_coarse) > own.clamp_min(0)
            crowd |= theirs
            in_front |= theirs & _nearer(other, person)
    mask = _whole(outliner, logits.masked_fill(crowd, -10), person)

    arms = torch.stack([_arm(outliner, person, side) for side in range(2)])
    if given is None:
        mask |= joined_to((arms > 2).any(0) & (logits > -3) & ~crowd, mask)
    hair = find_hair(outliner, person, mask)
    mask, carried = _with_loads(outliner, person, logits, mask, arms, coarse)
    carried &= ~crowd
    nose = outliner.points(person)[Point.NOSE if person.found[Point.NOSE] else Point.NECK, :2]
    image, skin = outliner.image, skin_colour(outliner.image, mask & ~hair, nose, unit)
    for side in range(2):
        limbs = (arms > 0).any(0) | like_skin(image, skin)
        thing = held(outliner, person, side, mask & ~grow(limbs, 1) & ~hair, limbs)
        carried[side] |= thing & ~carried.any(0) & ~hair
    return Outline(outliner.grid, image, unit, mask, arms, hair, skin, carried, crowd, in_front)


def _with_loads(
    outliner: Outliner,
    person: Keypoints,
    logits: Tensor,
    mask: Tensor,
    arms: Tensor,
    coarse: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The person's mask without what hangs beside them, and all that hangs from each hand."""
    unit, carried = outliner.cells_per_m, torch.zeros_like(arms, dtype=torch.bool)
    beside = torch.zeros_like(mask)
    for side in range(2):
        for thing in hanging(outliner, person, side, mask, coarse):
            if lies_over(thing, mask, unit):
                carried[side] |= thing
                continue
            # A coat's flap also hangs below the hand, but the person's own outline half holds it,
            # and it meets the body all the way down.
            rest = mask & ~grow(thing, 1) & (arms[side] <= 0)
            touching = (grow(thing, 0.02 * unit) & rest).any(1).sum() / thing.any(1).sum()
            if touching > 0.6 and logits[thing].mean() > -2:
                closed = grow(grow(mask | thing, 0.02 * unit), -0.02 * unit)
                mask = mask | thing | (closed & grow(thing, 0.04 * unit))
            else:
                carried[side] |= thing
                beside |= thing
    rim = grow(beside, 0.015 * unit) & (arms <= 0).all(0) & ~grow(mask, -0.02 * unit)
    return mask & ~rim & ~beside, carried


def _person(outliner: Outliner, person: Keypoints, coarse: Tensor | None) -> Tensor:
    """Logits of a whole person. A `coarse` mask picks among the readings and mends them."""
    points, unit = outliner.points(person), outliner.cells_per_m
    clicks = points[_SPINE_AND_LEGS]
    clicks = clicks[(clicks[:, 2] > 0.3) & inside(clicks[:, :2], outliner.grid.size), :2]
    if coarse is None:
        corners = outliner.corners(points[person.found, :2], 0.16)
    else:
        clicks = clicks[look_up(coarse, clicks) > 0.7]
        margins = torch.tensor([[-0.04, -0.01], [0.04, 0.01]]) * unit
        corners = Box.of_mask(coarse > 0.5).corners + margins
    clicked, _ = outliner.ask(
        torch.cat([corners, clicks]), [BOX_START, BOX_END] + [ON] * len(clicks)
    )
    if coarse is None:
        return clicked[:2].amax(0)
    readings = torch.cat([outliner.ask(corners, [BOX_START, BOX_END])[0], clicked[:2]])
    agreement = _iou(readings > 0, coarse > 0.5)
    logits = torch.einsum("k,khw->hw", (60 * agreement).softmax(0), readings)
    logits = torch.maximum(logits, readings[agreement > agreement.max() - 0.15].amax(0) - 1)
    deep_m = depth_in(coarse > 0.5) / unit
    scenery = unlike(outliner.image, ~grow(logits > 0, 2), grow(logits > 0, -3))
    # The coarse mask closes the gap inside a bent arm, however deep in it that lies.
    torso = polygon(points[_TORSO][points[_TORSO, 2] > 0, :2], outliner.grid.size)
    gaps = joined_to((scenery > 0.5) & (logits < 1), (logits < GAP_LOGITS) & ~torso)
    scenery *= torch.maximum(ramp(deep_m, 0.14, 0.09), grow(gaps, 2).float())
    mending = (2 * coarse - 1).clamp_min(-0.3) + (150 * (deep_m - 0.02)).clamp(0, 8)
    return logits + torch.lerp(mending, torch.tensor(-SCENERY_LOGITS), scenery)


def _decided(logits: Tensor, unit: float) -> Tensor:
    """Takes or leaves whole each thing that the segmenter is in two minds about, such as a cape.

    A ragged line through it would tear it in any edit. Taking it is the lesser fault.
    """
    doubtful = blur(logits, 1.5).abs() < DOUBT_LOGITS
    for core in pieces(grow(doubtful, -DOUBT_M * unit), least=(1.5 * DOUBT_M * unit) ** 2):
        thing = grow(core, 2 * DOUBT_M * unit) & doubtful
        logits = logits + thing * (DOUBT_LOGITS if logits[core].mean() > -0.6 else -DOUBT_LOGITS)
    return logits


def _whole(outliner: Outliner, logits: Tensor, person: Keypoints) -> Tensor:
    """The pieces of a mask that hold a landmark, without pinholes."""
    logits, unit = _decided(logits, outliner.cells_per_m), outliner.cells_per_m
    mask = blur(logits, 0.8) > 0
    points = outliner.points(person)[person.found, :2]
    landmarks = torch.zeros_like(mask)
    x, y = points[inside(points, outliner.grid.size)].long().T
    landmarks[y, x] = True
    seeds = grow(landmarks, 0.03 * unit) | grow(mask, -0.03 * unit)
    mask = joined_to(mask, seeds)
    return ~joined_to(~mask, (logits < -2) | grow(~mask, -0.012 * unit))


def _arm(outliner: Outliner, person: Keypoints, side: int) -> Tensor:
    """Logits of an arm with its sleeve and hand, or zeros if it is not in view."""
    joints, hand = ARMS[side]
    points, unit = outliner.points(person), outliner.cells_per_m
    (shoulder, elbow, wrist), scores = points[joints, :2], points[joints, 2]
    # Clicks on an arm behind the body would outline a belly or a backpack.
    far = person.depth is not None and person.depth[joints[0]] - person.depth[Point.NECK] > FAR_M
    if scores[1] <= 0 or (far and scores[1:].max() < HIDDEN_SCORE):
        return torch.zeros(outliner.grid.size[::-1])
    fingers = points[hand][points[hand, 2] > 0, :2]
    tip = wrist + 0.15 * unit * normalize(wrist - elbow, dim=0)
    extent = torch.cat([points[joints, :2], fingers if len(fingers) > 2 else tip[None]])
    clicks = [shoulder.lerp(elbow, 0.6), elbow.lerp(wrist, 0.4), wrist]
    clicks += [fingers.mean(0)] if len(fingers) > 2 else []
    on = torch.stack(clicks if scores[2] > 0.4 else [clicks[0], elbow])
    on = on[inside(on, outliner.grid.size)]
    chest = points[_TORSO[:2], :2].mean(0).lerp(points[_TORSO[2:], :2].mean(0), 0.35)[None]
    off = chest[torch.cdist(chest, extent).amin(1) > 0.13 * unit]
    kinds = [BOX_START, BOX_END] + [ON] * len(on) + [OFF] * len(off)
    return outliner.ask(torch.cat([outliner.corners(extent, 0.06), on, off]), kinds)[0][0]


def _nearer(other: Keypoints, person: Keypoints) -> bool:
    """On level ground the nearer feet are lower in the picture. Without feet, size decides."""
    ankles = [one.points[[Point.LEFT_ANKLE, Point.RIGHT_ANKLE]] for one in (other, person)]
    if all(pair[:, 2].max() > 0.5 for pair in ankles):
        return bool(ankles[0][:, 1].max() > ankles[1][:, 1].max())
    return pixels_per_metre(other) > pixels_per_metre(person)


def _iou(a: Tensor, b: Tensor) -> Tensor:
    return (a & b).sum((-2, -1)) / (a | b).sum((-2, -1)).clamp_min(1)

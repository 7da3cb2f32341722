"""What a person has in their hands."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import (
    blur,
    grow,
    inside,
    look_up,
    unlike,
)
from .keypoints import ARMS, Keypoints, Point
from .outliner import Outliner
from .segmenter import BOX_END, BOX_START, ON

WRIST_IN_VIEW = 0.4
DROPS_M = (0.15, 0.26, 0.37)  # below the hand, where a bag is looked for
# The share of a thing that the segmenter is sure of. Furniture behind a hand also hangs below it in
# the picture, but its outline is seldom this crisp. Less will do where other evidence backs it.
CRISP, CRISP_IF_BACKED = 0.86, 0.65
CORE_M = 0.04  # this far inside the outline
OWN_COLOURS = 0.9  # the share of a thing whose colours the rest of the person has not
_THIGHS = [Point.LEFT_HIP, Point.RIGHT_HIP, Point.LEFT_KNEE, Point.RIGHT_KNEE]


def hanging(
    outliner: Outliner, person: Keypoints, side: int, mask: Tensor, coarse: Tensor | None
) -> list[Tensor]:
    """Distinct things that hang straight down from a hand, beside the person or before them."""
    joints, hand = ARMS[side]
    (_, elbow, wrist), unit = outliner.points(person)[joints], outliner.cells_per_m
    if wrist[2] < WRIST_IN_VIEW or _is_open(person.points[hand]):
        return []
    grip = wrist[:2] + 0.09 * unit * normalize(wrist[:2] - elbow[:2], dim=0)
    core, places = grow(mask, -CORE_M * unit), (outliner.cells - grip) / unit
    clicks = [grip + torch.tensor([0, drop_m * unit]) for drop_m in DROPS_M]
    # The pose network's mask often has a blob where a bag is.
    blob = torch.zeros_like(mask) if coarse is None else (coarse > 0.5) & ~grow(mask, 0.02 * unit)
    blob &= (places[..., 0].abs() < 0.2) & (places[..., 1] > 0) & (places[..., 1] < 0.6)
    asks = [(click[None], [ON]) for click in clicks]
    if blob.sum() > 0.004 * unit**2:
        asks.append((outliner.corners(outliner.cells[blob], 0.03), [BOX_START, BOX_END]))
    things: list[Tensor] = []
    for click, kinds in asks:
        middle = click.mean(0)
        if not inside(middle, outliner.grid.size):
            continue
        readings, quality = outliner.ask(click, kinds)
        for logits, expected in zip(readings, quality, strict=True):
            thing = logits > 0
            if expected < 0.6 or not 0.01 < thing.sum() / unit**2 < 0.25:
                continue
            if look_up(
                thing, torch.stack([elbow[:2].lerp(wrist[:2], t) for t in (0.2, 0.6)])
            ).all():
                continue  # a raised forearm is below its hand too
            offsets = places[thing]
            low, high = offsets.aminmax(dim=0)
            hangs = offsets[:, 0].mean().abs() < 0.12 and (high - low).max() < 0.6
            held = offsets.norm(dim=1).min() < 0.15 and low[1] > -0.06
            backed = (thing & blob).sum() > 0.3 * thing.sum()
            backed = backed or (
                low[1] < 0.3 and any((grow(other, 3) & thing).any() for other in things)
            )
            hangs = hangs and thing.sum() < thing[1:-1, 1:-1].sum() + 0.15 * unit
            crisp = _crispness(logits)
            distinct = (
                crisp > CRISP_IF_BACKED if backed else held and crisp > CRISP and expected > 0.7
            )
            if not (distinct and hangs):
                continue
            beside = not look_up(core, middle) and not lies_over(thing, mask, unit)
            if beside or _stands_out(outliner, person, thing, mask):
                things.append(grow(grow(thing, 0.015 * unit), -0.015 * unit))
    return things + _showing_below(outliner, things, core)


def lies_over(thing: Tensor, person: Tensor, unit: float) -> bool:
    return bool((thing & grow(person, -CORE_M * unit)).sum() >= 0.3 * thing.sum())


def _stands_out(outliner: Outliner, person: Keypoints, thing: Tensor, mask: Tensor) -> bool:
    """In front of the clothes, a bag has colours of its own. So has a skirt, but it is centred."""
    hips, knees = outliner.points(person)[_THIGHS, :2].view(2, 2, 2).mean(1)
    if look_up(thing, torch.stack([hips.lerp(knees, t) for t in (0.0, 0.3)])).any():
        return False
    rest = mask & ~grow(thing, 0.02 * outliner.cells_per_m)
    return bool(unlike(outliner.image, thing, rest)[thing].mean() > OWN_COLOURS)


def _showing_below(outliner: Outliner, things: list[Tensor], core: Tensor) -> list[Tensor]:
    """The bottom of a longer bag, which shows below the others in the same hand."""
    if not things:
        return []
    found, unit = torch.stack(things).any(0), outliner.cells_per_m
    box = Box.of_mask(found)
    lowest = outliner.cells[found & (outliner.cells[..., 1] > box.bottom - 0.06 * unit)]
    click = torch.tensor([lowest[:, 0].mean(), box.bottom + 0.02 * unit])
    if not inside(click, outliner.grid.size):
        return []
    readings, quality = outliner.ask(click[None], [ON])
    return [
        logits > 0
        for logits in readings[quality > 0.7]
        if _crispness(logits) > CRISP_IF_BACKED
        and 0.003 < (logits > 0).sum() / unit**2 < 0.03
        and Box.of_mask(logits > 0).width < 1.2 * box.width
        and (grow(logits > 0, 3) & found).any()
        and not (core & (logits > 0)).any()
    ]


def _crispness(logits: Tensor) -> float:
    return float((logits > 1).sum() / (logits > -1).sum())


def held(outliner: Outliner, person: Keypoints, side: int, trunk: Tensor, arms: Tensor) -> Tensor:
    """A small thing in a hand that is in front of the `trunk`, such as a phone or a cup."""
    joints, hand = ARMS[side]
    points, unit = outliner.points(person), outliner.cells_per_m
    knuckles = points[hand][1:][points[hand][1:, 2] > 0, :2]
    found = torch.zeros_like(trunk)
    if points[joints[2], 2] < WRIST_IN_VIEW or len(knuckles) == 0:
        return found
    apart_m = (outliner.cells - knuckles.mean(0)).norm(dim=-1) / unit
    near, around = trunk & (apart_m < 0.09), trunk & (apart_m > 0.13) & (apart_m < 0.3)
    if near.sum() < 0.004 * unit**2:
        return found
    odd = blur(unlike(outliner.image, near, around) * near, 0.008 * unit)
    if odd.max() < 0.6:
        return found
    readings, quality = outliner.ask(outliner.cells.flatten(0, 1)[odd.argmax()][None], [ON])
    for logits in readings[1:][quality[1:] > 0.7]:
        thing = logits > 0
        if look_up(thing, points[joints[2], :2]) and look_up(thing, knuckles.mean(0)):
            continue  # the hand itself
        border = grow(thing, 0.012 * unit) & ~thing
        small = 0.001 < thing.sum() / unit**2 < 0.035 and apart_m[thing].max() < 0.25
        if (
            small
            and (border & arms).sum() > 0.25 * border.sum()
            and (thing & arms).sum() < 0.5 * thing.sum()
        ):
            found |= thing
    return found


def _is_open(hand: Tensor) -> bool:
    """Whether a hand's (21, 3) points show straight fingers, which cannot hold a bag."""
    fingers = hand[5:, :2].view(4, 4, 2)
    palm = (fingers[:, 0] - hand[0, :2]).norm(dim=1)
    reach = (fingers[:, 3] - hand[0, :2]).norm(dim=1)
    return bool((hand[:, 2] > 0).all() and (reach / palm).median() > 1.65)

"""Finds everyone in a photo: detectors propose, and the pose network decides."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import permutations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, grow
from ..core.weights import Models
from .crowd import Crowd, Prompt
from .keypoints import Point, pixels_per_metre
from .proposals import SAME_HEAD_M, Proposal, Sweep, propose
from .region import Region
from .sighting import Sighting, look, pose_heatmaps
from .veil import Veil

__all__ = ["Sighting", "find_marked", "find_people", "look_closer", "pose_heatmaps"]

# Each takes four times as long as the one before, and is made only if that found nobody. The last
# finds a person of 240 px in 24 megapixels.
SWEEPS = (Sweep((200, 520), (260, 800)), Sweep((1050,), (1600,)), Sweep((2100,), (3200,)))
ENOUGH_DETAIL = 0.67  # of the photo's own: a finer sweep would show little more
# With those found painted over. A quick one beside a lone person, as most photos hold no more.
BESIDE_ONE, BESIDE_SEVERAL = Sweep((200, 340), ()), Sweep((200, 340, 680), (1100,))
AROUND_MARK = Sweep((200, 400), (400,))
# A mask may be an outline or a tiny dab, so ever wider surroundings are searched. Larger steps are
# quicker, and skip sizes of people.
LEAST_SURROUND_PX, SURROUND_STEP = 200, 2.5

# Clarity stays under 0.55 on buildings and clothes rails, and passes 0.6 on people in full view. A
# face vouches for a body that is half hidden. A further search meets more scenery, and asks more.
FACE_CLARITY, LEAST_CLARITY, FURTHER_CLARITY = 0.5, 0.58, 0.65
HOPELESS, CLEAR = 0.42, 0.75  # only between these is a second look worth its time
# What earns a look beside one person, and beside several. Less spends time on shoes and shrubs.
LIKELY_SCORE, POSSIBLE_SCORE = 0.65, 0.52
LEVEL_M = 0.3  # between the heads of people who stand together
SURE_SCORE = 0.78  # a lower one would call the segmenter for knees and handbags
MOST_MISSES = 6  # looks that show nobody, after which weaker proposals are dropped
STRAYED_M = 0.15  # a second look that moves the neck further has taken in someone behind
ON_HEAD_M = 0.2  # a look that puts the nose further from the proposed face shows someone else
SAME_BODY = 0.6  # of one mask within another
VEIL_CELLS = 120_000

# Each proposal that was looked at, and the person in it, if there was a new one.
Glances = dict[Proposal, Sighting | None]


def find_people(image: Tensor, models: Models) -> list[Sighting]:
    """Everyone in the picture, largest first, at a glance each: see `look_closer`."""
    frame = Box.of_image(image)
    for sweep in SWEEPS:
        least = LEAST_CLARITY if sweep is SWEEPS[0] else FURTHER_CLARITY
        glances = _glances(image, propose(image, frame, sweep, models), [], least, models)
        glances = _untangled(image, glances, models)
        detail = sweep.pose_sides[-1] / math.sqrt(frame.width * frame.height)
        if _found(glances) or detail > ENOUGH_DETAIL:
            break
    if known := list(_found(glances).values()):  # the detector dwells on whoever is plainest to see
        sweep = BESIDE_ONE if len(known) == 1 else BESIDE_SEVERAL
        proposals = propose(image, frame, sweep, models, _veil_over(known, frame))
        if further := _found(_glances(image, proposals, known, FURTHER_CLARITY, models)):
            glances = _untangled(image, glances | further, models)
    people = _found(glances).values()
    return sorted(people, key=lambda person: -person.keypoints.extent_px)


def find_marked(
    image: Tensor, grid: Grid, marked: Tensor, known: Sequence[Sighting], models: Models
) -> Iterator[Sighting]:
    """People other than the `known` at a bool mask on a grid of the image, as they are found."""
    box = Box.around(grid.to_px(Box.of_mask(marked).corners))
    for seen in _at_mark(image, box, Veil(grid, 1 - grow(marked, 1).float(), 1), known, models):
        if seen.clarity > LEAST_CLARITY and not any(_same_head(seen, one) for one in known):
            yield seen


def look_closer(image: Tensor, glance: Sighting, models: Models) -> Sighting:
    """A better sighting: the mean of the network's view of the person and of its mirror image."""
    closer = look(image, glance.next_region, models, glance.veil, both_ways=True)
    necks = torch.stack([one.keypoints.points[Point.NECK, :2] for one in (glance, closer)])
    if necks.diff(dim=0).norm() < STRAYED_M * pixels_per_metre(glance.keypoints):
        return closer
    return look(image, glance.region, models, glance.veil, both_ways=True)


def _glances(
    image: Tensor,
    proposals: Sequence[Proposal],
    known: Sequence[Sighting],
    least_clarity: float,
    models: Models,
) -> Glances:
    """Looks at each proposal that is worth it, with the `known` people painted over."""
    people, misses = list(known), 0
    veil = _veil_over(known, Box.of_image(image)) if known and proposals else None
    glances: Glances = {}
    for proposal in proposals:
        if proposal.has_face:
            spent = any(_off_head_m(person, proposal) < SAME_HEAD_M for person in known)
        else:
            spent = bool(people) and not _is_promising(proposal, people)
            spent |= any(person.covers(proposal.head_px[None, None]) > 0.5 for person in people)
        if spent or (misses >= MOST_MISSES and proposal.score < SURE_SCORE):
            continue
        seen = _glance(image, proposal, veil, least_clarity, models)
        if seen is None or any(_same_person(seen, person) for person in people):
            glances[proposal], misses = None, misses + 1
        else:
            glances[proposal] = seen
            people.append(seen)
    return glances


def _glance(
    image: Tensor, proposal: Proposal, veil: Veil | None, least_clarity: float, models: Models
) -> Sighting | None:
    """The proposed person, if the pose network sees them."""
    seen = look(image, proposal.region, models, veil)
    if HOPELESS < seen.clarity < FURTHER_CLARITY:
        again = look(image, seen.next_region, models, veil)
        seen = again if again.clarity > seen.clarity else seen
    if not proposal.has_face:
        return seen if seen.clarity > least_clarity else None
    least = FACE_CLARITY if proposal.score > SURE_SCORE else LEAST_CLARITY
    return seen if seen.clarity > least and _off_head_m(seen, proposal) < ON_HEAD_M else None


def _untangled(image: Tensor, glances: Glances, models: Models) -> Glances:
    """Looks again, at each person alone, wherever neighbours may have confused the network."""
    # An unclear sighting may be made of two people, so then only the proposal is believed.
    clear = {p: seen for p, seen in glances.items() if seen is not None and seen.clarity > CLEAR}
    prompts = {
        p: Prompt.of_sighting(clear[p]) if p in clear else Prompt.of_proposal(p)
        for p, seen in glances.items()
        if seen is not None or (p.score > SURE_SCORE and not _is_print(p, glances))
    }
    close = {
        p: prompts[p]
        for p, q in permutations(prompts, 2)
        if not (p in clear and q in clear) and prompts[p].is_near(prompts[q])
    }
    if not close:
        return glances

    crowd = Crowd.of(image, list(close.values()), models)
    glances = dict(glances)
    for proposal, veil in zip(close, crowd.veils(list(close.values())), strict=True):
        if proposal not in clear:
            alone = _glance(image, proposal, veil, LEAST_CLARITY, models)
            glances[proposal] = alone or glances[proposal]
    # Of two sightings of one head, the one that was proposed there stays.
    for (p, first), (q, second) in permutations(_found(glances).items(), 2):
        if _same_head(first, second) and glances[q] is not None:
            glances[max(p, q, key=lambda one: _off_head_m(first, one))] = None

    # The landmarks are better prompts than the heads were.
    parted = {p: seen for p, seen in _found(glances).items() if p in close}
    if len(parted) > 1:
        veils = crowd.veils([Prompt.of_sighting(seen) for seen in parted.values()])
        for (proposal, seen), veil in zip(parted.items(), veils, strict=True):
            again = look(image, seen.next_region, models, veil)
            if again.clarity > FACE_CLARITY and _same_head(again, seen):
                glances[proposal] = again
    # Someone who could not be seen alone may still have a neighbour's body.
    for (p, first), (q, second) in permutations(_found(glances).items(), 2):
        if first.clarity < second.clarity and glances[q] and _same_person(first, second):
            glances[p] = None
    return glances


def _found(glances: Glances) -> dict[Proposal, Sighting]:
    return {proposal: seen for proposal, seen in glances.items() if seen is not None}


def _at_mark(
    image: Tensor, box: Box, outside: Veil, known: Sequence[Sighting], models: Models
) -> Iterator[Sighting]:
    """Looks at a mask's box: as a person's outline, and then as a dab on someone nearby."""
    frame, square = Box.of_image(image), Region.of_box(box)
    seen = look(image, Region(square.centre_px, 1.25 * square.side_px), models, outside)
    if seen.clarity > HOPELESS:
        seen = look(image, seen.next_region, models, outside)
        # The veil gives any shape an edge, so the photo itself must show something of a person.
        if look(image, seen.region, models).clarity > HOPELESS:
            yield seen
    veil = _veil_over(known, frame) if known else None
    side, around = max(1.5 * square.side_px, LEAST_SURROUND_PX), None
    while around != frame:
        around = box.grown(round((side - square.side_px) / 2)) & frame
        side *= SURROUND_STEP
        proposals = [
            proposal
            for proposal in propose(image, around, AROUND_MARK, models, veil)
            if math.dist(proposal.region.centre_px, square.centre_px) < proposal.region.side_px / 2
        ]
        for proposal in proposals[:MOST_MISSES]:
            if (found := _glance(image, proposal, veil, LEAST_CLARITY, models)) is not None:
                yield found


def _veil_over(people: Sequence[Sighting], frame: Box) -> Veil:
    grid = Grid.within(frame, VEIL_CELLS)
    anyone = torch.stack([person.mask(grid) for person in people]).amax(0) > 0.5
    return Veil(grid, grow(anyone, 1).float())


def _is_promising(proposal: Proposal, people: Sequence[Sighting]) -> bool:
    """Whether a proposal earns a look. A weak one must stand level with someone of its size."""
    if proposal.score > (LIKELY_SCORE if len(people) == 1 else POSSIBLE_SCORE):
        return True
    return any(
        abs(person.head_px[1] - proposal.head_px[1]) < LEVEL_M * proposal.px_per_m
        and 0.6 < proposal.px_per_m / pixels_per_metre(person.keypoints) < 1.6
        for person in people
    )


def _is_print(head: Proposal, glances: Glances) -> bool:
    """Whether a face is on the trunk of someone whom the network made out in spite of it."""
    return any(
        person.clarity > FURTHER_CLARITY
        and person.covers(head.head_px[None, None]) > 0.5
        and head.head_px[1] > person.keypoints.points[Point.NECK, 1] > 0
        for person in _found(glances).values()
    )


def _off_head_m(seen: Sighting, proposal: Proposal) -> float:
    return float((seen.head_px - proposal.head_px).norm()) / proposal.px_per_m


def _same_head(a: Sighting, b: Sighting) -> bool:
    px_per_m = min(pixels_per_metre(a.keypoints), pixels_per_metre(b.keypoints))
    return bool((a.head_px - b.head_px).norm() < SAME_HEAD_M * px_per_m)


def _same_person(a: Sighting, b: Sighting) -> bool:
    return _same_head(a, b) or max(a.share_within(b), b.share_within(a)) > SAME_BODY

"""Which of the people in a photo the user means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Grid, grow, look_up
from ..core.weights import Models
from .keypoints import BODY, Keypoints, pixels_per_metre
from .people import Sighting, find_people

SURVEY_CELLS = 120_000
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_PLACES = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]


@dataclass(frozen=True, eq=False)
class Choice:
    """Everyone in a photo, in the order of their numbers, and the index of the one who is meant."""

    people: tuple[Keypoints, ...]
    sightings: tuple[Sighting | None, ...]  # None where the user gave the keypoints
    index: int


def choose_person(
    photo: Tensor, models: Models, number: int, mask: Tensor | None, given: Sequence[Keypoints]
) -> Choice:
    """Takes the person of this `number`, counted from 1. 0 takes the mask's, or the largest.

    With `given` keypoints, nobody is looked for.
    """
    frame = Box.of_image(photo)
    survey = Grid.within(frame, SURVEY_CELLS)
    marked = None if mask is None else survey.take(mask) > 0.5
    sightings: Sequence[Sighting | None]
    if given:
        people = [p.resized(frame.size) for p in given if p.found[BODY].sum() >= 4]
        people.sort(key=lambda person: -person.extent_px)
        sightings = [None] * len(people)
    else:
        sightings = found = find_people(photo, models)
        people = [sighting.keypoints for sighting in found]
    index = _choose(people, sightings, number, survey, marked)
    return Choice(tuple(people), tuple(sightings), index)


def choice_in_words(index: int, count: int) -> str:
    """Such as "second of four from the left" for index 1. It is empty if there was no choice."""
    if count < 2:
        return ""
    if count > len(_COUNTS):
        return f"number {index + 1} of {count} from the left"
    return f"{_PLACES[index]} of {_COUNTS[count - 1]} from the left"


def given_matte(
    mask: Tensor | None, person: Keypoints, sighting: Sighting | None, *, alone: bool
) -> Tensor | None:
    """The user's mask if it outlines the person, and is no mere dab on them or box around them."""
    if mask is None:
        return None
    survey = Grid.within(Box.of_image(mask), SURVEY_CELLS)
    marked = survey.take(mask) > 0.5
    if not marked.any() or marked[Box.of_mask(marked).slices].float().mean() > 0.92:
        return None
    if sighting is None:
        return mask if _share_inside(person, marked, survey) > 0.75 else None
    seen = sighting.mask(survey) > 0.5
    if not alone:
        marked = marked & grow(seen, 0.15 * pixels_per_metre(person) * survey.scale)
    return mask if (marked & seen).sum() > 0.72 * (marked | seen).sum() else None


def nobody() -> DiffBodyError:
    return DiffBodyError(
        "No person found. The head and shoulders must be in view. If they are, connect the "
        "person's keypoints or crop closer."
    )


def _choose(
    people: Sequence[Keypoints],
    sightings: Sequence[Sighting | None],
    number: int,
    survey: Grid,
    marked: Tensor | None,
) -> int:
    if not people:
        raise nobody()
    if not 0 <= number <= len(people):
        raise DiffBodyError(
            f"Person {number} was asked for, but {len(people)} found. Choose a number that the "
            "overlay shows, or 0 for the largest."
        )
    if number or marked is None or len(people) == 1:
        return max(number - 1, 0)
    shares = [
        _share_inside(person, marked, survey)
        if sighting is None
        else float(
            (sighting.mask(survey) * marked).sum() / sighting.mask(survey).sum().clamp_min(1)
        )
        for person, sighting in zip(people, sightings, strict=True)
    ]
    if max(shares) < 1e-3:
        raise DiffBodyError("The mask touches none of the people found. Paint it on one of them.")
    return next(index for index, share in enumerate(shares) if share > 0.8 * max(shares))


def _share_inside(person: Keypoints, mask: Tensor, survey: Grid) -> float:
    points = survey.to_cells(person.points[BODY][person.found[BODY], :2])
    return float(look_up(grow(mask, 3), points).float().mean())

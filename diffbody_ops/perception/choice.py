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
from .marks import SURVEY_CELLS, TRUNK, Mark, Overlap, best_match
from .people import Sighting, find_marked, find_people

ALL_BUT = 0.9  # of a dab that must lie close beside a person, where it is not on them
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_PLACES = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]

Person = tuple[Keypoints, Sighting | None]


@dataclass(frozen=True, eq=False)
class Choice:
    """Everyone in a photo, in the order of their numbers, and the index of the one who is meant."""

    people: tuple[Keypoints, ...]
    sightings: tuple[Sighting | None, ...]  # None where the user gave the keypoints
    index: int


def choose_person(
    photo: Tensor, models: Models, number: int, mask: Tensor | None, given: Sequence[Keypoints]
) -> Choice:
    """Takes the person of this `number`, counted from 1 and from the left.

    0 takes the one whom the mask points to, or else the largest. Where the mask points to nobody
    who was found, someone is looked for there. With `given` keypoints, nobody is looked for.
    """
    everyone: list[Person]
    if given:
        size = Box.of_image(photo).size
        everyone = [(p.resized(size), None) for p in given if p.found[BODY].sum() >= 4]
    else:
        everyone = [(seen.keypoints, seen) for seen in find_people(photo, models)]
    mark = None if mask is None or number else Mark.of(mask)
    chosen = None
    # One person's keypoints leave nothing to choose, and their mask is only a matte.
    if mark is not None and not (given and len(everyone) < 2):
        chosen = _marked(photo, mark, everyone, models)
        if chosen is not None and chosen not in everyone:
            everyone.append(chosen)
    if not everyone:
        raise nobody()

    everyone.sort(key=lambda person: _middle_x(person[0]))
    people, sightings = zip(*everyone, strict=True)
    if not 0 <= number <= len(people):
        raise DiffBodyError(
            f"Person {number} was asked for, but {len(people)} found. Count from 1, left to right, "
            "as the overlay does, or choose 0 for the largest. To add someone who was missed, "
            "choose 0 and paint a mask on them."
        )
    if number:
        return Choice(people, sightings, number - 1)
    if chosen is not None:
        return Choice(people, sightings, everyone.index(chosen))
    if (mask is not None and len(people) > 1) or (mark is not None and not given):
        raise DiffBodyError(
            "The mask is on none of the people found. Paint it on the chest of one, or outline "
            "them. If they are still missed, connect their keypoints."
        )
    return Choice(people, sightings, max(range(len(people)), key=lambda i: people[i].extent_px))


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


def _marked(photo: Tensor, mark: Mark, known: Sequence[Person], models: Models) -> Person | None:
    """The person whom a mask points to: a known one, or one who is found only now."""
    overlaps = [Overlap.of(mark, *person) for person in known]
    best = best_match(overlaps)
    if best is not None and overlaps[best].leaves_no_doubt:
        return known[best]
    sightings = [seen for _, seen in known if seen is not None]
    if len(sightings) == len(known):  # or else the user's keypoints name everyone
        for seen in find_marked(photo, mark.grid, mark.marked, sightings, models):
            overlap = Overlap.of(mark, seen.keypoints, seen)
            # Against a known person whom the mask fits, it takes the newcomer's head to win.
            if overlap.means_them and (best is None or mark.holds(seen.head_px)):
                return seen.keypoints, seen
    if best is None:  # a ring around someone, or the backdrop of a cut-out
        best = best_match([Overlap.of(mark.hull, *person) for person in known])
    if best is None:  # a dab on the edge of someone, with nobody else near
        near = [index for index, overlap in enumerate(overlaps) if overlap.near > ALL_BUT]
        best = near[0] if len(near) == 1 else None
    return None if best is None else known[best]


def _middle_x(person: Keypoints) -> float:
    """Where someone stands. The trunk stays there when an edit moves their limbs."""
    trunk = person.points[TRUNK][person.found[TRUNK]]
    return float((trunk if len(trunk) else person.points[person.found])[:, 0].mean())


def _share_inside(person: Keypoints, mask: Tensor, survey: Grid) -> float:
    points = survey.to_cells(person.points[BODY][person.found[BODY], :2])
    return float(look_up(grow(mask, 3), points).float().mean())

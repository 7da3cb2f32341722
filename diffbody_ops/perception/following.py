"""Follows one person through the frames of a clip."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from torch import Tensor

from ..core.errors import DiffBodyError
from ..core.weights import Models
from .keypoints import BODY, Keypoints, pixels_per_metre
from .people import LEAST_CLARITY, find_people
from .sighting import Sighting, look
from .skeleton_picture import is_skeleton_picture, read_skeleton_picture

# Someone who is further than this from the last place, and so much more for each frame since, is
# someone else.
REACH_M, STEP_M = 0.35, 0.1

Choose = Callable[[Sequence[Keypoints]], Keypoints]


class _Trail:
    """`choose` picks the person in the first frame that has anyone."""

    def __init__(self, choose: Choose) -> None:
        self._choose, self._missed, self._crowded = choose, 0, False
        self._last: Keypoints | None = None

    def among(self, people: Sequence[Keypoints]) -> Keypoints | None:
        people = [one for one in people if one.found[BODY].any()]
        self._crowded |= len(people) > 1
        self._missed += 1
        if not people:
            return None
        person = self._choose(people) if self._last is None else min(people, key=self._apart_m)
        if self._crowded and self._apart_m(person) > REACH_M + STEP_M * self._missed:
            return None
        self._last, self._missed = person, 0
        return person

    def _apart_m(self, person: Keypoints) -> float:
        last = (self._last or person).resized(person.size)
        both = (last.found & person.found)[BODY]
        steps = (last.points - person.points)[BODY, :2][both].norm(dim=1)
        return float(steps.median()) / pixels_per_metre(last) if len(steps) else 1e3


def followed(frames: Iterable[Sequence[Keypoints]], choose: Choose) -> Iterator[Keypoints | None]:
    """Of everyone in each frame, the same person, or None where they are missing."""
    return map(_Trail(choose).among, frames)


def watched(images: Iterable[Tensor], models: Models, choose: Choose) -> Iterator[Keypoints | None]:
    """The same for a video of people or of skeletons. People are sought where they last were."""
    trail, last = _Trail(choose), list[Sighting]()
    for image in images:
        if is_skeleton_picture(image):
            yield trail.among(_skeletons(image))
            continue
        seen = [look(image, one.next_region, models, both_ways=True) for one in last]
        seen = [one for one in seen if one.clarity > LEAST_CLARITY] or find_people(image, models)
        person = trail.among([one.keypoints for one in seen])
        last = [one for one in seen if one.keypoints is person]
        yield person


def _skeletons(image: Tensor) -> Sequence[Keypoints]:
    try:
        return read_skeleton_picture(image)
    except DiffBodyError:  # an illegible frame is an empty one
        return []

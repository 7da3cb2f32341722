"""Fitting the people of a run's photos: each photo alone, or all of a shoot with one shape."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from .. import notices, steps
from ..body.skeleton import Pose
from ..core.camera import Camera
from ..core.errors import DiffBodyError
from ..fitting.body import Body
from ..fitting.fit import Evidence
from ..fitting.shared import sharing_one_shape
from ..perception.observe import Observation
from .companions import as_mask
from .inputs import Inputs
from .picture import Picture
from .reading import read_picture


@dataclass(frozen=True, eq=False)
class SharedFit:
    """A body without its photo and its model, so it is small enough to keep and to send."""

    camera: Camera
    shape: Tensor
    pose: Pose
    observation: Observation
    notes: list[str]

    def on(self, picture: Picture, inputs: Inputs) -> Body:
        model, facts = inputs.settings.model, inputs.settings.facts
        assert model is not None
        seen = replace(self.observation, models=inputs.models)
        return Body(
            picture.image, self.camera, model, self.shape, self.pose, seen, facts, picture.alpha
        )


def fitted(picture: Picture, index: int, inputs: Inputs) -> tuple[list[Body], list[str]]:
    """The chosen people of the run's photo of this index, and the notes on that choice."""
    keypoints = inputs.keypoints
    people = keypoints.frames(picture.size)[index % keypoints.count] if keypoints else []
    evidence = Evidence(as_mask(inputs.person_mask, picture.size, "--person-mask"), people)

    def fit(number: int) -> Body:
        settings = replace(inputs.settings, person=number)
        return steps.fit_photo(picture.image, picture.alpha, inputs.models, settings, evidence)

    bodies, notes = steps.fit_people(fit, vars(inputs.arguments), evidence.mask is not None)
    return bodies, notes + [notices.NO_KEYPOINTS] * bool(keypoints and not people)


def shared_fits(photos: Iterable[Path], inputs: Inputs) -> dict[int, SharedFit]:
    """By each photo's index. One that cannot be fitted is left to its own task, which says why."""
    bodies, notes = {}, {}
    for index, photo in enumerate(photos):
        with suppress(DiffBodyError):
            (body,), notes[index] = fitted(read_picture(photo), index, inputs)
            bodies[index] = replace(body, photo=body.photo[:0].clone(), alpha=None)
    shared = zip(bodies, sharing_one_shape(list(bodies.values())), strict=True)
    return {
        index: SharedFit(body.camera, body.shape, body.pose, body.observation, notes[index])
        for index, body in shared
    }

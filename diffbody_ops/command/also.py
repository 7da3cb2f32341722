"""The files of `--also`: more views of the edited person."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import steps
from ..core.errors import DiffBodyError, NetworkFileError
from ..fitting.body import Body
from ..fitting.fit import Evidence
from .colour import converted, srgb_profile
from .inputs import Inputs
from .picture import Picture
from .reading import read_picture


def other_views(photo: Path, picture: Picture, first: Body, inputs: Inputs) -> Iterator[Body]:
    """A sheet of views may be the photo itself. Everyone else in it is then a view."""
    for path in inputs.arguments.also:
        try:
            other = read_picture(path)
            is_sheet = path.samefile(photo)
            if other.profile != picture.profile:
                profiles = (one.profile or srgb_profile() for one in (other, picture))
                other = replace(other, image=converted(other.image, *profiles))
            people = {"person": 0, "people": inputs.arguments.also_person or "all" * is_sheet}
            bodies, notes = steps.fit_people(partial(_fit, other, inputs), people, False)
            if len(bodies) < len(bodies[0].observation.people) and people["people"] == "all":
                raise DiffBodyError(f"{notes[0]} Name the others with `also_person`.")
            own = first.observation.index if is_sheet else None
            if not (views := [body for body in bodies if body.observation.index != own]):
                raise DiffBodyError("It shows only the view that is edited. Give another.")
        except NetworkFileError:
            raise
        except DiffBodyError as error:
            raise DiffBodyError(f"{path} of `also`: {error}") from error
        yield from views


def _fit(picture: Picture, inputs: Inputs, number: int) -> Body:
    settings = replace(inputs.settings, person=number)
    return steps.fit_photo(picture.image, picture.alpha, inputs.models, settings, Evidence())

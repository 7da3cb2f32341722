"""The geometry's steps, from the values of `options`. The nodes and the command both call these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor

from . import options
from .body.baked import load_anny
from .body.facts import Facts
from .core.box import Box
from .core.errors import DiffBodyError, NetworkFileError
from .core.limits import check_canvas, check_pixels
from .core.weights import Models
from .editing.canvas import extend_canvas
from .editing.edit import edit
from .editing.pose import PoseEdit
from .editing.posture import PostureEdit, with_posture
from .editing.shape import ShapeEdit
from .fitting.body import Body
from .fitting.fit import Evidence, FitSettings, fit_body
from .fitting.overlay import draw_overlay
from .notices import person_taken, who
from .options import Values
from .perception.choice import choice_in_words
from .perception.items import read_painted
from .perception.keypoints import Keypoints, is_same_person
from .perception.neighbours import nearer
from .perception.networks import naming_wrong_files
from .perception.transparency import dabs_on, is_transparency
from .sizes.chart import Size
from .sizes.solve import check_free, with_size
from .texture.avatar import Avatar
from .texture.neighbours import uncovered, with_neighbours_behind
from .texture.project import TextureSettings, project_texture

PoseSource = Body | Keypoints | None

# A figure fills less of its box than this. A round or a rounded frame fills more.
CUT_OUT_FILL = 0.75

FOR_ONE = ("carried_mask", "items", "also")  # these do not say whose things they mark
_ALTERNATIVES = (
    ("add_kg", "weight_kg"),
    ("add_cm", "height_cm"),
    *((f"add_{region}_cm", f"{region}_cm") for region in options.REGIONS),
)


def fit_settings(values: Values, smplx_folder: Path) -> FitSettings:
    model = load_anny()
    if values["body_model"] == "smplx":
        from .body.smplx_file import load_smplx  # it brings trimesh, which is slow to import

        model = load_smplx(smplx_folder)
    sex = None if values["sex"] == "unknown" else values["sex"]
    facts = Facts(values["true_height_cm"] or None, values["true_weight_kg"] or None, sex)
    return FitSettings(model=model, person=values["person"], facts=facts)


def fit_photo(
    image: Tensor,
    alpha: Tensor | None,
    models: Models,
    settings: FitSettings,
    evidence: Evidence,
    step: Callable[[], None] = lambda: None,
) -> Body:
    """Fit a body that keeps the photo's alpha. A cut-out's alpha also serves as its mask."""
    if evidence.mask is None and alpha is not None and _is_cut_out(alpha):
        evidence = replace(evidence, mask=alpha)
    with naming_wrong_files(models):
        return replace(fit_body(image, models, settings, evidence, step), alpha=alpha)


def fit_loaded_photo(
    image: Tensor,
    mask: Tensor,
    models: Models,
    settings: FitSettings,
    evidence: Evidence,
    step: Callable[[], None] = lambda: None,
) -> Body:
    """Fit a photo whose (H, W) `mask` is its transparency, paint on a person, or both."""

    def fit(alpha: Tensor | None, number: int, evidence: Evidence) -> Body:
        return fit_photo(image, alpha, models, replace(settings, person=number), evidence, step)

    if is_transparency(mask):
        # Rounded to 16 bits, so that a level is not lost by being inverted twice.
        alpha = ((1 - mask) * 65535).round_() / 65535
        body = fit(alpha, settings.person, evidence)
        dabs = dabs_on(mask, body.observation.people)
        if not dabs:
            return body
        number = settings.person or 1 + max(dabs, key=lambda index: int(dabs[index].sum()))
        return fit(alpha.masked_fill(torch.stack(list(dabs.values())).any(0), 1), number, evidence)
    if evidence.mask is None and not evidence.people:
        return fit(None, settings.person, Evidence(mask))
    # The paint only chooses. Other detectors give the outline, and the joints if they have them.
    chosen = fit(None, settings.person, Evidence(mask)).observation
    theirs = [one for one in evidence.people if is_same_person(one, chosen.keypoints)]
    return fit(None, 0 if theirs else chosen.index + 1, Evidence(evidence.mask, theirs[:1]))


def fit_people(
    fit: Callable[[int], Body], values: Values, has_mask: bool
) -> tuple[list[Body], list[str]]:
    """The chosen people of a photo, and the notes on them. `fit` takes a person's number."""
    numbers = options.chosen_people(values)
    if numbers is not None:
        bodies = [fit(number) for number in numbers]
        return bodies, person_taken(bodies[0], numbers[0], has_mask) * (len(bodies) == 1)
    bodies, notes = [fit(0)], []
    for index in range(len(bodies[0].observation.people)):
        try:
            bodies += [fit(index + 1)] if index != bodies[0].observation.index else []
        except NetworkFileError:
            raise
        except DiffBodyError as error:
            notes.append(f"Person {index + 1} is left as they are. {error}")
    return bodies, notes


def overlay_of(bodies: Sequence[Body]) -> Tensor:
    """The fits of people of one photo, drawn on the first one's view of it."""
    picture = bodies[0].photo
    for body in reversed(bodies):
        picture = draw_overlay(replace(body, photo=picture))
    return picture


def _is_cut_out(alpha: Tensor) -> bool:
    solid = alpha > 0.5
    box = Box.of_mask(solid)
    return int(solid.count_nonzero()) < CUT_OUT_FILL * box.width * box.height


@dataclass(frozen=True, eq=False)
class Guidance:
    """The pictures that a user may give beside a photo, at its size."""

    background: Tensor | None = None
    carried_mask: Tensor | None = None
    items: Tensor | None = None
    """A repainted map, in the items' colours."""
    keep_mask: Tensor | None = None
    protect_mask: Tensor | None = None
    also: Sequence[Body] | None = None
    """The same person from other sides, in photos of any size."""


def dress(
    bodies: Sequence[Body],
    values: Values,
    given: Guidance = Guidance(),
    step: Callable[[], None] = lambda: None,
) -> list[Avatar]:
    """People of one photo, in order from the camera. Each is seen with the nearer ones gone."""
    if len(bodies) > 1:
        options.check_for_one({k: v is not None for k, v in vars(given).items()}, *FOR_ONE)
    items = None if given.items is None else read_painted(given.items)
    settings = TextureSettings(garment=values["garment"], projection=values["projection"])
    ahead = {one: sum(nearer(b.keypoints, one.keypoints) for b in bodies) for one in bodies}
    waiting, avatars = sorted(bodies, key=ahead.__getitem__), []
    while waiting:
        avatar = project_texture(
            waiting.pop(0),
            settings,
            given.background,
            given.carried_mask,
            step,
            items,
            keep=given.keep_mask,
            protected=given.protect_mask,
            also=given.also or (),
        )
        # One person's clean background shows their neighbours, and a group's lacks them.
        if given.background is None or waiting:
            avatar = with_neighbours_behind(avatar)
        waiting = [uncovered(body, avatar) for body in waiting]
        avatars.append(avatar)
    return avatars


@dataclass(frozen=True)
class TakenPose:
    source: PoseSource = None
    who: str = ""
    """Such as "second of four from the left", if there was a choice."""

    @classmethod
    def of_body(cls, body: Body) -> TakenPose:
        return cls(body, who(body))

    @classmethod
    def among(cls, people: Sequence[Keypoints], number: int) -> TakenPose:
        """The largest for 0, or else the one of that number, counted from 1, left to right."""
        if not people:
            raise DiffBodyError("The pose has no person in it. Use another pose, or leave it out.")
        if number > len(people):
            raise DiffBodyError(
                f"`pose_person` is {number}, but the pose has {len(people)}. Give 0 to "
                f"{len(people)}."
            )
        people = sorted(people, key=lambda person: float(person.points[person.found, 0].median()))
        index = number - 1 if number else max(range(len(people)), key=lambda i: people[i].extent_px)
        return cls(people[index], choice_in_words(index, len(people)))


@dataclass(frozen=True)
class Request:
    """One edit, checked as far as it can be without the person."""

    shape: ShapeEdit
    pose: PoseEdit
    extend: bool
    size: Size | None = None
    posture: PostureEdit = PostureEdit()  # noqa: RUF009 (frozen)

    @classmethod
    def of(cls, values: Values, source: PoseSource = None, size: Size | None = None) -> Request:
        # A widget cannot be empty, so 0 stands for no target. The default then says the same.
        shape = {
            option.name: values[option.name]
            for option in options.SHAPE
            if values[option.name] != option.default
        }
        for add, reach in _ALTERNATIVES:
            if add in shape and reach in shape:
                raise DiffBodyError(
                    f"`{add}` is {shape[add]:g}, and `{reach}` is {shape[reach]:g}. Give one of "
                    "them, and leave the other at 0."
                )
        preset = None if values["pose"] == "keep" else values["pose"]
        if preset and source is not None:
            raise DiffBodyError(f"There are two poses: {preset} and another. Set `pose` to keep.")
        pose = PoseEdit(
            source=preset or source,
            strength=values["pose_strength"],
            upper_body_only=values["upper_body_only"],
            mirror=values["mirror"],
            turn_degrees=values["turn"],
            placement=values["placement"],
        )
        if size:
            check_free(ShapeEdit(**shape), size)
        posture = PostureEdit(**{option.name: values[option.name] for option in options.POSTURE})
        return cls(ShapeEdit(**shape), pose, values["canvas"] == "extend", size, posture)

    def apply(self, avatar: Avatar) -> Avatar:
        """The edited avatar, still on its old canvas."""
        try:
            shape = self.shape
            if self.size:
                shape = with_size(avatar.body.model, avatar.shape, shape, self.size)
            shaped = edit(avatar, shape, PoseEdit())
        except DiffBodyError as error:
            usual = asdict(ShapeEdit())
            made = [f"`{k}` at {v:g}" for k, v in asdict(self.shape).items() if v != usual[k]]
            made = [f'size "{self.size.name}"', *made] if self.size else made
            raise DiffBodyError(f"With {' and '.join(made)}: {error}") from error
        return with_posture(edit(shaped, ShapeEdit(), self.pose), self.posture)

    def apply_to_all(self, group: Sequence[Avatar]) -> list[Avatar]:
        """The same edit of each person of a photo."""
        if len(group) == 1:
            return [self.apply(group[0])]
        options.check_for_one({"placement": self.pose.placement == "target"}, "placement")
        edited = []
        for avatar in group:
            try:
                edited.append(self.apply(avatar))
            except DiffBodyError as error:
                number = avatar.body.observation.index + 1
                raise DiffBodyError(f"Person {number}: {error}") from error
        return edited


def on_shared_canvases(
    edited: Sequence[Sequence[Avatar]], extend: Sequence[bool]
) -> list[list[Avatar]]:
    """Extend the canvas of the groups that ask for it, alike for all that come from one photo."""
    extended = iter(extend_canvas([one for group in compress(edited, extend) for one in group]))
    return [
        on_canvas(group, [next(extended).canvas for _ in group]) if wish else list(group)
        for group, wish in zip(edited, extend, strict=True)
    ]


def on_canvas(group: Sequence[Avatar], boxes: Sequence[Box]) -> list[Avatar]:
    """On the one canvas that holds all these boxes."""
    canvas = reduce(Box.__or__, boxes)
    check_pixels(canvas.size, "The extended canvas")
    check_canvas(canvas.size, group[0].body.camera.size)
    return [replace(avatar, canvas=canvas) for avatar in group]

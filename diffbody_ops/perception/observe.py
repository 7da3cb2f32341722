"""Everything that the networks and the user's evidence say about one person in a photo."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Grid, blur, grow, look_up, ramp, resize
from ..core.weights import Models
from .choice import choose_person, given_matte, nobody
from .face_hands import with_face_and_hands
from .items import Item
from .keypoints import ARMS, COUNT, FACE, LEFT_HAND, RIGHT_HAND, Keypoints, Point, pixels_per_metre
from .matte import seen_through, soften
from .neighbours import neighbours_of
from .outline import Outline, outline_person
from .outliner import Outliner, Parsed
from .parser import JOINTS
from .people import look_closer
from .recut import recut
from .snapping import borders

SMALLEST_PX_PER_M = 36  # a standing adult about 64 px tall
SURVEY_CELLS = 120_000
MATTE_CELLS = 700_000
# How far the segmenter's outline may be off, in its own cells: on cloth, and on hair.
EDGE_DOUBT, HAIR_DOUBT = 2.5, 7.0
ASTRAY_M, SURE_JOINT = 0.06, 0.6  # nearer than that, the pose network places a joint as well
GAP_M = 0.045  # from where two limbs meet, there may be a gap between them
RECUT_M = 0.014  # and how far where the colours on its two sides are plainly different


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the user knows better than our networks.

    Attributes:
        mask: the person's matte, or a rough mark on the person to choose.
        people: keypoints of one or more people. With them, nobody is looked for.
    """

    mask: Tensor | None = None
    people: Sequence[Keypoints] = ()


@dataclass(frozen=True, eq=False)
class Observation:
    keypoints: Keypoints
    outline: Outline
    given_matte: Tensor | None
    people: tuple[Keypoints, ...]  # everyone, in the order of their numbers
    index: int
    models: Models  # for a closer look, where an edit needs one


def observe(
    photo: Tensor,
    models: Models,
    number: int,
    evidence: Evidence,
    step: Callable[[], None],
) -> Observation:
    """Observes the person whom `choose_person` takes for this `number` and evidence."""
    frame = Box.of_image(photo)
    survey = Grid.within(frame, SURVEY_CELLS)
    choice = choose_person(photo, models, number, evidence.mask, evidence.people)
    people, sightings, index = list(choice.people), choice.sightings, choice.index
    person, sighting = people[index], sightings[index]
    _check_size(person)
    step()

    box = Box.around(person.points[person.found, :2]).grown(round(0.1 * pixels_per_metre(person)))
    if sighting is not None:
        sighting = look_closer(photo, sighting, models)
        people[index] = person = with_face_and_hands(photo, sighting.keypoints, models)
        _check_torso(person)
    seen = None if sighting is None else sighting.mask(survey) > 0.5
    given = given_matte(evidence.mask, person, sighting, alone=len(people) == 1)
    extent = survey.take(given) > 0.5 if given is not None and len(people) == 1 else seen
    if extent is not None and extent.any():
        box = Box.around(survey.to_px(Box.of_mask(extent).corners))
    if (box & frame).empty:
        raise DiffBodyError("The keypoints lie outside the picture. Connect those of this photo.")
    step()

    outliner = Outliner.of(photo, box, person, models)
    step()
    rest = [other for i, other in enumerate(people) if i != index]
    others = neighbours_of(photo, outliner.grid, person, rest, models)
    matte = None if given is None else outliner.grid.take(given)
    reading = outliner.parse(person)
    if sighting is not None and _hair_for_face(reading, outliner.grid, person):
        people[index] = person = _facing_away(person)
        reading = outliner.parse(person)
    if sighting is not None and (moved := _with_arms_of(reading, person)):
        people[index] = person = moved
        reading = outliner.parse(person)
    outline = outline_person(outliner, person, reading, matte, others)
    if outline.person.sum() < 0.03 * outline.cells_per_m**2:
        raise nobody()
    if sighting is not None:  # a landmark that lies off the person is a guess
        near = look_up(
            grow(outline.person, 0.02 * outline.cells_per_m), outliner.points(person)[:, :2]
        )
        trust = torch.where(near[:, None], 1.0, torch.tensor([1, 1, 0.15]))
        person = replace(person, points=person.points * trust)
    return Observation(person, outline, given, tuple(people), index, models)


def person_matte(photo: Tensor, observation: Observation) -> Tensor:
    """(H, W) opacity of the person with what they carry."""
    outline = observation.outline
    solid = outline.items > 0
    corners = outline.grid.to_px(Box.of_mask(solid).grown(12).corners)
    grid = Grid.within(Box.around(corners) & outline.grid.box, MATTE_CELLS)
    matte = torch.zeros(photo.shape[:2])
    if observation.given_matte is not None:
        theirs = Grid(grid.box, grid.box.size).take_from(outline.grid, grow(solid, 6).float())
        matte[grid.box.slices] = observation.given_matte[grid.box.slices] * theirs
        return matte
    hard = grid.take_from(outline.grid, blur(solid.float(), 0.7)) > 0.5
    unit = outline.cells_per_m * grid.scale / outline.grid.scale
    seams = borders(outline.limbs) & solid
    gaps = grid.take_from(outline.grid, grow(seams, GAP_M * outline.cells_per_m).float()) > 0.5
    hard &= ~seen_through(grid.take(photo), hard, gaps, unit)
    hard = recut(hard, ~hard, grid.take(photo), max(RECUT_M * unit, 2.0), max(0.025 * unit, 4.0))
    hairy = grid.take_from(outline.grid, blur(grow(outline.hair, HAIR_DOUBT).float(), 2))
    doubt = (EDGE_DOUBT + (HAIR_DOUBT - EDGE_DOUBT) * hairy) * grid.scale / outline.grid.scale
    soft = soften(grid.take(photo), hard, doubt.clamp_min(1.5))
    # Cloth and skin have no stubble. It is the background's, where that has the same colour.
    soft = torch.lerp(soft.minimum(ramp(blur(soft, 1.4), 0.2, 0.42)), soft, hairy)
    matte[grid.box.slices] = resize(soft, grid.box.size)
    return matte


def _with_arms_of(reading: Parsed, person: Keypoints) -> Keypoints | None:
    """The keypoints, if the parser is sure that an elbow or a wrist lies elsewhere."""
    apart_m = (reading.joints - person.points[JOINTS])[:, :2].norm(dim=1) / pixels_per_metre(person)
    wrong = (apart_m > ASTRAY_M) & (reading.joints[:, 2] > SURE_JOINT) & person.found[JOINTS]
    points = person.points.clone()
    for side, (_, hand) in enumerate(ARMS):
        if person.found[hand].sum() > 12:  # its own network has found the hand there
            wrong[2 * side + 1] = False
        points[hand] *= ~wrong[2 * side + 1]
    points[JOINTS] = torch.where(wrong[:, None], reading.joints, points[JOINTS])
    return replace(person, points=points) if wrong.any() else None


def _hair_for_face(reading: Parsed, grid: Grid, person: Keypoints) -> bool:
    """The pose network may take a back for a front. Then there is hair in the face's place."""
    points = person.points[:, :2]
    across = float(points[Point.LEFT_SHOULDER, 0] - points[Point.RIGHT_SHOULDER, 0])
    if person.found[FACE].any() or across < 0.22 * pixels_per_metre(person):
        return False
    face = points[[Point.NOSE, Point.LEFT_EYE, Point.RIGHT_EYE]]
    on_hair = look_up(reading.items.permute(1, 2, 0), grid.to_cells(face)).argmax(1) == Item.HAIR
    return bool((on_hair & person.found[Point.NOSE]).all())


def _facing_away(person: Keypoints) -> Keypoints:
    order = torch.arange(COUNT)
    for point in Point:
        if point.name.startswith("LEFT"):
            twin = Point[point.name.replace("LEFT", "RIGHT")]
            order[point], order[twin] = twin, point
    order[LEFT_HAND], order[RIGHT_HAND] = order[RIGHT_HAND].clone(), order[LEFT_HAND].clone()
    return Keypoints(person.points[order], person.size)


def _check_size(person: Keypoints) -> None:
    if pixels_per_metre(person) < SMALLEST_PX_PER_M:
        raise DiffBodyError(
            f"The person is too small to edit: about {round(1.75 * pixels_per_metre(person))} px "
            f"tall, and {round(1.75 * SMALLEST_PX_PER_M)} px are needed. Use a larger photo."
        )


def _check_torso(person: Keypoints) -> None:
    if not person.found[[Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER]].any():
        raise DiffBodyError(
            "No person found whose shoulders are in view. Use a photo that shows them, or connect "
            "the person's keypoints."
        )

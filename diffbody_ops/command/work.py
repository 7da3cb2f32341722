"""One photo's part of a run: fit it once, and write each of its edits as it is made."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .. import notices, steps
from ..core.errors import DiffBodyError
from ..editing.canvas import leaves_canvas
from ..editing.report import report
from ..fitting.fit import Evidence
from ..fitting.overlay import draw_overlay
from ..item_map import item_map
from ..rendering.alpha import edited_alpha
from ..rendering.render import render
from ..texture.avatar import Avatar
from .companions import as_background, as_mask
from .inputs import Inputs
from .outputs import Output, check_absent
from .picture import Picture
from .reading import read_picture
from .sheet import Proof, proof_of
from .variants import Variant
from .writing import write_items, write_picture, write_text


@dataclass(frozen=True)
class Task:
    photo: Path
    index: int
    """Among the run's photos."""
    outputs: list[Output]
    """One for each variant."""


@dataclass(frozen=True)
class Event:
    """What a task has to tell: about one of its outputs or, with none, about its photo."""

    photo: Path
    output: Output | None = None
    notes: tuple[str, ...] = ()
    fault: str = ""
    written: Path | None = None
    proof: Proof | None = None

    @classmethod
    def of_error(cls, error: Exception, photo: Path, output: Output | None = None) -> Event:
        fault = str(error) if isinstance(error, DiffBodyError) else f"Unexpected {error!r}"
        return cls(photo, output, fault=fault)


@dataclass(frozen=True, eq=False)
class _Edit:
    output: Output
    avatar: Avatar
    notes: list[str]


def perform(task: Task, inputs: Inputs) -> Iterator[Event]:
    """A failure is an event like any other, and stops no more than it must."""
    try:
        picture = read_picture(task.photo)
        avatar, notes = _dressed(picture, task.index, inputs)
        yield Event(task.photo, notes=tuple(notes))
        for edit in _edits(task, avatar, inputs):
            try:
                yield edit if isinstance(edit, Event) else _write(edit, task.photo, picture, inputs)
            except Exception as error:
                yield Event.of_error(error, task.photo, edit.output)
    except Exception as error:
        yield Event.of_error(error, task.photo)


def _dressed(picture: Picture, index: int, inputs: Inputs) -> tuple[Avatar, list[str]]:
    size, keypoints = (picture.image.shape[1], picture.image.shape[0]), inputs.keypoints
    people = keypoints.frames(size)[index % keypoints.count] if keypoints else []
    evidence = Evidence(mask=as_mask(inputs.person_mask, size, "--person-mask"), people=people)
    body = steps.fit_photo(picture.image, picture.alpha, inputs.models, inputs.settings, evidence)
    notes = notices.person_taken(body, inputs.settings.person, evidence.mask is not None)
    notes += [notices.NO_KEYPOINTS] * bool(keypoints and not people)
    carried = as_mask(inputs.carried_mask, size, "--carried-mask")
    background = as_background(inputs.background, picture)
    items = inputs.items.image if inputs.items else None
    values = vars(inputs.arguments)
    return steps.dress(body, values, background, carried, painted_items=items), notes


def _edits(task: Task, avatar: Avatar, inputs: Inputs) -> Iterator[_Edit | Event]:
    """Each edit that is due, or why it cannot be made."""
    pairs = list(zip(inputs.variants, task.outputs, strict=True))
    due = {output for output in task.outputs if output.due(inputs.arguments.skip_existing)}
    if inputs.arguments.canvas != "extend":
        yield from (_edit(task, avatar, *pair, inputs) for pair in pairs if pair[1] in due)
        return
    # One canvas must hold them all, those of an earlier run too.
    made = [_edit(task, avatar, *pair, inputs) for pair in pairs]
    yield from (edit for edit in made if isinstance(edit, Event))
    edits = [edit for edit in made if isinstance(edit, _Edit)]
    placed = steps.on_shared_canvases([edit.avatar for edit in edits], [True] * len(edits))
    for edit, avatar in zip(edits, placed, strict=True):
        if edit.output in due:
            yield replace(edit, avatar=avatar)


def _edit(
    task: Task, avatar: Avatar, variant: Variant, output: Output, inputs: Inputs
) -> _Edit | Event:
    try:
        pose = steps.TakenPose()
        if variant.pose:
            pose = inputs.poses.source(variant.pose, avatar.camera.size)
        edited = steps.Request.of(variant.values, pose.source, variant.size).apply(avatar)
    except Exception as error:
        return Event.of_error(error, task.photo, output)
    return _Edit(output, edited, notices.pose_taken(pose.who))


def _write(edit: _Edit, photo: Path, picture: Picture, inputs: Inputs) -> Event:
    output, avatar, arguments = edit.output, edit.avatar, inputs.arguments
    result = render(avatar)
    if not (arguments.overwrite or arguments.skip_existing):
        check_absent(output.files)  # a long run gives other programs time to take a name
    due = output.due(arguments.skip_existing)
    if output.picture in due:
        edited = replace(picture, image=result.image, alpha=edited_alpha(avatar, result))
        write_picture(edited, output.picture, arguments.quality)
    if output.mask and output.mask in due:
        write_picture(Picture(result.refine_mask), output.mask)
    if output.report and output.report in due:
        write_text(json.dumps(report(avatar), indent=2) + "\n", output.report)
    if output.overlay and output.overlay in due:
        write_picture(Picture(draw_overlay(avatar.body), profile=picture.profile), output.overlay)
    if output.items and output.items in due:
        write_items(item_map(avatar.texture), output.items)
    notes = (*edit.notes, *[notices.LEAVES_CANVAS] * leaves_canvas(avatar))
    proof = proof_of(avatar, result) if arguments.sheet else None
    return Event(photo, output, notes, written=next(iter(due), None), proof=proof)

"""One photo's part of a run: fit it once, and write each of its edits as it is made."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from .. import notices, steps
from ..clips import Clip, animate
from ..core.errors import DiffBodyError
from ..editing.canvas import leaves_canvas
from ..editing.reach import canvas_in_reach
from ..editing.report import group_report
from ..item_map import group_item_map
from ..rendering.alpha import edited_alpha
from ..rendering.group import render_group
from ..rendering.render import render
from ..rendering.stack import stack_of
from ..texture.avatar import Avatar
from .also import other_views
from .colour import converted, srgb_profile
from .companions import as_background, as_mask
from .inputs import Inputs
from .outputs import Output, check_absent
from .picture import Picture
from .reading import read_picture
from .sheet import Proof, proof_of
from .shoot import SharedFit, fitted
from .variants import Variant
from .writing import write_clip, write_figure, write_items, write_layers, write_picture, write_text

# Up to this many poses are all solved first, for the smallest canvas that holds them. More would
# keep the user waiting for the first file, and lose more in a stop.
MOST_POSES_AHEAD = 12


@dataclass(frozen=True)
class Task:
    photo: Path
    index: int
    """Among the run's photos."""
    outputs: list[Output]
    """One for each variant."""
    fit: SharedFit | None = None
    """If the photo is one of a shoot, and is fitted already."""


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
    avatars: list[Avatar]
    notes: list[str]


def perform(task: Task, inputs: Inputs) -> Iterator[Event]:
    """A failure is an event like any other, and stops no more than it must."""
    try:
        picture = read_picture(task.photo)
        if picture.profile and (inputs.kind == "GLB" or inputs.poses.clips):  # these are in sRGB
            image = converted(picture.image, picture.profile, srgb_profile())
            picture = replace(picture, image=image, profile=None)
        if task.fit:
            bodies, notes = [task.fit.on(picture, inputs)], task.fit.notes
        else:
            bodies, notes = fitted(picture, task.index, inputs)
        also = list(other_views(task.photo, picture, bodies[0], inputs)) or None
        given = replace(_guidance(picture, inputs), also=also)
        avatars = steps.dress(bodies, vars(inputs.arguments), given)
        yield Event(task.photo, notes=tuple(notes))
        yield from _clips(task, avatars, picture, inputs)
        for edit in _edits(task, avatars, inputs):
            try:
                yield edit if isinstance(edit, Event) else _write(edit, task.photo, picture, inputs)
            except Exception as error:
                yield Event.of_error(error, task.photo, edit.output)
    except Exception as error:
        yield Event.of_error(error, task.photo)


def _guidance(picture: Picture, inputs: Inputs) -> steps.Guidance:
    return steps.Guidance(
        as_background(inputs.background, picture),
        as_mask(inputs.carried_mask, picture.size, "--carried-mask"),
        inputs.items.image if inputs.items else None,
        as_mask(inputs.keep_mask, picture.size, "--keep-mask"),
        as_mask(inputs.protect_mask, picture.size, "--protect-mask", may_be_full=True),
    )


def _edits(task: Task, avatars: list[Avatar], inputs: Inputs) -> Iterator[_Edit | Event]:
    """Each edit that is due, or why it cannot be made."""
    pairs = list(zip(inputs.variants, task.outputs, strict=True))
    pairs = [pair for pair in pairs if pair[0].pose not in inputs.poses.clips]
    due = {output for output in task.outputs if output.due(inputs.arguments.skip_existing)}
    extend = inputs.arguments.canvas == "extend"
    if not extend or len(inputs.poses.names) > MOST_POSES_AHEAD:
        if extend:
            avatars = steps.on_canvas(avatars, [canvas_in_reach(avatar) for avatar in avatars])
        yield from (_edit(task, avatars, *pair, inputs, extend) for pair in pairs if pair[1] in due)
        return
    # One canvas must hold them all, those of an earlier run too.
    made = [_edit(task, avatars, *pair, inputs, False) for pair in pairs]
    yield from (edit for edit in made if isinstance(edit, Event))
    edits = [edit for edit in made if isinstance(edit, _Edit)]
    placed = steps.on_shared_canvases([edit.avatars for edit in edits], [True] * len(edits))
    for edit, group in zip(edits, placed, strict=True):
        if edit.output in due:
            yield replace(edit, avatars=group)


def _edit(
    task: Task,
    avatars: list[Avatar],
    variant: Variant,
    output: Output,
    inputs: Inputs,
    extend: bool,
) -> _Edit | Event:
    """With `extend`, the canvas grows for this edit alone, if it must."""
    try:
        pose = steps.TakenPose()
        if variant.pose:
            pose = inputs.poses.source(variant.pose, avatars[0].body.camera.size)
        edited = steps.Request.of(variant.values, pose.source, variant.size).apply_to_all(avatars)
        (edited,) = steps.on_shared_canvases([edited], [extend])
    except Exception as error:
        return Event.of_error(error, task.photo, output)
    larger = [notices.LARGER] * (edited[0].canvas != avatars[0].canvas)
    return _Edit(output, edited, notices.pose_taken(pose.who) + larger)


def _clips(task: Task, avatars: list[Avatar], picture: Picture, inputs: Inputs) -> Iterator[Event]:
    for variant, output in zip(inputs.variants, task.outputs, strict=True):
        read = inputs.poses.clips.get(variant.pose or "")
        if read and output.due(inputs.arguments.skip_existing):
            try:
                clip = read(picture.size, inputs.arguments.fps)
                frames = animate(avatars, steps.Request.of(variant.values, size=variant.size), clip)
                yield _write_clip(frames, clip, output, task.photo, picture, inputs)
            except Exception as error:
                yield Event.of_error(error, task.photo, output)


def _write_clip(
    frames: Iterator[Avatar],
    clip: Clip,
    output: Output,
    photo: Path,
    picture: Picture,
    inputs: Inputs,
) -> Event:
    first, leaves, due = next(frames), False, _due(output, inputs)

    def pictures() -> Iterator[Picture]:
        nonlocal leaves
        for frame in chain([first], frames):
            result, leaves = render(frame), leaves or leaves_canvas(frame)
            yield Picture(result.image, edited_alpha(frame, result))
        _due(output, inputs)

    if output.picture in due and inputs.kind == "GLB":
        poses = [frame.pose for frame in chain([first], frames)]
        _due(output, inputs)
        write_figure(first, poses, clip.fps, output.picture)
    elif output.picture in due:
        write_clip(pictures(), output.picture, clip.fps, inputs.arguments.quality)
    _write_about([first], picture, output, due)
    notes = (*clip.notes, *[notices.LEAVES_CANVAS] * leaves)
    return Event(photo, output, notes, written=next(iter(due), None))


def _due(output: Output, inputs: Inputs) -> list[Path]:
    if not (inputs.arguments.overwrite or inputs.arguments.skip_existing):
        check_absent(output.files)  # a long run gives other programs time to take a name
    return output.due(inputs.arguments.skip_existing)


def _write(edit: _Edit, photo: Path, picture: Picture, inputs: Inputs) -> Event:
    output, avatars, arguments = edit.output, edit.avatars, inputs.arguments
    if inputs.kind == "GLB":
        due = _due(output, inputs)
        if output.picture in due:
            write_figure(avatars[0], [avatars[0].pose], 1, output.picture)
        _write_about(avatars, picture, output, due)
        return Event(photo, output, tuple(edit.notes), written=next(iter(due), None))
    result = render_group(avatars)
    due = _due(output, inputs)
    if output.picture in due and output.picture.suffix.lower() == ".psd":
        write_layers(stack_of(avatars, result, picture.bits), picture, output.picture)
    elif output.picture in due:
        alpha = edited_alpha(avatars[0], result, *avatars[1:])
        write_picture(
            replace(picture, image=result.image, alpha=alpha), output.picture, arguments.quality
        )
    for path, mask in (output.mask, result.refine_mask), (output.person, result.person_mask):
        if path and path in due:
            write_picture(Picture(mask), path)
    _write_about(avatars, picture, output, due)
    notes = (*edit.notes, *[notices.LEAVES_CANVAS] * any(map(leaves_canvas, avatars)))
    proof = proof_of(avatars, result) if arguments.sheet else None
    return Event(photo, output, notes, written=next(iter(due), None), proof=proof)


def _write_about(avatars: list[Avatar], picture: Picture, output: Output, due: list[Path]) -> None:
    """The files that are about the people, and not about one picture of them."""
    if output.report and output.report in due:
        write_text(json.dumps(group_report(avatars), indent=2) + "\n", output.report)
    if output.overlay and output.overlay in due:
        write_picture(
            Picture(steps.overlay_of([avatar.body for avatar in avatars]), profile=picture.profile),
            output.overlay,
        )
    if output.items and output.items in due:
        write_items(group_item_map([avatar.texture for avatar in avatars]), output.items)

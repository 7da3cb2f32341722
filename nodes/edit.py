"""Avatar -> avatar."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..diffbody_ops import options
from ..diffbody_ops.core.errors import DiffBodyError
from ..diffbody_ops.core.limits import RENDER_BYTES_PER_PIXEL, check_memory
from ..diffbody_ops.options import Option, Values
from .convert import naming_item, rows
from .host.memory import free_bytes
from .host.progress import Progress, notice_all
from .items import Group, Nobody, as_item, members, numbered
from .sockets import CATEGORY, AvatarSocket, BodySocket, KeypointSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.steps import TakenPose
    from ..diffbody_ops.texture.avatar import Avatar

# One widget for each region, and one switch for them all, keep the node half as tall.
_REGIONS = tuple(
    Option(
        region,
        0.0,
        f"Centimetres for {what}. 0 leaves it.",
        options.REGION_SPAN,
        label=region,
    )
    for region, what in options.REGIONS.items()
)
_RANGED = {o.name: o for o in (*options.SIZE, *options.POSE, *_REGIONS) if o.label}
_TO_REACH = {"add_kg": "`series_of` to weight_kg", "add_cm": "`series_of` to height_cm"}
_WIDGETS = sorted(
    (
        *options.SIZE,
        Option(
            "regions",
            "add",
            "Whether the regions below are centimetres to add, or measurements to reach.",
            choices=("add", "reach"),
        ),
        *_REGIONS,
        *options.POSE,
        Option(
            "series",
            "",
            "Several values, such as -10, 0, 10, 20, for one picture each. Between semicolons, a "
            "comma is a decimal one. Empty for one picture.",
            advanced=False,
        ),
        Option(
            "series_of",
            "add_kg",
            "The widget whose value the series replaces.",
            choices=tuple(_RANGED),
            advanced=False,
        ),
        Option("pose_json", "", "The text of an OpenPose JSON file, to take the pose from."),
        Option(
            "dragged_pose",
            "",
            "The pose editor's pose, as JSON. It applies last. Empty it to drop that pose.",
        ),
        options.SHADING,
        *options.POSTURE,
    ),
    key=lambda option: option.advanced,
)


class EditPoseShape(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyEditPoseShape",
            display_name="Edit Pose and Shape (DiffBody)",
            category=CATEGORY,
            description="Changes weight, height, girths and pose. Edits can be chained.",
            search_aliases=[
                *("weight", "height", "slim", "body reshape", "size range"),
                *("repose", "pose transfer", "pose editor", "turn"),
            ],
            is_input_list=True,
            has_intermediate_output=True,
            inputs=[
                AvatarSocket.Input("avatar", tooltip="From Project Texture, or from another edit."),
                BodySocket.Input(
                    "pose_body",
                    optional=True,
                    tooltip="Someone fitted in another photo. Only their pose and place are taken.",
                ),
                KeypointSocket.Input(
                    "pose_keypoints",
                    optional=True,
                    tooltip="A 2D pose from a detector or an editor. Each frame is one pose.",
                ),
                io.Image.Input(
                    "pose_skeleton",
                    optional=True,
                    tooltip="An OpenPose skeleton picture, as pose libraries hand out. For a "
                    "photo, use Fit Body and pose_body.",
                ),
                *widgets(_WIDGETS),
            ],
            outputs=[
                AvatarSocket.Output(
                    "avatar", tooltip="One edited avatar for each item.", is_output_list=True
                ),
                io.String.Output(
                    "label",
                    tooltip="What sets each item apart, such as +10kg, for a file's name or "
                    "Measure's heading.",
                    is_output_list=True,
                ),
            ],
        )

    @classmethod
    def execute(cls, **inputs: list[Any]) -> io.NodeOutput:
        from ..diffbody_ops.editing.canvas import leaves_canvas
        from ..diffbody_ops.notices import LEAVES_CANVAS, pose_taken, unheeded
        from ..diffbody_ops.steps import on_shared_canvases
        from .poses import pose_lists, take_poses

        lists = {option.name: [option.default] for option in _WIDGETS} | inputs
        poses, series = pose_lists(lists), _series(lists)
        items = [_with_regions(item) for item in rows(**lists | poses | series)]
        avatars = [item["avatar"] for item in items]
        people = [index for index, one in enumerate(avatars) if not isinstance(one, Nobody)]
        check_renders_fit([avatars[index] for index in people])
        taken, notes = take_poses(items)
        progress = Progress(len(people))
        for index in people:
            with naming_item("Edit", index, len(items)), _naming_widgets(series):
                avatars[index] = _edited(items[index], taken[index])
            progress()
        extend = [items[index]["canvas"] == "extend" for index in people]
        placed = on_shared_canvases([avatars[index] for index in people], extend)
        check_renders_fit([group[0] for group in placed])
        for index, group in zip(people, placed, strict=True):
            avatars[index], leaves = as_item(group), any(map(leaves_canvas, group))
            notes[index] += pose_taken(taken[index].who) + [LEAVES_CANVAS] * leaves
        has_source = any(poses.values())
        lines = [*_overridden(lists, series, has_source), *unheeded(items, has_source)]
        labels = _labels(items, series, max(len(each or ()) for each in poses.values()))
        return io.NodeOutput(avatars, labels, ui=notice_all([*lines, *numbered("Edit", notes)]))


def _edited(item: Values, pose: TakenPose) -> list[Avatar]:
    from ..diffbody_ops.editing.dragged import read_dragged, with_dragged
    from ..diffbody_ops.steps import Request

    request, dragged = Request.of(item, pose.source), read_dragged(item["dragged_pose"])
    return [with_dragged(one, dragged) for one in request.apply_to_all(members(item["avatar"]))]


def check_renders_fit(avatars: Sequence[Avatar | Group]) -> None:
    """The host keeps every item's render."""
    canvases = [members(one)[0].canvas for one in avatars]
    needs = [RENDER_BYTES_PER_PIXEL * canvas.width * canvas.height for canvas in canvases]
    check_memory(needs, free_bytes(), "edits")


def _series(lists: dict[str, list[Any]]) -> dict[str, list[float]]:
    option = _RANGED[lists["series_of"][0]]
    try:
        values = [value for text in lists["series"] for value in option.numbers(text)]
    except DiffBodyError as error:
        raise DiffBodyError(f"In `series`: {error}") from error
    return {option.name: values} if values else {}


@contextmanager
def _naming_widgets(series: dict[str, list[float]]) -> Iterator[None]:
    """Makes an error name a region's one widget, and `series` where that gave the value."""
    try:
        yield
    except DiffBodyError as error:
        text = re.sub(rf"`(?:add_)?({'|'.join(options.REGIONS)})_cm`", r"`\1`", str(error))
        for name in series:
            if f"`{name}`" in text:
                text += f" `series` gives the values of `{name}`."
                if name in _TO_REACH:
                    text += f" If they are to be reached, not added, set {_TO_REACH[name]}."
        raise DiffBodyError(text) from error


def _overridden(lists: dict[str, list[Any]], series: Values, has_source: bool) -> Iterator[str]:
    """A line for each of this node's own widgets that is set in vain, or wins over another."""
    (name, *_) = lists["series_of"]
    if series and lists[name] != [_RANGED[name].default]:
        yield f"`{name}` has no effect, since `series` replaces it."
    if not series and name != "add_kg":
        yield "`series_of` has no effect, since `series` is empty."
    if "reach" in lists["regions"] and not any(any((lists | series)[r]) for r in options.REGIONS):
        yield "`regions` has no effect, since every region is at 0."
    if any(map(str.strip, lists["dragged_pose"])) and (has_source or lists["pose"] != ["keep"]):
        yield "The limbs that were dragged in the pose editor do not follow the other pose."


def _labels(items: list[Values], series: Values, poses: int) -> list[str]:
    """The values that differ between the items, written as in the command's file names."""
    chosen = [
        option
        for option in options.EDIT
        if option.label and (option.name in series or len({one[option.name] for one in items}) > 1)
    ]
    presets = len({item["pose"] for item in items}) > 1
    return [
        "__".join(
            [f"pose{number:0{len(str(poses))}}"] * (poses > 1)
            + [item["pose"]] * presets
            + [option.label.format(item[option.name]) for option in chosen]
        )
        for number, item in enumerate(items, 1)
    ]


def _with_regions(item: Values) -> Values:
    name = "add_{}_cm" if item["regions"] == "add" else "{}_cm"
    regions = {name.format(region): item[region] for region in options.REGIONS}
    return options.defaults(options.REGIONAL) | item | regions

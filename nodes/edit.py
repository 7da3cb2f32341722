"""Avatar -> avatar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..diffbody_ops import options
from ..diffbody_ops.core.errors import DiffBodyError
from ..diffbody_ops.options import Option, Values
from .convert import Frame, flattened, naming_item, rows, to_frames
from .host.progress import Progress, check_cancel, no_notice, notice
from .sockets import CATEGORY, AvatarSocket, BodySocket, KeypointSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.steps import PoseSource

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
            "Several values, such as -10, 0, 10, 20, for one picture each. Empty for one picture.",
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
                )
            ],
        )

    @classmethod
    def execute(cls, **inputs: list[Any]) -> io.NodeOutput:
        from ..diffbody_ops.editing.canvas import leaves_canvas
        from ..diffbody_ops.editing.dragged import read_dragged, with_dragged
        from ..diffbody_ops.steps import LEAVES_CANVAS, Request, on_shared_canvases

        lists = {option.name: [option.default] for option in _WIDGETS} | inputs
        poses = _poses(lists)
        items = rows(**lists | poses | _series(lists))
        progress = Progress(len(items))
        requests, edited = [], []
        for index, item in enumerate(items):
            with naming_item("Edit", index, len(items)):
                requests.append(Request.of(_with_regions(item), _source(item, list(poses))))
                dragged = read_dragged(item["dragged_pose"])
                edited.append(with_dragged(requests[-1].apply(item["avatar"]), dragged))
            progress()
        avatars = on_shared_canvases(edited, [request.extend for request in requests])
        ui = notice(LEAVES_CANVAS) if any(map(leaves_canvas, avatars)) else no_notice()
        return io.NodeOutput(avatars, ui=ui)


def _series(lists: dict[str, list[Any]]) -> dict[str, list[float]]:
    option = _RANGED[lists["series_of"][0]]
    values = option.numbers(" ".join(lists["series"]))
    return {option.name: values} if values else {}


def _poses(lists: dict[str, list[Any]]) -> dict[str, Any]:
    """Each input that can give poses, as a list with an item for each pose, or None."""
    from ..diffbody_ops.perception.pose_files import read_frames, read_json
    from ..diffbody_ops.perception.skeleton_picture import read_skeleton_picture

    def read_skeleton(frame: Frame) -> Any:
        check_cancel()
        return read_skeleton_picture(frame.image)

    size = lists["avatar"][0].body.camera.size
    return {
        "pose_body": flattened(lists.get("pose_body"), lambda body: [body]),
        "pose_keypoints": flattened(lists.get("pose_keypoints"), lambda k: read_frames(k, size)),
        "pose_skeleton": flattened(
            lists.get("pose_skeleton"),
            lambda batch: list(map(read_skeleton, to_frames(batch, "pose_skeleton"))),
        ),
        "pose_json": flattened(
            lists["pose_json"], lambda text: read_json(text, size) if text.strip() else []
        ),
    }


def _source(item: Values, names: list[str]) -> PoseSource:
    from ..diffbody_ops.steps import pick_person

    given = [name for name in names if item[name] is not None]
    if len(given) > 1:
        raise DiffBodyError(f"The pose comes from both {' and '.join(given)}. Keep one of them.")
    if not given or given == ["pose_body"]:
        return item["pose_body"]
    return pick_person(item[given[0]], item["pose_person"])


def _with_regions(item: Values) -> Values:
    name = "add_{}_cm" if item["regions"] == "add" else "{}_cm"
    regions = {name.format(region): item[region] for region in options.REGIONS}
    return options.defaults(options.REGIONAL) | item | regions

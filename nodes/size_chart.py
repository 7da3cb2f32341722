"""Avatar -> one avatar for each size of a chart."""

from __future__ import annotations

from typing import Any

from comfy_api.latest import io

from ..diffbody_ops import options
from ..diffbody_ops.core.limits import check_batch
from .convert import naming_item, rows
from .edit import check_renders_fit
from .host.progress import Progress, notice_all
from .items import Nobody, as_item, members
from .sockets import CATEGORY, AvatarSocket
from .widgets import widgets

EXAMPLE = """\
Size, Chest (cm), Waist (cm), Hips (cm)
S, 88-96, 76-84, 90-96
M, 96-104, 84-92, 96-102
L, 104-112, 92-100, 102-108
XL, 112-120, 100-108, 108-114
XXL, 120-128, 108-116, 114-120"""
_WIDGETS = [option for option in options.SHAPE if option.name in ("face_strength", "shading")]


class SizeChart(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodySizeChart",
            display_name="Size Chart (DiffBody)",
            category=CATEGORY,
            description="The person in each size of a shop's chart. Weight follows the girths.",
            search_aliases=["sizes", "csv", "catalogue", "plus size", "size guide", "grading"],
            is_input_list=True,
            has_intermediate_output=True,
            inputs=[
                AvatarSocket.Input("avatar", tooltip="From Project Texture, or from an edit."),
                io.String.Input(
                    "chart",
                    default=EXAMPLE,
                    multiline=True,
                    optional=True,
                    tooltip="CSV text, or cells pasted from a spreadsheet: chest or bust, waist "
                    "and hips for each size, and optionally height, inseam and weight.",
                ),
                *widgets(_WIDGETS),
            ],
            outputs=[
                AvatarSocket.Output(
                    "avatar", tooltip="Each photo in each size.", is_output_list=True
                ),
                io.String.Output(
                    "label",
                    tooltip="The size's name, made fit for a file's name.",
                    is_output_list=True,
                ),
                io.String.Output(
                    "size", tooltip="The size's name, as the chart has it.", is_output_list=True
                ),
            ],
        )

    @classmethod
    def execute(cls, **inputs: list[Any]) -> io.NodeOutput:
        from ..diffbody_ops.editing.canvas import leaves_canvas
        from ..diffbody_ops.notices import about_chart
        from ..diffbody_ops.sizes.chart import read_chart
        from ..diffbody_ops.steps import Request

        items = rows(**{"chart": [EXAMPLE]} | inputs)
        charts = [read_chart(item["chart"]) for item in items]
        jobs = [(index, size) for index, chart in enumerate(charts) for size in chart.sizes]
        check_batch(len(jobs), "The list of sizes")
        avatars = [items[index]["avatar"] for index, _ in jobs]
        check_renders_fit([avatar for avatar in avatars if not isinstance(avatar, Nobody)])
        progress, notes = Progress(len(jobs)), []
        for place, (index, size) in enumerate(jobs):
            if not isinstance(avatars[place], Nobody):
                with naming_item("Photo", index, len(items)):
                    request = Request.of(options.defaults(options.EDIT) | items[index], size=size)
                    group = request.apply_to_all(members(avatars[place]))
                avatars[place] = as_item(group)
                notes += about_chart(charts[index], group[0].body.facts)
                if any(map(leaves_canvas, group)):
                    notes.append(f'In size "{size.name}", part of the person leaves the picture.')
            progress()
        labels, names = [size.label for _, size in jobs], [size.name for _, size in jobs]
        return io.NodeOutput(avatars, labels, names, ui=notice_all(notes))

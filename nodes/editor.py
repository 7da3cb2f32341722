"""The pose editor's side of the host. The editor adds this node to a copy of the user's prompt."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from comfy_api.latest import io

from ..diffbody_ops.core.errors import DiffBodyError
from .items import Nobody, check_alone
from .sockets import CATEGORY, AvatarSocket

if TYPE_CHECKING:
    from ..diffbody_ops.texture.avatar import Avatar


class EditorScene(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyEditorScene",
            display_name="Pose Editor's Scene (DiffBody)",
            category=CATEGORY,
            description="Sends an avatar to the pose editor. No workflow needs it.",
            search_aliases=["pose editor scene"],
            is_dev_only=True,
            is_input_list=True,
            is_output_node=True,
            inputs=[
                AvatarSocket.Input("avatar", tooltip="Of a list, the first is sent."),
                io.Combo.Input(
                    "part",
                    options=["puppet", "render"],
                    tooltip="puppet is the figure to drag. render is the finished picture.",
                ),
                io.String.Input(
                    "dragged_pose", default="", tooltip="The pose that the editor opens with."
                ),
            ],
        )

    @classmethod
    def execute(
        cls, avatar: list[Avatar | Nobody], part: list[str], dragged_pose: list[str]
    ) -> io.NodeOutput:
        from ..diffbody_ops.rendering.puppet import puppet, rendered

        first = next(one for one in avatar if not isinstance(one, Nobody))
        check_alone(first)
        scene = (
            rendered(first) if part[0] == "render" else _opening(dragged_pose[0]) | puppet(first)
        )
        # The host would list a dict among the run's files, but passes text by.
        return io.NodeOutput(ui={"scene": [json.dumps(scene, separators=(",", ":"))]})


def _opening(text: str) -> dict[str, Any]:
    """The editor opens on a pose that cannot be read too, since it is the way to replace one."""
    from ..diffbody_ops.editing.dragged import read_dragged

    try:
        return {"pose": asdict(read_dragged(text))}
    except DiffBodyError as error:
        return {"fault": str(error)}

"""Avatar -> the layers of an image editor."""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING

from comfy_api.latest import io
from torch import Tensor

from .convert import to_frames
from .host.outputs import saved_output
from .host.progress import check_cancel, show
from .items import Group, Nobody, members
from .sockets import CATEGORY, AvatarSocket

if TYPE_CHECKING:
    from ..diffbody_ops.rendering.stack import Stack
    from ..diffbody_ops.texture.avatar import Avatar

_AVATAR = "From Edit Pose and Shape, or Size Chart."


class Layers(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyLayers",
            display_name="Layers (DiffBody)",
            category=CATEGORY,
            description="The edit as layers: background, shadow, body, each moved limb and bag.",
            search_aliases=["psd", "clean plate", "cut out", "composite", "retouch"],
            inputs=[AvatarSocket.Input("avatar", tooltip=_AVATAR)],
            outputs=[
                io.Image.Output(
                    "image",
                    tooltip="Each layer's colours, from the bottom up, at the result's size.",
                    is_output_list=True,
                ),
                io.Mask.Output("mask", tooltip="Each layer's opacity.", is_output_list=True),
                io.String.Output("name", tooltip="Each layer's name.", is_output_list=True),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Group | Nobody) -> io.NodeOutput:
        from ..diffbody_ops.core.box import Box
        from ..diffbody_ops.core.pixels import cut

        stack = _stack(avatar, 16)
        canvas, images, masks, names = Box.of_image(stack.image), [], [], []
        for layer in stack.layers:
            window = canvas.relative_to(layer.box)
            images.append(cut(layer.colour, window, float(layer.multiplies))[None].contiguous())
            masks.append(cut(layer.opacity, window, 0)[None])
            names.append(f"{layer.folder}: " * bool(layer.folder) + layer.name)
        return io.NodeOutput(images, masks, names)


class SavePSD(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodySavePSD",
            display_name="Save PSD (DiffBody)",
            category=CATEGORY,
            description="Saves the edit with its layers, for Photoshop, Krita or GIMP.",
            search_aliases=["photoshop", "layers", "export", "gimp", "krita", "retouch"],
            is_output_node=True,
            inputs=[
                AvatarSocket.Input("avatar", tooltip=_AVATAR),
                io.String.Input(
                    "filename_prefix",
                    default="DiffBody",
                    optional=True,
                    tooltip="As on Save Image. The file goes into ComfyUI's output folder.",
                ),
                io.Combo.Input(
                    "bits", options=["8", "16"], optional=True, tooltip="Of each channel."
                ),
                io.Image.Input(
                    "refined",
                    optional=True,
                    tooltip="The render after repainting. What it changed gets a layer on top.",
                ),
            ],
        )

    @classmethod
    def execute(
        cls,
        avatar: Avatar | Group | Nobody,
        filename_prefix: str = "DiffBody",
        bits: str = "8",
        refined: Tensor | None = None,
    ) -> io.NodeOutput:
        from ..diffbody_ops.psd import write_psd
        from ..diffbody_ops.rendering.stack import with_picture_on_top

        stack = _stack(avatar, int(bits))
        frames = [] if refined is None else to_frames(refined, "refined")
        for number, frame in enumerate(frames, 1):
            stack = with_picture_on_top(stack, "Refined" + f" {number}" * (number > 1), frame.image)
        file = BytesIO()
        write_psd(stack, file)
        saved = saved_output(file.getvalue(), filename_prefix, "psd", stack.image.shape[1::-1])
        show(text := f"Saved {saved['filename']}, with {len(stack.layers)} layers.")
        return io.NodeOutput(ui={"files": [saved], "text": [text]})


def _stack(avatar: Avatar | Group | Nobody, bits: int) -> Stack:
    from ..diffbody_ops.rendering.group import render_group
    from ..diffbody_ops.rendering.stack import stack_of, unedited

    if isinstance(avatar, Nobody):
        return unedited(avatar.frame.image, avatar.frame.alpha, bits)
    people = members(avatar)
    return stack_of(people, render_group(people, check_cancel), bits, check_cancel)

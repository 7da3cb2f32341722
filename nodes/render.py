"""Avatar -> pictures, figures and a mesh."""

from __future__ import annotations

import json
from io import BytesIO
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import Types, io
from comfy_execution.graph_utils import ExecutionBlocker

from .convert import Frame, to_batch
from .host.progress import check_cancel, show
from .items import Group, Nobody, check_alone, members
from .sockets import CATEGORY, AvatarSocket, KeypointSocket

if TYPE_CHECKING:
    from ..diffbody_ops.texture.avatar import Avatar


def _avatar() -> list[io.Input]:
    return [AvatarSocket.Input("avatar", tooltip="From Edit Pose and Shape, or Project Texture.")]


class RenderWithMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyRenderWithMask",
            display_name="Render with Mask (DiffBody)",
            category=CATEGORY,
            description="Draws the edit at the photo's resolution, and marks what was invented.",
            search_aliases=["render avatar", "coarse image", "invisible mask", "inpaint mask"],
            inputs=_avatar(),
            outputs=[
                io.Image.Output(
                    "image", tooltip="The edited photo. Untouched pixels are exactly the photo's."
                ),
                io.Mask.Output(
                    "refine_mask", tooltip="White where the photo had no pixels to give."
                ),
                io.Mask.Output("person_mask", tooltip="The edited person."),
                io.Mask.Output(
                    "body_mask", tooltip="What to repaint on the person. It spares real print."
                ),
                io.Mask.Output(
                    "background_mask", tooltip="What to repaint around them, in a pass of its own."
                ),
                io.Mask.Output(
                    "strength",
                    tooltip="The noise that each pixel needs: little on a seam, much on an "
                    "invented hand, face or back.",
                ),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Group | Nobody) -> io.NodeOutput:
        from ..diffbody_ops.rendering.alpha import edited_alpha
        from ..diffbody_ops.rendering.group import group_repairs, render_group

        if isinstance(avatar, Nobody):
            photo = to_batch([avatar.frame]).clone()
            return io.NodeOutput(photo, *(avatar.empty_mask() for _ in range(5)))
        people = members(avatar)
        result = render_group(people, check_cancel)
        image = to_batch([Frame(result.image, edited_alpha(people[0], result, *people[1:]))])
        needed = group_repairs(people, result)
        masks = result.refine_mask, result.person_mask, needed.body_mask, needed.background_mask
        return io.NodeOutput(image, *(mask[None] for mask in (*masks, needed.strength)))


class RenderGuides(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyRenderGuides",
            display_name="Render Guides (DiffBody)",
            category=CATEGORY,
            description="Hints for ControlNets and adapters, aligned with the rendered picture.",
            search_aliases=["openpose", "depth", "normal map", "controlnet hint", "segmentation"],
            inputs=_avatar(),
            outputs=[
                io.Image.Output("openpose", tooltip="The skeleton, with hands and face."),
                KeypointSocket.Output("keypoints", tooltip="The same joints, in pixels."),
                io.Image.Output("depth", tooltip="The dressed figure's depth. Near is white."),
                io.Image.Output("normals", tooltip="The dressed figure's surface normals."),
                io.Image.Output("parts", tooltip="Each body part in a colour of its own."),
                io.Image.Output(
                    "openpose_body",
                    tooltip="The skeleton without hands and face, as the T2I-Adapter knows it.",
                ),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Nobody) -> io.NodeOutput:
        from ..diffbody_ops.perception.keypoints import to_pose_keypoint
        from ..diffbody_ops.rendering.figure import figure
        from ..diffbody_ops.rendering.guides import render_guides
        from ..diffbody_ops.rendering.openpose import draw_openpose

        if isinstance(avatar, Nobody):
            black = torch.zeros_like(avatar.frame.image[None])
            return io.NodeOutput(black, avatar.keypoints(), black, black, black, black)
        check_alone(avatar)
        guides = render_guides(figure(avatar))
        return io.NodeOutput(
            guides.openpose[None],
            [to_pose_keypoint([guides.keypoints])],
            guides.depth[None],
            guides.normals[None],
            guides.parts[None],
            draw_openpose([guides.keypoints], body_only=True)[None],
        )


class Measure(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyMeasure",
            display_name="Measure (DiffBody)",
            category=CATEGORY,
            description="Height, weight, BMI and girths before and after, and the fit's quality.",
            search_aliases=["measurements", "bmi", "girth", "waist", "report"],
            is_output_node=True,
            inputs=[
                *_avatar(),
                io.String.Input(
                    "heading",
                    optional=True,
                    force_input=True,
                    tooltip="The report's first line, such as the label of Edit Pose and Shape.",
                ),
            ],
            outputs=[
                io.String.Output("text", tooltip="The report, to read."),
                io.String.Output("json", tooltip="The report, as the command's --report has it."),
                io.Float.Output("height_cm", tooltip="The height after the edit."),
                io.Float.Output("weight_kg", tooltip="The weight after the edit."),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Group | Nobody, heading: str = "") -> io.NodeOutput:
        from ..diffbody_ops.editing.report import group_report, report_text

        figures: dict[str, Any] = {"people": 0}
        text, height_cm, weight_kg = "Nobody to measure.", 0.0, 0.0
        if not isinstance(avatar, Nobody):
            figures = group_report(members(avatar))
            text = report_text(figures)
            height_cm, weight_kg = figures["after"]["height_cm"], figures["after"]["weight_kg"]
        text = f"{heading}\n{text}".lstrip()
        show(text)
        as_json = json.dumps(figures, indent=2)
        return io.NodeOutput(text, as_json, height_cm, weight_kg, ui={"text": [text]})


class ToMesh(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyToMesh",
            display_name="To Mesh (DiffBody)",
            category=CATEGORY,
            description="The dressed figure as a mesh and as a rigged GLB, for Save 3D Model.",
            search_aliases=["glb", "gltf", "export 3d", "photo to 3d", "rig"],
            inputs=_avatar(),
            outputs=[
                io.Mesh.Output("mesh", tooltip="Upright, in metres, with its feet at zero."),
                io.File3DGLB.Output(
                    "glb",
                    tooltip="With a skeleton, in a T-pose. The edited pose is its animation.",
                ),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Nobody) -> io.NodeOutput:
        from ..diffbody_ops.rendering.glb import rigged_glb
        from ..diffbody_ops.rendering.mesh import textured_mesh

        if isinstance(avatar, Nobody):
            return io.NodeOutput(ExecutionBlocker(None), ExecutionBlocker(None))
        check_alone(avatar)
        mesh = textured_mesh(avatar)
        return io.NodeOutput(
            Types.MESH(
                mesh.vertices[None],
                mesh.faces[None],
                uvs=mesh.uvs[None],
                texture=mesh.texture[None],
            ),
            Types.File3D(BytesIO(rigged_glb(avatar)), "glb"),
        )

"""The paper's two refinement steps."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..diffbody_ops.core.box import Box
from ..diffbody_ops.options import Option, Values, defaults
from .convert import Frame, to_batch, to_frames, to_masks
from .diffusion_widgets import LOOP, clip_vision_socket, loop_settings, loop_widgets, model_sockets
from .host.judges import SFACE, identity_choices, load_judges
from .items import Nobody
from .sockets import CATEGORY, AvatarSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.texture.avatar import Avatar
    from .host.refiner import Refiner

BODY = (
    Option(
        "repaint",
        "auto",
        "mask samples only in the mask. crop lets the model repaint the whole crop, matches its "
        "position and colour, and pastes the mask. auto takes crop for instruction editors.",
        choices=("auto", "mask", "crop"),
    ),
    Option(
        "whole_frame",
        False,
        "Show the model the whole picture, not a crop. Use it when a patch of the model holds a "
        "mask or a hint of its own.",
    ),
)
IDENTITY = Option(
    "identity",
    SFACE,
    "The network that judges who the face is. SFace downloads (39 MB). ArcFace is insightface's "
    "w600k_r50.onnx, which you put in models/diffbody, as you may its other embedders.",
)
KEEP = Option(
    "keep_if_no_better", True, "Leave the face as it is unless an iteration lowers the loss."
)
NO_MASK = "The mask is empty, so the picture is left as it is."
NO_FACE = "No face is in view, so the picture is left as it is."
NO_BETTER = "No iteration beat the face's own loss of {:.4f}, so it is left as it is."
NO_LOSSES = "`clip_vision` has no effect, since no `avatar` gives the losses."
FEWER_PASSES = (
    "`iterations` stops at {}, since no `avatar` gives losses that tell more passes apart."
)
NO_REFERENCE = "The photo shows no face to compare with, so the face was refined without losses."


def _refiner(values: Values) -> Refiner:
    from .host.diffusion import Guidance, check_vae, native_resolution
    from .host.refiner import Refiner

    model, vae = values["model"], values["vae"]
    check_vae(model, vae)
    guidance = Guidance(values["positive"], values["negative"], values["cfg"])
    resolution = values["resolution"] or native_resolution(model)
    return Refiner(model, vae, guidance, loop_settings(values), resolution)


class IterativeMaskedRefine(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyIterativeMaskedRefine",
            display_name="Iterative Masked Refine (DiffBody)",
            category=CATEGORY,
            description="Repairs what is in a mask with passes of weak noise, on a crop at the "
            "model's size. No pixel outside the mask changes.",
            search_aliases=["inpaint", "sdedit", "img2img", "crop and stitch", "body refinement"],
            inputs=[
                *model_sockets(),
                io.Image.Input("image", tooltip="The render, or any picture."),
                io.Mask.Input("mask", tooltip="White where the model may paint."),
                AvatarSocket.Input(
                    "avatar",
                    optional=True,
                    tooltip="The avatar that was rendered. It gives the losses; without it, the "
                    "node only iterates.",
                ),
                clip_vision_socket(),
                *loop_widgets(),
                *widgets(BODY),
            ],
            outputs=[io.Image.Output("image", tooltip="The picture, repaired inside the mask.")],
        )

    @classmethod
    def execute(
        cls, image: Tensor, mask: Tensor, avatar: Avatar | Nobody | None = None, **given: Any
    ) -> io.NodeOutput:
        from ..diffbody_ops.refinement.crops import paste
        from ..diffbody_ops.refinement.tasks import body_grid, body_task, check_size
        from .host.conditioning import has_hints_in_patches, has_references

        values = defaults(LOOP + BODY) | given
        refiner, frames = _refiner(values), to_frames(image)
        masks = to_masks(mask, [frame.size for frame in frames])
        judges = None
        if avatar is None and values.get("clip_vision") is not None:
            refiner.notes.append(NO_LOSSES)
        if avatar is None and values["iterations"] > refiner.settings.passes(False):
            refiner.notes.append(FEWER_PASSES.format(refiner.settings.passes(False)))
        if isinstance(avatar, Nobody):
            avatar = None
        if avatar is not None:
            check_size(frames[0].image, avatar)
            if refiner.settings.passes(True) > 1 and any(mask.any() for mask in masks):
                judges = load_judges(refiner.model.load_device, values.get("clip_vision"))
        whole_frame = values["whole_frame"] or has_hints_in_patches(refiner.model)
        automatic = "crop" if has_references(values["positive"]) else "mask"
        repaint = automatic if values["repaint"] == "auto" else values["repaint"]
        for index, (frame, selected) in enumerate(zip(frames, masks, strict=True)):
            if not selected.any():
                refiner.notes.append(NO_MASK)
                continue
            grid = body_grid(selected, avatar, refiner.resolution, whole_frame)
            task = body_task(frame.image, selected, grid, avatar, judges)
            best = refiner(replace(task, repaint_all=repaint == "crop"), grid, frame.size, index)
            frames[index] = replace(frame, image=paste(frame.image, selected, best.picture, grid))
        return io.NodeOutput(to_batch(frames), ui=refiner.ui())


class FaceCropRefine(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyFaceCropRefine",
            display_name="Face Crop Refine (DiffBody)",
            category=CATEGORY,
            description="Refines the face on a crop of its own, towards the face in the photo.",
            search_aliases=["face detailer", "restore face", "identity", "facial refinement"],
            inputs=[
                *model_sockets(),
                io.Image.Input("image", tooltip="The render, or the picture refined from it."),
                AvatarSocket.Input("avatar", tooltip="The avatar that was rendered."),
                clip_vision_socket(),
                *loop_widgets(),
                *widgets([replace(IDENTITY, choices=tuple(identity_choices())), KEEP]),
            ],
            outputs=[
                io.Image.Output("face", tooltip="The refined crop, at the size of its box."),
                io.Mask.Output("face_mask", tooltip="Where it changed. Empty if it did not."),
                io.BoundingBox.Output("bounding_box", tooltip="Its place, for Poisson Merge."),
            ],
        )

    @classmethod
    def execute(cls, image: Tensor, avatar: Avatar | Nobody, **given: Any) -> io.NodeOutput:
        from ..diffbody_ops.refinement.crops import paste
        from ..diffbody_ops.refinement.tasks import check_size, face_grid, face_task
        from ..diffbody_ops.refinement.views import face_mask

        values = defaults((*LOOP, IDENTITY, KEEP)) | given
        refiner, frames = _refiner(values), to_frames(image)
        grid, canvas = None, Box.of_image(frames[0].image)
        if not isinstance(avatar, Nobody):
            check_size(frames[0].image, avatar)
            grid = face_grid(avatar, refiner.resolution)
        box = (grid.box if grid else Box(0, 0, 64, 64)) & canvas
        faces = [
            Frame(f.image[box.slices].clone(), None if f.alpha is None else f.alpha[box.slices])
            for f in frames
        ]
        masks = torch.zeros(len(frames), box.height, box.width)
        place = {"x": box.x, "y": box.y, "width": box.width, "height": box.height}
        if grid is None or isinstance(avatar, Nobody):
            refiner.notes.append(NO_FACE)
            return io.NodeOutput(to_batch(faces), masks, place, ui=refiner.ui())

        judges = load_judges(
            refiner.model.load_device, values.get("clip_vision"), values["identity"]
        )
        inner = face_mask(grid.box.width)[box.relative_to(grid.box).slices]
        in_box = replace(grid, box=grid.box.relative_to(box))
        for index, frame in enumerate(frames):
            task = face_task(frame.image, grid, avatar, judges)
            best = refiner(task, grid, frame.size, index)
            if best.loss is None:
                refiner.notes.append(NO_REFERENCE)
            elif values[KEEP.name] and best.loss >= (own := task.loss(task.image)):
                refiner.notes.append(NO_BETTER.format(own))
                continue
            refined = paste(faces[index].image, inner, best.picture, in_box)
            faces[index], masks[index] = replace(faces[index], image=refined), inner
        return io.NodeOutput(to_batch(faces), masks, place, ui=refiner.ui())

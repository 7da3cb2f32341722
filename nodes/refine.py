"""The paper's two refinement steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..diffbody_ops.core.box import Box
from ..diffbody_ops.options import Option, Values, defaults
from .convert import Frame, to_batch, to_frames, to_masks
from .diffusion_widgets import LOOP, clip_vision_socket, loop_settings, loop_widgets, model_sockets
from .host.judges import SFACE, identity_choices, load_judges
from .items import Nobody, check_alone
from .sockets import CATEGORY, AvatarSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.refinement.subject import Subject
    from ..diffbody_ops.refinement.tasks import Judges
    from ..diffbody_ops.texture.avatar import Avatar
    from .host.refiner import Refiner

BODY = (
    Option(
        "repaint",
        "auto",
        "mask samples only in the mask. crop lets the model repaint the whole crop, matches its "
        "position and colour, and pastes the mask. auto takes crop for instruction editors, unless "
        "`strength` is connected.",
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
    "keep_if_no_better",
    True,
    "Paint only what is damaged in the face, and leave that too unless an iteration lowers the "
    "loss.",
)
NO_MASK = "The mask is empty, so the picture is left as it is."
NO_FACE = "No face is in view, so the picture is left as it is."
NO_BETTER = "No iteration beat the face's own loss of {:.4f}, so it is left as it is."
NO_LOSSES = "`clip_vision` has no effect, since no `avatar` gives the losses."
FEWER_PASSES = (
    "`iterations` stops at {}, since no `avatar` gives losses that tell more passes apart."
)
NO_STRENGTH = "`strength` has no effect, since `preset` is paper."
BACKGROUND_LEFT = (
    "The {:.0%} of the mask that is background is left, so that no limb can grow there. To repaint "
    "it, give `background_mask` to another of these nodes, with an untrained model."
)
BACKGROUND_ONLY = "The mask is background, so the model is shown the scene without the person."
NO_DAMAGE = "The face is the photo's own, so it is left as it is."
NO_REFERENCE = "The photo shows no face to compare with, so the face was refined without losses."


def _refiner(values: Values) -> Refiner:
    from .host.diffusion import Guidance, check_vae, native_resolution
    from .host.refiner import Refiner

    model, vae = values["model"], values["vae"]
    check_vae(model, vae)
    guidance = Guidance(values["positive"], values["negative"], values["cfg"])
    resolution = values["resolution"] or native_resolution(model)
    return Refiner(model, vae, guidance, loop_settings(values), resolution)


def _subject(avatar: Avatar | Nobody | None, image: Tensor) -> Subject | None:
    from ..diffbody_ops.refinement.subject import Subject

    if avatar is None or isinstance(avatar, Nobody):
        return None
    check_alone(avatar)
    subject = Subject(avatar)
    subject.check_size(image)
    return subject


def _refined_body(
    refiner: Refiner,
    values: Values,
    pictures: tuple[Tensor, Tensor, Tensor | None],
    subject: Subject | None,
    judges: Callable[[], Judges],
    index: int,
) -> Tensor:
    """One picture of the batch, from its image, mask and strength."""
    from ..diffbody_ops.refinement.crops import paste
    from ..diffbody_ops.refinement.subject import STRAY
    from ..diffbody_ops.refinement.tasks import body_grid, body_task, judged
    from .host.conditioning import has_hints_in_patches, has_references

    (image, mask, strength), published = pictures, refiner.settings.published
    shown, mask = image, mask if strength is None else mask * (strength > 0)
    if not mask.any():
        refiner.notes.append(NO_MASK)
        return image
    if subject is not None and not published:
        share = subject.share_on_person(mask)
        if share < STRAY:
            refiner.notes.append(BACKGROUND_ONLY)
            mask = mask * ~subject.outline
            shown, subject = subject.removed_from(image, mask), None
        else:
            refiner.notes.extend([BACKGROUND_LEFT.format(1 - share)] * (1 - share > STRAY))
            mask = mask * subject.outline
    whole_frame = values["whole_frame"] or has_hints_in_patches(refiner.model)
    grid = body_grid(mask, subject, refiner.resolution, whole_frame)
    task = body_task(shown, mask, strength, grid)
    if subject is not None and refiner.settings.passes(True) > 1:
        task = judged(task, grid, subject, judges(), published)
    automatic = "crop" if has_references(values["positive"]) and strength is None else "mask"
    repaint = automatic if values["repaint"] == "auto" else values["repaint"]
    best = refiner(replace(task, repaint_all=repaint == "crop"), grid, shown, index)
    return paste(image, mask, best.picture, grid)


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
                    tooltip="The avatar that was rendered. It gives the losses, and keeps the "
                    "person and the background apart. Without it, the node only iterates.",
                ),
                clip_vision_socket(),
                *loop_widgets(),
                *widgets(BODY),
                io.Mask.Input(
                    "strength",
                    optional=True,
                    tooltip="From Render with Mask: each pixel's own noise, which `noise` scales. "
                    "Without it, the whole mask gets `noise`.",
                ),
            ],
            outputs=[io.Image.Output("image", tooltip="The picture, repaired inside the mask.")],
        )

    @classmethod
    def execute(
        cls, image: Tensor, mask: Tensor, avatar: Avatar | Nobody | None = None, **given: Any
    ) -> io.NodeOutput:
        values = defaults(LOOP + BODY) | given
        refiner, frames = _refiner(values), to_frames(image)
        sizes, subject = [frame.size for frame in frames], _subject(avatar, frames[0].image)
        masks, strengths = to_masks(mask, sizes), None
        if values.get("strength") is not None and refiner.settings.published:
            refiner.notes.append(NO_STRENGTH)
        elif values.get("strength") is not None:
            strengths = to_masks(values["strength"], sizes, "strength")
        if avatar is None and values.get("clip_vision") is not None:
            refiner.notes.append(NO_LOSSES)
        if avatar is None and values["iterations"] > refiner.settings.passes(False):
            refiner.notes.append(FEWER_PASSES.format(refiner.settings.passes(False)))
        judges = cache(lambda: load_judges(refiner.model.load_device, values.get("clip_vision")))
        for index, frame in enumerate(frames):
            pictures = frame.image, masks[index], strengths[index] if strengths else None
            refined = _refined_body(refiner, values, pictures, subject, judges, index)
            frames[index] = replace(frame, image=refined)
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
        from ..diffbody_ops.core.pixels import resize
        from ..diffbody_ops.refinement.crops import paste, resample
        from ..diffbody_ops.refinement.tasks import face_grid, face_task
        from ..diffbody_ops.refinement.views import face_mask

        values = defaults((*LOOP, IDENTITY, KEEP)) | given
        refiner, frames = _refiner(values), to_frames(image)
        subject, canvas = _subject(avatar, frames[0].image), Box.of_image(frames[0].image)
        grid = None if subject is None else face_grid(subject, refiner.resolution)
        box = (grid.box if grid else Box(0, 0, 64, 64)) & canvas
        faces = [
            Frame(f.image[box.slices].clone(), None if f.alpha is None else f.alpha[box.slices])
            for f in frames
        ]
        masks = torch.zeros(len(frames), box.height, box.width)
        place = {"x": box.x, "y": box.y, "width": box.width, "height": box.height}
        if grid is None or subject is None:
            refiner.notes.append(NO_FACE)
            return io.NodeOutput(to_batch(faces), masks, place, ui=refiner.ui())

        device, published = refiner.model.load_device, refiner.settings.published
        judges = cache(lambda: load_judges(device, values.get("clip_vision"), values["identity"]))
        in_box = replace(grid, box=grid.box.relative_to(box))
        for index, frame in enumerate(frames):
            mask, inner = face_mask(grid.size[0]), face_mask(grid.box.width)
            if values[KEEP.name] and not published:
                mask = subject.face_damage(frame.image, grid)
                inner = inner * (resize(mask, grid.box.size) > 0.5)
            if not inner.any():
                refiner.notes.append(NO_DAMAGE)
                continue
            task = face_task(frame.image, mask, grid, subject, judges(), published)
            best = refiner(task, grid, frame.image, index)
            if best.loss is None:
                refiner.notes.append(NO_REFERENCE)
            elif values[KEEP.name]:
                own = task.loss(task.image)
                if task.loss(resample(best.picture, grid.size)) >= own:
                    refiner.notes.append(NO_BETTER.format(own))
                    continue
            inner = inner[box.relative_to(grid.box).slices]
            refined = paste(faces[index].image, inner, best.picture, in_box)
            faces[index], masks[index] = replace(faces[index], image=refined), inner
        return io.NodeOutput(to_batch(faces), masks, place, ui=refiner.ui())

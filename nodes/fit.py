"""Photo -> body, and body -> avatar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io, ui

from ..diffbody_ops import options
from ..diffbody_ops.core.errors import DiffBodyError, NetworkFileError
from ..diffbody_ops.core.limits import check_memory, held_bytes
from .convert import flattened, naming_item, rows, selection, split_masks, to_frames
from .host.memory import free_bytes
from .host.models import host_models, model_folder
from .host.progress import Progress, notice_all
from .items import Nobody, numbered
from .sockets import CATEGORY, AvatarSocket, BodySocket, KeypointSocket, MhrSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.fitting.body import Body
    from ..diffbody_ops.fitting.fit import FitSettings

MOST_SHOWN, SHOWN_CELLS = 8, 1_000_000  # overlays on the node


class FitSMPLX(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyFitSMPLX",
            display_name="Fit Body (DiffBody)",
            category=CATEGORY,
            description="Finds a person in a photo, and fits a 3D body to their pose and outline.",
            search_aliases=["smplx", "smpl", "anny", "body mesh", "3d pose", "detect person"],
            is_input_list=True,
            has_intermediate_output=True,
            inputs=[
                io.Image.Input("image", tooltip="The photo. A batch gives a list of bodies."),
                io.Mask.Input(
                    "person_mask",
                    optional=True,
                    tooltip="White on the person to edit. It chooses them and gives their outline.",
                ),
                KeypointSocket.Input(
                    "keypoints",
                    optional=True,
                    tooltip="The person's joints from another detector or an editor. With a mask "
                    "or alpha as well, drawn characters work.",
                ),
                MhrSocket.Input(
                    "mhr_pose_data",
                    optional=True,
                    tooltip="3D joints from SAM 3D Body, in place of keypoints.",
                ),
                *widgets(options.FIT),
                io.Mask.Input(
                    "image_mask",
                    optional=True,
                    tooltip="The MASK of the photo's Load Image. It keeps a transparent photo "
                    "transparent, and a dab in the mask editor chooses the person.",
                ),
            ],
            outputs=[
                BodySocket.Output(
                    "body", tooltip="The fitted body, with its photo.", is_output_list=True
                ),
                io.Mask.Output("mask", tooltip="The person in the photo.", is_output_list=True),
                io.Image.Output(
                    "overlay",
                    tooltip="The fit and the items on the photo, with each person's number.",
                    is_output_list=True,
                ),
                KeypointSocket.Output(
                    "keypoints", tooltip="The person's joints in the photo.", is_output_list=True
                ),
            ],
        )

    @classmethod
    def execute(cls, **inputs: list[Any]) -> io.NodeOutput:
        from ..diffbody_ops.fitting.fit import STEPS
        from ..diffbody_ops.perception.mhr import read_mhr
        from ..diffbody_ops.perception.pose_files import read_frames
        from ..diffbody_ops.steps import fit_settings

        frames = [frame for batch in inputs["image"] for frame in to_frames(batch)]
        split: dict[str, Any] = {
            "image": frames,
            "person_mask": flattened(inputs.get("person_mask"), split_masks),
            "image_mask": flattened(inputs.get("image_mask"), split_masks),
            "keypoints": flattened(
                inputs.get("keypoints"), lambda k: read_frames(k, frames[0].size)
            ),
            "mhr_pose_data": flattened(inputs.get("mhr_pose_data"), read_mhr),
        }
        if split["keypoints"] and split["mhr_pose_data"]:
            raise DiffBodyError("Both `keypoints` and `mhr_pose_data` are connected. Keep one.")
        items = [options.defaults(options.FIT) | item for item in rows(**inputs | split)]
        check_memory([held_bytes(item["image"].size) for item in items], free_bytes(), "photos")
        progress = Progress(STEPS * len(items))
        bodies: list[Body | Nobody] = []
        notes, faults = [], []
        for item in items:
            settings = fit_settings(item, model_folder("smplx"))
            try:
                bodies.append(body := _fit(item, settings, progress))
                notes.append(_notes(item, body))
            except NetworkFileError:
                raise
            except DiffBodyError as error:
                bodies.append(Nobody(item["image"]))
                notes.append([f"Left as it is. {error}"])
                faults.append(str(error))
        if len(faults) == len(items):
            with naming_item("Image", 0, len(items)):
                raise DiffBodyError(faults[0])
        masks, overlays, keypoints = map(list, zip(*map(_outputs, bodies), strict=True))
        shown = notice_all(numbered("Image", notes)) | {"images": _previews(bodies, overlays)}
        return io.NodeOutput(bodies, masks, overlays, keypoints, ui=shown)


def _fit(item: options.Values, settings: FitSettings, progress: Progress) -> Body:
    from ..diffbody_ops.fitting.fit import Evidence
    from ..diffbody_ops.steps import fit_loaded_photo, fit_photo

    frame, people = item["image"], item["keypoints"] or item["mhr_pose_data"] or []
    given = host_models(), settings, Evidence(selection(item["person_mask"], frame.size), people)
    mask = selection(item["image_mask"], frame.size)
    if mask is None:
        return fit_photo(frame.image, frame.alpha, *given, progress)
    return fit_loaded_photo(frame.image, mask, *given, progress)


def _notes(item: options.Values, body: Body) -> list[str]:
    from ..diffbody_ops.notices import NO_KEYPOINTS, person_taken

    masks = (item[name] for name in ("person_mask", "image_mask"))
    has_mask = any(mask is not None and mask.amin() < mask.amax() for mask in masks)
    notes = person_taken(body, item["person"], has_mask)
    return notes + [NO_KEYPOINTS] * ([] in (item["keypoints"], item["mhr_pose_data"]))


def _outputs(body: Body | Nobody) -> tuple[torch.Tensor, torch.Tensor, list[dict[str, Any]]]:
    """The mask, the overlay and the keypoints."""
    from ..diffbody_ops.fitting.overlay import draw_overlay
    from ..diffbody_ops.perception.keypoints import to_pose_keypoint

    if isinstance(body, Nobody):
        return body.empty_mask(), body.frame.image[None].clone(), body.keypoints()
    return body.matte[None].clone(), draw_overlay(body)[None], [to_pose_keypoint([body.keypoints])]


def _previews(bodies: list[Body | Nobody], overlays: list[torch.Tensor]) -> list[Any]:
    """Where there was a choice, the node shows the part of the overlay that has the people."""
    from ..diffbody_ops.core.box import Box
    from ..diffbody_ops.core.pixels import Grid

    files: list[Any] = []
    for body, (overlay,) in zip(bodies, overlays, strict=True):
        people = () if isinstance(body, Nobody) else body.observation.people
        if len(people) > 1 and len(files) < MOST_SHOWN:
            box = Box.around(torch.cat([person.points[person.found, :2] for person in people]))
            grid = Grid.within(box.grown(box.height // 3) & Box.of_image(overlay), SHOWN_CELLS)
            files += ui.PreviewImage(grid.take(overlay)[None]).values
    return files


class ProjectTexture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyProjectTexture",
            display_name="Project Texture (DiffBody)",
            category=CATEGORY,
            description="Dresses the body in its photo, and prepares the background behind it.",
            search_aliases=["avatar", "texture body", "projective texturing", "clean plate"],
            is_input_list=True,
            inputs=[
                BodySocket.Input("body", tooltip="From Fit Body."),
                io.Image.Input(
                    "background",
                    optional=True,
                    tooltip="The same view without the person, at the photo's size. It shows "
                    "wherever an edit uncovers the background.",
                ),
                io.Mask.Input(
                    "carried_mask",
                    optional=True,
                    tooltip="White on bags and held things, which then move without bending.",
                ),
                *widgets(options.TEXTURE),
                io.Image.Input(
                    "items",
                    optional=True,
                    tooltip="A repainted copy of Item Mask's map, in place of the items found.",
                ),
            ],
            outputs=[
                AvatarSocket.Output(
                    "avatar", tooltip="The dressed body, ready to edit.", is_output_list=True
                )
            ],
        )

    @classmethod
    def execute(cls, **inputs: list[Any]) -> io.NodeOutput:
        from ..diffbody_ops.steps import dress
        from ..diffbody_ops.texture.project import STEPS

        split: dict[str, Any] = {
            "background": flattened(inputs.get("background"), to_frames),
            "carried_mask": flattened(inputs.get("carried_mask"), split_masks),
            "items": flattened(inputs.get("items"), to_frames),
        }
        items = rows(**inputs | split)
        progress = Progress(STEPS * len(items))
        avatars: list[Any] = []
        for index, item in enumerate(items):
            body, values = item["body"], options.defaults(options.TEXTURE) | item
            if isinstance(body, Nobody):
                avatars.append(body)
                continue
            background = item["background"] and item["background"].image
            painted = item["items"] and item["items"].image
            carried = selection(item["carried_mask"], body.camera.size)
            with naming_item("Body", index, len(items)):
                avatars.append(dress(body, values, background, carried, progress, painted))
        return io.NodeOutput(avatars)

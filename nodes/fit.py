"""Photo -> body, and body -> avatar."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import io, ui

from ..diffbody_ops import options
from ..diffbody_ops.core.errors import DiffBodyError, NetworkFileError
from ..diffbody_ops.core.limits import check_memory, held_bytes
from .convert import flattened, naming_item, rows, selection, split_masks, stretched, to_frames
from .host.memory import free_bytes
from .host.models import host_models, model_folder
from .host.progress import Progress, notice_all
from .items import Group, Nobody, as_item, members, numbered
from .sockets import CATEGORY, AvatarSocket, BodySocket, KeypointSocket, MhrSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.fitting.body import Body
    from ..diffbody_ops.fitting.fit import FitSettings

MOST_SHOWN, SHOWN_CELLS = 8, 1_000_000  # overlays on the node
_LATER = (options.PEOPLE, options.SAME_PERSON)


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
                *widgets(_LATER),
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
        from ..diffbody_ops.fitting.shared import sharing_one_shape
        from ..diffbody_ops.notices import NO_KEYPOINTS, ONE_PHOTO
        from ..diffbody_ops.perception.mhr import read_mhr
        from ..diffbody_ops.perception.pose_files import read_frames
        from ..diffbody_ops.steps import fit_people, fit_settings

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
        items = [
            options.defaults((*options.FIT, *_LATER)) | item for item in rows(**inputs | split)
        ]
        counts = [len(options.chosen_people(item) or [0]) for item in items]
        needs = [n * held_bytes(item["image"].size) for n, item in zip(counts, items, strict=True)]
        check_memory(needs, free_bytes(), "photos")
        progress = Progress(STEPS * sum(counts))
        bodies: list[Body | Group | Nobody] = []
        notes, faults = [], []
        for item in items:
            settings = fit_settings(item, model_folder("smplx"))
            try:
                people, own = fit_people(
                    partial(_fit, item, settings, progress), item, _has_mask(item)
                )
                bodies.append(as_item(people))
                notes.append(
                    own + [NO_KEYPOINTS] * ([] in (item["keypoints"], item["mhr_pose_data"]))
                )
            except NetworkFileError:
                raise
            except DiffBodyError as error:
                bodies.append(Nobody(item["image"]))
                notes.append([f"Left as it is. {error}"])
                faults.append(str(error))
        if len(faults) == len(items):
            with naming_item("Image", 0, len(items)):
                raise DiffBodyError(faults[0])
        shoot = {i: b for i, b in enumerate(bodies) if items[i]["same_person"] and members(b)}
        for index, body in zip(
            shoot, sharing_one_shape([members(b)[0] for b in shoot.values()]), strict=True
        ):
            bodies[index] = body
            notes[index] += [ONE_PHOTO] * (len(shoot) == 1)
        masks, overlays, keypoints = map(list, zip(*map(_outputs, bodies), strict=True))
        shown = notice_all(numbered("Image", notes)) | {"images": _previews(bodies, overlays)}
        return io.NodeOutput(bodies, masks, overlays, keypoints, ui=shown)


def _fit(item: options.Values, settings: FitSettings, progress: Progress, number: int) -> Body:
    from ..diffbody_ops.fitting.fit import Evidence
    from ..diffbody_ops.steps import fit_loaded_photo, fit_photo

    frame, people = item["image"], item["keypoints"] or item["mhr_pose_data"] or []
    settings = replace(settings, person=number)
    given = host_models(), settings, Evidence(selection(item["person_mask"], frame.size), people)
    mask = selection(item["image_mask"], frame.size)
    if mask is None:
        return fit_photo(frame.image, frame.alpha, *given, progress)
    return fit_loaded_photo(frame.image, mask, *given, progress)


def _has_mask(item: options.Values) -> bool:
    masks = (item[name] for name in ("person_mask", "image_mask"))
    return any(mask is not None and mask.amin() < mask.amax() for mask in masks)


def _outputs(
    body: Body | Group | Nobody,
) -> tuple[torch.Tensor, torch.Tensor, list[dict[str, Any]]]:
    """The mask, the overlay and the keypoints."""
    from ..diffbody_ops.perception.keypoints import to_pose_keypoint
    from ..diffbody_ops.steps import overlay_of

    if isinstance(body, Nobody):
        return body.empty_mask(), body.frame.image[None].clone(), body.keypoints()
    people = members(body)
    mask = torch.stack([one.matte for one in people]).sum(0, keepdim=True).clamp_(max=1)
    return mask, overlay_of(people)[None], [to_pose_keypoint([one.keypoints for one in people])]


def _previews(bodies: list[Body | Group | Nobody], overlays: list[torch.Tensor]) -> list[Any]:
    """Where there was a choice, the node shows the part of the overlay that has the people."""
    from ..diffbody_ops.core.box import Box
    from ..diffbody_ops.core.pixels import Grid

    files: list[Any] = []
    for body, (overlay,) in zip(bodies, overlays, strict=True):
        people = () if isinstance(body, Nobody) else members(body)[0].observation.people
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
                io.Mask.Input(
                    "keep_mask",
                    optional=True,
                    tooltip="White on print that is to keep its proportions, besides the logos "
                    "and buttons that are found.",
                ),
                io.Mask.Input(
                    "protect_mask",
                    optional=True,
                    tooltip="White on what must stay exactly as it is. Edits fade out towards it.",
                ),
                BodySocket.Input(
                    "also",
                    optional=True,
                    tooltip="From another Fit Body: the same person in the same clothes, from "
                    "behind or from the side. A list or a group gives several views.",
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
        from ..diffbody_ops.steps import Guidance, dress
        from ..diffbody_ops.texture.project import STEPS

        split: dict[str, Any] = {
            "background": flattened(inputs.get("background"), to_frames),
            "items": flattened(inputs.get("items"), to_frames),
        }
        for name in ("carried_mask", "keep_mask", "protect_mask"):
            split[name] = flattened(inputs.get(name), split_masks)
        views = inputs.pop("also", [])
        items = rows(**inputs | split)
        if views and len(items) > 1:
            raise DiffBodyError("`also` has more views for one photo. Give `body` only that one.")
        if any(isinstance(view, Nobody) for view in views):
            raise DiffBodyError("Nobody was found in a picture of `also`. Leave that one out.")
        also = [body for view in views for body in members(view)] or None
        progress = Progress(STEPS * sum(len(members(item["body"])) for item in items))
        avatars: list[Any] = []
        for index, item in enumerate(items):
            body, values = item["body"], options.defaults(options.TEXTURE) | item
            if isinstance(body, Nobody):
                avatars.append(body)
                continue
            size, protected = members(body)[0].camera.size, item["protect_mask"]
            given = Guidance(
                item["background"] and item["background"].image,
                selection(item["carried_mask"], size),
                item["items"] and item["items"].image,
                selection(item["keep_mask"], size),
                None if protected is None else stretched(protected, size),
                also,
            )
            with naming_item("Body", index, len(items)):
                avatars.append(as_item(dress(members(body), values, given, progress)))
        return io.NodeOutput(avatars)

"""Avatar and clip -> frames, and a rigged figure with that motion."""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING, Any

import torch
from comfy_api.latest import Types, io

from ..diffbody_ops import options
from ..diffbody_ops.core.errors import DiffBodyError
from ..diffbody_ops.core.limits import RENDER_BYTES_PER_PIXEL
from .convert import Frame, to_batch, to_frames
from .host.memory import free_bytes
from .host.models import host_models
from .host.progress import Progress, check_cancel, notice_all
from .items import Group, Nobody, members
from .sockets import CATEGORY, AvatarSocket, KeypointSocket
from .widgets import widgets

if TYPE_CHECKING:
    from ..diffbody_ops.clips import Clip
    from ..diffbody_ops.texture.avatar import Avatar

_WIDGETS = (options.FPS, *(option for option in options.POSE if option.name != "pose"))


class Animate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DiffBodyAnimate",
            display_name="Animate (DiffBody)",
            category=CATEGORY,
            description="Moves the person as in a video or a pose clip, whose frames are solved "
            "together.",
            search_aliases=["video", "clip", "dance", "motion transfer", "motion capture"],
            has_intermediate_output=True,
            inputs=[
                AvatarSocket.Input("avatar", tooltip="From Project Texture, or from an edit."),
                io.Image.Input(
                    "pose_frames",
                    optional=True,
                    tooltip="A video's frames, of anyone or of an OpenPose skeleton. Only the "
                    "motion is taken.",
                ),
                KeypointSocket.Input(
                    "pose_keypoints", optional=True, tooltip="A clip from a pose detector."
                ),
                *widgets(_WIDGETS),
            ],
            outputs=[
                io.Image.Output("frames", tooltip="One batch, for Create Video."),
                io.Mask.Output("refine_mask", tooltip="White where the photo had no pixels."),
                io.Mask.Output("person_mask", tooltip="The person in each frame."),
                io.File3DGLB.Output(
                    "glb", tooltip="The rigged figure with this motion, for Save 3D Model."
                ),
            ],
        )

    @classmethod
    def execute(cls, avatar: Avatar | Group | Nobody, **inputs: Any) -> io.NodeOutput:
        from ..diffbody_ops.clips import animate
        from ..diffbody_ops.editing.canvas import leaves_canvas
        from ..diffbody_ops.notices import LEAVES_CANVAS
        from ..diffbody_ops.rendering.alpha import edited_alpha
        from ..diffbody_ops.rendering.glb import rigged_glb
        from ..diffbody_ops.rendering.render import render
        from ..diffbody_ops.steps import Request

        if isinstance(avatar, Nobody):
            raise DiffBodyError("Nobody was found in this photo. Give one with a person.")
        people, values = members(avatar), options.defaults((*options.EDIT, *_WIDGETS)) | inputs
        clip, count = _clip(values, people[0].body.camera.size)
        progress, poses, leaves = Progress(count), [], False
        batches: list[torch.Tensor] = []
        _check_fit(people[0], count)
        for index, frame in enumerate(animate(people, Request.of(values), clip)):
            result = render(frame, check_cancel)
            image = to_batch([Frame(result.image, edited_alpha(frame, result))])[0]
            pictures = image, result.refine_mask, result.person_mask
            if not batches:
                _check_fit(frame, count)
                batches = [torch.empty(count, *one.shape) for one in pictures]
            for batch, picture in zip(batches, pictures, strict=True):
                batch[index] = picture
            poses.append(frame.pose)
            leaves = leaves or leaves_canvas(frame)
            progress()
        glb = Types.File3D(BytesIO(rigged_glb(frame, poses, clip.fps)), "glb")
        return io.NodeOutput(*batches, glb, ui=notice_all(clip.notes + [LEAVES_CANVAS] * leaves))


def _clip(values: options.Values, size: tuple[int, int]) -> tuple[Clip, int]:
    """With its number of frames."""
    from ..diffbody_ops.clips import Clip
    from ..diffbody_ops.perception.pose_files import as_poses, read_frames

    pictures, keypoints = values.get("pose_frames"), values.get("pose_keypoints")
    if (pictures is None) == (keypoints is None):
        raise DiffBodyError("Connect either `pose_frames` or `pose_keypoints`.")
    fps, number = values["fps"] or options.USUAL_FPS, values["pose_person"]
    if pictures is None:
        frames = as_poses(read_frames(keypoints, size), size)
        return Clip.of_keypoints(frames, fps, number), len(frames)
    images = [frame.image for frame in to_frames(pictures, "pose_frames")]

    def cancellable() -> Any:
        for image in images:
            check_cancel()
            yield image

    return Clip.of_pictures(cancellable(), fps, number, host_models()), len(images)


def _check_fit(avatar: Avatar, count: int) -> None:
    each, free = RENDER_BYTES_PER_PIXEL * avatar.canvas.width * avatar.canvas.height, free_bytes()
    if count * each > free:
        raise DiffBodyError(
            f"{count} frames need about {count * each / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB are free. Use a smaller photo or {free // each} frames, or the "
            "diffbody command, which holds one."
        )

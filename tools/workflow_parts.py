"""The groups of nodes that several templates share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from demo import PHOTO, RESULT
from workflow_graph import Download, Node, Workflow


def hub(directory: str, repository: str, path: str) -> Download:
    return Download(directory, f"https://huggingface.co/{repository}/resolve/main/{path}")


SDPOSE = hub("checkpoints", "Comfy-Org/SDPose", "checkpoints/sdpose_wholebody_fp16.safetensors")
BIREFNET = hub(
    "background_removal", "Comfy-Org/BiRefNet", "background_removal/birefnet.safetensors"
)
RT_DETR = hub(
    "diffusion_models", "Comfy-Org/SDPose", "diffusion_models/rt_detr_v4-x-hgnet_fp16.safetensors"
)
SAM_3D_BODY = hub(
    "detection", "Comfy-Org/sam-3d-body", "detection/sam_3d_body_dinov3_bf16.safetensors"
)
MOST_PEOPLE = 10  # each costs the joints' network a pass

Joints = Callable[[Workflow, Node, Node], tuple[str, list[Node]]]
"""From the photo and its people's boxes to an input of Fit Body, and the nodes that end in it."""


@dataclass(frozen=True)
class Geometry:
    body: Node
    avatar: Node
    render: Node


def add_photo(w: Workflow) -> Node:
    return w.add("LoadImage", "Your photo", int(PHOTO), image="diffbody_standing.png")


def add_fit(w: Workflow, photo: Node, **evidence: Any) -> Node:
    return w.add("DiffBodyFitSMPLX", image=photo[0], image_mask=photo[1], **evidence)


def add_geometry(w: Workflow, body: Node | None = None, **edit: Any) -> Geometry:
    """The nodes that every workflow has. `body` is a fit of the workflow's own."""
    body = body or add_fit(w, add_photo(w))
    texture = w.add("DiffBodyProjectTexture", body=body[0])
    avatar = w.add("DiffBodyEditPoseShape", avatar=texture[0], **edit)
    render = w.add("DiffBodyRenderWithMask", avatar=avatar[0])
    w.groups["Photo"] = [[body.inputs["image"][0]], [body]]
    w.groups["Edit"] = [[texture, avatar]]
    return Geometry(body, avatar, render)


def with_result(w: Workflow, image: Node, *beside: Node, name: Any = "DiffBody") -> Workflow:
    save = w.add("SaveImage", "Result", int(RESULT), images=image[0], filename_prefix=name)
    w.groups["Result"] = [[save, *beside]]
    # Edit Pose and Shape unfolds far, so the render heads the next column.
    render = next(node for node in w.nodes if node.type == "DiffBodyRenderWithMask")
    titles = list(w.groups)
    w.groups[titles[titles.index("Edit") + 1]][0].insert(0, render)
    return w


def add_measure(w: Workflow, geometry: Geometry) -> Node:
    return w.add("DiffBodyMeasure", avatar=geometry.avatar[0], heading=geometry.avatar[1])


def add_invented(w: Workflow, geometry: Geometry) -> Node:
    return w.add("MaskPreview", "Invented pixels", mask=geometry.render[1])


def add_sdpose(w: Workflow, photo: Node, boxes: Node) -> tuple[str, list[Node]]:
    loader = w.add("CheckpointLoaderSimple", ckpt_name=SDPOSE)
    inputs = {"model": loader[0], "vae": loader[2], "image": photo[0], "bboxes": boxes[0]}
    return "keypoints", [loader, w.add("SDPoseKeypointExtractor", **inputs)]


def add_sam_3d_body(w: Workflow, photo: Node, boxes: Node) -> tuple[str, list[Node]]:
    loader = w.add("SAM3DBody_Loader", model_file=SAM_3D_BODY)
    inputs = {"sam3d_body_model": loader[0], "image": photo[0], "bboxes": boxes[0]}
    return "mhr_pose_data", [loader, w.add("SAM3DBody_Predict", **inputs)]


def add_detected_geometry(w: Workflow, joints: Joints, **edit: Any) -> Geometry:
    """On the host's detectors. Without boxes, they would stretch the whole photo to one person."""
    photo = add_photo(w)
    detector = w.add("UNETLoader", unet_name=RT_DETR)
    people = {"class_name": "person", "max_detections": MOST_PEOPLE}
    boxes = w.add("RTDETR_detect", model=detector[0], image=photo[0], **people)
    socket, nodes = joints(w, photo, boxes)
    birefnet = w.add("LoadBackgroundRemovalModel", bg_removal_name=BIREFNET)
    outline = w.add("RemoveBackground", bg_removal_model=birefnet[0], image=photo[0])
    body = add_fit(w, photo, person_mask=outline[0], **{socket: nodes[-1][0]})
    geometry = add_geometry(w, body, **edit)
    overlay = w.add("PreviewImage", "The fit", images=body[2])
    w.groups["Photo"] = [[photo], [detector, boxes, *nodes, birefnet, outline], [overlay, body]]
    return geometry

"""Writes workflows/NAME.json and workflows/api/NAME.json, from the node schemas of a real host.

.venv/bin/python tools/make_workflows.py
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from comfy_host import ROOT, running_host
from demo import RESULT
from diffusion_workflows import (
    best_quality,
    controlnet_mix,
    instruction_editor,
    modern_inpaint,
    paper,
)
from newer_nodes import NEWER_NODES
from workflow_graph import Workflow
from workflow_parts import (
    add_detected_geometry,
    add_fit,
    add_geometry,
    add_invented,
    add_measure,
    add_photo,
    add_sam_3d_body,
    add_sdpose,
    with_result,
)

CLOSING = (
    "\n\nIn a group, set `person` on **Fit Body**, or dab someone in the photo's mask editor. "
    "The first run downloads the networks that find people into `models/diffbody`."
    "\n\nEdit adults only, and only with their consent. Saved PNGs hold every widget's value, a "
    "true weight too."
)


def instant() -> Workflow:
    w = Workflow(
        "## Weight, height and pose, with no checkpoint\n\n1. Choose a photo.\n"
        "2. Set `add_kg`, `add_cm`, a `pose` or a `turn` on **Edit Pose and Shape**.\n3. Run.\n\n"
        "The absolute figures are estimates, unless **Fit Body** has the true height and weight."
    )
    geometry = add_geometry(w, add_kg=20.0)
    return with_result(w, geometry.render, add_measure(w, geometry))


def pose_from_photo() -> Workflow:
    w = Workflow(
        "## Take the pose of another photo\n\nChoose your photo, and a photo of anyone in the "
        "pose that you want. Only the pose is taken from it: no pixels, shape or clothes.\n\n"
        "`pose_strength`, `upper_body_only` and `mirror` adjust it. The mask shows what the photo "
        "could not give; the `paper` and `modern_inpaint` templates repaint that."
    )
    source = w.add("LoadImage", "The pose to take", image="diffbody_dancing.png")
    pose = add_fit(w, source)
    w.groups = {"Photo": [], "Pose": [[source, pose]]}
    geometry = add_geometry(w, pose_body=pose[0], canvas="extend")
    return with_result(w, geometry.render, add_invented(w, geometry))


def pose_editor() -> Workflow:
    w = Workflow(
        "## Drag the pose\n\n1. Choose a photo.\n"
        "2. Press **Open pose editor** on Edit Pose and Shape.\n"
        "3. Drag a wrist, an ankle, the hips or the head.\n4. Press **Save and run**.\n\n"
        "The pose is saved with the workflow, and carries over to another photo or weight."
    )
    geometry = add_geometry(w, canvas="extend")
    return with_result(w, geometry.render, add_invented(w, geometry))


def size_range() -> Workflow:
    w = Workflow(
        "## A range of sizes from one photo\n\n`series` on **Edit Pose and Shape** lists the "
        "kilograms to add, and gives one picture for each. `series_of` makes it a range of "
        "heights, waists or turns instead.\n\nFor absolute weights, give **Fit Body** the true "
        "height and weight, and set `series_of` to `weight_kg`."
    )
    geometry = add_geometry(w, series="-10, 0, 10, 20, 30")
    parts = {"string_a": "DiffBody", "string_b": geometry.avatar[1], "delimiter": "_"}
    name = w.add("StringConcatenate", "File name", **parts)
    return with_result(w, geometry.render, add_measure(w, geometry), name, name=name[0])


def size_chart() -> Workflow:
    w = Workflow(
        "## One photo in every size of your chart\n\n1. Choose a photo, and give **Fit Body** the "
        "model's true height.\n2. Paste your chart into **Size Chart**, as CSV or straight from a "
        "spreadsheet.\n3. Run. Each picture is named by its size.\n\nThe chart needs chest or "
        "bust, waist or hips, in centimetres or inches. Weight follows from them."
    )
    body = add_fit(w, add_photo(w))
    texture = w.add("DiffBodyProjectTexture", body=body[0])
    sizes = w.add("DiffBodySizeChart", avatar=texture[0])
    render = w.add("DiffBodyRenderWithMask", avatar=sizes[0])
    w.groups = {"Photo": [[body.inputs["image"][0]], [body]], "Edit": [[texture, sizes]]}
    parts = {"string_a": "DiffBody", "string_b": sizes[1], "delimiter": "_"}
    name = w.add("StringConcatenate", "File name", **parts)
    measure = w.add("DiffBodyMeasure", avatar=sizes[0], heading=sizes[2])
    return with_result(w, render, measure, name, name=name[0])


def retouch() -> Workflow:
    w = Workflow(
        "## A small change, and layers to finish\n\n1. Choose a photo.\n2. On **Edit Pose and "
        "Shape**, set `add_kg`. Under its advanced settings are `straighten`, `level_shoulders`, "
        "`chin`, `head_turn` and `head_tilt`.\n3. Run. The PSD is in ComfyUI's output folder, with "
        "the original, the background, the shadow and the person on layers.\n\nA mask on **Project "
        "Texture**'s `protect_mask` keeps a part exactly as it is. `people` on **Fit Body** takes "
        "`1 3` or `all`."
    )
    geometry = add_geometry(w, add_kg=-4.0, straighten=0.7, level_shoulders=1.0)
    psd = w.add("DiffBodySavePSD", avatar=geometry.avatar[0])
    return with_result(w, geometry.render, psd)


def turnaround() -> Workflow:
    w = Workflow(
        "## All round, and a rigged figure\n\n1. Choose a photo from the front.\n2. If you have "
        "one from behind or from the side, choose it too. Select its two grey nodes, and press "
        "Ctrl+M to switch them on. Without it, the back is a guess.\n3. Run. You get eight views, "
        "and a GLB with a skeleton.\n\nFor a sheet of views in one picture, load it in both "
        "places. Set `person` to the front view's number, and the other Fit Body's `people` to "
        "the rest."
    )
    photo, other = add_photo(w), w.add("LoadImage", "Another view", image="diffbody_standing.png")
    body, view = add_fit(w, photo), add_fit(w, other)
    texture = w.add("DiffBodyProjectTexture", body=body[0], also=view[0])
    turns = ", ".join(map(str, range(0, 360, 45)))
    avatar = w.add("DiffBodyEditPoseShape", avatar=texture[0], series=turns, series_of="turn")
    render = w.add("DiffBodyRenderWithMask", avatar=avatar[0])
    mesh = w.add("DiffBodyToMesh", avatar=texture[0])
    figure = w.add("SaveGLB", "Rigged figure", mesh=mesh[1], filename_prefix="3d/DiffBody")
    w.muted = {other, view}
    w.groups = {"Photo": [[photo], [body]], "Behind": [[other, view]], "Edit": [[texture, avatar]]}
    return with_result(w, render, mesh, figure)


def animate() -> Workflow:
    w = Workflow(
        "## Move as in a video\n\n1. Choose a photo.\n2. Choose a video of anyone, or of an "
        "OpenPose skeleton. Only the motion is taken from it.\n3. Run. You get a video, and a GLB "
        "with a skeleton and that motion.\n\nA fixed camera and a person in full view work best. "
        "To change the weight too, put Edit Pose and Shape before **Animate**."
    )
    photo = add_photo(w)
    body = add_fit(w, photo)
    texture = w.add("DiffBodyProjectTexture", body=body[0])
    video = w.add("LoadVideo", "The motion to take", file="diffbody_dancing.mp4")
    parts = w.add("GetVideoComponents", video=video[0])
    clip = {"pose_frames": parts[0], "fps": parts[2], "canvas": "extend"}
    moved = w.add("DiffBodyAnimate", avatar=texture[0], **clip)
    made = w.add("CreateVideo", images=moved[0], audio=parts[1], fps=parts[2])
    save = w.add("SaveVideo", "Result", int(RESULT), video=made[0], filename_prefix="DiffBody")
    figure = w.add("SaveGLB", "Rigged figure", mesh=moved[3], filename_prefix="3d/DiffBody")
    w.groups = {
        "Photo": [[photo], [body]],
        "Edit": [[video, parts], [texture, moved]],
        "Result": [[made, save, figure]],
    }
    return w


def best_fit() -> Workflow:
    w = Workflow(
        "## Better evidence for hard photos\n\nThe host's SDPose finds the joints and its BiRefNet "
        "the outline, in place of the small built-in networks. Use this for a hard pose, fine "
        "hair or a drawn character.\n\nCheck the overlay: the "
        "skeleton and the outline should lie on the person."
    )
    geometry = add_detected_geometry(w, add_sdpose, add_kg=20.0)
    return with_result(w, geometry.render, add_measure(w, geometry))


def sam_3d_body() -> Workflow:
    w = Workflow(
        "## Joints in 3D, from SAM 3D Body\n\n**It needs ComfyUI 0.34 or later.** SAM 3D Body "
        "finds the joints with their depths, which a flat skeleton leaves open: use it for "
        "a limb that points at the camera, or a twisted trunk.\n\nCheck the overlay: the skeleton "
        "and the outline should lie on the person."
    )
    geometry = add_detected_geometry(w, add_sam_3d_body, add_kg=20.0)
    return with_result(w, geometry.render, add_measure(w, geometry))


ALL: tuple[Callable[[], Workflow], ...] = (
    instant,
    pose_from_photo,
    pose_editor,
    size_range,
    size_chart,
    retouch,
    turnaround,
    animate,
    paper,
    controlnet_mix,
    modern_inpaint,
    instruction_editor,
    best_fit,
    best_quality,
    sam_3d_body,
)


def workflow_files(schemas: dict[str, Any]) -> dict[Path, Any]:
    files: dict[Path, Any] = {}
    schemas = schemas | NEWER_NODES
    for make in ALL:
        workflow, name = make(), f"{make.__name__}.json"
        workflow.note += CLOSING
        files[ROOT / "workflows" / name] = workflow.ui_form(schemas)
        files[ROOT / "workflows" / "api" / name] = workflow.api_form(schemas)
    return files


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, running_host(Path(scratch)) as host:
        for path, content in workflow_files(host.request("/object_info")).items():
            path.write_text(json.dumps(content, indent=1) + "\n", "utf-8")

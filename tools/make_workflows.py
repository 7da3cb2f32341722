"""Writes workflows/NAME.json and workflows/api/NAME.json, from the node schemas of a real host.

.venv/bin/python tools/make_workflows.py
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_host import ROOT, running_host
from demo import PHOTO, RESULT
from workflow_graph import Download, Node, Workflow


def _hub(directory: str, repository: str, path: str) -> Download:
    return Download(directory, f"https://huggingface.co/{repository}/resolve/main/{path}")


SD14 = _hub("checkpoints", "CompVis/stable-diffusion-v-1-4-original", "sd-v1-4.ckpt")
POSE_ADAPTER = _hub(
    "controlnet", "webui/ControlNet-modules-safetensors", "t2iadapter_openpose-fp16.safetensors"
)
SD15 = _hub(
    "checkpoints",
    "Comfy-Org/stable-diffusion-v1-5-archive",
    "v1-5-pruned-emaonly-fp16.safetensors",
)
_CONTROL_NETS = "comfyanonymous/ControlNet-v1-1_fp16_safetensors"
POSE_NET = _hub("controlnet", _CONTROL_NETS, "control_v11p_sd15_openpose_fp16.safetensors")
DEPTH_NET = _hub("controlnet", _CONTROL_NETS, "control_v11f1p_sd15_depth_fp16.safetensors")
FLUX_FILL = _hub(
    "diffusion_models",
    "Comfy-Org/flux1-dev",
    "split_files/diffusion_models/flux1-fill-dev.safetensors",
)
FLUX_CLIP = _hub("text_encoders", "comfyanonymous/flux_text_encoders", "clip_l.safetensors")
FLUX_T5 = _hub("text_encoders", "comfyanonymous/flux_text_encoders", "t5xxl_fp16.safetensors")
FLUX_VAE = _hub("vae", "Comfy-Org/Lumina_Image_2.0_Repackaged", "split_files/vae/ae.safetensors")
QWEN_EDIT = _hub(
    "diffusion_models",
    "Comfy-Org/Qwen-Image-Edit_ComfyUI",
    "split_files/diffusion_models/qwen_image_edit_2511_fp8mixed.safetensors",
)
QWEN_TEXT = _hub(
    "text_encoders",
    "Comfy-Org/HunyuanVideo_1.5_repackaged",
    "split_files/text_encoders/qwen_2.5_vl_7b_fp8_scaled.safetensors",
)
QWEN_VAE = _hub("vae", "Comfy-Org/Qwen-Image_ComfyUI", "split_files/vae/qwen_image_vae.safetensors")
SDPOSE = _hub("checkpoints", "Comfy-Org/SDPose", "checkpoints/sdpose_wholebody_fp16.safetensors")
BIREFNET = _hub(
    "background_removal", "Comfy-Org/BiRefNet", "background_removal/birefnet.safetensors"
)

CLOSING = (
    "\n\nIn a group, set `person` on **Fit Body**, or dab someone in the photo's mask editor. "
    "The first run downloads the networks that find people into `models/diffbody`."
    "\n\nEdit adults only, and only with their consent. Saved PNGs hold every widget's value, a "
    "true weight too."
)
ONE_PASS = {"noise": 1.0, "iterate": False, "optimise": False, "steps": 20}
NEW_POSE: dict[str, Any] = {"pose": "wave", "add_kg": 10.0}


@dataclass(frozen=True)
class Geometry:
    body: Node
    avatar: Node
    render: Node


def _photo(w: Workflow) -> Node:
    return w.add("LoadImage", "Your photo", int(PHOTO), image="diffbody_standing.png")


def _fit(w: Workflow, photo: Node, **evidence: Any) -> Node:
    return w.add("DiffBodyFitSMPLX", image=photo[0], image_mask=photo[1], **evidence)


def _geometry(w: Workflow, body: Node | None = None, **edit: Any) -> Geometry:
    """The nodes that every workflow has. `body` is a fit of the workflow's own."""
    body = body or _fit(w, _photo(w))
    texture = w.add("DiffBodyProjectTexture", body=body[0])
    avatar = w.add("DiffBodyEditPoseShape", avatar=texture[0], **edit)
    render = w.add("DiffBodyRenderWithMask", avatar=avatar[0])
    w.groups["Photo"] = [[body.inputs["image"][0]], [body]]
    w.groups["Edit"] = [[texture, avatar]]
    return Geometry(body, avatar, render)


def _result(w: Workflow, image: Node, *beside: Node, name: Any = "DiffBody") -> Workflow:
    save = w.add("SaveImage", "Result", int(RESULT), images=image[0], filename_prefix=name)
    w.groups["Result"] = [[save, *beside]]
    # Edit Pose and Shape unfolds far, so the render heads the next column.
    render = next(node for node in w.nodes if node.type == "DiffBodyRenderWithMask")
    titles = list(w.groups)
    w.groups[titles[titles.index("Edit") + 1]][0].insert(0, render)
    return w


def _measure(w: Workflow, geometry: Geometry) -> Node:
    return w.add("DiffBodyMeasure", avatar=geometry.avatar[0], heading=geometry.avatar[1])


def _invented(w: Workflow, geometry: Geometry) -> Node:
    return w.add("MaskPreview", "Invented pixels", mask=geometry.render[1])


def _refine(w: Workflow, geometry: Geometry, **inputs: Any) -> Node:
    image, mask = geometry.render[0], geometry.render[1]
    return w.add("DiffBodyIterativeMaskedRefine", image=image, mask=mask, **inputs)


def _control(w: Workflow, conditioning: dict[str, Any], file: Download, **inputs: Any) -> Node:
    loader = w.add("ControlNetLoader", control_net_name=file)
    w.groups["Models"][0].append(loader)
    return w.add("ControlNetApplyAdvanced", **conditioning, control_net=loader[0], **inputs)


def _both(node: Node) -> dict[str, Any]:
    return {"positive": node[0], "negative": node[1]}


def instant() -> Workflow:
    w = Workflow(
        "## Weight, height and pose, with no checkpoint\n\n1. Choose a photo.\n"
        "2. Set `add_kg`, `add_cm`, a `pose` or a `turn` on **Edit Pose and Shape**.\n3. Run.\n\n"
        "The absolute figures are estimates, unless **Fit Body** has the true height and weight."
    )
    geometry = _geometry(w, add_kg=20.0)
    return _result(w, geometry.render, _measure(w, geometry))


def pose_from_photo() -> Workflow:
    w = Workflow(
        "## Take the pose of another photo\n\nChoose your photo, and a photo of anyone in the "
        "pose that you want. Only the pose is taken from it: no pixels, shape or clothes.\n\n"
        "`pose_strength`, `upper_body_only` and `mirror` adjust it. The mask shows what the photo "
        "could not give; the `paper` and `modern_inpaint` templates repaint that."
    )
    source = w.add("LoadImage", "The pose to take", image="diffbody_dancing.png")
    pose = _fit(w, source)
    w.groups = {"Photo": [], "Pose": [[source, pose]]}
    geometry = _geometry(w, pose_body=pose[0], canvas="extend")
    return _result(w, geometry.render, _invented(w, geometry))


def pose_editor() -> Workflow:
    w = Workflow(
        "## Drag the pose\n\n1. Choose a photo.\n"
        "2. Press **Open pose editor** on Edit Pose and Shape.\n"
        "3. Drag a wrist, an ankle, the hips or the head.\n4. Press **Save and run**.\n\n"
        "The pose is saved with the workflow, and carries over to another photo or weight."
    )
    geometry = _geometry(w, canvas="extend")
    return _result(w, geometry.render, _invented(w, geometry))


def size_range() -> Workflow:
    w = Workflow(
        "## A range of sizes from one photo\n\n`series` on **Edit Pose and Shape** lists the "
        "kilograms to add, and gives one picture for each. `series_of` makes it a range of "
        "heights, waists or turns instead.\n\nFor absolute weights, give **Fit Body** the true "
        "height and weight, and set `series_of` to `weight_kg`."
    )
    geometry = _geometry(w, series="-10, 0, 10, 20, 30")
    parts = {"string_a": "DiffBody", "string_b": geometry.avatar[1], "delimiter": "_"}
    name = w.add("StringConcatenate", "File name", **parts)
    return _result(w, geometry.render, _measure(w, geometry), name, name=name[0])


def paper() -> Workflow:
    w = Workflow(
        "## The whole method of the paper\n\nOkuyama, Endo and Kanamori, *DiffBody*, WACV 2024, "
        "with Stable Diffusion 1.4 and the OpenPose T2I-Adapter. It needs a GPU.\n\n"
        "The model learns the person once: a new pose or weight does not train again. Set "
        "`subject` to man or woman on both nodes that have it.\n\n"
        "The presets are `quick`. For the paper's exact settings, set both to `paper`, `method` "
        "to `full` and `projection` to `paper`."
    )
    geometry = _geometry(w, **NEW_POSE)
    loader = w.add("CheckpointLoaderSimple", ckpt_name=SD14)
    clip, vae, avatar = loader[1], loader[2], geometry.avatar[0]
    train = w.add(
        "DiffBodyDreamBoothTrain", model=loader[0], clip=clip, vae=vae, body=geometry.body[0]
    )
    w.groups["Models"] = [[loader, train]]
    prompts = w.add("DiffBodyPrompt", avatar=avatar)
    body_text = w.add("CLIPTextEncode", "Body prompt", clip=clip, text=prompts[0])
    face_text = w.add("CLIPTextEncode", "Face prompt", clip=clip, text=prompts[1])
    negative = w.add("CLIPTextEncode", "Negative prompt", clip=clip, text="")
    guides = w.add("DiffBodyRenderGuides", avatar=avatar)
    texts = {"positive": body_text[0], "negative": negative[0]}
    guided = _control(w, texts, POSE_ADAPTER, image=guides[0])
    shared = {"model": train[0], "vae": vae, "avatar": avatar}
    body = _refine(w, geometry, **shared, **_both(guided))
    face = w.add(
        "DiffBodyFaceCropRefine",
        **shared,
        positive=face_text[0],
        negative=negative[0],
        image=body[0],
    )
    merge = w.add(
        "DiffBodyPoissonMerge",
        destination=body[0],
        source=face[0],
        mask=face[1],
        bounding_box=face[2],
    )
    w.groups["Prompts and pose"] = [[prompts, body_text, face_text, negative, guides, guided]]
    w.groups["Refine the body, then the face"] = [[body], [face, merge]]
    return _result(w, merge, _invented(w, geometry))


def controlnet_mix() -> Workflow:
    w = Workflow(
        "## Refine with depth and pose ControlNets\n\nAny SD 1.5 checkpoint, with no training. "
        "**Render Guides** draws the hints for the edited figure, and the refiner crops them with "
        "the picture. Describe the person's clothes in the prompt.\n\nOnly the masked pixels "
        "change. Raise `noise` to repaint them more freely."
    )
    geometry = _geometry(w, **NEW_POSE)
    loader = w.add("CheckpointLoaderSimple", ckpt_name=SD15)
    w.groups["Models"] = [[loader]]
    positive = w.add("CLIPTextEncode", "Prompt", clip=loader[1], text="photo of a dressed person")
    negative = w.add("CLIPTextEncode", "Negative prompt", clip=loader[1], text="blurry, nude")
    guides = w.add("DiffBodyRenderGuides", avatar=geometry.avatar[0])
    texts = {"positive": positive[0], "negative": negative[0]}
    pose = _control(w, texts, POSE_NET, image=guides[0], strength=0.8)
    depth = _control(w, _both(pose), DEPTH_NET, image=guides[2], strength=0.5)
    shared = {"model": loader[0], "vae": loader[2], "avatar": geometry.avatar[0]}
    refine = _refine(w, geometry, **shared, **_both(depth), noise=0.45, optimise=False)
    w.groups["Prompts and guides"] = [[positive, negative, guides, pose, depth]]
    w.groups["Refine"] = [[refine]]
    return _result(w, refine, _invented(w, geometry))


def modern_inpaint() -> Workflow:
    w = Workflow(
        "## Repaint what the photo hid, with FLUX.1 Fill\n\nThe refiner gives the inpainting model "
        "a crop around the person, and pastes back only the masked pixels. Describe the person's "
        "clothes in the prompt.\n\nFLUX.1 Fill [dev] has a non-commercial licence."
    )
    geometry = _geometry(w, **NEW_POSE)
    model = w.add("UNETLoader", unet_name=FLUX_FILL)
    clip = w.add("DualCLIPLoader", clip_name1=FLUX_CLIP, clip_name2=FLUX_T5, type="flux")
    vae = w.add("VAELoader", vae_name=FLUX_VAE)
    text = w.add("CLIPTextEncode", "Prompt", clip=clip[0], text="photo of a dressed person")
    positive = w.add("FluxGuidance", conditioning=text[0], guidance=30.0)
    negative = w.add("ConditioningZeroOut", conditioning=text[0])
    texts = {"positive": positive[0], "negative": negative[0]}
    refine = _refine(w, geometry, model=model[0], vae=vae[0], **texts, cfg=1.0, **ONE_PASS)
    w.groups["Models"] = [[model, clip, vae, text, positive, negative]]
    w.groups["Refine"] = [[refine]]
    return _result(w, refine, _invented(w, geometry))


def instruction_editor() -> Workflow:
    w = Workflow(
        "## Qwen-Image-Edit, held to the mask\n\nAn instruction editor repaints, shifts and tints "
        "a whole picture. Here the geometry makes the edit, and the editor only repairs it: the "
        "refiner matches its result to the picture, and pastes back the masked pixels alone."
    )
    geometry = _geometry(w, **NEW_POSE)
    loader = w.add("UNETLoader", unet_name=QWEN_EDIT)
    shift = w.add("ModelSamplingAuraFlow", model=loader[0], shift=3.1)
    model = w.add("CFGNorm", model=shift[0], strength=1.0)
    clip = w.add("CLIPLoader", clip_name=QWEN_TEXT, type="qwen_image")
    vae = w.add("VAELoader", vae_name=QWEN_VAE)
    w.groups["Models"] = [[loader, shift, model, clip, vae]]
    column, texts = [], {}
    repair = (
        "Repair the smeared and stretched parts of the clothes, hands and background, so that the "
        "picture is a sharp photo. Keep the pose, the body shape, the face and the framing."
    )
    for name, title, prompt in (("positive", "Instruction", repair), ("negative", "Negative", "")):
        inputs = {"clip": clip[0], "vae": vae[0], "image1": geometry.render[0], "prompt": prompt}
        text = w.add("TextEncodeQwenImageEditPlus", title, **inputs)
        method = w.add(
            "FluxKontextMultiReferenceLatentMethod",
            conditioning=text[0],
            reference_latents_method="index_timestep_zero",
        )
        column += [text, method]
        texts[name] = method[0]
    refine = _refine(w, geometry, model=model[0], vae=vae[0], **texts, cfg=4.0, **ONE_PASS)
    w.groups["Instruction"] = [column]
    w.groups["Refine"] = [[refine]]
    return _result(w, refine, _invented(w, geometry))


def best_fit() -> Workflow:
    w = Workflow(
        "## Better evidence for hard photos\n\nThe host's SDPose finds the joints and its BiRefNet "
        "the outline, in place of the small built-in networks. Use this for a hard pose, fine "
        "hair or a drawn character.\n\nCheck the overlay: the "
        "skeleton and the outline should lie on the person."
    )
    photo = _photo(w)
    sdpose = w.add("CheckpointLoaderSimple", ckpt_name=SDPOSE)
    joints = w.add("SDPoseKeypointExtractor", model=sdpose[0], vae=sdpose[2], image=photo[0])
    birefnet = w.add("LoadBackgroundRemovalModel", bg_removal_name=BIREFNET)
    outline = w.add("RemoveBackground", bg_removal_model=birefnet[0], image=photo[0])
    body = _fit(w, photo, person_mask=outline[0], keypoints=joints[0])
    geometry = _geometry(w, body, add_kg=20.0)
    overlay = w.add("PreviewImage", "The fit", images=body[2])
    w.groups["Photo"] = [[photo], [sdpose, joints, birefnet, outline], [overlay, body]]
    return _result(w, geometry.render, _measure(w, geometry))


ALL: tuple[Callable[[], Workflow], ...] = (
    instant,
    pose_from_photo,
    pose_editor,
    size_range,
    paper,
    controlnet_mix,
    modern_inpaint,
    instruction_editor,
    best_fit,
)


def workflow_files(schemas: dict[str, Any]) -> dict[Path, Any]:
    files: dict[Path, Any] = {}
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

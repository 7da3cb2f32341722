"""The templates that repaint with a diffusion model. make_workflows.py writes them."""

from __future__ import annotations

from typing import Any

from workflow_graph import Download, Node, Workflow
from workflow_parts import (
    Geometry,
    add_detected_geometry,
    add_geometry,
    add_invented,
    add_sdpose,
    hub,
    with_result,
)

SD14 = hub("checkpoints", "CompVis/stable-diffusion-v-1-4-original", "sd-v1-4.ckpt")
POSE_ADAPTER = hub(
    "controlnet", "webui/ControlNet-modules-safetensors", "t2iadapter_openpose-fp16.safetensors"
)
SD15 = hub(
    "checkpoints",
    "Comfy-Org/stable-diffusion-v1-5-archive",
    "v1-5-pruned-emaonly-fp16.safetensors",
)
_CONTROL_NETS = "comfyanonymous/ControlNet-v1-1_fp16_safetensors"
POSE_NET = hub("controlnet", _CONTROL_NETS, "control_v11p_sd15_openpose_fp16.safetensors")
DEPTH_NET = hub("controlnet", _CONTROL_NETS, "control_v11f1p_sd15_depth_fp16.safetensors")
FLUX_FILL = hub(
    "diffusion_models",
    "Comfy-Org/flux1-dev",
    "split_files/diffusion_models/flux1-fill-dev.safetensors",
)
FLUX_CLIP = hub("text_encoders", "comfyanonymous/flux_text_encoders", "clip_l.safetensors")
FLUX_T5 = hub("text_encoders", "comfyanonymous/flux_text_encoders", "t5xxl_fp16.safetensors")
FLUX_VAE = hub("vae", "Comfy-Org/Lumina_Image_2.0_Repackaged", "split_files/vae/ae.safetensors")
QWEN_EDIT = hub(
    "diffusion_models",
    "Comfy-Org/Qwen-Image-Edit_ComfyUI",
    "split_files/diffusion_models/qwen_image_edit_2511_fp8mixed.safetensors",
)
QWEN_TEXT = hub(
    "text_encoders",
    "Comfy-Org/HunyuanVideo_1.5_repackaged",
    "split_files/text_encoders/qwen_2.5_vl_7b_fp8_scaled.safetensors",
)
QWEN_VAE = hub("vae", "Comfy-Org/Qwen-Image_ComfyUI", "split_files/vae/qwen_image_vae.safetensors")

ONE_PASS = {"iterate": False, "optimise": False, "steps": 20}
NEW_POSE: dict[str, Any] = {"pose": "wave", "add_kg": 10.0}
PERSON, SCENE = "photo of a dressed person", "photo of an empty place"
REPAIR = (
    "Repair the smeared and stretched parts of the clothes, hands and background, so that the "
    "picture is a sharp photo. Keep the pose, the body shape, the face and the framing."
)
# Outputs of Render with Mask, and of Render Guides.
REFINE_MASK, BODY_MASK, BACKGROUND_MASK, STRENGTH = 1, 3, 4, 5
OPENPOSE, DEPTH, OPENPOSE_BODY = 0, 2, 5


def _refine(w: Workflow, title: str | None = None, /, **inputs: Any) -> Node:
    return w.add("DiffBodyIterativeMaskedRefine", title, **inputs)


def _refine_body(w: Workflow, geometry: Geometry, after: Node, **inputs: Any) -> Node:
    masks = {"mask": geometry.render[BODY_MASK], "strength": geometry.render[STRENGTH]}
    return _refine(w, "Refine the body", image=after[0], **masks, **inputs)


def _refine_background(w: Workflow, geometry: Geometry, **inputs: Any) -> Node:
    """The avatar tells the node whom to take out of the picture."""
    pictures = {"image": geometry.render[0], "mask": geometry.render[BACKGROUND_MASK]}
    return _refine(w, "Refine the background", **pictures, avatar=geometry.avatar[0], **inputs)


def _control(w: Workflow, conditioning: dict[str, Any], file: Download, **inputs: Any) -> Node:
    loader = w.add("ControlNetLoader", control_net_name=file)
    w.groups["Models"][0].append(loader)
    return w.add("ControlNetApplyAdvanced", **conditioning, control_net=loader[0], **inputs)


def _both(node: Node) -> dict[str, Any]:
    return {"positive": node[0], "negative": node[1]}


def paper() -> Workflow:
    w = Workflow(
        "## The whole method of the paper\n\nOkuyama, Endo and Kanamori, *DiffBody*, WACV 2024, "
        "with Stable Diffusion 1.4 and the OpenPose T2I-Adapter. It needs a GPU.\n\n"
        "The model learns the person once: a new pose or weight does not train again. Set "
        "`subject` to man or woman on both nodes that have it. It paints only the person: "
        "`controlnet_mix` shows a pass for the background.\n\n"
        "The presets are `quick`. For the paper's exact settings, set both to `paper`, `method` "
        "to `full` with 300 `steps`, `augment` off, and `projection` to `paper`."
    )
    geometry = add_geometry(w, **NEW_POSE)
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
    guided = _control(w, texts, POSE_ADAPTER, image=guides[OPENPOSE_BODY])
    shared = {"model": train[0], "vae": vae, "avatar": avatar}
    body = _refine_body(w, geometry, geometry.render, **shared, **_both(guided))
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
    return with_result(w, merge, add_invented(w, geometry))


def controlnet_mix() -> Workflow:
    w = Workflow(
        "## Refine with depth and pose ControlNets\n\nAny SD 1.5 checkpoint, with no training. "
        "**Render Guides** draws the hints for the edited figure, and the refiner crops them with "
        "the picture. Describe the clothes in one prompt, and the place in the other."
        "\n\nOnly the masked pixels "
        "change. Raise `noise` to repaint them more freely."
    )
    geometry = add_geometry(w, **NEW_POSE)
    loader = w.add("CheckpointLoaderSimple", ckpt_name=SD15)
    w.groups["Models"] = [[loader]]
    positive = w.add("CLIPTextEncode", "Prompt", clip=loader[1], text=PERSON)
    scene = w.add("CLIPTextEncode", "Background prompt", clip=loader[1], text=SCENE)
    negative = w.add("CLIPTextEncode", "Negative prompt", clip=loader[1], text="blurry, nude")
    guides = w.add("DiffBodyRenderGuides", avatar=geometry.avatar[0])
    texts = {"positive": positive[0], "negative": negative[0]}
    pose = _control(w, texts, POSE_NET, image=guides[OPENPOSE], strength=0.8)
    depth = _control(w, _both(pose), DEPTH_NET, image=guides[DEPTH], strength=0.5)
    shared = {"model": loader[0], "vae": loader[2]}
    empty = {"positive": scene[0], "negative": negative[0], "strength": geometry.render[STRENGTH]}
    background = _refine_background(w, geometry, **shared, **empty)
    inputs = {**shared, **_both(depth), "avatar": geometry.avatar[0], "optimise": False}
    body = _refine_body(w, geometry, background, **inputs)
    w.groups["Prompts and guides"] = [[positive, scene, negative], [guides, pose, depth]]
    w.groups["Refine"] = [[background], [body]]
    return with_result(w, body, add_invented(w, geometry))


def _flux_fill(w: Workflow, prompts: dict[str, str]) -> list[dict[str, Any]]:
    """A refiner's inputs for each titled prompt."""
    loader = w.add("UNETLoader", unet_name=FLUX_FILL)
    model = w.add("DifferentialDiffusion", model=loader[0])
    clip = w.add("DualCLIPLoader", clip_name1=FLUX_CLIP, clip_name2=FLUX_T5, type="flux")
    vae = w.add("VAELoader", vae_name=FLUX_VAE)
    column, passes = [], []
    for title, prompt in prompts.items():
        text = w.add("CLIPTextEncode", title, clip=clip[0], text=prompt)
        positive = w.add("FluxGuidance", conditioning=text[0], guidance=30.0)
        negative = w.add("ConditioningZeroOut", conditioning=text[0])
        column += [text, positive, negative]
        texts = {"positive": positive[0], "negative": negative[0]}
        passes.append({"model": model[0], "vae": vae[0], **texts, "cfg": 1.0, **ONE_PASS})
    w.groups["FLUX.1 Fill"] = [[loader, model, clip, vae], column]
    return passes


def _qwen_edit(w: Workflow, picture: Node) -> dict[str, Any]:
    """A refiner's inputs. The text encoder sees the whole frame, so the model must see it too."""
    loader = w.add("UNETLoader", unet_name=QWEN_EDIT)
    shift = w.add("ModelSamplingAuraFlow", model=loader[0], shift=3.1)
    model = w.add("CFGNorm", model=shift[0], strength=1.0)
    clip = w.add("CLIPLoader", clip_name=QWEN_TEXT, type="qwen_image")
    vae = w.add("VAELoader", vae_name=QWEN_VAE)
    column, texts = [], {}
    for name, title, prompt in (("positive", "Instruction", REPAIR), ("negative", "Negative", "")):
        inputs = {"clip": clip[0], "vae": vae[0], "image1": picture[0], "prompt": prompt}
        text = w.add("TextEncodeQwenImageEditPlus", title, **inputs)
        method = w.add(
            "FluxKontextMultiReferenceLatentMethod",
            conditioning=text[0],
            reference_latents_method="index_timestep_zero",
        )
        column += [text, method]
        texts[name] = method[0]
    w.groups["Qwen-Image-Edit"] = [[loader, shift, model, clip, vae], column]
    return {"model": model[0], "vae": vae[0], **texts, "cfg": 4.0, "whole_frame": True, **ONE_PASS}


def modern_inpaint() -> Workflow:
    w = Workflow(
        "## Repaint what the photo hid, with FLUX.1 Fill\n\nThe background is painted anew, with "
        "the person taken out. The body starts from the render, with only the noise that each "
        "pixel needs, so the edit stays. Describe the place in one prompt, and the clothes in the "
        "other.\n\nFLUX.1 Fill [dev] has a non-commercial licence."
    )
    geometry = add_geometry(w, **NEW_POSE)
    scene, person = _flux_fill(w, {"Background prompt": SCENE, "Body prompt": PERSON})
    background = _refine_background(w, geometry, **scene, noise=1.0)
    body = _refine_body(w, geometry, background, **person)
    w.groups["Refine"] = [[background], [body]]
    return with_result(w, body, add_invented(w, geometry))


def instruction_editor() -> Workflow:
    w = Workflow(
        "## Qwen-Image-Edit, held to the mask\n\nAn instruction editor repaints, shifts and tints "
        "a whole picture. Here the geometry makes the edit, and the editor only repairs it: the "
        "refiner matches its result to the picture, and pastes back the masked pixels alone.\n\n"
        "Leave `whole_frame` on: the instruction's encoder sees the whole picture too."
    )
    geometry = add_geometry(w, **NEW_POSE)
    pictures = {"image": geometry.render[0], "mask": geometry.render[REFINE_MASK]}
    refine = _refine(w, **pictures, **_qwen_edit(w, geometry.render), noise=1.0)
    w.groups["Refine"] = [[refine]]
    return with_result(w, refine, add_invented(w, geometry))


def best_quality() -> Workflow:
    w = Workflow(
        "## The host's strongest models, at every step\n\nSDPose and BiRefNet find the person. "
        "FLUX.1 Fill paints the background without them. Qwen-Image-Edit then repairs the body, "
        "with the noise that each pixel needs. It needs a large GPU.\n\nDescribe the place in the "
        "background's prompt. FLUX.1 Fill [dev] has a non-commercial licence."
    )
    geometry = add_detected_geometry(w, add_sdpose, **NEW_POSE)
    (scene,) = _flux_fill(w, {"Background prompt": SCENE})
    background = _refine_background(w, geometry, **scene, noise=1.0)
    w.groups["Background"] = [[background]]
    body = _refine_body(w, geometry, background, **_qwen_edit(w, background) | {"steps": 40})
    w.groups["Body"] = [[body]]
    return with_result(w, body, add_invented(w, geometry))

"""API prompts on the test model."""

import json

from prompts import node, tensor_in, tensor_out, tensors

MODEL, CLIP, VAE = (["checkpoint", slot] for slot in range(3))
PROMPTED = {"model": MODEL, "vae": VAE, "positive": ["positive", 0], "negative": ["negative", 0]}
AVATAR, RENDER, RENDER_MASK = ["edit", 0], ["render", 0], ["render", 1]
JUDGED = {"avatar": AVATAR, "clip_vision": ["clip_vision", 0]}
ONE_PASS = {"optimise": False, "iterate": False}


def models(family=None, text="photo of a red person"):
    loader = node("DiffBodyTestFamily", family=family) if family else node("DiffBodyTestCheckpoint")
    return {
        "checkpoint": loader,
        "positive": node("CLIPTextEncode", clip=CLIP, text=text),
        "negative": node("CLIPTextEncode", clip=CLIP, text=""),
        "clip_vision": node("DiffBodyTestClipVision"),
    }


def person(**edit):
    """The example's person, edited and rendered."""
    return {
        "photo": node("LoadImage", image="diffbody_standing.png"),
        "fit": node("DiffBodyFitSMPLX", image=["photo", 0]),
        "texture": node("DiffBodyProjectTexture", body=["fit", 0]),
        "edit": node("DiffBodyEditPoseShape", avatar=["texture", 0], **edit),
        "render": node("DiffBodyRenderWithMask", avatar=AVATAR),
    }


def guided(key, hint, loader="DiffBodyTestAdapter", after=None):
    """Nodes that add a hint to the prompts, and the inputs that then lead to the result."""
    after = after or PROMPTED
    timing = {"strength": 1.0, "start_percent": 0.0, "end_percent": 1.0}
    prompts = {name: after[name] for name in ("positive", "negative")}
    apply = node(
        "ControlNetApplyAdvanced", **prompts, control_net=[loader, 0], image=hint, **timing
    )
    return {loader: node(loader), key: apply}, {"positive": [key, 0], "negative": [key, 1]}


def body_refiner(**inputs):
    usual = {"image": RENDER, "mask": RENDER_MASK, "resolution": 128}
    return node("DiffBodyIterativeMaskedRefine", **PROMPTED | usual | inputs)


def face_refiner(**inputs):
    usual = {"image": RENDER, "resolution": 128, "identity": "stand_in_identity.onnx"}
    return node("DiffBodyFaceCropRefine", **PROMPTED | JUDGED | usual | inputs)


def trainer(**inputs):
    usual = {"model": MODEL, "clip": CLIP, "vae": VAE, "body": ["fit", 0]}
    return node("DiffBodyDreamBoothTrain", **usual | {"resolution": 128, "steps": 4} | inputs)


def given(host, **values):
    """Nodes that hold exact tensors, each under its name."""
    return {name: tensor_in(host, value) for name, value in values.items()}


def refined(host, prompt, **inputs):
    """What the body refiner makes of the prompt's nodes `image` and `mask`."""
    refiner = body_refiner(**{"image": ["image", 0], "mask": ["mask", 0]} | inputs)
    return result(host, prompt | {"refine": refiner}, ["refine", 0])


def result(host, prompt, link):
    return tensors(host.run(prompt | {"out": tensor_out(link)}), "out")[0]


def check(host, prompt, name, sockets=None, **options):
    """What a function of packs/diffusion_probes/checks.py returns inside the executor."""
    probe = node("ProbeCheck", name=name, options=json.dumps(options), **sockets or {})
    return host.run(prompt | {"check": probe}).outputs["check"]["values"][0]

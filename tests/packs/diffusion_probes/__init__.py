"""Nodes that run checks of the diffusion code inside the executor, and make a model misbehave."""

import json

import comfy.hooks
import comfy.model_management
import torch

from . import checks

_SOCKETS = {
    **{"model": "MODEL", "clip": "CLIP", "vae": "VAE", "clip_vision": "CLIP_VISION"},
    **{"positive": "CONDITIONING", "negative": "CONDITIONING", "image": "IMAGE", "mask": "MASK"},
    **{"avatar": "DIFFBODY_AVATAR", "lora": "LORA_MODEL"},
}


class Check:
    """Calls a function of `checks` with the connected sockets, and shows what it returns."""

    CATEGORY, FUNCTION, RETURN_TYPES, OUTPUT_NODE = "DiffBody/test", "run", (), True

    @classmethod
    def INPUT_TYPES(cls):
        optional = {name: (kind,) for name, kind in _SOCKETS.items()}
        return {"required": {"name": ("STRING",), "options": ("STRING",)}, "optional": optional}

    @classmethod
    def IS_CHANGED(cls, **_):
        return float("nan")

    def run(self, name, options, **sockets):
        return {"ui": {"values": [getattr(checks, name)(**sockets, **json.loads(options))]}}


class Fault:
    """A MODEL that fails in the middle of a forward pass, after `after` good ones."""

    CATEGORY, FUNCTION, RETURN_TYPES = "DiffBody/test", "patch", ("MODEL",)

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",), "fault": ("STRING",), "after": ("INT",)}}

    def patch(self, model, fault, after):
        model, passes = model.clone(), []

        def midway(values):
            passes.append(None)
            if len(passes) > after + 1 and fault == "cancel":
                raise AssertionError("a step began after Cancel")
            if len(passes) > after and fault == "cancel":
                comfy.model_management.interrupt_current_processing()
            if len(passes) > after and fault == "memory":
                raise torch.OutOfMemoryError("out of memory")
            if fault == "memory for gradients" and torch.is_grad_enabled():
                raise torch.OutOfMemoryError("out of memory")
            return values

        model.set_model_middle_block_after_patch(midway)
        if fault == "deaf":
            model.set_model_attn2_patch(lambda q, k, v, _: (q, k.detach(), v.detach()))
        return (model,)


class Hooks:
    """HOOKS that change nothing."""

    CATEGORY, FUNCTION, RETURN_TYPES = "DiffBody/test", "make", ("HOOKS",)

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def make(self):
        return (comfy.hooks.create_hook_lora({}, 1.0, 0.0),)


NODE_CLASS_MAPPINGS = {"ProbeCheck": Check, "ProbeFault": Fault, "ProbeHooks": Hooks}

"""Loaders of a tiny diffusion model, and of stand-ins for CLIP and SFace.

They need no download. Their pictures show that the plumbing works, and say nothing of quality.
"""

import os
from pathlib import Path

import folder_paths
from filelock import FileLock

from . import families, networks, onnx_file, training

IDENTITY = training.CACHE / "stand_in_identity.onnx"


def _offer_identity():
    IDENTITY.parent.mkdir(parents=True, exist_ok=True)
    partial = IDENTITY.with_suffix(f".{os.getpid()}")
    partial.write_bytes(onnx_file.face_embedder("sface"))
    partial.replace(IDENTITY)
    # The real folder goes first, since downloads go to the first.
    for folder in (Path(folder_paths.models_dir, "diffbody"), IDENTITY.parent):
        folder_paths.add_model_folder_path("diffbody", str(folder))


def trained():
    with FileLock(training.CACHE / "training.lock"):  # one host trains, and the others wait for it
        model, adapter = training.load_trained(networks.model(), networks.adapter())
    model.cached_patcher_init = (lambda disable_dynamic: trained()[0], ())  # loads it again
    return model, adapter


class _Loader:
    CATEGORY, FUNCTION = "DiffBody/test", "load"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}


class Checkpoint(_Loader):
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")

    def load(self):
        clip = networks.clip()
        clip.patcher.cached_patcher_init = (lambda disable_dynamic: networks.clip().patcher, ())
        return trained()[0], clip, networks.vae()


class Adapter(_Loader):
    RETURN_TYPES = ("CONTROL_NET",)

    def load(self):
        return (trained()[1],)


class ClipVision(_Loader):
    RETURN_TYPES = ("CLIP_VISION",)

    def load(self):
        return (networks.clip_vision(),)


class ControlNet(_Loader):
    RETURN_TYPES = ("CONTROL_NET",)

    def load(self):
        return (families.controlnet(),)


class Family(_Loader):
    RETURN_TYPES = ("MODEL", "CLIP", "VAE")

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"family": (list(families.FAMILIES),)}}

    def load(self, family):
        model, vae = families.FAMILIES[family]()
        return model, networks.clip(), vae


_offer_identity()
NODE_CLASS_MAPPINGS = {
    "DiffBodyTestCheckpoint": Checkpoint,
    "DiffBodyTestAdapter": Adapter,
    "DiffBodyTestControlNet": ControlNet,
    "DiffBodyTestFamily": Family,
    "DiffBodyTestClipVision": ClipVision,
}

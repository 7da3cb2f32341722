"""The networks of the losses: the connected CLIP_VISION or open_clip's, and a face embedder."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import comfy.model_management
import folder_paths
import torch
from torch import Tensor

from .models import host_models, model_folder

if TYPE_CHECKING:
    from ...diffbody_ops.core.weights import Models
    from ...diffbody_ops.perception.clip import ImageEmbedder
    from ...diffbody_ops.perception.identity import FaceEmbedder
    from ...diffbody_ops.refinement.tasks import Judges

SFACE, ARCFACE, NO_IDENTITY = "SFace", "ArcFace", "none"
# The others lack the gradients of some resampling operations, and leave the losses to the CPU.
LOSS_DEVICES = {"cuda"}
LOSS_MEMORY_BYTES = 1_500_000_000  # the networks, and what their backward passes keep


def identity_choices() -> list[str]:
    return [SFACE, ARCFACE, NO_IDENTITY, *_onnx_files()]


def _onnx_files() -> dict[str, Path]:
    model_folder("diffbody")  # makes it known to the host
    folders = map(Path, folder_paths.get_folder_paths("diffbody"))
    return {path.name: path for folder in folders for path in sorted(folder.glob("*.onnx"))}


def load_judges(device: torch.device, clip_vision: Any, identity: str = NO_IDENTITY) -> Judges:
    from ...diffbody_ops.perception.clip import load_clip
    from ...diffbody_ops.refinement.tasks import Judges

    if device.type not in LOSS_DEVICES:
        device = torch.device("cpu")
    else:
        comfy.model_management.free_memory(LOSS_MEMORY_BYTES, device)
    models = host_models()
    face = _face_embedder(identity, models, device)
    clip = load_clip(models, device) if clip_vision is None else connected_embedder(clip_vision)
    return Judges(models, clip, face, device)


def _face_embedder(choice: str, models: Models, device: torch.device) -> FaceEmbedder | None:
    from ...diffbody_ops.perception import identity

    if choice == NO_IDENTITY:
        return None
    if choice == SFACE:
        embedder = identity.load_sface(models)
    else:
        name = identity.ARCFACE_NAME if choice == ARCFACE else Path(choice).name
        embedder = identity.load_arcface(_onnx_files().get(name, models.folder / name))
    return identity.FaceEmbedder(embedder.network.to(device))


def connected_embedder(clip_vision: Any) -> ImageEmbedder:
    """A CLIP_VISION without the host's pre-processing, which rounds and so has no gradient."""
    from ...diffbody_ops.perception.clip import ImageEmbedder

    def network(batch: Tensor) -> Tensor:
        with torch.inference_mode():
            comfy.model_management.load_models_gpu([clip_vision.patcher])
        pooled = clip_vision.model(pixel_values=batch.to(clip_vision.load_device))[2].to(batch)
        return pooled.mean(1) if pooled.ndim == 3 else pooled  # SigLIP gives its tokens

    # Encoders of a free size give -1 as theirs.
    side = clip_vision.image_size if clip_vision.image_size > 0 else 256
    return ImageEmbedder(network, side, clip_vision.image_mean, clip_vision.image_std)

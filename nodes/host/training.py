"""DreamBooth on the host's models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import comfy.model_management
import comfy.sd
from torch import Tensor

from ...diffbody_ops.core.errors import DiffBodyError
from ...diffbody_ops.refinement.diffusion import NoGradient
from ...diffbody_ops.refinement.dreambooth import Example, Trained, train
from ...diffbody_ops.refinement.lessons import Lesson
from ...diffbody_ops.refinement.settings import TrainSettings
from .diffusion import BACKWARD_MEMORY, Guidance, HostDiffusion
from .progress import Progress


def train_model(
    model: Any,
    clip: Any,
    vae: Any,
    pictures: Sequence[tuple[Sequence[Lesson], str]],
    settings: TrainSettings,
) -> Trained:
    """Trains on crops with their prompts. The MODEL stays as it is."""
    texts = [clip.encode_from_tokens_scheduled(clip.tokenize(prompt)) for _, prompt in pictures]
    # For prompts with hooks the host would load a second network itself, which we could not train.
    hooked = any("hooks" in options for text in texts for _, options in text)
    if model.is_dynamic() and (settings.method == "full" or hooked):
        model = _unpaged(model)
    examples = []
    for (lessons, _), text in zip(pictures, texts, strict=True):
        diffusion = HostDiffusion(model, vae, Guidance(text, text), settings.reduced_precision)
        examples.append(Example.of(diffusion, lessons))
    memory = 2 * BACKWARD_MEMORY * model.memory_required(examples[0].latents[0].shape)
    comfy.model_management.load_models_gpu([model], memory_required=memory)
    progress = Progress(settings.steps)
    try:
        network = model.get_model_object("diffusion_model")
        return train(network, examples, settings, lambda _: progress())
    except NoGradient as reason:
        raise DiffBodyError(
            f"This model cannot be trained here, since {reason}. Try the method 'lora' at a lower "
            "'resolution' on an unquantised model, or leave training out: the refiners work "
            "without it."
        ) from reason


def _unpaged(model: Any) -> Any:
    """A dynamic MODEL loaded again, so that its layers read their own weights."""
    if model.cached_patcher_init is None:
        raise DiffBodyError(
            "This model's loader cannot load it a second time, which this training needs under "
            "dynamic VRAM. Use the method 'lora' and a CLIP without hooks, or start ComfyUI with "
            "--disable-dynamic-vram."
        )
    model = model.get_non_dynamic_delegate()
    model.force_cast_weights = True  # its linear layers keep the file's precision
    return model


def with_lora(model: Any, weights: dict[str, Tensor]) -> Any:
    """A clone with the weights applied, as the host's LoRA loaders apply them."""
    return comfy.sd.load_lora_for_models(model, None, weights, 1.0, 0.0)[0]

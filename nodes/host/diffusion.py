"""The host's MODEL, VAE and CONDITIONING as the method's `Diffusion`.

Every call goes through the host's own guider, so that it loads the models, and ControlNets, LoRAs,
hooks and patches act as they do in KSampler.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import comfy.latent_formats
import comfy.model_management
import comfy.samplers
import torch
from torch import Tensor

from ...diffbody_ops.core.errors import DiffBodyError
from ...diffbody_ops.refinement.diffusion import Denoiser, NoGradient
from . import autograd
from .checkpointing import KEPT_MEMORY, REPEATED_MEMORY, blocks_to_repeat, checkpointed

T = TypeVar("T")
Conditioning = list[list[Any]]

BACKWARD_MEMORY = 2  # times the host's estimate for a forward pass
UNFUSED_MEMORY = 4  # times its estimate for a decoder with fused kernels


def native_resolution(model: Any) -> int:
    """The side of the squares that the model was trained on."""
    sd1_or_sd2 = isinstance(model.get_model_object("latent_format"), comfy.latent_formats.SD15)
    return 512 if sd1_or_sd2 else 1024


def check_vae(model: Any, vae: Any) -> None:
    vae.throw_exception_if_invalid()
    layout = model.get_model_object("latent_format")
    wanted = layout.latent_channels, layout.latent_dimensions
    if (vae.latent_channels, vae.latent_dim) != wanted:
        raise DiffBodyError(
            f"The VAE does not match the model: its latents have {vae.latent_channels} channels "
            f"in {vae.latent_dim}D, and the model's ({type(layout).__name__}) have {wanted[0]} in "
            f"{wanted[1]}D. Connect the VAE that belongs to this model."
        )


def _cpu_has_bfloat16() -> bool:
    can_tell = hasattr(torch.cpu, "get_capabilities")  # not in older versions of torch
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@dataclass(frozen=True)
class Guidance:
    positive: Conditioning
    negative: Conditioning
    cfg: float = 1.0


class HostDiffusion:
    """`on_step` is called after each step of sampling.

    On a GPU the host has already chosen half precision where it can. On a CPU it never does, so
    `reduced_precision` runs the networks in bfloat16 where the CPU has instructions for it.
    """

    def __init__(
        self,
        model: Any,
        vae: Any,
        guidance: Guidance,
        reduced_precision: bool = False,
    ) -> None:
        check_vae(model, vae)
        self.model, self.vae = model, vae
        self.guidance, self.device = guidance, model.load_device
        self.on_step: Callable[[], None] = lambda: None
        self.bfloat16 = reduced_precision and self.device.type == "cpu" and _cpu_has_bfloat16()
        self._quantised = autograd.is_quantised(model.get_model_object("diffusion_model"))

    def encode(self, image: Tensor) -> Tensor:
        latent = self.vae.encode(image[None]).to(self.device, torch.float32)
        return self.model.get_model_object("process_latent_in")(latent)

    def decode(self, latent: Tensor) -> Tensor:
        vae, latent = self.vae, self.model.get_model_object("process_latent_out")(latent)
        if not latent.requires_grad:
            pictures = vae.decode(latent)
            return pictures.flatten(0, -4)[0, ..., :3].to("cpu", torch.float32)
        # The host's own decode may tile, or write into a buffer, and then builds no graph.
        layers = list(vae.first_stage_model.modules())
        fused = any(getattr(layer, "fused_norm", False) for layer in layers)  # Flux 2, on CUDA
        with torch.inference_mode():
            forward = vae.memory_used_decode(latent.shape, vae.vae_dtype)
            forward *= UNFUSED_MEMORY if fused else 1
            blocks = blocks_to_repeat(vae, forward)
            memory = forward * (REPEATED_MEMORY if blocks else KEPT_MEMORY)
            comfy.model_management.load_models_gpu(
                [vae.patcher], memory_required=memory, force_full_load=vae.disable_offload
            )
        reduce = self.bfloat16 and torch.bfloat16 in vae.working_dtypes

        @contextmanager
        def decoding() -> Iterator[None]:
            with (
                autograd.switched(layers, "fused_norm", False),  # that kernel has no backward pass
                torch.autocast("cpu", torch.bfloat16, enabled=reduce),
            ):
                yield

        with decoding(), checkpointed(blocks, decoding):
            pictures = vae.first_stage_model.decode(latent.to(vae.device, vae.vae_dtype))
        pictures = vae.process_output(pictures.to("cpu", torch.float32, copy=True))
        return pictures.movedim(1, -1).flatten(0, -4)[0, ..., :3]

    def sigmas(self, shares: Tensor) -> Tensor:
        table = self.model.get_model_object("model_sampling").sigmas.float().cpu()
        return table[((shares * len(table)).round().long() - 1).clamp_min(0)]

    def zero_offset(self) -> Tensor:
        sizes = [text.numel() for text, _ in self.guidance.positive]
        return torch.zeros(sum(sizes), device=self.device)

    def recording(self) -> AbstractContextManager[None]:
        if self._quantised:
            raise NoGradient("the model's weights are quantised")
        return autograd.recording()

    def with_denoiser(self, latent: Tensor, sigmas: Tensor, work: Callable[[Denoiser], T]) -> T:
        results: list[T] = []

        def sampler(wrapped: Any, x: Tensor, _: Tensor, extra_args: Any, **__: Any) -> Tensor:
            results.append(work(_Denoiser(self, wrapped.inner_model, extra_args, sigmas)))
            return x

        guider = comfy.samplers.CFGGuider(self.model)
        guider.set_conds(self.guidance.positive, self.guidance.negative)
        guider.set_cfg(self.guidance.cfg)
        start = self.model.get_model_object("process_latent_out")(latent)
        noise = torch.zeros_like(latent)
        guider.sample(noise, start, comfy.samplers.KSAMPLER(sampler), sigmas, seed=0)
        return results.pop()


class _Denoiser:
    def __init__(
        self, diffusion: HostDiffusion, guider: Any, extra_args: dict[str, Any], sigmas: Tensor
    ) -> None:
        self.diffusion, self.guider, self.sigmas = diffusion, guider, sigmas
        self.options, self.seed = extra_args["model_options"], extra_args["seed"]
        self.model = guider.inner_model
        self.positive = guider.conds["positive"]

    def __call__(
        self, noisy: Tensor, sigma: Tensor, offset: Tensor | None = None, guided: bool = True
    ) -> Tensor:
        positive = self.positive if offset is None else self._moved(offset)
        self.guider.conds["positive"] = positive
        options = autograd.call_options(self.options, self.diffusion.device)
        with torch.autocast("cpu", torch.bfloat16, enabled=self.diffusion.bfloat16):
            if not guided:
                batch = comfy.samplers.calc_cond_batch
                return batch(self.model, [positive], noisy, sigma[None], options)[0]
            clean = self.guider(noisy, sigma[None], model_options=options, seed=self.seed)
        if not torch.is_grad_enabled():
            self.diffusion.on_step()
        return clean

    def _moved(self, offset: Tensor) -> list[dict[str, Any]]:
        """The positive prompts, each with its share of the offset."""
        sizes = [text.numel() for text, _ in self.diffusion.guidance.positive]
        moved = list(self.positive)
        for index, share in enumerate(offset.split(sizes)):
            inputs = moved[index]["model_conds"]
            text = inputs.get("c_crossattn")
            if text is None or text.cond.numel() != len(share):
                raise NoGradient("this model does not take its text embedding as it is given")
            embedding = text.cond.to(share.device) + share.view(text.cond.shape)
            inputs = inputs | {"c_crossattn": type(text)(embedding.to(text.cond.device))}
            moved[index] = moved[index] | {"model_conds": inputs}
        return moved

    def noised(self, latent: Tensor, noise: Tensor, sigma: Tensor) -> Tensor:
        return self.model.model_sampling.noise_scaling(sigma, noise, latent)

    def mask_at(self, mask: Tensor, sigma: Tensor) -> Tensor:
        schedule = self.options.get("denoise_mask_function")
        if schedule is None:
            return mask
        extras = {"model": self.guider, "sigmas": self.sigmas}
        return schedule(sigma[None], mask, extra_options=extras)

    def output_gain(self, sigma: Tensor) -> Tensor:
        one = torch.ones(1, device=sigma.device)
        return self.model.model_sampling.calculate_denoised(sigma, one, 0 * one).abs()

"""Gradient checkpointing (Chen et al., 2016) for the blocks of the host's VAE decoders.

Torch's own would repeat a block outside `autograd.recording`, which the host's weights need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.modules.diffusionmodules.model import ResnetBlock
from torch import Tensor, nn

from . import autograd

# A decoder's backward pass, in multiples of the host's estimate for its forward pass: with every
# value kept, and with its blocks repeated.
KEPT_MEMORY, REPEATED_MEMORY = 3.5, 2.0

Setting = Callable[[], AbstractContextManager[None]]


def blocks_to_repeat(vae: Any, forward_bytes: float) -> list[nn.Module]:
    """None while the device has room to keep everything, since repeating costs a forward pass.

    The blocks of video VAEs hand state from frame to frame, and cannot be repeated.
    """
    roomy = KEPT_MEMORY * forward_bytes < comfy.model_management.get_free_memory(vae.device)
    if roomy or vae.latent_dim != 2:
        return []
    return [layer for layer in vae.first_stage_model.modules() if isinstance(layer, ResnetBlock)]


class _Repeated(torch.autograd.Function):
    """Keeps only a block's input, and runs the block again for its gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, block: Callable[[Tensor], Tensor], setting: Setting) -> Tensor:
        ctx.save_for_backward(x)
        ctx.block, ctx.setting = block, setting
        with torch.inference_mode():
            result = block(x)
        return autograd.ordinary(result)

    @staticmethod
    def backward(ctx: Any, *along: Tensor) -> tuple[Tensor, None, None]:
        with autograd.recording():
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with ctx.setting():
                result = ctx.block(x)
            return torch.autograd.grad(result, x, along)[0], None, None


def _repeated(
    forward: Callable[..., Tensor], setting: Setting, x: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    return _Repeated.apply(x, lambda value: forward(value, *args, **kwargs), setting)


@contextmanager
def checkpointed(blocks: Sequence[nn.Module], setting: Setting) -> Iterator[None]:
    """For the duration, the blocks keep only their inputs. They are repeated within `setting`."""
    patched = [vars(block).get("forward") for block in blocks]
    try:
        for block in blocks:
            vars(block)["forward"] = partial(_repeated, block.forward, setting)
        yield
    finally:
        for block, before in zip(blocks, patched, strict=True):
            vars(block).pop("forward", None)
            if before is not None:
                vars(block)["forward"] = before

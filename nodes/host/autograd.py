"""Autograd inside the executor, which runs every node in inference mode."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from textwrap import shorten
from typing import Any
from weakref import WeakSet

import comfy.model_management
import comfy.model_prefetch
import torch
from comfy.cli_args import args as host_flags
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...diffbody_ops.refinement.diffusion import NoGradient

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_ATTENTION = "optimized_attention_override"
_LAYERS = re.compile("linear|conv|norm")  # in the names of the operations that take weights


class _Saved:
    """A tensor that the backward pass will need."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.version = tensor, tensor._version

    def copy(self) -> None:
        self.tensor = self.tensor.clone()
        self.version = self.tensor._version

    def read(self) -> Tensor:
        if self.tensor._version != self.version:
            raise RuntimeError("it overwrites a value that its gradient needs")
        return self.tensor


class _Differentiable(TorchFunctionMode):
    """Lets autograd through code that was written for inference, and changes no model.

    All that the host has loaded is an inference tensor, which autograd refuses to save. So each
    operation gets an ordinary tensor over the same memory. The host's models also add in place to
    values that are already saved, so those are copied first. Torch's own
    `allow_mutation_on_saved_tensors` would do that, but slows the backward pass too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._saved: dict[int, WeakSet[_Saved]] = defaultdict(WeakSet)

    def save(self, tensor: Tensor) -> _Saved:
        saved = _Saved(tensor.detach())
        self._saved[tensor.untyped_storage().data_ptr()].add(saved)
        return saved

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if not args or name == "__get__" or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        in_place = name.endswith("_") and not name.endswith("__")
        writes = in_place or name == "__setitem__" or kwargs.get("inplace", False)
        if writes and isinstance(args[0], Tensor):
            for saved in self._saved.pop(args[0].untyped_storage().data_ptr(), ()):
                saved.copy()
        if any(isinstance(a, Tensor) and a.requires_grad for a in (*args, *kwargs.values())):
            convert = _held if _LAYERS.search(name) else ordinary
            args = (args[0] if writes else ordinary(args[0]), *map(convert, args[1:]))
            kwargs = {key: convert(value) for key, value in kwargs.items()}
        elif writes and isinstance(args[0], Tensor) and args[0].is_inference():
            with torch.inference_mode():  # the host is filling a buffer of its own
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def ordinary(value: Any) -> Any:
    if not (isinstance(value, Tensor) and value.is_inference()):
        return value
    alias = torch.empty(0, dtype=value.dtype, device=value.device)
    return alias.set_(value.untyped_storage(), value.storage_offset(), value.shape, value.stride())


def _held(weight: Any) -> Any:
    """A weight that the host streams to the device lies in a buffer that the next layer reuses."""
    if isinstance(weight, Tensor) and not (
        isinstance(weight, nn.Parameter) or weight.requires_grad
    ):
        return weight.clone()
    return ordinary(weight)


@contextmanager
def switched(owners: Iterable[Any], name: str, value: bool) -> Iterator[None]:
    """Sets a switch of the host for the duration, on those that have it."""
    before = [(owner, getattr(owner, name)) for owner in owners if hasattr(owner, name)]
    try:
        for owner, _ in before:
            setattr(owner, name, value)
        yield
    finally:
        for owner, old in before:
            setattr(owner, name, old)


@contextmanager
def recording() -> Iterator[None]:
    try:
        with (
            # Some models then avoid kernels that have no backward pass.
            switched([comfy.model_management], "in_training", True),
            # Newer hosts plan a block's memory on the assumption that nothing outlives the block.
            switched([host_flags], "disable_comfy_compiler", True),
            torch.inference_mode(False),
            torch.enable_grad(),
            _Differentiable() as mode,
            torch.autograd.graph.saved_tensors_hooks(mode.save, _Saved.read),
        ):
            yield
    except RuntimeError as error:
        # The host would do this when the node ends, but we may go on to sample.
        comfy.model_prefetch.cleanup_prefetch_queues()
        if comfy.model_management.is_oom(error) or "MPS backend out of memory" in str(error):
            raise NoGradient("there is too little memory") from error
        raise NoGradient(f"a layer has no gradient ({shorten(str(error), 200)})") from error


def is_quantised(network: nn.Module) -> bool:
    """Quantised layers may drop out of the graph without an error."""
    return any(
        type(weight) not in (nn.Parameter, Tensor) or weight.dtype not in _FLOATS
        for weight in network.parameters()
    )


def call_options(options: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """A MODEL's options for one call, which can be differentiated if it is being recorded."""
    own = options["transformer_options"]
    if torch.is_grad_enabled():
        # Not all attention kernels have a backward pass, and a cache would keep a spent graph.
        changes = {_ATTENTION: _torch_attention, "qwen_image21_cache": {"device": "off"}}
    elif device.type == "cpu" and _ATTENTION not in own:
        changes = {_ATTENTION: _torch_attention}  # the fastest there
    else:
        return options
    return options | {"transformer_options": own | changes}


def _torch_attention(_chosen: Any, *args: Any, **kwargs: Any) -> Tensor:
    return attention_pytorch(*args, **kwargs)

"""What the vision transformers share: their weights by name, their input and their attention."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional as fn

from ..core.weights import Models, WeightFile
from .networks import wrong_file

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# bfloat16 halves an encoder's time on a processor that has it, and multiplies it on any other.
PRECISION = (
    torch.bfloat16 if getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() else torch.float32
)
# The room that the blocks' work is given on a device, in sizes of their input. Too much has other
# models unloaded for nothing, and too little runs out of memory.
WORKING_COPIES = 40


@dataclass(frozen=True, eq=False)
class Weights:
    """The tensors under one prefix of a file's names."""

    tensors: dict[str, Tensor]
    prefix: str = ""

    def __truediv__(self, name: str) -> Weights:
        return Weights(self.tensors, f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[self.prefix + name]

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self[f"{name}.weight"], self[f"{name}.bias"]

    def linear(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.pair(name)
        return fn.linear(x.to(weight.dtype), weight.flatten(1), bias.to(weight.dtype))

    def norm(self, name: str, x: Tensor, eps: float = 1e-5) -> Tensor:
        return fn.layer_norm(x, x.shape[-1:], *self.pair(name), eps)


Layers = Callable[[Weights, Tensor], list[Tensor]]


class Blocks(nn.Module):
    """A transformer's repeated blocks. They are nearly all of its work, and may run on a device."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.names = list(tensors)
        self.values = nn.ParameterList(nn.Parameter(one, False) for one in tensors.values())

    def run(self, layers: Layers, tokens: Tensor, models: Models) -> list[Tensor]:
        """What `layers` makes of the weights and the tokens. In and out are on the CPU."""
        if models.load:
            models.load(self, WORKING_COPIES * tokens.nbytes)
        weights = Weights(dict(zip(self.names, self.values, strict=True)))
        return [one.cpu() for one in layers(weights, tokens.to(self.values[0].device))]


def load_weights(models: Models, file: WeightFile, prefix: str) -> tuple[Blocks, Weights]:
    """The file's tensors under the blocks' `prefix`, and the rest."""
    path = models.path(file)
    precision = torch.float32 if models.load else PRECISION
    try:
        blocks, rest = _read(path, path.stat().st_mtime_ns, prefix, precision)
    except SafetensorError as error:
        raise wrong_file(file, path) from error
    if not blocks.names:
        raise wrong_file(file, path)
    return blocks, rest


@lru_cache(maxsize=2)
def _read(
    path: Path, _modified_ns: int, prefix: str, precision: torch.dtype
) -> tuple[Blocks, Weights]:
    # A host may move the blocks outside inference mode, which inference tensors would not allow.
    with torch.inference_mode(False), safe_open(path, "pt") as file:
        names = [name for name in file.keys() if not name.startswith("memory")]  # noqa: SIM118
        rest = {name: file.get_tensor(name) for name in names}
        own = {n.removeprefix(prefix): rest.pop(n) for n in names if n.startswith(prefix)}
        blocks = Blocks({n: t.to(precision) if t.ndim == 2 else t for n, t in own.items()})
    return blocks, Weights(rest)


def as_batch(image: Tensor) -> Tensor:
    """An image as the (1, 3, H, W) input of a network that was trained on ImageNet's scale."""
    return ((image - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION))[None].permute(0, 3, 1, 2)


def attention(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """On (B, N, C) tokens."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return fn.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

"""What the vision transformers share: their weights by name, their input and their attention."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional as fn

from ..core.weights import Models, WeightFile
from .networks import wrong_file

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# bfloat16 halves an encoder's time on a processor that has it, and multiplies it on any other.
PRECISION = (
    torch.bfloat16 if getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() else torch.float32
)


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


def load_weights(models: Models, file: WeightFile, blocks: str) -> Weights:
    """The file's tensors, with the matrices under the prefix `blocks` in `PRECISION`."""
    path = models.path(file)
    try:
        weights = _read(path, path.stat().st_mtime_ns, blocks, PRECISION)
    except SafetensorError as error:
        raise wrong_file(file, path) from error
    if not any(name.startswith(blocks) for name in weights.tensors):
        raise wrong_file(file, path)
    return weights


@lru_cache(maxsize=2)
def _read(path: Path, _modified_ns: int, blocks: str, precision: torch.dtype) -> Weights:
    with safe_open(path, "pt") as file:
        names = [name for name in file.keys() if not name.startswith("memory")]  # noqa: SIM118
        tensors = {name: file.get_tensor(name) for name in names}
    fast = {n: t.to(precision) for n, t in tensors.items() if n.startswith(blocks) and t.ndim == 2}
    return Weights(tensors | fast)


def as_batch(image: Tensor) -> Tensor:
    """An image as the (1, 3, H, W) input of a network that was trained on ImageNet's scale."""
    return ((image - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION))[None].permute(0, 3, 1, 2)


def attention(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """On (B, N, C) tokens."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return fn.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

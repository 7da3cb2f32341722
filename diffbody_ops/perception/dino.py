"""DINOv2, small (Oquab et al. 2023; Meta, Apache-2.0): what each patch of a picture is."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional as fn

from ..core.weights import Models
from .networks import DESCRIBER
from .transformer import Weights, as_batch, attention, load_weights

PATCH = 14
LAYERS = (8, 12)  # the first knows more of materials, and the last of things
WIDTH, _HEADS = 384, 6


def describe(image: Tensor, models: Models) -> Tensor:
    """(H/14, W/14, 768): the patch tokens after each of `LAYERS`, normalised, side by side."""
    blocks, weights = load_weights(models, DESCRIBER, "encoder.layer.")
    start = weights / "embeddings"
    patches = fn.conv2d(as_batch(image), *start.pair("patch_embeddings.projection"), stride=PATCH)
    first, places = start["position_embeddings"].split([1, 37 * 37], 1)
    side = math.isqrt(places.shape[1])
    places = fn.interpolate(places.mT.view(1, -1, side, side), patches.shape[2:], mode="bicubic")
    x = torch.cat([start["cls_token"] + first, (patches + places).flatten(2).mT], 1)
    return torch.cat(blocks.run(_layers, x, models), -1).unflatten(0, patches.shape[2:])


def _layers(blocks: Weights, x: Tensor) -> list[Tensor]:
    kept = []
    for index in range(LAYERS[-1]):
        layer = blocks / str(index)
        normed = layer.norm("norm1", x, 1e-6)
        q, k, v = (
            layer.linear(f"attention.attention.{name}", normed)
            for name in ("query", "key", "value")
        )
        mixed = layer.linear("attention.output.dense", attention(q, k, v, _HEADS))
        x = x + layer["layer_scale1.lambda1"] * mixed
        hidden = fn.gelu(layer.linear("mlp.fc1", layer.norm("norm2", x, 1e-6)))
        x = x + layer["layer_scale2.lambda1"] * layer.linear("mlp.fc2", hidden)
        if index + 1 in LAYERS:
            kept.append(fn.layer_norm(x[0, 1:], (WIDTH,)))
    return kept

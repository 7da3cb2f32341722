"""Segment Anything 2.1, tiny (Ravi et al. 2024; Meta, Apache-2.0): outlines from clicks.

It runs on a crop of any shape whose sides are multiples of 32. A standing person fills a third of
a square, so this costs a fraction of the 1024 px square that the model's own packages insist on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as fn

from ..core.pixels import centres
from ..core.weights import Models
from .networks import SEGMENTER
from .transformer import Weights, as_batch, attention, load_weights

SIDE_STEP = 32
MASK_STRIDE = 4
OFF, ON, BOX_START, BOX_END = range(4)  # the kinds of click

# Each block of the image encoder: its heads, and its window's side (0 for the whole picture).
_BLOCKS = (
    *((1, 8), (2, 8), (2, 4), (4, 4)),
    *((4, 14), (4, 0), (4, 14), (4, 0), (4, 14), (4, 0)),
    *((8, 14), (8, 7)),
)
_STAGE_ENDS = (0, 2, 9, 11)
_DECODER_HEADS = 8


@dataclass(frozen=True, eq=False)
class Segmenter:
    """One encoded picture, which any number of questions can be put to."""

    weights: Weights
    coarse: Tensor  # (1, H/16, W/16, 256)
    middle: Tensor  # (1, H/8, W/8, 64)
    fine: Tensor  # (1, H/4, W/4, 32)

    def outlines(self, clicks: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """Four readings of (N, 2) clicks in pixels, each of a kind such as `ON`.

        Returns:
            (4, H/4, W/4) logits and (4,) expected IoUs. The first reading is for clicks that leave
            no doubt; the others are the alternatives, such as sleeve, jacket and person.
        """
        prompt, decoder = self.weights / "prompt_encoder", self.weights / "mask_decoder"
        _, rows, columns, _ = self.coarse.shape
        extent = torch.tensor([columns, rows])
        asked = self._position(clicks / (16 * extent)) + prompt["point_embed.weight"][kinds]
        given = [
            decoder[f"{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")
        ]
        tokens = torch.cat([*given, asked, prompt["not_a_point_embed.weight"]])[None]
        places = self._position(centres((columns, rows)) / extent).flatten(0, 1)[None]
        picture = self.coarse.flatten(1, 2) + prompt["no_mask_embed.weight"]
        answers, picture = _exchange(decoder / "transformer", tokens, picture, places)

        picture = _double(picture.view_as(self.coarse), *decoder.pair("upscale_conv1"))
        picture = fn.gelu(decoder.norm("upscale_layer_norm", picture + self.middle, 1e-6))
        picture = fn.gelu(_double(picture, *decoder.pair("upscale_conv2")) + self.fine)
        readings = [
            _head(decoder / f"output_hypernetworks_mlps.{i}", answers[0, 2 + i]) for i in range(4)
        ]
        logits = torch.einsum("kc,hwc->khw", torch.stack(readings), picture[0])
        return logits, _head(decoder / "iou_prediction_head", answers[0, 1]).sigmoid()

    def _position(self, fractions: Tensor) -> Tensor:
        frequencies = self.weights["shared_image_embedding.positional_embedding"]
        phase = 2 * math.pi * (2 * fractions - 1) @ frequencies
        return torch.cat([phase.sin(), phase.cos()], -1)


def encode(image: Tensor, models: Models) -> Segmenter:
    blocks, weights = load_weights(models, SEGMENTER, "vision_encoder.backbone.blocks.")
    backbone, neck = weights / "vision_encoder.backbone", weights / "vision_encoder.neck.convs"
    patches = backbone.pair("patch_embed.projection")
    x = fn.conv2d(as_batch(image), *patches, stride=MASK_STRIDE, padding=3)
    x = x + fn.interpolate(backbone["pos_embed"], x.shape[2:], mode="bicubic")
    x = x + backbone["pos_embed_window"].tile(x.shape[2] // 8, x.shape[3] // 8)
    stages = blocks.run(_stages, x.permute(0, 2, 3, 1).contiguous(), models)
    fine, middle, coarse, coarsest = (neck.linear(str(3 - i), x) for i, x in enumerate(stages))
    coarse = coarse + coarsest.repeat_interleave(2, 1).repeat_interleave(2, 2)
    return Segmenter(
        weights,
        coarse + weights["no_memory_embedding"],
        weights.linear("mask_decoder.conv_s1", middle),
        weights.linear("mask_decoder.conv_s0", fine),
    )


def _stages(blocks: Weights, x: Tensor) -> list[Tensor]:
    stages = []
    for index, (heads, window) in enumerate(_BLOCKS):
        x = _block(blocks / str(index), x, heads, window, index - 1 in _STAGE_ENDS)
        if index in _STAGE_ENDS:
            stages.append(x)
    return stages


def _head(weights: Weights, x: Tensor) -> Tensor:
    hidden = weights.linear("layers.0", weights.linear("proj_in", x).relu()).relu()
    return weights.linear("proj_out", hidden)


def _attend(weights: Weights, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    q, k, v = (
        weights.linear(f"{n}_proj", x) for n, x in zip("qkv", (query, key, value), strict=True)
    )
    return weights.linear("o_proj", attention(q, k, v, _DECODER_HEADS))


def _halve(x: Tensor) -> Tensor:
    return fn.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


def _double(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return fn.conv_transpose2d(x.permute(0, 3, 1, 2), weight, bias, stride=2).permute(0, 2, 3, 1)


def _block(weights: Weights, x: Tensor, heads: int, window: int, halves: bool) -> Tensor:
    """One transformer block on (1, H, W, C). The first of each stage halves the resolution."""
    normed = weights.norm("layer_norm1", x, 1e-6)
    tall, wide = (window, window) if window else x.shape[1:3]
    down, across = -(-x.shape[1] // tall), -(-x.shape[2] // wide)
    # A window that overhangs the picture is padded with zeros, of which the layer makes its bias.
    padded = weights.linear("attn.qkv", normed)
    if (down * tall, across * wide) != x.shape[1:3]:
        own, bias = padded, weights["attn.qkv.bias"].to(padded.dtype)
        padded = bias.repeat(1, down * tall, across * wide, 1)
        padded[:, : x.shape[1], : x.shape[2]] = own
    windows = padded.view(down, tall, across, wide, -1).transpose(1, 2).flatten(0, 1)
    query, key, value = windows.chunk(3, -1)
    if halves:
        x, query = _halve(weights.linear("proj", normed)).float(), _halve(query)
    mixed = attention(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), heads)
    mixed = mixed.view(down, across, *query.shape[1:]).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    x = x + weights.linear("attn.proj", mixed[: x.shape[1], : x.shape[2]])
    hidden = fn.gelu(weights.linear("mlp.proj_in", weights.norm("layer_norm2", x, 1e-6)))
    return x + weights.linear("mlp.proj_out", hidden)


def _exchange(
    weights: Weights, tokens: Tensor, picture: Tensor, places: Tensor
) -> tuple[Tensor, Tensor]:
    """The decoder's two-way transformer: the clicks and the picture attend to each other."""
    x = tokens
    for index in range(2):
        layer = weights / f"layers.{index}"
        own = layer / "self_attn"
        x = x + _attend(own, x + tokens, x + tokens, x) if index else _attend(own, x, x, x)
        x = layer.norm("layer_norm1", x)
        placed = picture + places
        x = x + _attend(layer / "cross_attn_token_to_image", x + tokens, placed, picture)
        x = layer.norm("layer_norm2", x)
        x = x + layer.linear("mlp.proj_out", layer.linear("mlp.proj_in", x).relu())
        x = layer.norm("layer_norm3", x)
        picture = picture + _attend(layer / "cross_attn_image_to_token", placed, x + tokens, x)
        picture = layer.norm("layer_norm4", picture)
    x = x + _attend(weights / "final_attn_token_to_image", x + tokens, picture + places, picture)
    return weights.norm("layer_norm_final_attn", x), picture

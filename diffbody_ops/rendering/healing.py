"""Smooths the outline where two layers join, as a retoucher's brush would."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, local_mean, ramp
from ..perception.parser import distance_to_bones
from ..scene.placed import Join

FLAP_M = 0.0055  # flaps and notches of about this size go
EDGE_PX = 1.5


def heal(colour: Tensor, opacity: Tensor, spared: Tensor, join: Join, px_per_m: float) -> None:
    """In place, on premultiplied colour. `join` is in its pixels, and (H, W) `spared` is hair."""
    sigma, reach = FLAP_M * px_per_m, join.reach_m * px_per_m
    box = Box.around(join.ends).grown(round(reach + 3 * sigma)) & Box.of_image(opacity)
    if box.empty or sigma < 1:
        return
    own, was = colour[box.slices], opacity[box.slices].contiguous()
    apart = distance_to_bones(centres(box.size) + box.corners[0], join.ends[None])[0]
    free = ramp(blur(spared[box.slices].contiguous(), sigma), 0.1, 0.02)
    width = 0.2 * EDGE_PX / sigma
    level = torch.lerp(was, blur(was, sigma), ramp(apart, reach, reach - 3 * sigma) * free)
    now = ramp(level, 0.5 - width, 0.5 + width)
    now = torch.lerp(was, now, ramp(apart, reach, reach - sigma) * free)
    plain = own / was[..., None].clamp_min(1e-3)
    nearby = local_mean(plain, was.pow(6), sigma / 2)
    own += (now - was)[..., None] * torch.where((now > was)[..., None], nearby, plain)
    opacity[box.slices] = now

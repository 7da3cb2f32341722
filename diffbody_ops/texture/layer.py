"""A layer: a mesh over a picture of one piece of the person, complete behind what hid it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.pixels import blur, grow, look_up, ramp, sample
from .cutout import Cutout


@dataclass(frozen=True, eq=False)
class Layer:
    """Places are in the cutout's cells, and texels in the layer's own pictures.

    A layer has two states. Where it still lies against its neighbours it is the photo, up to its
    very edge. Where it has parted from them it is whole: with an outline of its own, and without
    their rims and shadows.
    """

    texels: Tensor  # (N, 2)
    places: Tensor  # (N, 2) where the photo has each vertex
    faces: Tensor
    thickness_m: Tensor  # (N,) from its middle to its front
    parts: Tensor  # (N,) `Part`s
    whole: Tensor  # (h, w, 4) colour and opacity
    # (h, w, 4) the opacity before it parts; the photo's share of its colour before, and after; and
    # the factor on the photo's pixels that takes a neighbour's shadow off them.
    seen: Tensor
    in_photo: bool = True  # false for a hand or a foot that stands in for a hidden one


@dataclass(frozen=True, eq=False)
class Chart:
    """The photo, resampled into a layer's own frame."""

    places: Tensor  # (h, w, 2) of each texel
    colour: Tensor
    alpha: Tensor
    in_frame: Tensor
    real: Tensor

    @classmethod
    def at(cls, places: Tensor, cutout: Cutout) -> Chart:
        pixels, in_frame = sample(cutout.small, places, sharp=True), cutout.in_frame(places)
        pixels = pixels.clamp_(0, 1)
        real = in_frame.float() if cutout.real is None else sample(cutout.real, places) * in_frame
        return cls(places, pixels[..., :3].contiguous(), pixels[..., 3] * in_frame, in_frame, real)

    def take(self, labels: Tensor) -> Tensor:
        """A map on the cutout's grid, which is zero beyond the photo."""
        return look_up(labels, self.places) * self.in_frame


def seen_shares(
    chart: Chart, own: Tensor, clean: Tensor, opacity: Tensor, light: Tensor | None = None
) -> Tensor:
    """`Layer.seen`, from the bool pixels that are the layer's and the soft share that is `clean`.

    Neighbours overlap by a pixel, in which both show the photo, so that no crack opens.
    """
    shown = ramp(blur(grow(own, 1.5).float(), 0.6), 0.1, 0.9)
    behind = opacity * ramp(blur(((chart.alpha > 0.95) | ~chart.in_frame).float(), 1.0), 0.7, 1)
    light = torch.ones_like(clean) if light is None else light
    return torch.stack(
        [torch.maximum(shown * chart.alpha, behind), shown * chart.real, clean * chart.real, light],
        -1,
    )


def smooth_outline(mask: Tensor, sigma: float, level: float = 0.5) -> Tensor:
    """The anti-aliased opacity of a mask, without wiggles smaller than `sigma`."""
    width = 0.3 / max(sigma, 0.6)
    return ramp(blur(mask.float(), sigma), level - width, level + width)


def grid_faces(index: Tensor) -> Tensor:
    """Two triangles for each square of a (rows, columns) grid of vertex indices."""
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return torch.stack([a, b, c, a, c, d], -1).view(-1, 3)

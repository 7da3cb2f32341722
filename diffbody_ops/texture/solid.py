"""Closes a layer into a solid, by inflating it to both sides of its outline (Monster Mash)."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.pixels import depth_in, sample
from .layer import Layer


@dataclass(frozen=True, eq=False)
class Solid:
    """Its first half is the front, and its second the back. Both end on the layer's outline."""

    vertices: Tensor  # (M,) the layer's vertex that each one comes from
    toward: Tensor  # (M,) and the neighbour toward which it is moved, onto the outline
    shares: Tensor  # (M,) how far
    heights_m: Tensor  # (M,) toward the camera
    faces: Tensor

    @classmethod
    def as_it_is(cls, closed: Layer) -> Solid:
        """Of a layer that is closed already."""
        own, zeros = torch.arange(len(closed.texels)), torch.zeros(len(closed.texels))
        return cls(own, own, zeros, zeros, closed.faces)

    @property
    def back(self) -> Tensor:
        return torch.arange(len(self.vertices)) >= len(self.vertices) // 2

    def of(self, values: Tensor) -> Tensor:
        """(N, ...) values of the layer's vertices, for the solid's."""
        shares = self.shares.view(-1, *[1] * (values.ndim - 1))
        return torch.lerp(values[self.vertices], values[self.toward], shares)


def solid_of(layer: Layer, faces: Tensor, opacity: Tensor) -> Solid:
    """Of some of a layer's faces, within the outline of an `opacity` over its texels."""
    depth = _depths(layer, opacity)
    faces = faces[(depth[faces] > 0).any(1)]
    used, faces = faces.unique(return_inverse=True)
    depth = depth[used]
    starts, ends = (
        faces.repeat(2, 1).flatten(),
        torch.cat([faces.roll(1, 1), faces.roll(2, 1)]).flatten(),
    )
    deepest = torch.full_like(depth, -torch.inf).scatter_reduce_(0, starts, depth[ends], "amax")
    toward, best = torch.arange(len(used)), depth[ends] == deepest[starts]
    toward[starts[best]] = ends[best]
    shares = torch.where(depth > 0, 0, depth / (depth - deepest).clamp(max=-1e-6))
    heights_m = layer.thickness_m[used].clamp_min(0.002) * (depth > 0)
    return Solid(
        used.repeat(2),
        used[toward].repeat(2),
        shares.repeat(2),
        torch.cat([heights_m, -heights_m]),
        torch.cat([faces, faces.flip(1) + len(used)]),
    )


def _depths(layer: Layer, opacity: Tensor) -> Tensor:
    """How many texels inside the outline each vertex is."""
    field = depth_in(opacity > 0.5).clamp(-99, 99)
    return torch.cat([sample(field, some[None], -99)[0] for some in layer.texels.split(30_000)])

"""OpenCV's filters on our tensors: (H, W) or (H, W, C), float32, on the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from .box import Box

Array = np.ndarray
_DILATED_PX = 5  # up to this radius, a dilation is quicker than a map of distances


@dataclass(frozen=True)
class Grid:
    """A box of the photo, seen at a working resolution. Its own pixels are called cells."""

    box: Box
    size: tuple[int, int]

    @classmethod
    def over(cls, box: Box, scale: float) -> Grid:
        return cls(box, (max(round(box.width * scale), 1), max(round(box.height * scale), 1)))

    @classmethod
    def within(cls, box: Box, cells: int) -> Grid:
        """At the photo's resolution, or at a lower one that has about this many cells."""
        return cls.over(box, min(1.0, math.sqrt(cells / (box.width * box.height))))

    @property
    def scale(self) -> float:
        """Cells per pixel."""
        return max(self.size) / max(self.box.size)

    @property
    def scales(self) -> Tensor:
        return torch.tensor([self.size[0] / self.box.width, self.size[1] / self.box.height])

    def to_cells(self, points_px: Tensor) -> Tensor:
        return (points_px - torch.tensor([self.box.x, self.box.y])) * self.scales

    def to_px(self, cells: Tensor) -> Tensor:
        return cells / self.scales + torch.tensor([self.box.x, self.box.y])

    def take(self, picture: Tensor) -> Tensor:
        """This grid's view of a picture the size of the photo."""
        return resize(cut(picture, self.box), self.size)

    def take_from(self, other: Grid, picture: Tensor, outside: float | None = None) -> Tensor:
        """This grid's view of a picture on another grid."""
        step = other.scales / self.scales
        corner = other.to_cells(self.to_px(torch.tensor([0.5, 0.5]))) - 0.5
        matrix = np.array([[step[0], 0, corner[0]], [0, step[1], corner[1]]], np.float64)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mode, value = _border(outside)
        warped = cv2.warpAffine(array(picture), matrix, self.size, None, flags, mode, value)
        return torch.from_numpy(warped)


def array(picture: Tensor) -> Array:
    return picture.numpy().view(np.uint8) if picture.dtype == torch.bool else picture.numpy()


def _border(outside: float | None) -> tuple[int, tuple[float, ...]]:
    mode = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return mode, (outside or 0.0,) * 4


def cut(picture: Tensor, box: Box, outside: float | None = None) -> Tensor:
    """The pixels of `box`. Beyond the picture they are `outside`, or else repeat its edge."""
    frame = Box.of_image(picture)
    if box & frame == box:
        return picture[box.slices]
    if outside is None:
        rows = torch.arange(box.y, box.bottom).clamp(0, frame.height - 1)
        columns = torch.arange(box.x, box.right).clamp(0, frame.width - 1)
        return picture.index_select(0, rows).index_select(1, columns)
    result = picture.new_full((box.height, box.width, *picture.shape[2:]), outside)
    if not (box & frame).empty:
        result[(box & frame).relative_to(box).slices] = picture[(box & frame).slices]
    return result


def resize(picture: Tensor, size: tuple[int, int]) -> Tensor:
    if Box.of_image(picture).size == size:
        return picture
    method = cv2.INTER_AREA if size[0] < picture.shape[1] else cv2.INTER_LINEAR
    return torch.from_numpy(cv2.resize(array(picture), size, interpolation=method))


def centres(size: tuple[int, int]) -> Tensor:
    """(H, W, 2) pixel centres."""
    x, y = torch.meshgrid(torch.arange(size[0]) + 0.5, torch.arange(size[1]) + 0.5, indexing="xy")
    return torch.stack([x, y], -1)


def sample(
    picture: Tensor, points: Tensor, outside: float | None = None, *, sharp: bool = False
) -> Tensor:
    """A picture of up to four channels at (h, w, 2) points: bilinear, or bicubic if `sharp`."""
    mode, value = _border(outside)
    method = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    where = (points - 0.5).numpy()
    no_second_map: Any = None  # which OpenCV 4's stubs do not allow for
    sampled = cv2.remap(array(picture), where, no_second_map, method, None, mode, value)
    return torch.from_numpy(sampled)


def look_up(picture: Tensor, points: Tensor) -> Tensor:
    """The pixels that hold (..., 2) points, or the nearest ones."""
    x = points[..., 0].long().clamp(0, picture.shape[1] - 1)
    return picture[points[..., 1].long().clamp(0, picture.shape[0] - 1), x]


def inside(points: Tensor, size: tuple[int, int]) -> Tensor:
    """Which of (..., 2) points lie in a picture of this size."""
    return ((points >= 0) & (points < points.new_tensor(size))).all(-1)


def blur(picture: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur. A wide one is made at a lower resolution, so its cost stays the same."""
    size = Box.of_image(picture).size
    step = 2 ** max(int(math.log2(max(sigma, 1e-3) / 2)), 0)
    small = resize(picture, (-(-size[0] // step), -(-size[1] // step)))
    blurred = cv2.GaussianBlur(array(small), (0, 0), max(sigma / step, 0.1))
    return resize(torch.from_numpy(blurred), size)


def planes(picture: Tensor) -> list[Tensor]:
    """An (H, W, C) picture's channels, each dense: torch is several times slower across them."""
    return [torch.from_numpy(plane) for plane in cv2.split(array(picture))]


def merged(channels: Iterable[Tensor]) -> Tensor:
    """(H, W) planes as one (H, W, C) picture."""
    picture = torch.from_numpy(cv2.merge([array(plane) for plane in channels]))
    return picture.view(*picture.shape[:2], -1)


def dot(first: Iterable[Tensor], second: Iterable[Tensor]) -> Tensor:
    """Of two colours that are given as planes, at each pixel."""
    (a, b), *rest = zip(first, second, strict=True)
    total = a * b
    for a, b in rest:
        total.addcmul_(a, b)
    return total


def length(picture: Tensor) -> Tensor:
    """(H, W): the norm of each pixel of an (H, W, C) picture."""
    return (picture.square() @ torch.ones(picture.shape[-1])).sqrt_()


def local_mean(picture: Tensor, weight: Tensor, sigma: float) -> Tensor:
    """The (H, W, C) picture's mean around each pixel, counting pixels by their (H, W) weight."""
    total = blur(weight.float(), sigma).clamp_min_(1e-6)
    return merged(blur(plane.mul_(weight), sigma).div_(total) for plane in planes(picture))


def spread(picture: Tensor, known: Tensor) -> Tensor:
    """Continues an (H, W, C) picture smoothly from where the soft (H, W) `known` is set."""
    levels = [[array(plane.mul_(known)) for plane in planes(picture)] + [array(known.float())]]
    while max(levels[-1][0].shape) > 1:
        levels.append([cv2.pyrDown(plane) for plane in levels[-1]])
    *sums, weight = levels.pop()
    filled: list[Array] = [plane / np.maximum(weight, 1e-12) for plane in sums]
    for *sums, weight in reversed(levels):
        # A few known pixels outweigh the coarse guess.
        own = np.minimum(weight * (1 if len(weight) == len(picture) else 4), 1)
        rest, gain = 1 - own, own / np.maximum(weight, 1e-12)
        filled = [
            cv2.accumulateProduct(plane, gain, cv2.resize(coarse, weight.shape[::-1]) * rest)
            for plane, coarse in zip(sums, filled, strict=True)
        ]
    return merged(map(torch.from_numpy, filled))


def distance_to(mask: Tensor) -> Tensor:
    """Pixels from each pixel to the nearest one that is set in a bool mask."""
    distance = cv2.distanceTransform(array(~mask), cv2.DIST_L2, cv2.DIST_MASK_5)
    return torch.from_numpy(distance).clamp_(max=1e5)


def depth_in(mask: Tensor) -> Tensor:
    """Signed pixels from the outline of a bool mask, positive inside."""
    return torch.where(mask, distance_to(~mask) - 0.5, 0.5 - distance_to(mask))


def grow(mask: Tensor, radius: float) -> Tensor:
    """A bool mask, wider by `radius` pixels all round, or narrower if that is negative."""
    if radius < 0:
        return ~grow(~mask, -radius)
    if radius > _DILATED_PX:
        return distance_to(mask) <= radius
    reach = int(radius)
    middle = torch.zeros(2 * reach + 1, 2 * reach + 1, dtype=torch.bool)
    middle[reach, reach] = True
    return torch.from_numpy(cv2.dilate(array(mask), array(distance_to(middle) <= radius))).bool()


def joined_to(mask: Tensor, seeds: Tensor) -> Tensor:
    """The connected pieces of a bool mask that hold a seed."""
    count, labels = cv2.connectedComponents(array(mask.contiguous()))
    kept = np.zeros(count, bool)
    kept[labels[(seeds & mask).numpy()]] = True
    return torch.from_numpy(kept.take(labels.astype(np.intp)))


def pieces(mask: Tensor, least: float = 0) -> Iterator[Tensor]:
    """The connected pieces of a bool mask that have more than `least` pixels."""
    labels = torch.from_numpy(cv2.connectedComponents(array(mask.contiguous()))[1])
    for label in (torch.bincount(labels.flatten())[1:] > least).nonzero()[:, 0]:
        yield labels == label + 1


def polygon(points: Tensor, size: tuple[int, int]) -> Tensor:
    """The convex hull of (N, 2) points, as a bool mask."""
    mask = torch.zeros(size[::-1], dtype=torch.uint8)
    if len(points) > 2:
        cv2.fillConvexPoly(mask.numpy(), cv2.convexHull(points.int().numpy()), (1,))
    return mask.bool()


def guided(guide: Tensor, values: Tensor, radius: int, flatness: float) -> Tensor:
    """Smooths (H, W) values up to the edges of an (H, W, C) guide (He et al., guided filtering).

    Colours in a window are taken to lie on one line, as they do across an edge. OpenCV's own filter
    is in its contrib build, which other packs often overwrite.
    """

    def mean(plane: Tensor) -> Tensor:
        return torch.from_numpy(cv2.blur(array(plane), (2 * radius + 1,) * 2))

    colours, level = planes(guide), mean(values)
    usual = [mean(colour) for colour in colours]
    variance = mean(dot(colours, colours)).sub_(dot(usual, usual)).add_(flatness)
    slope = [
        mean(colour * values).addcmul_(around, level, value=-1).div_(variance)
        for colour, around in zip(colours, usual, strict=True)
    ]
    return dot(map(mean, slope), colours).add_(mean(level - dot(slope, usual)))


def unlike(image: Tensor, these: Tensor, those: Tensor) -> Tensor:
    """From 0 to 1: how surely each pixel's colour is found in `these` pixels and not in `those`."""
    bins = (image.clamp(0, 1) * 11.99).long() @ torch.tensor([144, 12, 1])
    here, there = (
        torch.bincount(bins[part], minlength=12**3) / part.sum().clamp_min(1) + 1e-4
        for part in (these, those)
    )
    return ramp(blur((here / there).log()[bins], 1.0), 1.0, 2.5)


def ramp(values: Tensor, zero_at: float, one_at: float) -> Tensor:
    """0 at `zero_at`, 1 at `one_at`, linear between and constant beyond."""
    return (values - zero_at).div_(one_at - zero_at).clamp_(0, 1)

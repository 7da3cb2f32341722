"""The turned squares that the landmark networks look at, and their detectors' anchors."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..core.box import Box
from ..core.pixels import centres


@dataclass(frozen=True)
class Region:
    """A square of a picture, turned clockwise by `angle` radians about its centre."""

    centre_px: tuple[float, float]
    side_px: float
    angle: float = 0.0

    @classmethod
    def of_box(cls, box: Box) -> Region:
        return cls((box.x + box.width / 2, box.y + box.height / 2), max(box.size))

    @classmethod
    def upright(cls, centre_px: Tensor, up: Tensor, side_px: float) -> Region:
        """The square whose top lies in the direction `up`."""
        x, y = centre_px.tolist()
        return cls((x, y), max(side_px, 1.0), math.atan2(float(up[0]), -float(up[1])))

    def turn(self, vectors: Tensor) -> Tensor:
        """(..., 2) directions in the square as directions in the picture."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return vectors @ vectors.new_tensor([[cos, sin], [-sin, cos]])

    def to_px(self, fractions: Tensor) -> Tensor:
        """(..., 2) places in the square, from 0 to 1, as pixels of the picture."""
        return self.turn(fractions - 0.5) * self.side_px + fractions.new_tensor(self.centre_px)

    def to_fractions(self, points_px: Tensor) -> Tensor:
        offsets = (points_px - points_px.new_tensor(self.centre_px)) / self.side_px
        return Region((0, 0), 1, -self.angle).turn(offsets) + 0.5

    def crop(self, image: Tensor, side: int, padding: str = "border") -> Tensor:
        """The square as a (1, 3, side, side) batch. Gradients reach the image."""
        corners = self.to_px(torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]))
        box = Box.around(corners).grown(1) & Box.of_image(image)
        if box.empty:
            return image.new_zeros(1, 3, side, side)
        batch = image[box.slices][None].permute(0, 3, 1, 2)
        if self.side_px > 1.5 * side:
            size = [max(round(n * side / self.side_px), 1) for n in (box.height, box.width)]
            batch = functional.interpolate(batch, size, mode="bilinear", antialias=True)
        places = self.to_px(centres((side, side)) / side) - torch.tensor([box.x, box.y])
        grid = (2 * places / torch.tensor(box.size) - 1).to(batch)
        return functional.grid_sample(batch, grid[None], padding_mode=padding, align_corners=False)


def decode_detections(
    outputs: list[Tensor], size: tuple[int, int], anchors: dict[int, int], least_score: float
) -> list[tuple[float, Tensor]]:
    """A detector's finds, best first, with overlapping ones averaged.

    Args:
        anchors: the number of anchors in each cell, by the cell's side in pixels.

    Returns:
        For each find its score, and (2 + K, 2) fractions of the input's width: the centre of its
        box, the size of its box and K keypoints.
    """
    values, logits = outputs
    cells = [
        (centres((size[0] // stride, size[1] // stride)) * stride)
        .flatten(0, 1)
        .repeat_interleave(count, 0)
        for stride, count in anchors.items()
    ]
    scores = logits[0, :, 0].sigmoid()
    found = values[0].unflatten(1, (-1, 2)) + torch.cat(cells)[:, None]
    found[:, 1] = values[0, :, 2:4]
    found, scores = found[scores > least_score] / size[0], scores[scores > least_score]
    finds = []
    while len(scores):
        best = scores.argmax()
        same = (found[:, 0] - found[best, 0]).norm(dim=1) <= 0.6 * found[best, 1].abs().max()
        weights = scores[same] / scores[same].sum()
        finds.append((float(scores[best]), torch.einsum("n,nkc->kc", weights, found[same])))
        found, scores = found[~same], scores[~same]
    return finds

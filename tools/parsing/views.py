"""Turns the set's whole, slim, standing people into the photos that users bring."""

from __future__ import annotations

import math
import string
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor

from diffbody_ops.body.skeleton import other_side
from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import blur, centres, grow, inside, look_up, ramp, resize, sample
from diffbody_ops.perception.items import Item
from diffbody_ops.perception.keypoints import COUNT, Keypoints, Point, pixels_per_metre
from diffbody_ops.perception.outliner import segmenter_size

_GARMENTS = (Item.TOP, Item.COAT, Item.DRESS, Item.SKIRT, Item.TROUSERS)
_TWINS = [*(Point[other_side(point.name)] for point in Point), *range(len(Point), COUNT)]
NOWHERE = -1.0


@dataclass(frozen=True, eq=False)
class Example:
    image: Tensor
    items: Tensor  # (H, W) uint8
    places: Tensor  # (H, W, 2) where each pixel lies in the photo, by which its labels are found
    points: Tensor  # (136, 3)
    mirrored: bool = False

    @property
    def unit(self) -> float:
        return pixels_per_metre(Keypoints(self.points, Box.of_image(self.image).size))

    @property
    def matte(self) -> Tensor:
        return ramp(blur((self.items > 0).float(), 2.0), 0.35, 0.75)[..., None]


def varied(example: Example, neighbour: Example, random: Random) -> Example:
    """Another view of an example, at the size of the segmenter's input."""
    example = _recoloured(_printed(example, random), random)
    if random.random() < 0.4:
        backdrop = torch.tensor([random.uniform(-0.03, 0.03) for _ in range(3)])
        backdrop = (backdrop + random.choice([1.0, 0.93, 0.85, random.random()])).clamp(0, 1)
        example = replace(example, image=torch.lerp(backdrop, example.image, example.matte))
    if random.random() < 0.3:
        example = _beside(example, neighbour, random)
    example = _framed(example, random)
    image = example.image ** random.uniform(0.7, 1.3)
    if random.random() < 0.07:
        image = image.mean(-1, keepdim=True).repeat(1, 1, 3)
    if random.random() < 0.08:
        image = blur(image, random.uniform(1, 2))
    example = replace(example, image=image)
    return _mirrored(example) if random.random() < 0.5 else example


def _mirrored(example: Example) -> Example:
    points = example.points[_TWINS].clone()
    points[:, 0] = (example.image.shape[1] - points[:, 0]) * (points != 0).any(1)
    image, items, places = (one.flip(1) for one in (example.image, example.items, example.places))
    return Example(image, items, places, points, mirrored=True)


def _printed(example: Example, random: Random) -> Example:
    """Large letters on the top, which are a part of it."""
    if random.random() > 0.35:
        return example
    ink, unit = np.zeros(example.items.shape, np.uint8), example.unit
    x, y = example.points[Point.NECK, :2].tolist()
    text = "".join(random.choices(string.ascii_letters, k=random.randint(2, 6)))
    place = (round(x - 0.1 * unit), round(y + random.uniform(0.12, 0.28) * unit))
    cv2.putText(
        ink, text, place, random.randrange(5), unit / 90 / len(text), (255,), 3, cv2.LINE_AA
    )
    chest = torch.isin(example.items, torch.tensor([Item.TOP, Item.DRESS]))
    share = torch.from_numpy(ink) / 255 * chest
    colour = torch.tensor([random.choice([0.05, 0.95, random.random()]) for _ in range(3)])
    return replace(example, image=torch.lerp(example.image, colour, share[..., None]))


def _recoloured(example: Example, random: Random) -> Example:
    """Every skin tone, and cloth in colours near the skin's or the backdrop's."""
    image = example.image
    for item in (Item.SKIN, *_GARMENTS):
        mask = example.items == item
        if not mask.any() or random.random() > (0.4 if item == Item.SKIN else 0.25):
            continue
        if item == Item.SKIN:
            depth = random.uniform(0.1, 1)
            tinted = image * torch.tensor([0.42, 0.32, 0.28]) ** depth
        else:
            any_colour = [random.random() for _ in range(3)]
            colour = random.choice([any_colour, any_colour, [0.9, 0.7, 0.65], [0.92, 0.92, 0.92]])
            tinted = (0.7 * (image - image[mask].mean(0)) + torch.tensor(colour)).clamp(0, 1)
        image = torch.lerp(image, tinted, blur(mask.float(), 1.2)[..., None].clamp(0, 1))
    return replace(example, image=image)


def _beside(example: Example, other: Example, random: Random) -> Example:
    """Someone else, shoulder to shoulder. They count as background."""
    step = torch.tensor([random.choice([-1, 1]) * random.uniform(0.26, 0.5), random.gauss(0, 0.04)])
    offset = other.points[Point.NECK, :2] - example.points[Point.NECK, :2] - step * example.unit
    places = centres(Box.of_image(example.image).size) + offset
    cover = sample(other.matte[..., 0].contiguous(), places, 0)[..., None]
    if random.random() < 0.65:
        cover = cover * (1 - example.matte)
    hidden = cover[..., 0] > 0.5
    return replace(
        example,
        image=torch.lerp(example.image, sample(other.image, places), cover),
        items=example.items.masked_fill(hidden, 0),
        places=example.places.masked_fill(hidden[..., None], NOWHERE),
    )


def _framed(example: Example, random: Random) -> Example:
    """Cropped, tilted, widened to a heavy build, or with thighs as short as a sitter's look."""
    unit, rows = example.unit, example.points[:, 1]
    person = Box.of_mask(grow(example.items > 0, 1))
    neck, hips, knees = (float(rows[p]) for p in (Point.NECK, Point.LEFT_HIP, Point.LEFT_KNEE))
    top = person.y - random.uniform(0, 0.15) * unit
    if random.random() < 0.25:
        top = neck - random.uniform(0.03, 0.17) * unit
    bottom = random.choice([person.bottom + 0.1 * unit, hips + random.uniform(-0.05, 0.45) * unit])
    middle = torch.tensor([person.x + person.width / 2, (top + bottom) / 2])
    widening = random.uniform(1.1, 1.7) if random.random() < 0.4 else 1.0
    width = person.width * widening + random.uniform(0.05, 0.56) * unit
    size = segmenter_size(width, bottom - top)
    angle = random.gauss(0, random.choice([0.0, 0.05, 0.1, 0.35]))
    turn = torch.tensor([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    matrix = torch.diag(torch.tensor([width, bottom - top]) / torch.tensor(size)) @ turn
    matrix = matrix / torch.tensor([widening, 1])
    sitting = 0.45 * max(knees - hips, 1) * (random.random() < 0.12)

    places = (centres(size) - torch.tensor(size) / 2) @ matrix + middle
    places[..., 1] += sitting * ramp(places[..., 1], hips, max(knees, hips + 1) - sitting)
    points = example.points.clone()
    placed = (points != 0).any(1)
    points[:, 1] -= sitting * ramp(points[:, 1], hips, max(knees, hips + 1))
    points[:, :2] = (points[:, :2] - middle) @ matrix.inverse() + torch.tensor(size) / 2
    points[:, 2] *= inside(points[:, :2], size)
    within = inside(places, Box.of_image(example.image).size)
    return Example(
        sample(example.image, places, sharp=True).clamp(0, 1),
        look_up(example.items, places) * within,
        look_up(example.places, places).masked_fill(~within[..., None], NOWHERE),
        points * placed[:, None],
    )


def shrunk(labels: Tensor, size: tuple[int, int]) -> Tensor:
    """A label map at another size, by the nearest pixel."""
    scale = torch.tensor(Box.of_image(labels).size) / torch.tensor(size)
    return look_up(labels, centres(size) * scale)


def resized(example: Example, size: tuple[int, int]) -> Example:
    scale = torch.tensor([*size, 1]) / torch.tensor([*Box.of_image(example.image).size, 1])
    items, places = shrunk(example.items, size), shrunk(example.places, size)
    return Example(resize(example.image, size), items, places, example.points * scale)

"""Places where a person may be, from MediaPipe's pose and face detectors.

The pose detector also finds backs and headless people, but takes two heads side by side for one.
The face detector tells those apart. Both are convolutional, so each sweeps a whole picture at once
where it was made for one small square.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from ..core.box import Box
from ..core.pixels import Grid, centres
from ..core.weights import Models, WeightFile
from .face_hands import FACE_ANCHORS, FACE_SIDE, LEAST_FACE_SCORE
from .networks import FACE_DETECTOR, FACE_LANDMARKS, POSE_DETECTOR, load
from .region import Region, decode_detections
from .veil import Veil, painted_over

POSE_ANCHORS = {8: 2, 16: 2, 32: 6}
# The pose detector gives up to 0.76 to buildings and clothes rails, so its score only orders the
# proposals. A lower bar finds fainter people, and spends more looks on scenery.
LEAST_POSE_SCORE = 0.4
# What the face detector finds and its landmark network denies may be goggles or the back of a head,
# but is more often a hand. Its score drops by this.
UNCHECKED_FACE = 0.15
MOST_FACES = 96  # checked in one search, at 2 ms each
# A sweep goes in tiles, which bounds its memory. They overlap by the head and chest of anyone whom
# a coarser sweep would miss.
TILE_CELLS, TILE_OVERLAP, COARSEST_STRIDE = 1024, 96, 32
BLANK = 0.02  # a tile whose colours differ by less is bare backdrop, and is skipped
MOST_ZOOM = 2.0  # enlarging a picture further shows the detectors nothing new
# On an average adult: the face detector's box, from the face to the hips, and the square that the
# pose network wants around the hips.
FACE_M, FACE_TO_HIPS_M, REGION_M = 0.18, 0.72, 2.3
SAME_HEAD_M = 0.11  # two heads that touch are a little further apart


@dataclass(frozen=True)
class Sweep:
    """The sizes at which each detector sees a picture, as the side of a square of equal area."""

    pose_sides: tuple[int, ...]
    face_sides: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Proposal:
    score: float
    head_px: Tensor  # (2,)
    region: Region  # the square around the whole body, centred on the hips
    has_face: bool = False  # the face's landmark network agrees that there is one

    @property
    def px_per_m(self) -> float:
        return self.region.side_px / REGION_M


def propose(
    image: Tensor, box: Box, sweep: Sweep, models: Models, veil: Veil | None = None
) -> list[Proposal]:
    """One proposal for each head in a box of the image: those with a face first, then by score."""
    finest = _grid(box, max(sweep.pose_sides + sweep.face_sides))
    picture = finest.take(image)  # a large photo is read only once
    if veil is not None:
        picture = painted_over(picture, veil.at(finest.to_px(centres(finest.size))))

    def finds(
        file: WeightFile, anchors: dict[int, int], least: float, sides: Sequence[int]
    ) -> list[tuple[float, Tensor]]:
        grids = {_grid(box, side) for side in sides}
        found = [f for grid in grids for f in _detect(picture, grid, file, anchors, least, models)]
        return sorted(found, key=lambda find: -find[0])

    bodies = [
        Proposal(score, found[0], body_region(found[2], found[3]))
        for score, found in finds(POSE_DETECTOR, POSE_ANCHORS, LEAST_POSE_SCORE, sweep.pose_sides)
    ]
    faces = finds(FACE_DETECTOR, FACE_ANCHORS, LEAST_FACE_SCORE, sweep.face_sides)[:MOST_FACES]
    proposals: list[Proposal] = []
    for score, found in faces:
        face = _under_face(score, found)
        if any(_same_head(face, other) for other in proposals):
            continue
        face = replace(face, has_face=_is_face(image, found, models))
        # The pose detector has seen where the body goes, which a face only suggests.
        body = next((body for body in bodies if _same_head(face, body)), None)
        if face.has_face:
            proposals.append(face if body is None else replace(face, region=body.region))
        elif body is None:
            bodies.append(replace(face, score=score - UNCHECKED_FACE))
    for body in sorted(bodies, key=lambda body: -body.score):
        if not any(_same_head(body, other) for other in proposals):
            proposals.append(body)
    return proposals


def body_region(hips_px: Tensor, top_px: Tensor) -> Region:
    """The pose network's square, from the two points that it and its detector give for that."""
    return Region.upright(hips_px, top_px - hips_px, 2.5 * float((top_px - hips_px).norm()))


def _grid(box: Box, side: int) -> Grid:
    return Grid.over(box, min(side / math.sqrt(box.width * box.height), MOST_ZOOM))


def _detect(
    picture: Tensor,
    grid: Grid,
    file: WeightFile,
    anchors: dict[int, int],
    least_score: float,
    models: Models,
) -> Iterator[tuple[float, Tensor]]:
    """`decode_detections` in the photo's pixels, for a picture of the grid's box at any size."""
    cells = Grid(Box.of_image(picture), grid.size).take(picture)
    step = TILE_CELLS - TILE_OVERLAP
    for x, y in product(*(range(0, max(side - TILE_OVERLAP, 1), step) for side in grid.size)):
        tile = Box(x, y, TILE_CELLS, TILE_CELLS) & Box.of_image(cells)
        if (cells[tile.slices] - cells[y, x]).abs().max() < BLANK:
            continue
        right, below = (-side % COARSEST_STRIDE for side in tile.size)
        batch = functional.pad(cells[tile.slices].permute(2, 0, 1)[None], (0, right, 0, below))
        size = (tile.width + right, tile.height + below)
        outputs = load(models, file)(batch * 2 - 1)
        for score, found in decode_detections(outputs, size, anchors, least_score):
            found_px = grid.to_px(found * size[0] + torch.tensor([x, y]))
            found_px[1] = found[1] * size[0] / grid.scale
            yield score, found_px


def _face_up(found: Tensor) -> Tensor:
    across = found[3] - found[2]  # from the right eye to the left
    return functional.normalize(torch.stack([across[1], -across[0]]), dim=0)


def _is_face(image: Tensor, found: Tensor, models: Models) -> bool:
    region = Region.upright(found[0], _face_up(found), 1.5 * float(found[1].max()))
    _, presence = load(models, FACE_LANDMARKS)(region.crop(image, FACE_SIDE))
    return bool(presence > 0)


def _under_face(score: float, found: Tensor) -> Proposal:
    """A body straight under a face: heads tilt far more often than trunks do."""
    px_per_m = max(float(found[1].max()), 1.0) / FACE_M
    x, y = found[0].tolist()
    return Proposal(
        score, found[0], Region((x, y + FACE_TO_HIPS_M * px_per_m), REGION_M * px_per_m)
    )


def _same_head(a: Proposal, b: Proposal) -> bool:
    return bool((a.head_px - b.head_px).norm() < SAME_HEAD_M * min(a.px_per_m, b.px_per_m))

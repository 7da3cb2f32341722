"""Where a figure's face and parts are in its picture."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..body.skeleton import Part
from ..core.box import Box
from ..core.pixels import Grid, grow, inside, look_up
from ..core.raster import rasterise
from ..perception.keypoints import FACE
from ..perception.region import Region
from ..rendering.figure import Figure
from .crops import square_crop
from .losses import PartView

PART_GROUPS = {
    "head": (Part.HEAD, Part.NECK),
    "torso": (Part.TORSO,),
    "left arm": (Part.LEFT_UPPER_ARM, Part.LEFT_FOREARM, Part.LEFT_HAND),
    "right arm": (Part.RIGHT_UPPER_ARM, Part.RIGHT_FOREARM, Part.RIGHT_HAND),
    "left leg": (Part.LEFT_THIGH, Part.LEFT_SHIN, Part.LEFT_FOOT),
    "right leg": (Part.RIGHT_THIGH, Part.RIGHT_SHIN, Part.RIGHT_FOOT),
}
LEAST_PART = 0.001  # of the crop: a smaller sliver cannot be recognised

FACE_BORDER = 0.2  # of the crop's width stays as it is (A.4)
HEAD_PER_FACE = 2.0  # so the mask is a fifth wider than the face
MOST_TURN_DEGREES = 80  # beyond it, there is too little of a face for its networks
LEAST_FACE_SEEN = 0.7  # of its points
LEAST_FACE_PX = 6


def person_box(figure: Figure) -> Box:
    return Box.around(figure.camera.project(figure.vertices)) & Box(0, 0, *figure.camera.size)


def part_map(figure: Figure, grid: Grid) -> Tensor:
    """The Part that each cell shows, or -1."""
    cells = grid.to_cells(figure.camera.project(figure.vertices))
    depth = figure.vertices[:, 2].clamp_min(1e-3)
    fragments = rasterise(cells, depth, figure.faces, grid.size)
    return fragments.scatter(figure.parts[fragments.corners[:, 0]].long(), -1)


def part_views(figure: Figure, grid: Grid, margin: float = 0.0) -> dict[str, PartView]:
    """The groups of parts that are in view, each wider by a share of the grid's long side."""
    shown, views = part_map(figure, grid), {}
    for name, parts in PART_GROUPS.items():
        mask = torch.isin(shown, torch.tensor(parts))
        if mask.float().mean() >= LEAST_PART:
            mask = grow(mask, margin * max(grid.size)).float()
            views[name] = PartView(Region.of_box(Box.of_mask(mask)), mask)
    return views


def face_turn_degrees(figure: Figure) -> float:
    """0 when the face is towards the camera, 90 when towards the picture's right."""
    face = figure.landmarks[FACE]
    forward = torch.linalg.cross(face[8] - face[27], face[45] - face[36])
    to_camera = -functional.normalize(face.mean(0), dim=0)
    right = torch.stack([-to_camera[2], torch.tensor(0.0), to_camera[0]])
    return math.degrees(math.atan2(forward @ right, forward @ to_camera))


def head_grid(figure: Figure, resolution: int) -> Grid | None:
    """The square crop about the face, or None if no face is in view."""
    points = figure.camera.project(figure.landmarks[FACE])
    face = Box.around(points)
    if abs(face_turn_degrees(figure)) > MOST_TURN_DEGREES or max(face.size) < LEAST_FACE_PX:
        return None
    side = round(HEAD_PER_FACE * max(face.size))
    box = Box(face.x - (side - face.width) // 2, face.y - (side - face.height) // 2, side, side)
    small = Grid(box, (64, 64))
    # Only the arms can cover a face: at its outline, the points fall on the neck or the torso.
    arms = torch.tensor(PART_GROUPS["left arm"] + PART_GROUPS["right arm"])
    covered = torch.isin(look_up(part_map(figure, small), small.to_cells(points)), arms)
    seen = inside(points, figure.camera.size) & ~covered
    return square_crop(box, resolution) if seen.float().mean() >= LEAST_FACE_SEEN else None


def face_region(figure: Figure, grid: Grid) -> Region:
    """The upright square about the face, in the cells of its `head_grid`."""
    points = grid.to_cells(figure.camera.project(figure.landmarks[FACE]))
    centre = (points.amin(0) + points.amax(0)) / 2
    return Region.upright(centre, points[27] - points[8], 1.6 * grid.size[0] / HEAD_PER_FACE)


def face_mask(side: int) -> Tensor:
    """The refinement mask of a square face crop (Okuyama et al., A.4)."""
    from_edge = torch.minimum(torch.arange(side) + 0.5, side - 0.5 - torch.arange(side))
    inner = (from_edge > FACE_BORDER * side).float()
    return inner[:, None] * inner

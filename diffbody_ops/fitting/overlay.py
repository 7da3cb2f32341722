"""A picture of the fit, for the user to check."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Array, Grid, centres, inside, look_up, resize
from ..core.raster import rasterise, vertex_normals
from ..perception.items import painted
from ..perception.keypoints import BODY, Keypoints, Point, pixels_per_metre
from .body import Body

OVERLAY_CELLS = 1_500_000
TINT, OPACITY = (0.45, 0.75, 1.0), 0.6
LOOSE_OPACITY = 0.35  # of items beside the body, faint enough to show where the body ends
MARKED, UNMARKED, INK = (255, 190, 0), (255, 255, 255), (0, 0, 0)
BADGE_RADIUS, LEAST_RADIUS = 0.022, 10  # of the overlay's longer side, and in its cells
CROWN_M = 0.2  # from the nose to above the hair


def draw_overlay(body: Body) -> Tensor:
    """The photo with the body in its items' colours, the landmarks, and each person's number."""
    grid = Grid.within(Box.of_image(body.photo), OVERLAY_CELLS)
    vertices, faces = body.vertices, body.model.faces
    drawn = rasterise(
        grid.to_cells(body.camera.project(vertices)), vertices[:, 2], faces, grid.size
    )
    light = 0.3 - 0.7 * drawn.interpolate(vertex_normals(vertices, faces)[:, 2:]).clamp(-1, 0)
    outline = body.observation.outline
    cells = outline.grid.to_cells(grid.to_px(centres(grid.size)))
    items = look_up(outline.items, cells) * inside(cells, outline.grid.size)
    on_item, on_body = items[..., None] > 0, drawn.covered[..., None]
    colour = torch.where(on_item, painted(items), torch.tensor(TINT)) * light.where(on_body, 1)
    opacity = torch.where(on_body, OPACITY, LOOSE_OPACITY * on_item)
    picture = torch.lerp(grid.take(body.photo), colour, opacity)
    canvas = (picture * 255).round().byte().contiguous().numpy()
    unit = max(max(grid.size) / 900, 0.7)
    for x, y in grid.to_cells(body.keypoints.points[BODY][body.keypoints.found[BODY], :2]).tolist():
        cv2.circle(canvas, (round(x), round(y)), max(round(4 * unit), 2), MARKED, -1, cv2.LINE_AA)
    draw_numbers(canvas, grid, body.observation.people, body.observation.index)
    return resize(torch.from_numpy(canvas) / 255, grid.box.size)


def draw_numbers(canvas: Array, grid: Grid, people: Sequence[Keypoints], chosen: int) -> None:
    """Puts each person's number above their head, in a ringed disc that shows on any backdrop."""
    radius = max(round(BADGE_RADIUS * max(grid.size)), LEAST_RADIUS)
    ring = max(radius // 8, 1)
    reach = radius + ring
    places: list[Tensor] = []
    for index, person in enumerate(people):
        shown = person.points[person.found, :2]
        head = person.points[Point.NOSE, :2] if person.found[Point.NOSE] else None
        head = shown[shown[:, 1].argmin()] if head is None else head
        above = grid.to_cells(head - torch.tensor([0, CROWN_M * pixels_per_metre(person)]))
        place = (above - torch.tensor([0, reach])).minimum(torch.tensor(grid.size) - reach)
        place = place.clamp_min(reach)
        while any((place - other).norm() < 2 * reach for other in places):
            place[1] += ring
        places.append(place)

        x, y = place.round().int().tolist()
        cv2.circle(canvas, (x, y), reach, INK, -1, cv2.LINE_AA)
        cv2.circle(canvas, (x, y), radius, MARKED if index == chosen else UNMARKED, -1, cv2.LINE_AA)
        text, font, stroke = str(index + 1), cv2.FONT_HERSHEY_SIMPLEX, max(radius // 7, 2)
        scale = radius / (18 if len(text) == 1 else 25)
        (width, _), _ = cv2.getTextSize(text, font, scale, stroke)
        corner = (x - width // 2, y + round(10 * scale))
        cv2.putText(canvas, text, corner, font, scale, INK, stroke, cv2.LINE_AA)

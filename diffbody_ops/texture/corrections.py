"""What the user knows better than the parser."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ..body.skeleton import Joint
from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import centres, look_up
from ..fitting.body import Body
from ..perception.items import Item, among


def corrected(body: Body, items: Tensor | None, garment: str, carried: Tensor | None) -> Body:
    """The body with the user's (H, W) map of `items`, their `garment` and their `carried` mask."""
    outline, frame = body.observation.outline, Box.of_image(body.photo)
    places, labels = outline.grid.to_px(centres(outline.grid.size)), outline.items
    if items is not None:
        if Box.of_image(items) != frame:
            width, height = Box.of_image(items).size
            raise DiffBodyError(
                f"The item map is {width} x {height}, and the photo {frame.width} x "
                f"{frame.height}. Repaint the map that was made for this photo."
            )
        labels = look_up(items, places)
        if not labels.any():
            raise DiffBodyError("The item map shows nothing on this person. Paint their items in.")
    if garment == "skirt":
        labels = labels.masked_fill(labels == Item.TROUSERS, Item.SKIRT)
    elif garment == "trousers":
        below = places[..., 1] > body.camera.project(body.bones.positions[Joint.SPINE1])[1]
        labels = labels.masked_fill(
            (labels == Item.SKIRT) | (among(labels, [Item.DRESS]) & below), Item.TROUSERS
        )
    if carried is not None:
        labels = labels.masked_fill(outline.grid.take(carried) > 0.5, Item.CARRIED)
    if torch.equal(labels, outline.items):
        return body
    return replace(
        body, observation=replace(body.observation, outline=replace(outline, items=labels))
    )

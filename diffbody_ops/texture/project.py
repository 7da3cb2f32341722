"""Projects the photo onto the body (Okuyama et al., A.1)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..fitting.body import Body
from .avatar import Avatar, Texture
from .corrections import corrected
from .cutout import cut_out
from .pieces import find_pieces
from .plate import clean_plate

GARMENTS = ("auto", "trousers", "skirt")
PROJECTIONS = ("layered", "paper")
STEPS = 3  # the calls of `step`


@dataclass(frozen=True)
class TextureSettings:
    garment: str = "auto"  # "skirt" is anything that wraps both legs
    projection: str = "layered"  # "paper" is the bare body with the paper's mask


@torch.no_grad()
def project_texture(
    body: Body,
    settings: TextureSettings = TextureSettings(),
    background: Tensor | None = None,
    carried: Tensor | None = None,
    step: Callable[[], None] = lambda: None,
    items: Tensor | None = None,
) -> Avatar:
    """Args:
    background: the same view without the person.
    carried: an (H, W) mask of the things that they hold, in place of those that we find.
    items: an (H, W) map of `Item`s, in place of the parser's.
    """
    frame = Box.of_image(body.photo)
    if background is not None and Box.of_image(background) != frame:
        width, height = Box.of_image(background).size
        raise DiffBodyError(
            f"The clean background is {width} x {height}, and the photo {frame.width} x "
            f"{frame.height}. Give the same view at the same size."
        )
    carried = carried if carried is not None and carried.any() else None
    body = corrected(body, items, settings.garment, carried)
    matte = body.matte
    cutout = cut_out(body, matte)
    step()
    pieces = find_pieces(body, cutout, carried)
    step()
    plate = clean_plate(body, matte, background)
    step()
    texture = Texture(body, cutout, pieces, plate, settings.projection)
    return Avatar(texture, body.shape, body.pose, body.pose, frame)

"""Projects the photo onto the body (Okuyama et al., A.1)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..fitting.body import Body
from ..fitting.shared import sharing_one_shape
from .alike import matched
from .avatar import Avatar, Texture
from .corrections import corrected
from .cutout import cut_out
from .pieces import find_pieces
from .plate import clean_plate

GARMENTS = ("auto", "trousers", "skirt")
PROJECTIONS = ("layered", "paper")
MOST_OTHERS = 7  # with the first photo, a view for every 45 degrees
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
    keep: Tensor | None = None,
    protected: Tensor | None = None,
    also: Sequence[Body] = (),
) -> Avatar:
    """Args:
    background: the same view without the person.
    carried: an (H, W) mask of the things that they hold, in place of those that we find.
    items: an (H, W) map of `Item`s, in place of the parser's.
    keep: an (H, W) mask of what keeps its aspect in a change of shape, besides what we find.
    protected: an (H, W) mask of what a change of shape leaves as it is.
    also: the same person in the same clothes, from other sides.
    """
    frame = Box.of_image(body.photo)
    if background is not None and Box.of_image(background) != frame:
        width, height = Box.of_image(background).size
        raise DiffBodyError(
            f"The clean background is {width} x {height}, and the photo {frame.width} x "
            f"{frame.height}. Give the same view at the same size."
        )
    keep, protected = _mask(keep, "keep", frame), _mask(protected, "protect", frame)
    carried = carried if carried is not None and carried.any() else None
    if len(also) > MOST_OTHERS:
        raise DiffBodyError(f"`also` has {len(also)} views. Give at most {MOST_OTHERS}.")
    if also and settings.projection == "paper":
        raise DiffBodyError("The paper's `projection` takes one photo. Leave out `also`.")
    also = [matched(body, one, f"View {number} of `also`") for number, one in enumerate(also, 1)]
    body, *also = sharing_one_shape([body, *also])
    others = tuple(project_texture(one, settings).texture for one in also)
    body = corrected(body, items, settings.garment, carried)
    matte = body.matte
    cutout = cut_out(body, matte)
    step()
    pieces = find_pieces(body, cutout, carried)
    step()
    plate = clean_plate(body, matte, background)
    step()
    texture = Texture(body, cutout, pieces, plate, settings.projection, keep, protected, others)
    return Avatar(texture, body.shape, body.pose, body.pose, frame)


def _mask(mask: Tensor | None, name: str, frame: Box) -> Tensor | None:
    """None for a mask that marks nothing."""
    if mask is None or not mask.any():
        return None
    if Box.of_image(mask) != frame:
        width, height = Box.of_image(mask).size
        raise DiffBodyError(
            f"The {name} mask is {width} x {height}, and the photo {frame.width} x "
            f"{frame.height}. Paint the mask on this photo."
        )
    return mask.float()

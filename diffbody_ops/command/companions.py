"""The masks and the background that go with every photo of a run."""

from __future__ import annotations

import math

from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import resize
from .colour import converted, srgb_profile
from .picture import Picture

# Proportions that differ by less than this are the same ones, rounded.
_SAME_PROPORTIONS = 0.02


def as_mask(
    picture: Picture | None, size: tuple[int, int], flag: str, *, may_be_full: bool = False
) -> Tensor | None:
    """A cut-out's alpha, or else the picture's brightness, at the photo's size.

    As on the nodes, a mask of one value singles out nothing, and counts as none, unless it is
    white and `may_be_full`.
    """
    if picture is None:
        return None
    mask = picture.alpha
    if mask is None or mask.amin() == 1:
        mask = picture.image.mean(-1)
    if mask.amin() == mask.amax() and not may_be_full:
        return None
    width, height = Box.of_image(picture.image).size
    upright, turned = (
        math.isclose(ratio, size[0] / size[1], rel_tol=_SAME_PROPORTIONS)
        for ratio in (width / height, height / width)
    )
    if turned and not upright:
        raise DiffBodyError(
            f"The {flag} is {width} x {height}, and the upright photo {size[0]} x {size[1]}. "
            "Turn the mask as the photo is shown."
        )
    return resize(mask, size)


def as_background(background: Picture | None, photo: Picture) -> Tensor | None:
    """In the photo's colours. One with no profile is taken to be in them already."""
    if background is None:
        return None
    if background.profile is None or background.profile == photo.profile:
        return background.image
    return converted(background.image, background.profile, photo.profile or srgb_profile())

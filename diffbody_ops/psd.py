"""A stack of layers as a Photoshop file."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from psd_tools import PSDImage
from psd_tools.api.layers import GroupMixin
from psd_tools.constants import BlendMode, Resource
from psd_tools.psd.image_resources import ImageResource, ResoulutionInfo
from torch import Tensor

from .core.errors import DiffBodyError
from .rendering.stack import Stack

MAX_PSD_SIDE = 30_000  # the format's own limit
_FIXED_ONE, _INCH = 65536, 1  # of a resolution


def write_psd(
    stack: Stack,
    file: BinaryIO,
    profile: bytes | None = None,
    dpi: tuple[float, float] | None = None,
    xmp: bytes = b"",
) -> None:
    if max(stack.image.shape) > MAX_PSD_SIDE:
        raise DiffBodyError(
            f"A PSD holds up to {MAX_PSD_SIDE} pixels a side. Scale the photo down, or write PNG."
        )
    document = PSDImage.fromarray(_channels(stack.image, stack.alpha, stack.bits))
    folders: dict[str, GroupMixin] = {"": document}
    for layer in stack.layers:
        if layer.folder not in folders:
            folders[layer.folder] = document.create_group(name=layer.folder)
        made = folders[layer.folder].create_pixel_layer_from_array(
            _channels(layer.colour, layer.opacity, stack.bits),
            layer.name,
            layer.box.y,
            layer.box.x,
            blend_mode=BlendMode.MULTIPLY if layer.multiplies else BlendMode.NORMAL,
        )
        made.visible = layer.visible
    resources: dict[Resource, Any] = {Resource.ICC_PROFILE: profile, Resource.XMP_METADATA: xmp}
    if dpi:
        x, y = (round(dots * _FIXED_ONE) for dots in dpi)
        resources[Resource.RESOLUTION_INFO] = ResoulutionInfo(x, _INCH, _INCH, y, _INCH, _INCH)
    for key, data in resources.items():
        if data:
            document.image_resources[key] = ImageResource(key=key, data=data)
    # `save` would flatten the layers again, for a preview that the document already has.
    document.low_level.write(file)


def _channels(colour: Tensor, opacity: Tensor | None, bits: int) -> NDArray:
    values = colour if opacity is None else torch.cat([colour, opacity[..., None]], -1)
    return (values * (2**bits - 1)).round_().numpy().astype(np.uint8 if bits == 8 else np.uint16)

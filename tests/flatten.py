"""A PSD's layers, blended as an editor does. It does not use the preview that the file holds."""

import numpy as np
from psd_tools.constants import BlendMode


def flattened(psd):
    """(H, W, 3 or 4) from 0 to 1. With alpha, the colours are multiplied by it."""
    flat = np.zeros((psd.height, psd.width, 4))
    for layer in psd.descendants():
        if layer.visible and not layer.is_group():
            pixels, under = layer.numpy(), flat[layer.top : layer.bottom, layer.left : layer.right]
            colour = pixels[..., :3] * (
                under[..., :3] if layer.blend_mode == BlendMode.MULTIPLY else 1
            )
            under += (np.dstack([colour, np.ones(colour.shape[:2])]) - under) * pixels[..., 3:]
    return flat[..., : psd.channels]

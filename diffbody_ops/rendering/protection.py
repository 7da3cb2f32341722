"""What a new pose does to the pixels that the user protects: it passes behind them."""

from __future__ import annotations

from ..core.errors import DiffBodyError
from ..core.pixels import look_up
from ..scene.scene import Scene

WHOLLY = 0.5  # from this value of the mask, a pixel is exactly the photo's
MOST_SLIP_M = 0.004  # a step of this size at the mask's edge is lost in the cloth


def check_protected(scene: Scene) -> None:
    """A protected part that the pose takes away would be in the picture twice."""
    texture = scene.motion.avatar.texture
    if texture.protected is None:
        return
    cutout, slip = texture.cutout, 0.0
    for one in (one for one in scene.layers if one.layer.in_photo):
        used = one.faces.unique()
        places = one.layer.places[used]
        held = look_up(texture.protected, cutout.grid.to_px(places)) >= WHOLLY
        held &= look_up(one.layer.seen[..., 2], one.layer.texels[used]) > 0.5
        slips = (one.cells[used] - scene.motion.reshaped(places))[held].norm(dim=1)
        slip = max([slip, *slips.tolist()])
    if slip > MOST_SLIP_M * cutout.cells_per_m:
        raise DiffBodyError(
            f"The new pose would move what `protect_mask` marks, by up to "
            f"{100 * slip / cutout.cells_per_m:.1f} cm. Mark only what the pose leaves in place."
        )

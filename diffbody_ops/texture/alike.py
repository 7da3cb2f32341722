"""Whether two photos show the same clothes, and the second in the light of the first."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ..body.skeleton import Part
from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Grid, blur, grow
from ..core.raster import rasterise
from ..fitting.body import Body
from ..perception.items import GARMENTS, Item, among
from ..perception.snapping import extended

# The parser may call one garment by two names, so clothes are compared by where they are worn.
ZONES = {
    "trunk": (Part.TORSO,),
    "upper arms": (Part.LEFT_UPPER_ARM, Part.RIGHT_UPPER_ARM),
    "thighs": (Part.LEFT_THIGH, Part.RIGHT_THIGH),
    "shins": (Part.LEFT_SHIN, Part.RIGHT_SHIN),
}
SAMPLES, LEAST_M2 = 400, 0.012
BLACK = 0.06  # added before the log, so that the noise of dark cloth counts for little
MOST_EXPOSURE, MOST_TINT = 0.6, 0.2  # logs of how far the light of two photos may differ
FROM_SKIN = 0.25  # and of how far that on the clothes may from that on the skin
# Two colours are alike within these logs of brightness and of hue. Shade varies most.
ALIKE = (0.22, 0.065)
# An open coat's front has colours that its back lacks. So this share of one photo's colours must be
# in the other, and only the second share of the other's in the first.
SHARED = (0.55, 0.12)
NEIGHBOURS = 8  # a colour with fewer samples near it is a stray
MOST_OWN_GAIN = 0.25  # the log of how much more one item may be lit than the rest


def matched(first: Body, other: Body, name: str) -> Body:
    """The `other` body, with its photo in the first one's light. `name` is for the error."""
    ours, theirs = _zones(first), _zones(other)
    both = [zone for zone in ours if zone in theirs]
    if not set(both) & set(ZONES):
        raise DiffBodyError(
            f"{name} shows no part of the body that the first photo shows. Give a view of the "
            "same part from another side."
        )
    gain = _gain({zone: _step(ours[zone], theirs[zone]) for zone in both})
    unlike = [
        zone for zone in ZONES if zone in both and not _alike(ours[zone], theirs[zone] * gain.exp())
    ]
    # A short sleeve or a boot may show from one side only.
    if len(unlike) > 1 or unlike in (["trunk"], ["thighs"]):
        raise DiffBodyError(
            f"{name} shows other clothes than the first photo: the colours differ on the "
            f"{', '.join(unlike)}. Give photos of the same outfit."
        )
    return replace(other, photo=_relit(first, other, gain))


def _gain(steps: dict[str, Tensor]) -> Tensor:
    """The log of the change of light. Skin vouches for it, or white would pass for grey."""
    step = torch.stack(list(steps.values())).quantile(0.5, dim=0)
    exposure, tint = step.mean(), step - step.mean()
    if (skin := steps.get(Item.SKIN.name)) is not None:
        exposure = exposure.clamp(skin.mean() - FROM_SKIN, skin.mean() + FROM_SKIN)
    return exposure.clamp(-MOST_EXPOSURE, MOST_EXPOSURE) + tint.clamp(-MOST_TINT, MOST_TINT)


def _colours(body: Body) -> Tensor:
    return body.observation.outline.grid.take(body.photo)


def _step(ours: Tensor, theirs: Tensor) -> Tensor:
    """The (3,) log of the ratio of two sets' usual colours."""
    first, second = (one.quantile(torch.linspace(0.3, 0.7, 5), 0).mean(0) for one in (ours, theirs))
    return ((first + BLACK / 4) / (second + BLACK / 4)).log()


def _some(body: Body, picture: Tensor, mask: Tensor) -> Tensor | None:
    """(SAMPLES, 3) of a region, if enough of it shows."""
    unit = body.observation.outline.cells_per_m
    colours = picture[grow(mask, -max(0.005 * unit, 1))]
    if len(colours) < LEAST_M2 / 4 * unit**2 or mask.sum() < LEAST_M2 * unit**2:
        return None
    return colours[torch.linspace(0, len(colours) - 1, SAMPLES).long()]


def _zones(body: Body) -> dict[str, Tensor]:
    outline, picture = body.observation.outline, _colours(body)
    cells = outline.grid.to_cells(body.camera.project(body.vertices))
    drawn = rasterise(cells, body.vertices[:, 2], body.model.faces, outline.grid.size)
    parts = drawn.scatter(body.model.parts[drawn.corners[:, 0]], Part.HEAD)
    worn = among(outline.items, (*GARMENTS, Item.SKIN))
    masks = {zone: among(parts, some) & worn for zone, some in ZONES.items()}
    masks |= {item.name: outline.items == item for item in (Item.SKIN, Item.HAIR)}
    found = {zone: _some(body, picture, mask) for zone, mask in masks.items()}
    return {zone: colours for zone, colours in found.items() if colours is not None}


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    def scaled(colours: Tensor) -> Tensor:
        logs = (colours + BLACK).log()
        light = logs.mean(1, keepdim=True)
        return torch.cat([light / ALIKE[0], (logs - light) / ALIKE[1]], 1)

    def share(these: Tensor, those: Tensor) -> float:
        """Of these colours, among those. A print's lie far apart, and are allowed more."""
        apart, own = (torch.cdist(one, those).kthvalue(NEIGHBOURS).values for one in (these, those))
        return float((apart < max(1.0, float(own.quantile(0.9)))).float().mean())

    shares = share(scaled(ours), scaled(theirs)), share(scaled(theirs), scaled(ours))
    return max(shares) > SHARED[0] and min(shares) > SHARED[1]


def _relit(first: Body, other: Body, gain: Tensor) -> Tensor:
    """With one (3,) gain on all of the photo, and a little more or less on each item."""
    outline, pictures = other.observation.outline, [_colours(first), _colours(other)]
    gains = gain.repeat(len(Item), 1)
    for item in (*GARMENTS, Item.SKIN, Item.HAIR):
        ours, theirs = (
            _some(body, own, body.observation.outline.items == item)
            for body, own in zip((first, other), pictures, strict=True)
        )
        if ours is not None and theirs is not None:
            more = _step(ours, theirs) - gain
            gains[item] += more * (more.abs().max() < MOST_OWN_GAIN)
    items = extended(outline.items, outline.items > 0)
    frame = Box.of_image(other.photo)
    field = Grid(frame, frame.size).take_from(outline.grid, blur(gains[items.long()].exp(), 1.5))
    return field.mul_(other.photo).clamp_(0, 1)

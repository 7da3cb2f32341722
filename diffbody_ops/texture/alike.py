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
MOST_EXPOSURE, MOST_TINT = 0.9, 0.25  # logs of how far the light of two photos may differ
# Two colours are alike within these logs of brightness and of hue. Shade varies most.
ALIKE = (0.3, 0.09)
# An open coat's front has colours that its back lacks. So this share of one photo's colours must be
# in the other, and only the second share of the other's in the first.
SHARED = (0.55, 0.12)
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
    steps = torch.stack([_middle(ours[zone]) - _middle(theirs[zone]) for zone in both])
    step = steps.quantile(0.5, dim=0)
    exposure = step.mean()
    gain = exposure.clamp(-MOST_EXPOSURE, MOST_EXPOSURE) + (step - exposure).clamp(
        -MOST_TINT, MOST_TINT
    )
    unlike = [
        zone for zone in both if zone in ZONES and not _alike(ours[zone], theirs[zone] + gain)
    ]
    # A short sleeve or a boot may show from one side only.
    if len(unlike) > 1 or unlike in (["trunk"], ["thighs"]):
        raise DiffBodyError(
            f"{name} shows other clothes than the first photo: the colours differ on the "
            f"{' and the '.join(unlike)}. Give photos of the same outfit."
        )
    return replace(other, photo=_relit(first, other, gain))


def _logs(body: Body) -> Tensor:
    return (body.observation.outline.grid.take(body.photo) + BLACK).log()


def _middle(colours: Tensor) -> Tensor:
    return colours.quantile(torch.linspace(0.3, 0.7, 5), dim=0).mean(0)


def _some(body: Body, logs: Tensor, mask: Tensor) -> Tensor | None:
    """(SAMPLES, 3) of a region, if enough of it shows."""
    unit = body.observation.outline.cells_per_m
    colours = logs[grow(mask, -max(0.005 * unit, 1))]
    if len(colours) < LEAST_M2 / 4 * unit**2 or mask.sum() < LEAST_M2 * unit**2:
        return None
    return colours[torch.linspace(0, len(colours) - 1, SAMPLES).long()]


def _zones(body: Body) -> dict[str, Tensor]:
    outline, logs = body.observation.outline, _logs(body)
    cells = outline.grid.to_cells(body.camera.project(body.vertices))
    drawn = rasterise(cells, body.vertices[:, 2], body.model.faces, outline.grid.size)
    parts = drawn.scatter(body.model.parts[drawn.corners[:, 0]], Part.HEAD)
    worn = among(outline.items, (*GARMENTS, Item.SKIN))
    masks = {zone: among(parts, some) & worn for zone, some in ZONES.items()}
    masks |= {item.name: outline.items == item for item in (Item.SKIN, Item.HAIR)}
    found = {zone: _some(body, logs, mask) for zone, mask in masks.items()}
    return {zone: colours for zone, colours in found.items() if colours is not None}


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    def scaled(logs: Tensor) -> Tensor:
        light = logs.mean(1, keepdim=True)
        return torch.cat([light / ALIKE[0], (logs - light) / ALIKE[1]], 1)

    near = (torch.cdist(scaled(ours), scaled(theirs)) < 1).float()
    shares = [float((near.mean(axis) > 0.02).float().mean()) for axis in (0, 1)]
    return max(shares) > SHARED[0] and min(shares) > SHARED[1]


def _relit(first: Body, other: Body, gain: Tensor) -> Tensor:
    """With one (3,) gain on all of the photo, and a little more or less on each item."""
    outline, logs = other.observation.outline, [_logs(first), _logs(other)]
    gains = gain.repeat(len(Item), 1)
    for item in (*GARMENTS, Item.SKIN, Item.HAIR):
        ours, theirs = (
            _some(body, own, body.observation.outline.items == item)
            for body, own in zip((first, other), logs, strict=True)
        )
        if ours is not None and theirs is not None:
            more = _middle(ours) - _middle(theirs) - gain
            gains[item] += more * (more.abs().max() < MOST_OWN_GAIN)
    items = extended(outline.items, outline.items > 0)
    frame = Box.of_image(other.photo)
    field = Grid(frame, frame.size).take_from(outline.grid, blur(gains[items.long()].exp(), 1.5))
    return field.mul_(other.photo + BLACK).sub_(BLACK).clamp_(0, 1)

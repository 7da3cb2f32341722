"""Renders an avatar at the photo's own resolution, with the mask of what was invented."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, cut, grow, ramp, resize
from ..scene.scene import Scene, scene_of
from ..texture.avatar import Avatar
from ..texture.plate import Plate
from .backdrop import blank_canvas, shadow_change
from .contact import pull_of
from .drawing import Drawing, Unseen
from .paper import draw_plain
from .protection import WHOLLY, check_protected
from .repose import draw_scene
from .reshape import draw_reshaped
from .shading import painted
from .views import draw_view, nearest_view

SEAM_M = 0.008  # the mask reaches this far beyond what was invented, for a blend to work with
IN_FRONT, PROTECTED = "People in front", "Protected"


@dataclass(frozen=True, eq=False)
class Render:
    image: Tensor
    refine_mask: Tensor
    person_mask: Tensor
    unseen: Unseen | None = None


@torch.no_grad()
def render(avatar: Avatar, step: Callable[[], None] = lambda: None) -> Render:
    """`step` is called between the stages, so that a large render can be cancelled."""
    result = over_plate(avatar, step)
    close_contacts(avatar, result)
    return result


def close_contacts(
    avatar: Avatar, result: Render, others: Sequence[Avatar] = (), behind: Tensor | None = None
) -> None:
    """Changes the result's image. `behind` is the render of the `others`, which shows in it."""
    if (pull := pull_of(avatar, others)) is not None:
        empty = empty_scene(avatar)
        change = pull.change(empty if behind is None else behind, blank_canvas(avatar) - empty)
        clear = 1 - result.person_mask[pull.box.slices][..., None]
        result.image[pull.box.slices].addcmul_(change, clear).clamp_(0, 1)


def over_plate(avatar: Avatar, step: Callable[[], None]) -> Render:
    """The shape is drawn over the photo, and the pose over that, each only where it moves."""
    body, canvas, cutout = avatar.body, avatar.canvas, avatar.texture.cutout
    frame, blank = Box.of_image(body.photo), blank_canvas(avatar)
    result = Render(blank, torch.ones(blank.shape[:2]), torch.zeros(blank.shape[:2]))
    result.refine_mask[frame.relative_to(canvas).slices] = 0
    result.person_mask[cutout.grid.box.relative_to(canvas).slices] = cutout.pixels[..., 3]

    drawings, scene = [], scene_for(avatar)
    for draw in _stages(avatar, scene):
        step()
        drawings.append(draw())
    plate = plate_for(avatar, scene)
    grounds = [_ground(avatar, plate, blank, drawing.grid.box) for drawing in drawings]
    if (shadow := shadow_change(avatar, scene)) is not None:
        _relight(avatar, result, *shadow)
        for drawing, ground in zip(drawings, grounds, strict=True):
            ground.mul_(cut(shadow[1], drawing.grid.box.relative_to(shadow[0]), 1))
    for drawing, ground in zip(drawings, grounds, strict=True):
        step()
        _composite(avatar, plate, result, drawing, ground)
    for name, box, cover in kept_covers(avatar):
        own = cut(cutout.pixels[..., 3], box.relative_to(cutout.grid.box), 0)
        _restore(avatar, result, box, cover, own * (name == PROTECTED))
    _restore_bars(avatar, result)
    return replace(result, unseen=drawings[-1].unseen)


def scene_for(avatar: Avatar) -> Scene | None:
    """None where no layers part, and the person is drawn as one sheet."""
    if avatar.pose is avatar.stance or avatar.texture.projection == "paper":
        return None
    scene = scene_of(avatar)
    check_protected(scene)
    return scene


def plate_for(avatar: Avatar, scene: Scene | None) -> Plate:
    plate = avatar.texture.plate
    return plate.swept() if scene is not None and scene.hands_leave else plate


def empty_scene(avatar: Avatar) -> Tensor:
    """The canvas without the person."""
    scene, plate = blank_canvas(avatar), avatar.texture.plate
    scene[plate.grid.box.relative_to(avatar.canvas).slices] = plate.image
    return scene


def kept_covers(avatar: Avatar) -> Iterator[tuple[str, Box, Tensor]]:
    """What stays as the photo has it, over the person: its name, its box and its opacity there."""
    outline, protected = avatar.body.observation.outline, avatar.texture.protected
    if outline.in_front.any():
        box, cover = outline.grid.box, ramp(blur(outline.in_front.float(), 1.0), 0.2, 0.7)
        yield IN_FRONT, box, Grid(box, box.size).take_from(outline.grid, cover)
    if protected is not None:
        box = Box.of_mask(protected)
        yield PROTECTED, box, ramp(protected[box.slices], 0, WHOLLY)


def _stages(avatar: Avatar, scene: Scene | None) -> list[partial[Drawing]]:
    """A change of shape parts no layers, so they are drawn as the one sheet that they then are."""
    if avatar.texture.projection == "paper":
        return [partial(draw_plain, avatar)]
    if scene and (view := nearest_view(avatar)):
        return [partial(draw_view, avatar, view)]
    paint, reshaped = painted(avatar), scene is None or avatar.stance is not avatar.body.pose
    posed = [partial(draw_scene, scene, paint.cutout)] if scene else []
    return [partial(draw_reshaped, avatar, paint)] * reshaped + posed


def _relight(avatar: Avatar, result: Render, box: Box, light: Tensor) -> None:
    window = box.relative_to(avatar.canvas).slices
    gain = (light - 1) * (1 - result.person_mask[window][..., None])
    result.image[window].mul_(1 + gain).clamp_(0, 1)
    result.refine_mask[window].clamp_(min=ramp(gain.abs().amax(-1), 0, 0.06))


def _ground(avatar: Avatar, plate: Plate, picture: Tensor, box: Box) -> Tensor:
    """A box of the canvas without the person."""
    ground = picture[box.relative_to(avatar.canvas).slices].clone()
    both = box & plate.grid.box
    ground[both.relative_to(box).slices] = plate.image[both.relative_to(plate.grid.box).slices]
    return ground


def _composite(
    avatar: Avatar, plate: Plate, result: Render, drawing: Drawing, ground: Tensor
) -> None:
    box = drawing.grid.box
    moved, invented = (
        resize(one, box.size) for one in (drawing.moved, _invented(avatar, plate, drawing))
    )
    marks_ground = avatar.texture.projection != "paper" and avatar.texture.plate.invented
    frame = Box.of_image(avatar.body.photo)
    for band in box.bands():
        window, own = band.relative_to(avatar.canvas).slices, band.relative_to(box).slices
        image, person, mask = (
            result.image[window],
            result.person_mask[window],
            result.refine_mask[window],
        )
        opacity, share = drawing.opacity[own], moved[own]
        picture = torch.addcmul(drawing.colour[own], ground[own], 1 - opacity[..., None]).clamp_(
            0, 1
        )
        # The person covers what was marked beneath them, except on new canvas.
        old = (band & frame).relative_to(band).slices
        mask[old] *= 1 - (share * opacity)[old]
        mask.clamp_(min=invented[own])
        if marks_ground:  # whatever else changes in the background, however little
            change = (picture - image).abs_().amax(-1).mul_(4 * share).clamp_(max=1)
            mask.clamp_(min=change * ((opacity < 0.5) & (person < 0.5)))
        image.lerp_(picture, share[..., None])
        person.lerp_(opacity, share)


def _invented(avatar: Avatar, plate: Plate, drawing: Drawing) -> Tensor:
    """On the drawing's grid: invented surface and filled background, with a seam around them."""
    if avatar.texture.projection == "paper":
        return drawing.invented
    grid, cutout = drawing.grid, avatar.texture.cutout
    uncovered = grid.take_from(plate.grid, plate.hole, 0) * (1 - resize(drawing.opacity, grid.size))
    invented = torch.maximum(drawing.invented, uncovered * plate.invented) * drawing.moved
    seam = max(SEAM_M * cutout.cells_per_m, 1.0) * grid.scale / cutout.grid.scale
    around = ramp(blur(grow(invented > 0.3, seam).float(), seam / 2), 0.05, 0.8)
    return torch.maximum(around, ramp(invented, 0.03, 1))


def _restore_bars(avatar: Avatar, result: Render) -> None:
    """An extended canvas is asked to show all of the person, so there the bars give way."""
    picture, frame = avatar.texture.picture, Box.of_image(avatar.body.photo)
    if picture != frame and avatar.canvas == frame:
        bars = torch.ones_like(result.person_mask, dtype=torch.bool)
        bars[picture.slices] = False
        result.image[bars] = avatar.body.photo[bars]
        result.refine_mask[bars] = result.person_mask[bars] = 0


def _restore(avatar: Avatar, result: Render, box: Box, cover: Tensor, person: Tensor) -> None:
    """`person` is the share of the person in the photo's pixels that come back."""
    window = box.relative_to(avatar.canvas).slices
    result.image[window].lerp_(avatar.body.photo[box.slices], cover[..., None])
    result.refine_mask[window].mul_(1 - cover)
    result.person_mask[window].lerp_(person, cover)

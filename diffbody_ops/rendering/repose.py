"""Draws a scene: each layer on its own, then the layers over each other in their order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from ..body.skeleton import Joint
from ..core.box import Box
from ..core.pixels import Grid, blur, centres, inside, ramp, resize, sample
from ..core.raster import facing_camera, rasterise
from ..scene.placed import Placed
from ..scene.scene import Scene
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from ..texture.layer import grid_faces
from .drawing import WISPS_M, Drawing, Unseen, movement, sources, working_grid
from .healing import heal

TUCKED = 40.0  # added to the order of what is still hidden
# The soft shadow of an arm on what it lies over: its depth, its blur and how far down it falls.
SHADOW, SHADOW_M, SHADOW_DROP_M = 0.3, 0.011, 0.009


@dataclass(frozen=True, eq=False)
class _Patch:
    """One layer, drawn in a box of the working grid."""

    placed: Placed
    box: Box
    opacity: Tensor
    order: Tensor
    real: Tensor  # the share of its colour that comes straight from the photo
    light: Tensor  # a factor on those pixels
    flow_px: Tensor  # (h, w, 2) to their place in the photo
    colour: Tensor  # (h, w, 3) the rest of it


def draw_scene(scene: Scene, source: Cutout) -> Drawing:
    """With the real pixels from `source`."""
    grid, patches = _patches(scene)
    colour, opacity, invented, guessed = _blended(patches, patches, scene, source, grid)
    _heal(colour, opacity, scene, patches, grid)
    if not scene.motion.far:
        _add_wisps(colour, scene, grid)
    moved = _moved(scene, grid)
    unseen = Unseen(grid, invented * moved, guessed * moved)
    return Drawing(grid, colour, opacity, invented, moved, unseen)


def draw_apart(
    scene: Scene, source: Cutout, stack: Sequence[Sequence[Placed]]
) -> Iterator[tuple[Box, Tensor, Tensor]]:
    """For each set of layers, from the bottom up: a box, and `Drawing`'s colour and opacity in it.

    A set is whole under the later ones, and lacks what the earlier ones hide of it.
    """
    grid, patches = _patches(scene)
    beneath: list[_Patch] = []
    for layers in stack:
        own = [patch for patch in patches if patch.placed in layers]
        shown = [replace(patch, opacity=_visible_share(patch, beneath)) for patch in own]
        yield grid.box, *_blended(shown, patches, scene, source, grid)[:2]
        beneath += own


def _heal(colour: Tensor, opacity: Tensor, scene: Scene, patches: list[_Patch], grid: Grid) -> None:
    layers, hair = scene.motion.avatar.texture.layers, torch.zeros(grid.size[::-1])
    for patch in patches:
        if patch.placed.layer in (layers.hair, *layers.held):
            hair[patch.box.slices] += patch.opacity
    hair, cutout = resize(hair, grid.box.size), layers.cutout
    for join in scene.joins:
        join = replace(join, ends=cutout.grid.to_px(join.ends) - grid.box.corners[0])
        heal(colour, opacity, hair, join, cutout.cells_per_m / cutout.grid.scale)


def _patches(scene: Scene) -> tuple[Grid, list[_Patch]]:
    avatar = scene.motion.avatar
    to_px = avatar.texture.cutout.grid.to_px
    shown = torch.cat(
        [
            one.cells[one.faces.flatten()].aminmax(dim=0)[i][None]
            for one in scene.layers
            for i in (0, 1)
        ]
    )
    grid = working_grid(avatar, to_px(shown))
    return grid, [patch for one in scene.layers if (patch := _draw(one, avatar, grid)) is not None]


def _blended(
    patches: list[_Patch], casters: list[_Patch], scene: Scene, source: Cutout, grid: Grid
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Colour and opacity in the grid's box, and on the grid what is invented and what guessed."""
    avatar = scene.motion.avatar
    shares, clear = (
        [_visible_share(patch, patches) for patch in patches],
        torch.ones(grid.size[::-1]),
    )
    total = torch.zeros_like(clear)
    for patch, share in zip(patches, shares, strict=True):
        clear[patch.box.slices] *= 1 - patch.opacity
        total[patch.box.slices] += share
    opacity = 1 - clear
    correction = opacity / total.clamp_min(1e-6)  # where three layers are blended

    colour, invented = torch.zeros(*clear.shape, 3), torch.zeros_like(clear)
    guessed = torch.zeros_like(clear)
    shadows = [_shadow(patch, avatar) for patch in casters if patch.placed.casts_shadow]
    # A limb that has turned far still shows its front, for want of its back.
    photographic, same_side = [], ramp(torch.tensor(scene.motion.facing), 0.0, 0.6)
    for patch, share in zip(patches, shares, strict=True):
        window = patch.box.slices
        share *= correction[window]
        invented[window] += share * (1 - patch.real * (1 if patch.placed.closed else same_side))
        stands_in = patch.placed.closed or not patch.placed.layer.in_photo
        guessed[window] += share * (1 - (patch.real if stands_in else same_side))
        lit = share * _light(patch, shadows)
        colour[window].addcmul_((lit * (1 - patch.real))[..., None], patch.colour)
        photographic.append(lit * patch.real * patch.light)
    colour = resize(colour, grid.box.size)
    for patch, share in zip(patches, photographic, strict=True):
        _add_photo(colour, source, grid, patch, share)
    return colour, resize(opacity, grid.box.size), invented.clamp_(max=1), guessed.clamp_(max=1)


def _draw(placed: Placed, avatar: Avatar, grid: Grid) -> _Patch | None:
    layer, cutout = placed.layer, avatar.texture.cutout
    seen_px, faces = cutout.grid.to_px(placed.cells), placed.faces
    cells = grid.to_cells(seen_px)
    box = Box.around(cells[faces.flatten()]).grown(2) & Box(0, 0, *grid.size)
    if box.empty:
        return None
    corner, depth = box.corners[0], placed.depth - layer.thickness_m * (not placed.closed)
    drawn = rasterise(cells - corner, depth, faces, box.size)
    if len(drawn.pixels) == 0:
        return None
    flow_px = cutout.grid.to_px(layer.places) - seen_px
    states = torch.stack([placed.order, placed.parted, placed.tucked], 1)
    texels, flow_px = drawn.interpolate(layer.texels), drawn.interpolate(flow_px)
    order, parted, tucked = drawn.interpolate(states).unbind(-1)
    whole = sample(layer.whole, texels, sharp=True).clamp_(0, 1)
    kept, shown, clean, light = sample(layer.seen, texels).unbind(-1)
    # A layer gives up a pixel only once its neighbours are half whole, so that no hole opens.
    changed = torch.where(whole[..., 3] < kept, ramp(parted, 0.5, 1), parted)
    opacity = torch.lerp(kept, whole[..., 3], changed) * drawn.covered
    # Each state colours a pixel by its share of the opacity: a rim that fades keeps its colour.
    of_whole = (parted * (whole[..., 3] + 1e-3) / (opacity + 1e-3)).clamp_(max=1)
    if placed.takes_shadow and not placed.closed:  # a stretched flank keeps its edge's sharpness
        stretch = 1 / torch.gradient(texels[..., 0], dim=1)[0].abs().clamp(0.4, 1)
        opacity = ((opacity - 0.5) * stretch + 0.5).clamp_(0, 1)
    opacity *= inside(texels, Box.of_image(layer.whole).size)
    if placed.closed:  # anti-aliased inward, where there are values to draw with
        opacity = ramp(blur(drawn.covered.float(), 1.2), 0.5, 0.85) * drawn.covered
    source_px = grid.to_px(centres(box.size) + corner) + flow_px
    real = torch.lerp(shown, clean, of_whole) * inside(source_px, avatar.body.camera.size)
    order = order + TUCKED * tucked * (shown < 0.3)
    return _Patch(
        placed, box, opacity, order, real, 1 + (light - 1) * parted, flow_px, whole[..., :3]
    )


def _visible_share(patch: _Patch, patches: list[_Patch]) -> Tensor:
    """A layer's opacity, less what the layers in front of it cover."""
    share = patch.opacity.clone()
    for other in patches:
        both = patch.box & other.box
        if other is not patch and not both.empty:
            ours, theirs = both.relative_to(patch.box).slices, both.relative_to(other.box).slices
            in_front = ramp(patch.order[ours] - other.order[theirs], -0.5, 0.5)
            share[ours] *= 1 - other.opacity[theirs] * in_front
    return share


def _shadow(patch: _Patch, avatar: Avatar) -> tuple[Box, Tensor]:
    """A box of the working grid, and the share of the light that a layer takes away in it."""
    unit = avatar.texture.cutout.cells_per_m
    margin = round(2.5 * SHADOW_M * unit)
    box = patch.box.grown(margin)
    cover = torch.nn.functional.pad(patch.opacity, (margin,) * 4)
    dropped = Box(box.x, box.y + round(SHADOW_DROP_M * unit), *box.size)
    return dropped, SHADOW * blur(cover, SHADOW_M * unit)


def _light(patch: _Patch, shadows: list[tuple[Box, Tensor]]) -> Tensor:
    light = torch.ones_like(patch.opacity)
    for box, shadow in shadows if patch.placed.takes_shadow else ():
        both = patch.box & box
        if not both.empty:
            light[both.relative_to(patch.box).slices] *= 1 - shadow[both.relative_to(box).slices]
    return light


def _add_photo(colour: Tensor, source: Cutout, grid: Grid, patch: _Patch, share: Tensor) -> None:
    """Adds a layer's real pixels to the picture, at the photo's own resolution."""
    used = Box.of_mask(share)
    if used.empty:
        return
    origin = patch.box.corners[0]
    box = Box.around(grid.to_px(used.grown(1).corners + origin)) & grid.box
    # The flow is weighted by the share, so that it does not blur with the zeros around the layer.
    weighted = torch.cat([patch.flow_px * share[..., None], share[..., None]], -1)
    for band in box.bands():
        places_px = centres(band.size).add_(band.corners[0])
        fine = sample(weighted, grid.to_cells(places_px).sub_(origin), 0)
        photo = source.at(places_px.add_(fine[..., :2] / fine[..., 2:].clamp_min(1e-6)))
        colour[band.relative_to(grid.box).slices].addcmul_(photo[..., :3], fine[..., 2:])


def _add_wisps(colour: Tensor, scene: Scene, grid: Grid) -> None:
    """Carries along what the matte misses: all of it on the head, and elsewhere a little way."""
    texture = scene.motion.avatar.texture
    form, cutout = texture.layers.form, texture.cutout
    places = form.lattice.places
    near = ramp((scene.sheet.cells - places).norm(dim=-1) / cutout.cells_per_m, *WISPS_M[::-1])
    calm = sample(texture.plate.calm, texture.plate.grid.to_cells(cutout.grid.to_px(places)))
    share = torch.maximum(
        near, (form.weights[..., Joint.HEAD] ** 2).clamp_min(not scene.hands_leave) * calm
    ) * (1 - scene.parted)
    faces = grid_faces(torch.arange(share.numel()).view_as(share))
    faces = faces[share.flatten()[faces].amax(1) > 0.01]
    seen_px = cutout.grid.to_px(scene.sheet.cells).flatten(0, 1)
    coarse = Grid.over(grid.box, grid.scale / 3)
    faces = faces[facing_camera(seen_px, faces)]
    drawn = rasterise(coarse.to_cells(seen_px), scene.sheet.depth.flatten(), faces, coarse.size)
    flow_px = cutout.grid.to_px(places).flatten(0, 1) - seen_px
    values = drawn.interpolate(torch.cat([flow_px, share.view(-1, 1)], 1))
    values = resize(values, grid.box.size)
    for band in grid.box.bands():
        own = band.relative_to(grid.box).slices
        source = sources(values[own][..., :2], band).sub_(cutout.grid.box.corners[0])
        colour[own].addcmul_(sample(texture.wisps, source, 0), values[own][..., 2:])


def _moved(scene: Scene, grid: Grid) -> Tensor:
    """Where anything that moves was or is, and a little around it."""
    cutout = scene.motion.avatar.texture.cutout
    coarse = Grid.over(grid.box, cutout.grid.scale / max(0.012 * cutout.cells_per_m, 1.0))
    marks = torch.zeros(coarse.size[::-1])
    for one in scene.layers:
        rest = scene.motion.reshaped(one.layer.places)
        amount = movement((one.cells - rest).norm(dim=1) / cutout.grid.scale)
        amount = torch.maximum(amount, ramp(one.parted, 0, 0.2))
        faces = one.faces[amount[one.faces].amax(1) > 0]
        for points in (one.cells, *[rest, one.layer.places] * one.layer.in_photo):
            drawn = rasterise(
                coarse.to_cells(cutout.grid.to_px(points)), 2 - amount, faces, coarse.size
            )
            marks = torch.maximum(marks, drawn.scatter(2 - drawn.depths))
    for layer in scene.replaced:
        for points in (scene.motion.reshaped(layer.places), layer.places):
            cells = coarse.to_cells(cutout.grid.to_px(points))
            marks.masked_fill_(
                rasterise(cells, torch.ones(len(cells)), layer.faces, coarse.size).covered, 1
            )
    wide = max_pool2d(marks[None], 5, 1, 2)[0]
    return resize(wide.clamp(0, 1), grid.size)

"""Draws a change of pose: each layer on its own, then the layers over each other by depth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import ARM_JOINTS, KNUCKLES, Joint
from ..core.box import Box
from ..core.pixels import Grid, blur, centres, distance_to, inside, look_up, ramp, resize, sample
from ..core.raster import facing_camera, rasterise
from ..texture.avatar import Avatar
from ..texture.labels import HAND_PIECES, LOAD_PIECES, Piece
from ..texture.layers import Layer
from .drawing import Drawing, movement, working_grid
from .figure import Motion, move_outfit

# As the cosine of a turn out of the picture's plane falls from the first to the second, the
# photo's outline gives way to the mesh's.
OUTLINE_HOLDS = (0.9, 0.8)
# Texture is replaced as a turn magnifies it from the first factor to the second.
MAGNIFIED, MAGNIFIED_FACE = (1.7, 2.3), 1.6
STRETCHED = (1.5, 2.0)  # of the surface itself, as in an armpit
POCKET_M, PARTED_M = 0.07, (0.02, 0.06)
BEHIND_BODY_M = 0.22  # a wrist this far behind what the photo shows is hidden by the body itself
SUPERSAMPLED_CELLS = 130_000  # on a smaller person, the mesh's edges would show their steps
CARD_BEHIND_M = 10.0  # within a layer, the mesh hides the card
# Added to each piece's depth, to settle near ties: arms lie on the trunk, and a skirt on the legs.
DEPTH_BIAS_M = (0.0, -0.035, -0.035, 0.025, 0.025, -0.07, -0.07, -0.06, -0.06)
SKIN_SHADE = torch.tensor([0.85, 1.1, 1.2])  # as powers of the light: skin reddens in shade
_CORE = (Piece.TRUNK, Piece.LEFT_LEG, Piece.RIGHT_LEG)
_HANDS = tuple((*arm[1:], knuckle) for arm, knuckle in zip(ARM_JOINTS, KNUCKLES, strict=True))


@dataclass(frozen=True, eq=False)
class _Patch:
    """One layer, drawn in a box of the working grid."""

    box: Box
    opacity: Tensor
    depth: Tensor
    real: Tensor  # the share of its colour that comes straight from the photo
    flow_px: Tensor  # (h, w, 2) to that place in the photo
    colour: Tensor  # (h, w, 3) the rest of it
    stretched: Tensor
    laid_over: bool  # whether its edges are seams on what lies behind it


def draw_reposed(avatar: Avatar) -> Drawing:
    layers, camera = avatar.texture.layers, avatar.body.camera
    motion = move_outfit(avatar, layers.points, layers.anchors)
    posed = motion.posed.clone()
    for layer in layers.layers:
        if layer.flat:
            posed[layer.vertices] = _facing_us(layer, motion, avatar)
    seen_px, before_px = camera.project(posed), camera.project(motion.reshaped)
    small = avatar.texture.cutout.small[..., 0].numel() < SUPERSAMPLED_CELLS
    grid = working_grid(avatar, torch.cat([seen_px, before_px]), 2 if small else 1)
    values = _vertex_values(avatar, motion, posed, seen_px)
    drawn = (
        _draw(layer, avatar, grid, seen_px, values)
        for layer in layers.layers
        if not _still_tucked(avatar, layer, motion)
    )
    patches = [patch for patch in drawn if patch is not None]

    colour, opacity = torch.zeros(*grid.size[::-1], 3), torch.zeros(grid.size[::-1])
    invented, photographic = torch.zeros_like(opacity), []
    for patch in patches:
        share, window = _visible_share(patch, patches), patch.box.slices
        colour[window] += (share * (1 - patch.real))[..., None] * patch.colour
        opacity[window] += share
        seam = 4 * share * (1 - patch.opacity) * patch.laid_over
        invented[window] += share * torch.maximum(1 - patch.real, patch.stretched) + seam
        photographic.append(share * patch.real)
    colour = resize(colour, grid.box.size)
    for patch, share in zip(patches, photographic, strict=True):
        _add_photo(colour, avatar, grid, patch, share)
    invented += 4 * opacity * (1 - opacity).clamp_min(0)
    moved = _moved(avatar, grid, before_px, seen_px)
    return Drawing(
        grid, colour, resize(opacity.clamp_(max=1), grid.box.size), invented.clamp_(max=1), moved
    )


def _still_tucked(avatar: Avatar, layer: Layer, motion: Motion) -> bool:
    """A hand in a pocket stays there until its arm moves."""
    if layer.flat or layer.piece not in HAND_PIECES:
        return False
    wrist = _HANDS[HAND_PIECES.index(layer.piece)][1]
    body, texture = avatar.body, avatar.texture
    place = body.bones.positions[wrist]
    seen_px = body.camera.project(place)
    labels, cell = texture.labels, texture.cutout.grid.to_cells(seen_px)
    behind = place[2] > look_up(labels.front.depth, cell) + BEHIND_BODY_M
    hidden = behind and int(look_up(labels.piece, cell)) in _CORE
    in_pocket = inside(seen_px, body.camera.size) and not hidden
    return bool(in_pocket and _travel(motion, [wrist]) < POCKET_M)


def _travel(motion: Motion, joints: Sequence[Joint]) -> Tensor:
    """The furthest that any of the joints moves, as the pelvis sees it."""
    then, now = (
        (bones.positions[list(joints)] - bones.positions[0]) @ bones.orientations[0]
        for bones in (motion.before, motion.after)
    )
    return (now - then).norm(dim=1).max()


def _facing_us(layer: Layer, motion: Motion, avatar: Avatar) -> Tensor:
    """A hand's or a load's card follows the wrist rigidly, and never turns edge-on."""
    camera = avatar.body.camera
    side = (LOAD_PIECES if layer.piece in LOAD_PIECES else HAND_PIECES).index(layer.piece)
    joints = list(_HANDS[side])
    before, after = motion.before.positions[joints], motion.after.positions[joints]
    turn = motion.after.rotations[joints[0]] @ motion.before.rotations[joints[0]].T
    points = motion.reshaped[layer.vertices]

    def frame(arm: Tensor, flip: float) -> Tensor:
        elbow, wrist, knuckle = camera.project(arm)
        along = normalize(knuckle - wrist + 0.25 * (wrist - elbow), dim=0)
        if layer.piece in LOAD_PIECES:  # it hangs
            along = torch.tensor([0.0, 1])
        return torch.stack([along, flip * torch.stack([-along[1], along[0]])])

    pivot = 2 if layer.piece in LOAD_PIECES else 1
    flip = -1.0 if turn[2, 2] < -0.2 else 1.0
    offsets = (
        (camera.project(points) - camera.project(before[pivot]))
        @ frame(before, 1).T
        @ frame(after, flip)
    )
    seen = camera.project(after[pivot]) + offsets * before[pivot, 2] / after[pivot, 2]
    lead = (points[:, 2] - before[pivot, 2]).clamp(-0.1, 0) * float(turn[2, 2].clamp_min(0))
    return camera.unproject(seen, after[pivot, 2] + lead)


def _vertex_values(avatar: Avatar, motion: Motion, posed: Tensor, seen_px: Tensor) -> Tensor:
    """(N, 12): what `_draw` interpolates."""
    layers, camera, hidden = avatar.texture.layers, avatar.body.camera, avatar.texture.layers.hidden
    source_px = camera.project(layers.places)
    view_then = -normalize(layers.places, dim=1)
    view_now = (motion.turns * -normalize(posed, dim=1)[..., None]).sum(1)  # turned back
    facing_then, facing_now = ((hidden.normals * view).sum(1) for view in (view_then, view_now))
    magnified = 1 + (facing_now - facing_then) / (facing_then.clamp_min(0) + 0.15)
    magnified = magnified / torch.lerp(torch.ones(1), torch.tensor([MAGNIFIED_FACE]), hidden.face)
    shown = ramp(magnified, *MAGNIFIED[::-1]) * layers.in_view
    holds = ramp((view_then * view_now).sum(1), *OUTLINE_HOLDS[::-1]) * ramp(
        motion.bend, 0.25, 0.08
    )

    # The photo's edge says nothing about a piece of mesh that has turned further into view.
    faces = avatar.body.outfit.faces
    on_mesh = slice(len(avatar.body.vertices))
    holds[on_mesh] *= ramp((facing_now - facing_then)[on_mesh], 0.16, 0.05)
    first, second = faces[:, 0], faces[:, 1]
    lengths = [(p[first] - p[second]).norm(dim=1) + 0.002 for p in (motion.reshaped, posed)]
    growth = torch.zeros(len(posed)).scatter_reduce_(0, first, lengths[1] / lengths[0], "amax")
    shown *= ramp(growth, 2 * STRETCHED[1], STRETCHED[1])
    holds *= ramp(growth, STRETCHED[0], 1.25)
    # Once an arm has left the body, the line that parted them in the photo is nobody's outline.
    parted = torch.stack([_travel(motion, arm[:2]) for arm in _HANDS])
    holds *= 1 - (layers.beside_arm * ramp(parted, *PARTED_M)).amax(1)
    upward = -(motion.turns[:, 1] * hidden.normals).sum(1)
    light = 0.56 + 0.42 * facing_now.clamp(0, 1) + 0.12 * upward
    columns = [shown, holds, hidden.far, hidden.bare, light, ramp(growth, *STRETCHED), posed[:, 2]]
    return torch.cat([source_px - seen_px, hidden.cells, torch.stack(columns, 1)], 1)


def _draw(
    layer: Layer, avatar: Avatar, grid: Grid, seen_px: Tensor, values: Tensor
) -> _Patch | None:
    cutout, size = avatar.texture.cutout, avatar.body.camera.size
    cells, values = grid.to_cells(seen_px[layer.vertices]), values[layer.vertices]
    box = Box.around(cells).grown(2) & Box(0, 0, *grid.size)
    if box.empty:
        return None
    corner = torch.tensor([box.x, box.y])
    on_mesh = torch.zeros(len(cells))
    on_mesh[layer.faces] = 1
    if layer.flat:
        values[:, 4:6] = 1
    values[on_mesh == 0, 4] = 1
    faces = torch.cat([layer.faces[facing_camera(cells, layer.faces)], layer.card_faces])
    drawn = rasterise(
        cells - corner, values[:, -1] + CARD_BEHIND_M * (1 - on_mesh), faces, box.size
    )
    gathered = drawn.gather(torch.cat([values, on_mesh[:, None]], 1))
    flow, elsewhere = drawn.scatter(gathered[:, :2]), drawn.scatter(gathered[:, 2:4])
    shown, holds, far, bare, light, stretched, depth, mesh = (
        drawn.scatter(c) for c in gathered[:, 4:].T
    )

    source_px = grid.to_px(centres(box.size) + corner) + flow
    source = cutout.grid.to_cells(source_px)
    in_frame = inside(source_px, size)
    shown, holds = shown * in_frame, holds * in_frame
    near = sample(layer.front, source)
    opacity = torch.lerp(mesh, near[..., 3], holds) * _softened((mesh + 4 * holds).clamp_(max=1))

    mesh_depth = distance_to(opacity < 0.5) * (not layer.flat) / max(0.0016 * cutout.cells_per_m, 1)
    made_up = sample(layer.front, elsewhere)[..., :3]
    if layer.back is not layer.front:
        made_up = torch.lerp(made_up, sample(layer.back, elsewhere)[..., :3], far[..., None])
    hidden, shade = avatar.texture.layers.hidden, light[..., None].clamp_min(0) ** SKIN_SHADE
    skin = (hidden.skin if layer.piece == Piece.TRUNK else hidden.hand_skin) * shade
    made_up = torch.lerp(made_up, skin, bare[..., None])
    if layer.piece in HAND_PIECES and not layer.flat:
        shown, made_up = torch.zeros_like(shown), skin
        opacity = _softened(mesh) * ramp(bare, 0.15, 0.45)
    with_edge, without_edge = sample(layer.real, source).unbind(-1)
    real = shown * torch.lerp(without_edge, with_edge, holds * ramp(mesh_depth, 5, 2))
    filled = (shown - real) / (1 - real).clamp_min(1e-4)
    colour = torch.lerp(made_up, near[..., :3], filled[..., None])
    depth = torch.where(drawn.covered, depth + DEPTH_BIAS_M[layer.piece], torch.inf)
    return _Patch(box, opacity, depth, real, flow, colour, stretched, layer.piece not in _CORE)


def _softened(cover: Tensor) -> Tensor:
    """Anti-aliases a hard cover, inward, where there are values to draw with."""
    return ramp(blur(cover, 1.35), 0.52, 0.84) * cover


def _visible_share(patch: _Patch, patches: list[_Patch]) -> Tensor:
    """A layer's opacity, less what the layers in front of it cover."""
    share, later = patch.opacity.clone(), False
    for other in patches:
        later |= other is patch
        both = patch.box & other.box
        if other is not patch and not both.empty:
            ours, theirs = both.relative_to(patch.box).slices, both.relative_to(other.box).slices
            nearer = torch.lt if later else torch.le
            share[ours] *= 1 - other.opacity[theirs] * nearer(
                other.depth[theirs], patch.depth[ours]
            )
    return share


def _add_photo(colour: Tensor, avatar: Avatar, grid: Grid, patch: _Patch, share: Tensor) -> None:
    """Adds a layer's real pixels to the picture, at the photo's own resolution."""
    used = Box.of_mask(share)
    if used.empty:
        return
    corners = used.grown(1).corners
    origin = torch.tensor([patch.box.x, patch.box.y])
    box = Box.around(grid.to_px(corners + origin)) & grid.box
    # The flow is weighted by the share, so that it does not blur with the zeros around the layer.
    weighted = torch.cat([patch.flow_px * share[..., None], share[..., None]], -1)
    for band in box.bands():
        places_px = centres(band.size).add_(band.corners[0])
        fine = sample(weighted, grid.to_cells(places_px).sub_(origin), 0)
        photo = avatar.texture.cutout.at(
            places_px.add_(fine[..., :2] / fine[..., 2:].clamp_min(1e-6))
        )
        colour[band.relative_to(grid.box).slices].addcmul_(photo[..., :3], fine[..., 2:])


def _moved(avatar: Avatar, grid: Grid, before_px: Tensor, seen_px: Tensor) -> Tensor:
    """Where anything that moves was or is, and a little around it."""
    unit = avatar.texture.cutout.cells_per_m
    step = max(0.02 * unit, 1.0)
    amount = movement((seen_px - before_px).norm(dim=1))
    coarse = Grid.over(grid.box, avatar.texture.cutout.grid.scale / step)
    layers, marks = avatar.texture.layers.layers, torch.zeros(coarse.size[::-1])
    faces = torch.cat([one.vertices[torch.cat([one.faces, one.card_faces])] for one in layers])
    faces = faces[amount[faces].amax(1) > 0]
    for points in (before_px, seen_px, avatar.body.camera.project(avatar.texture.layers.places)):
        drawn = rasterise(coarse.to_cells(points), 2 - amount, faces, coarse.size)
        marks = torch.maximum(marks, drawn.scatter(2 - drawn.depths))
    wide = torch.nn.functional.max_pool2d(marks[None], 5, 1, 2)[0]
    return resize(wide.clamp(0, 1), grid.size)

"""A skirt, dress or coat: one tube of cloth around both legs."""

from __future__ import annotations

import math

import torch
from scipy.ndimage import gaussian_filter, median_filter
from torch import Tensor
from torch.nn.functional import avg_pool1d, normalize

from ..body.model import BodyModel, Bones, Points
from ..body.skeleton import LEG_JOINTS, MIRRORED, Joint, Part
from ..core.pixels import blur, distance_to, grow, inside, joined_to, look_up, ramp
from ..core.raster import rasterise, vertex_normals
from ..perception.skin import like_skin
from .silhouette import Target
from .surface import ARMS, FEET, LEGS, among, surface_of

LEVELS = torch.linspace(0, 2, 81)  # along the legs: 0 at the hips, 1 at the knees, 2 at the ankles
SHORTEST = 0.42  # above this level, trousers also fill the gap between the thighs
USUAL_HEM = 1.0
RINGS, SPOKES = 28, 48
SLACK = 0.75
TAPER = 0.3  # the steepest narrowing of a skirt's side; a steeper edge is its hem


def along_legs(bones: Bones) -> Tensor:
    """(2, len(LEVELS), 3) points on the axes of the legs."""
    hip, knee, ankle = bones.positions[torch.tensor(LEG_JOINTS)][:, :, None].unbind(1)
    levels = LEVELS[:, None]
    return torch.where(levels < 1, hip.lerp(knee, levels), knee.lerp(ankle, levels - 1))


def find_hem(bones: Bones, target: Target) -> float | None:
    """The level of the hem of a garment that wraps both legs, if there is one.

    Cloth between the legs is not enough, since legs also touch. The garment must also end in a
    step of the outline or of the colour, or hang as wide at the knees as at the hips.
    """
    outline, unit = target.outline, target.outline.cells_per_m
    axes = along_legs(bones)
    thighs = normalize(axes[:, len(LEVELS) // 2] - axes[:, 0], dim=1)
    if thighs[:, 1].max() < 0.7:  # seated, kneeling or lying
        return None
    legs = target.cells(axes)
    in_view = inside(legs, outline.grid.size).all(0)
    between = legs[0, :, None].lerp(legs[1, :, None], torch.linspace(0, 1, 48)[:, None])
    parted = look_up(target.depth, between).amin(1) < 0
    parted = (parted & parted.roll(-1) & (LEVELS > 0.3)) | ~in_view
    end = int(parted.nonzero()[0]) if parted.any() else len(LEVELS) - 1
    if LEVELS[end] < SHORTEST:
        return None

    across = torch.linspace(-0.6, 0.6, 241)[:, None] * torch.tensor([unit, 0])
    rows = legs.mean(0)[:, None] + across
    width = look_up(outline.person & (target.arms == 0), rows).float().mean(1)
    width = width / width[4:12].mean().clamp_min(0.05)
    colours = look_up(blur(outline.image, 0.012 * unit), legs)
    narrowing = -_step(width[None, :, None], 3)[0, :, 0]
    change = _step(colours, 4).norm(dim=2).mean(0)
    possible = (LEVELS > SHORTEST) & (LEVELS[end] + 0.1 >= LEVELS) & (LEVELS < 1.9)
    possible &= in_view.roll(-3) & in_view
    at_gap = (LEVELS - LEVELS[end]).abs() < 0.12
    score = possible * (
        narrowing / 0.16 + (change / 0.3).clamp(max=1) * torch.where(at_gap, 0.8, 0.3)
    )
    knees = slice(36, 48)
    loose = end >= knees.stop and width[knees].mean() > 0.88
    if score.max() <= 1 and not loose:
        return None
    hem = float(LEVELS[score.argmax()] if score.max() > 1 else LEVELS[end].clamp(max=1.85))
    return None if hem > 1.6 and _wide_trousers(bones, rows, target) else hem


def _wide_trousers(bones: Bones, rows: Tensor, target: Target) -> bool:
    """Trousers end at the waist, unlike a coat, and their darkest fold runs down their middle."""
    outline, unit = target.outline, target.outline.cells_per_m
    rows, middle = rows[24:64], rows.shape[1] // 2
    chest = look_up(blur(outline.image, 0.04 * unit), target.cells(bones.positions[Joint.SPINE3]))
    cloth = look_up(outline.image, rows[:, middle - 20 : middle + 20]).mean((0, 1))
    light = outline.image.mean(-1)
    folds = blur(light, 0.004 * unit) / (blur(light, 0.03 * unit) + 0.02)
    darkest = look_up(folds.masked_fill(target.depth < 0.03 * unit, 9), rows).argmin(1)
    return bool(
        (chest - cloth).norm() > 0.1 and ((darkest - middle).abs() < 10).float().mean() > 0.55
    )


def _step(values: Tensor, span: int) -> Tensor:
    """The mean of the next `span` of (B, L, C) values, less that of the last `span`."""
    padded = torch.cat(
        [values[:, :1].expand(-1, span, -1), values, values[:, -1:].expand(-1, span, -1)], 1
    )
    means = avg_pool1d(padded.mT, span, 1).mT
    return means[:, span + 1 :] - means[:, : -span - 1]


def skirt_mask(model: BodyModel, vertices: Tensor, hem: float, target: Target) -> Tensor:
    """The person's pixels below the waist, but for the arms and the legs below the hem."""
    surface, outline = surface_of(model), target.outline
    unit, cells = outline.cells_per_m, target.cells(vertices)

    def covered(chosen: Tensor) -> Tensor:
        faces = model.faces[chosen[model.faces].all(1)]
        return rasterise(cells, vertices[:, 2], faces, outline.grid.size).covered

    legs = among(surface.limbs, LEGS)
    bare = legs & (surface.leg_level > hem)
    to_bare = distance_to(covered(bare))
    rows = torch.arange(outline.grid.size[1])[:, None]
    below = rows > cells[bare, 1].min()
    arms = (target.arms > 0) | (
        covered(among(surface.limbs, ARMS)) & ~grow(covered(legs), 0.02 * unit)
    )
    cloth = outline.person & ~grow(arms, 2) & ~(below & (to_bare < 0.025 * unit))
    cloth &= ~grow(covered(among(model.parts, FEET)), 0.06 * unit)
    # A slanted hem or a slit bares more of a leg, unless the cloth itself is the colour of skin.
    skin = like_skin(outline.image, outline.skin) & outline.person
    if (skin & cloth).sum() < 0.25 * cloth.sum():
        cloth &= ~joined_to(skin & grow(covered(legs), 0.02 * unit), to_bare < 0.06 * unit)
    cloth = grow(grow(cloth, -0.015 * unit), 0.015 * unit) & cloth
    return joined_to(cloth, covered(legs & (surface.leg_level < hem)))


def skirt(
    model: BodyModel, bones: Bones, vertices: Tensor, hem: float, target: Target
) -> tuple[Tensor, Tensor, Points] | None:
    """The tube's (N, 3) vertices in the camera frame, its faces, and the body that it follows."""
    surface, unit = surface_of(model), target.outline.cells_per_m
    cloth, cells = skirt_mask(model, vertices, hem, target), target.cells(vertices)
    top = max(int(target.cells(bones.positions[Joint.PELVIS])[1] - 0.1 * unit), 0)
    cloth = cloth[top:]
    if cloth.any(1).sum() < 0.15 * unit:
        return None
    cloth = cloth[: int(cloth.any(1).nonzero().max()) + 1]

    # Row by row: the cloth's left and right edges, and those of the body inside it.
    inner = (among(surface.limbs, LEGS) & ~among(model.parts, FEET)) | (model.parts == Part.TORSO)
    rows = torch.arange(len(cloth)) + top + 0.5
    nearness = (cells[inner, 1] - rows[:, None]).abs()
    near = nearness < nearness.amin(1, keepdim=True) + 0.03 * unit
    low, high = (
        sign
        * torch.where(
            near, sign * torch.stack([cells[inner, 0], vertices[inner, 2]])[:, None], 1e9
        ).amin(2)
        for sign in (1, -1)
    )
    columns = torch.arange(cloth.shape[1]) + 0.5
    dressed = rows <= cells[inner & (surface.leg_level < hem), 1].max() - 0.08 * unit
    left = _edge(-torch.where(cloth, columns, 1e9).amin(1), -low[0], dressed, unit).neg()
    right = _edge(torch.where(cloth, columns, -1e9).amax(1), high[0], dressed, unit)
    flare_m = ((right - left) - (high[0] - low[0])).clamp_min(0) / 2 / unit
    spare = (0.6 * flare_m).clamp(max=0.15) + 0.02 * ramp(rows - top, 0, 0.12 * unit)
    radius_z = _smooth(((high[1] - low[1]) / 2 + spare).cummax(0).values, 0.04 * unit)
    centre_z = _smooth((high[1] + low[1]) / 2, 0.1 * unit)

    # Each spoke runs down to where the cloth ends beneath it.
    angles = torch.arange(SPOKES) * (2 * math.pi / SPOKES)
    x = ((left + right) / 2)[:, None] + ((right - left) / 2)[:, None] * angles.sin()
    on_cloth = grow(cloth, 2).gather(1, x.long().clamp(0, cloth.shape[1] - 1))
    ends = (on_cloth * torch.arange(len(cloth))[:, None]).amax(0).clamp_min(int(dressed.sum()) // 2)
    ends = torch.from_numpy(gaussian_filter(ends.float().numpy(), 0.6, mode="wrap"))
    at = torch.linspace(0, 1, RINGS)[:, None] * ends
    row = at.round().long().clamp(max=len(cloth) - 1)
    places = torch.stack([x.gather(0, row), at + top + 0.5], -1)
    if top + len(cloth) >= target.outline.grid.size[1] - 2:  # the frame cuts it
        places[-1, :, 1] += 0.25 * unit * (ends > len(cloth) - 4)
    depth = centre_z[row] - radius_z[row] * angles.cos()
    tube = target.camera.unproject(target.outline.grid.to_px(places), depth).flatten(0, 1)

    ring = torch.arange(RINGS * SPOKES).view(RINGS, SPOKES)
    a, b = ring[:-1], ring[1:]
    faces = torch.stack([a, b, b.roll(-1, 1), a, b.roll(-1, 1), a.roll(-1, 1)], -1).view(-1, 3)
    carriers = (inner & (surface.leg_level < min(hem, 1.3))).nonzero()[::4, 0]
    apart = torch.cdist(tube, vertices[carriers])
    # Cloth hugs the hips, and further down it follows both legs loosely.
    reach = torch.linspace(0.02, 0.3, RINGS).clamp(max=0.1).repeat_interleave(SPOKES)[:, None]
    shares = (-(apart.square() - apart.amin(1, keepdim=True).square()) / (2 * reach**2)).exp()
    loosely = model.surface[carriers].blend(normalize(shares * surface.areas[carriers], p=1, dim=1))
    # A change of girth reaches it from the outside of the hips and thighs alone.
    outward = torch.stack([angles.sin(), 0 * angles, -angles.cos()], 1).repeat(RINGS, 1)
    facing = ramp(outward @ vertex_normals(vertices, model.faces)[carriers].T, 0.6, 1)
    outer = ((vertices[carriers] - bones.positions[Joint.PELVIS]) @ outward.T).T
    shares = (
        (shares + 1e-20) * (facing + 1e-4) * (outer / 0.04).softmax(1) * surface.areas[carriers]
    )
    closely = model.surface[carriers].blend(normalize(shares, p=1, dim=1, eps=1e-30))
    directions = torch.where(
        torch.tensor([True, False, True]), closely.directions, loosely.directions
    )
    # Slack cloth hangs between both legs, whichever side it is on.
    slack = SLACK * ramp(apart.amin(1, keepdim=True), 0, 0.04)
    weights = torch.lerp(loosely.weights, loosely.weights[:, list(MIRRORED)], slack / 2)
    return tube, faces, Points(loosely.template, directions, weights)


def _edge(cloth: Tensor, body: Tensor, dressed: Tensor, unit: float) -> Tensor:
    """The outer edge of each row. It carries on behind an arm, and below a slanted hem."""
    edge = torch.maximum(cloth, torch.where(dressed, body - 0.005 * unit, -1e9))
    edge = torch.from_numpy(median_filter(edge.numpy(), 5, mode="nearest"))
    slack = TAPER * torch.arange(len(edge))
    return _smooth((edge + slack).cummax(0).values - slack, 1.5)


def _smooth(values: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(gaussian_filter(values.numpy(), sigma, mode="nearest"))

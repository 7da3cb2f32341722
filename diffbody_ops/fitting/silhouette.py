"""Compares a mesh's outline with the person's, and fits the body to it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import Part
from ..core.camera import Camera
from ..core.pixels import depth_in, inside, look_up, sample
from ..core.raster import facing_camera, rasterise, vertex_normals
from ..perception.items import Limb, among, trait
from ..perception.outline import Outline
from .solver import Estimate, Term, robust
from .surface import ARMS, FEET, HANDS, LEGS, LIMB_OF_PART, surface_of

INWARD_M, OUTWARD_M, STRIDE_M = 0.12, 0.24, 0.005  # the search along each normal
SPACING_M = 0.03  # between the points of the outline that the fit uses
# A body cannot stick out of its clothes, but they can hang far from it. So a point outside pulls
# hard, and a gap pulls gently and gives up when it is wide: a coat does not count as weight.
OUTSIDE_SPREAD_M, GAP_SPREAD_M, GAP_KNEE = 0.01, 0.013, 1.6
# That leaves a body inside the narrowest places of its outline, and so too thin: a model's form is
# never quite the person's. It is fitted to an outline that is wider by this, which undoes it.
# Men wear their clothes looser, which undoes most of it already.
PRESSED_M, PRESSED_PER_MALENESS_M = 0.005, -0.0045
BEHIND_ARM_M, MOST_EASE_M = 0.015, 0.07


@dataclass(frozen=True, eq=False)
class Target:
    """An outline, made ready for searches."""

    outline: Outline
    camera: Camera
    depth: Tensor  # signed cells inside the person
    arms: Tensor  # 1 and 2 where the left and the right arm are, else 0
    unknown: Tensor  # where something else hides the person

    @classmethod
    def of(cls, outline: Outline, camera: Camera) -> Target:
        arms = outline.limbs * (among(outline.limbs, ARMS) & outline.person)
        unknown = outline.in_front | outline.carried
        return cls(outline, camera, depth_in(outline.person), arms, unknown)

    def cells(self, vertices: Tensor) -> Tensor:
        return self.outline.grid.to_cells(self.camera.project(vertices))


@dataclass(frozen=True, eq=False)
class Rim:
    """The vertices on a mesh's contours, and how far outward the person's outline lies."""

    vertices: Tensor  # (N,) indices
    cells: Tensor  # (N, 2)
    outward: Tensor  # (N, 2) unit directions
    gap_m: Tensor  # (N,) negative where the mesh sticks out
    free: Tensor  # (N,) bool: the gap ends at an outline, and not halfway to another limb


def find_rim(vertices: Tensor, faces: Tensor, parts: Tensor, target: Target) -> Rim:
    cells, unit = target.cells(vertices), target.outline.cells_per_m
    size, limbs = target.outline.grid.size, LIMB_OF_PART[parts]
    front = facing_camera(cells, faces)
    touches = torch.zeros(2, len(vertices), dtype=torch.bool)
    touches[0, faces[front]] = touches[1, faces[~front]] = True
    index = (touches.all(0) & inside(cells, size)).nonzero()[:, 0]
    normals = vertex_normals(vertices, faces)[index]
    outward = normalize(target.cells(vertices[index] + 0.01 * normals) - cells[index], dim=1)
    drawn = rasterise(cells / 2, vertices[:, 2], faces[front], (size[0] // 2 + 1, size[1] // 2 + 1))
    drawn_limb = drawn.scatter(limbs[drawn.corners[:, 0]], -1)

    start = round(INWARD_M / STRIDE_M)
    steps = (torch.arange(start + round(OUTWARD_M / STRIDE_M)) - start) * STRIDE_M
    path = cells[index, None] + (steps * unit)[:, None] * outward[:, None]
    if len(index) == 0:
        return Rim(index, path[:, 0], outward, outward[:, 0], index.bool())
    depth, own = sample(target.depth, path), limbs[index, None]
    mesh, arm = look_up(drawn_limb, path / 2), look_up(target.arms, path)

    # An arm in front of the body ends where its own mask does.
    in_view = look_up(drawn.depth, cells[index] / 2) > vertices[index, 2] - 0.08
    has_mask = (own[:, 0] > 0) & ((arm == own)[:, start - 10 : start + 1].sum(1) > 3) & in_view
    depth = torch.where(has_mask[:, None] & (arm != own) & (depth > 0) & (mesh != own), -0.5, depth)

    leaves = (depth[:, :-1] > 0) & (depth[:, 1:] <= 0)
    ahead = steps[:-1] >= 0
    leaves &= torch.where(depth[:, start, None] > 0, ahead, ~ahead)
    at = torch.where(leaves, steps[:-1].abs(), 9).argmin(1, keepdim=True)
    before, after = depth.gather(1, at)[:, 0], depth.gather(1, at + 1)[:, 0]
    gap = steps[at[:, 0]] + STRIDE_M * before / (before - after).clamp_min(1e-3)
    gap = torch.where(leaves.any(1), gap, torch.inf)

    clear_m = max(3 / unit, STRIDE_M)
    blocks = (mesh >= 0) & ((mesh == own) | ~has_mask[:, None]) & (steps >= clear_m)
    blocks |= (arm > 0) & ~among(own, ARMS) & (steps >= 0)
    blocks |= look_up(target.outline.hair, path) & (parts[index, None] > Part.NECK) & (steps >= 0)
    block = torch.where(blocks, steps, torch.inf).amin(1)
    free = gap <= block
    buried = (block <= clear_m + STRIDE_M) & ~(free & (gap < -clear_m))
    lost = look_up(target.unknown, path) | ~inside(path, size)
    lost = (lost & (steps >= gap.clamp(max=0)[:, None]) & (steps <= gap[:, None] + clear_m)).any(1)
    # Two limbs share the cloth between them, but a garment carries on behind an arm.
    met = torch.where(blocks, steps, torch.inf).argmin(1, keepdim=True)
    behind_arm = (arm.gather(1, met)[:, 0] > 0) & (own[:, 0] == Limb.TRUNK)
    gap = torch.where(free, gap, torch.where(behind_arm, block + BEHIND_ARM_M, block / 2))
    kept = gap.isfinite() & ~buried & ~(lost & free)
    return Rim(index[kept], cells[index[kept]], outward[kept], gap[kept], free[kept])


def silhouette_term(estimate: Estimate, target: Target, *, centring: bool = False) -> Term:
    """Pulls the contour that the body has now to the outline. Renew it as the body moves.

    With `centring`, each part is pulled to the middle of its clothes, however loose they are.
    """
    model, surface = estimate.model, surface_of(estimate.model)
    rim = find_rim(model.vertices(estimate.shape, estimate.pose), model.faces, model.parts, target)
    unit, grid = target.outline.cells_per_m, target.outline.grid

    # Under hair and skirts the outline is only a bound.
    parts = model.parts[rim.vertices]
    covered = (model.scalp[rim.vertices] > 0.3) | look_up(target.outline.hair, rim.cells)
    edge = rim.cells + (rim.gap_m.clamp(max=0.1) - 0.008)[:, None] * unit * rim.outward
    items = look_up(target.outline.items, edge)
    legs = among(surface.limbs[rim.vertices], LEGS) & (surface.leg_level[rim.vertices] > 0.15)
    covered |= legs & ~trait(items, "on_legs")
    trust = torch.where(among(parts, HANDS + FEET), 0.6, 1.0)
    trust = torch.where(parts == Part.HEAD, 0.8, trust)

    # One point for each patch of outline, however fine the mesh is there.
    patch = (rim.cells / (SPACING_M * unit)).long() @ torch.tensor([4096, 4])
    patch += (rim.outward > 0).long() @ torch.tensor([2, 1])
    order = torch.where(rim.free, rim.gap_m, 9).argsort(stable=True)
    order = order[patch[order].argsort(stable=True)]
    chosen = order[(patch[order].diff(prepend=torch.tensor([-1])) != 0) & rim.free[order]]

    points, outward = model.surface[rim.vertices[chosen]], rim.outward[chosen]
    goal = (rim.cells[chosen] * outward).sum(1) / unit + rim.gap_m[chosen]
    trust, pull = trust[chosen], torch.where(covered, 0.1, trait(items, "snug"))[chosen]
    ease_m = trait(items[chosen], "ease_m") - PRESSED_M
    ease_m -= PRESSED_PER_MALENESS_M * min(max(model.maleness_of(estimate.shape), -1), 1)
    if centring:
        ease_m = _even_ease(parts[chosen], outward, rim.gap_m[chosen])
        pull = torch.where(covered[chosen], 0.1, GAP_SPREAD_M / OUTSIDE_SPREAD_M)
    goal -= ease_m

    def term(trial: Estimate) -> tuple[Tensor, Tensor]:
        seen, rates = trial.see(points, target.camera)
        excess = (grid.to_cells(seen) * outward).sum(1) / unit - goal
        weight = trust * torch.where(excess > 0, 1 / OUTSIDE_SPREAD_M, pull / GAP_SPREAD_M)
        along = torch.einsum("nc,ncp->np", outward * (weight * grid.scale / unit)[:, None], rates)
        return robust(
            (excess * weight)[:, None], along[:, None], torch.where(excess > 0, 3.0, GAP_KNEE)
        )

    return (
        term
        if len(chosen)
        else lambda trial: (torch.zeros(0), torch.zeros(0, trial.parameter_count))
    )


def _even_ease(parts: Tensor, outward: Tensor, gap_m: Tensor) -> Tensor:
    """For each point of a contour, the mean of the gaps on the two sides of its part."""
    across = (outward[:, 0].abs() > outward[:, 1].abs()).long()
    sides = (outward.gather(1, 1 - across[:, None])[:, 0] > 0).long()
    groups = (parts * 2 + across) * 2 + sides
    counts = torch.bincount(groups, minlength=4 * len(Part))
    means = torch.bincount(groups, gap_m.clamp(-0.02, MOST_EASE_M), 4 * len(Part)) / counts
    return means.view(-1, 2).nanmean(1)[groups // 2]


def silhouette_iou(vertices: Tensor, faces: Tensor, target: Target) -> float:
    outline = target.outline
    drawn = rasterise(target.cells(vertices), vertices[:, 2], faces, outline.grid.size).covered
    drawn, person = drawn & ~target.unknown, outline.person & ~target.unknown
    return float((drawn & person).sum() / (drawn | person).sum().clamp_min(1))

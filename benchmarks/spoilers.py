"""Ways to spoil a crop, which the body's losses must notice. `line_up.py` and a test use them."""

from __future__ import annotations

import torch
from torch import Tensor

from diffbody_ops.body.skeleton import Joint, Part
from diffbody_ops.core.pixels import Grid, blur, centres, distance_to, grow, look_up, spread
from diffbody_ops.fitting.body import Body
from diffbody_ops.perception.items import GARMENTS, Item, Limb, among
from diffbody_ops.refinement.crops import crop_image, crop_mask
from diffbody_ops.refinement.subject import Subject
from diffbody_ops.refinement.views import PART_GROUPS, part_map
from diffbody_ops.rendering.repairs import px_per_m
from diffbody_ops.texture.complete import completed

BLUR_M, FLANK_M = 0.008, 0.06
LEAST_M2, LEVEL = 0.001, 2 / 255  # a copy in which less of the person has changed is not spoiled


def spoiled(subject: Subject, grid: Grid) -> dict[str, Tensor]:
    """Copies of the render's crop, for an avatar on the photo's own canvas."""
    body, unit = subject.avatar.body, px_per_m(subject.avatar) * grid.scale
    render, photo = crop_image(subject.render.image, grid), crop_image(body.photo, grid)
    mask, now = crop_mask(subject.render.refine_mask, grid), part_map(subject.edited, grid)
    arms = torch.tensor(PART_GROUPS["left arm"] + PART_GROUPS["right arm"])
    old_arms = grow(torch.isin(part_map(subject.original, grid), arms), 0.005 * unit)
    hand = max((now == Part.LEFT_HAND, now == Part.RIGHT_HAND), key=lambda one: int(one.sum()))
    hand = grow(hand, 0.008 * unit)
    outline = body.observation.outline
    skin = outline.grid.take(body.photo)[outline.items == Item.SKIN].median(0).values
    changes = {
        "the old arm back": (photo, mask * old_arms),
        "the old photo in the mask": (photo, mask),
        "a hand erased": (spread(render, (~hand).float()), hand.float()),
        "skin painted on cloth": (skin.expand_as(render), mask * (now == Part.TORSO)),
        "a blur": (blur(render, BLUR_M * unit), mask),
    }
    copies = {k: torch.lerp(render, new, where[..., None]) for k, (new, where) in changes.items()}
    person = grid.take(subject.render.person_mask) > 0.5
    return {
        name: copy
        for name, copy in copies.items()
        if (person & ((copy - render).abs().amax(-1) > LEVEL)).sum() > LEAST_M2 * unit**2
    }


def filled_flank(body: Body, grid: Grid) -> tuple[Tensor, Tensor] | None:
    """A photo's crop with one flank made as if an arm had hidden it, and that flank's mask."""
    outline, photo = body.observation.outline, crop_image(body.photo, grid)
    unit = outline.cells_per_m / outline.grid.scale * grid.scale
    places = centres(grid.size)
    cells = outline.grid.to_cells(grid.to_px(places))
    items, limbs = look_up(outline.items, cells), look_up(outline.limbs, cells)
    joints = body.bones.positions[[Joint.SPINE3, Joint.PELVIS]]
    (x, top), (_, bottom) = grid.to_cells(body.camera.project(joints)).tolist()
    trunk = (limbs == Limb.TRUNK) & (items > 0)
    rim = trunk & among(items, GARMENTS) & (distance_to(~trunk) < FLANK_M * unit)
    rim &= (places[..., 1] > top) & (places[..., 1] < bottom)
    flank = max(
        (rim & (places[..., 0] < x), rim & (places[..., 0] > x)), key=lambda m: int(m.sum())
    )
    if flank.sum() < LEAST_M2 * unit**2:
        return None
    made = completed(photo, trunk & ~flank, items, flank, unit)
    return torch.where(flank[..., None], made, photo), flank.float()

"""What Step 1 and Step 2 refine (Okuyama et al., 3.1 and 3.2)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid
from ..core.weights import Models
from ..perception.clip import ImageEmbedder
from ..perception.identity import FaceEmbedder
from ..perception.region import Region
from ..rendering.repairs import CONTINUED, px_per_m
from .anchors import LEAST_DETAIL, Term, detail_loss, detail_of, ghost_loss, layout_loss
from .crops import crop_around, crop_image, crop_mask, whole
from .loop import Task
from .losses import FaceView, PartView, body_losses, face_losses
from .subject import Subject
from .views import face_region, head_grid, part_views, person_box

POSE_MARGIN = 1.25  # the pose network expects its square to be this much larger than the person
PART_MARGIN = 0.01  # of the crop's long side, for the clothes that the paper's bare mesh misses
KEYPOINT_SLACK_PX = 4.0  # of 512: any repainting moves a face's points by a few, and none shows
# Lower, and CLIP would pay for what they forbid. Higher, and a true repair would cost too much.
ANCHOR_WEIGHTS = {"layout": 20.0, "ghost": 0.7, "detail": 0.5}


@dataclass(frozen=True, eq=False)
class Judges:
    """The networks of the losses, and the device that they run on."""

    models: Models
    clip: ImageEmbedder
    identity: FaceEmbedder | None
    device: torch.device


def body_grid(mask: Tensor, subject: Subject | None, resolution: int, whole_frame: bool) -> Grid:
    """The crop of Step 1: all of the mask, and all of the person."""
    frame, box = Box.of_image(mask), Box.of_mask(mask)
    if whole_frame:
        return whole(frame, resolution)
    if subject is not None:
        box |= person_box(subject.edited)
    return crop_around(box, frame, resolution)


def body_task(image: Tensor, mask: Tensor, strength: Tensor | None, grid: Grid) -> Task:
    """The crop, as yet with no losses. `strength` is as Render with Mask gives it."""
    task = Task(crop_image(image, grid), crop_mask(mask, grid))
    if strength is None:
        return task
    return replace(task, strength=crop_mask(strength * (mask > 0), grid) / CONTINUED)


def judged(task: Task, grid: Grid, subject: Subject, judges: Judges, published: bool) -> Task:
    """With the body's losses, unless the mask does not touch the person.

    The `published` ones see the whole crop. Ours see only the person, and are held to the render.
    """
    original, device = subject.original, judges.device
    resolution = round((grid.size[0] * grid.size[1]) ** 0.5)
    in_photo = crop_around(person_box(original), Box(0, 0, *original.camera.size), resolution)
    margin = PART_MARGIN * published
    now, before = part_views(subject.edited, grid, margin), part_views(original, in_photo, margin)
    # A part that the mask does not touch adds only a constant.
    touched = [name for name, part in now.items() if (part.mask * task.mask).any()]
    if not touched:
        return task
    parts = [(now[name], before[name]) for name in touched if name in before]
    square = Region.of_box(person_box(subject.edited))
    x, y = grid.to_cells(torch.tensor(square.centre_px)).tolist()
    person = Region((x, y), POSE_MARGIN * square.side_px * grid.scale)
    crop, photo = task.image.to(device), crop_image(subject.avatar.body.photo, in_photo).to(device)
    paper = partial(body_losses, crop, person, photo, parts, judges.models, judges.clip)
    if published:
        return replace(task, losses=paper())
    within = (grid.take(subject.render.person_mask) > 0.5).float()
    looks, anchors = paper(within.to(device)), _anchors(task, grid, subject, now, within, device)

    def losses(image: Tensor) -> dict[str, Tensor]:
        image = image.to(device)
        return looks(image) | {k: ANCHOR_WEIGHTS[k] * term(image) for k, term in anchors.items()}

    return replace(task, losses=losses)


def _anchors(
    task: Task,
    grid: Grid,
    subject: Subject,
    now: dict[str, PartView],
    within: Tensor,
    device: torch.device,
) -> dict[str, Term]:
    avatar, original = subject.avatar, subject.original
    unit, photo = px_per_m(avatar) * grid.scale, avatar.body.photo
    # The same place of the photo, and the photo's person at the same number of cells to the metre.
    same = Grid(
        Box(grid.box.x + avatar.canvas.x, grid.box.y + avatar.canvas.y, *grid.box.size), grid.size
    )
    alike = Grid.over(person_box(original), unit / px_per_m(replace(avatar, pose=avatar.body.pose)))
    left = torch.zeros_like(within)
    for name, part in part_views(original, same).items():
        if name.endswith("arm"):
            left += part.mask * (1 - now[name].mask if name in now else 1)
    usual, reference = torch.full_like(within, LEAST_DETAIL).log(), crop_image(photo, alike)
    for name, part in part_views(original, alike).items():
        detail, share = detail_of(reference, part.mask, unit)
        if name in now and (share > 0.5).any():
            usual[now[name].mask > 0] = detail[share > 0.5].median()
    strength = torch.ones_like(within) if task.strength is None else task.strength
    crop, mask = task.image.to(device), (task.mask * within).to(device)
    return {
        "layout": layout_loss(crop, within.to(device), strength.to(device), unit),
        "ghost": ghost_loss(crop, crop_image(photo, same).to(device), left.to(device) * mask, unit),
        "detail": detail_loss(crop, mask, usual.to(device), unit),
    }


def face_grid(subject: Subject, resolution: int) -> Grid | None:
    """The crop of Step 2, or None if the edit shows no face."""
    return head_grid(subject.edited, resolution)


def face_task(
    image: Tensor, mask: Tensor, grid: Grid, subject: Subject, judges: Judges, published: bool
) -> Task:
    """`mask` is on the grid. There are no losses if the photo shows no face to compare with."""
    crop, original = crop_image(image, grid), subject.original
    in_photo = head_grid(original, grid.size[0])
    if in_photo is None:
        return Task(crop, mask)
    reference = crop_image(subject.avatar.body.photo, in_photo)
    losses = face_losses(
        FaceView(crop.to(judges.device), face_region(subject.edited, grid)),
        FaceView(reference.to(judges.device), face_region(original, in_photo)),
        subject.shape_edited,
        judges.models,
        judges.clip,
        judges.identity,
        0.0 if published else KEYPOINT_SLACK_PX,
    )
    return Task(crop, mask, losses)

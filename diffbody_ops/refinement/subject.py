"""An avatar as refinement sees it. Each view of it is built once, on first use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..body.measure import measure
from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import Grid, grow, polygon
from ..perception.keypoints import FACE
from ..rendering.figure import Figure, figure
from ..rendering.render import Render, empty_scene, render
from ..rendering.repairs import outline_of, px_per_m, repairs
from ..texture.avatar import Avatar
from .crops import crop_image, crop_mask
from .prompts import Prompts, cautious_bmi, prompts
from .views import face_mask, face_turn_degrees

STRAY = 0.02  # of a mask: so little of it on the other side of the outline decides nothing
AURA_M = 0.015  # stray hairs and glow would tell a model where the person stands
LEAST_DAMAGE = 0.04  # of a face: less is its rim
CHANGED = 0.04  # a pixel that differs more from the render has been repainted since
WARPED_DEGREES = 15  # a face that has turned further is the photo's, stretched


@dataclass(frozen=True, eq=False)
class Subject:
    avatar: Avatar

    @cached_property
    def edited(self) -> Figure:
        return figure(self.avatar)

    @cached_property
    def original(self) -> Figure:
        return figure(self.avatar, edited=False)

    @cached_property
    def render(self) -> Render:
        return render(self.avatar)

    @cached_property
    def outline(self) -> Tensor:
        return outline_of(self.render)

    @property
    def shape_edited(self) -> bool:
        return not torch.equal(self.avatar.shape, self.avatar.body.shape)

    def prompts(self, noun: str, token: str) -> Prompts:
        """As in the paper, only an edit of shape names the build."""
        avatar, body, bmi = self.avatar, self.avatar.body, None
        if self.shape_edited:
            before, bmi = (measure(body.model, shape).bmi for shape in (body.shape, avatar.shape))
            if body.facts.weight_kg is None and avatar.texture.projection != "paper":
                bmi = cautious_bmi(before, bmi)
        return prompts(noun, token, bmi, face_turn_degrees(self.edited))

    def check_size(self, image: Tensor) -> None:
        (width, height), size = Box.of_image(image).size, self.avatar.camera.size
        if (width, height) != size:
            raise DiffBodyError(
                f"The image is {width}x{height}, but the avatar's canvas is {size[0]}x{size[1]}. "
                "Connect the avatar that was rendered, and resize the picture only after refining "
                "it."
            )

    def share_on_person(self, mask: Tensor) -> float:
        return float((mask * self.outline).sum() / mask.sum())

    def removed_from(self, image: Tensor, mask: Tensor) -> Tensor:
        """The picture with its background in the person's place. The mask's pixels stay."""
        hidden = grow(self.outline, AURA_M * px_per_m(self.avatar)) & (mask == 0)
        return torch.where(hidden[..., None], empty_scene(self.avatar), image)

    def face_damage(self, image: Tensor, grid: Grid) -> Tensor:
        """The mask of a face's crop, cut down to what is no longer the photo. It may be empty."""
        side = grid.size[0]
        inner = face_mask(side)
        turn = face_turn_degrees(self.edited) - face_turn_degrees(self.original)
        if abs(turn) > WARPED_DEGREES or self.avatar.texture.projection == "paper":
            return inner
        marked = crop_mask(repairs(self.avatar, self.render).body_mask, grid) > 0.5
        change = (crop_image(image, grid) - crop_image(self.render.image, grid)).abs().amax(-1)
        points = grid.to_cells(self.edited.camera.project(self.edited.landmarks[FACE]))
        face = grow(polygon(points, grid.size), -side / 50)
        damaged = (marked | (change > CHANGED)) & (grid.take(self.outline.float()) > 0.5)
        if (damaged & face).sum() < LEAST_DAMAGE * face.sum():
            return torch.zeros_like(inner)
        return inner * grow(damaged, side / 40)

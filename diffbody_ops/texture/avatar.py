"""A body with its texture, its background, its canvas and its edits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..body.skeleton import Pose
from ..core.box import Box
from ..core.camera import Camera
from ..core.pixels import cut
from ..fitting.body import Body
from .cutout import Cutout
from .layers import Layers, build_layers
from .letterbox import inside_bars
from .pieces import Pieces, with_fine_hands
from .plate import Plate
from .warp import Warp, build_warp

_BAR_SLACK_PX = 8  # the matte may run this far onto a bar


@dataclass(frozen=True, eq=False)
class Texture:
    """What all edits of one photo share. Each kind of edit has its part built on first use.

    Attributes:
        keep: an (H, W) mask of what keeps its aspect in a change of shape, besides what we find.
        protected: an (H, W) mask, toward which a change of shape fades out.
        others: of the same person in other photos, with the same shape and in this one's light.
    """

    body: Body
    cutout: Cutout
    pieces: Pieces
    plate: Plate
    projection: str
    keep: Tensor | None = None
    protected: Tensor | None = None
    others: tuple[Texture, ...] = ()

    @cached_property
    def picture(self) -> Box:
        """The photo without its letterbox, if it has one that the person is not in front of."""
        box, person = inside_bars(self.body.photo), Box.of_mask(self.cutout.pixels[..., 3] > 0.5)
        person = Box(
            person.x + self.cutout.grid.box.x, person.y + self.cutout.grid.box.y, *person.size
        )
        return box if person & box.grown(_BAR_SLACK_PX) == person else Box.of_image(self.body.photo)

    @cached_property
    def warp(self) -> Warp:
        return build_warp(self.body, self.cutout, self.pieces, self.plate, self.keep)

    @cached_property
    def wisps(self) -> Tensor:
        """In the cutout's box: what the photo has that the cutout over the plate has not."""
        box, pixels = self.cutout.grid.box, self.cutout.pixels
        behind = cut(self.plate.image, box.relative_to(self.plate.grid.box))
        return cut(self.body.photo, box) - torch.lerp(behind, pixels[..., :3], pixels[..., 3:])

    @cached_property
    def layers(self) -> Layers:
        pieces = with_fine_hands(self.body, self.cutout, self.pieces)
        layers = build_layers(self.body, self.cutout, pieces)
        return replace(layers, others=tuple(one.layers for one in self.others))


@dataclass(frozen=True)
class Flesh:
    """The sum of the changes of build so far, for what the body's surface does not show."""

    fat: float = 0.0  # the log of the factor on the BMI
    face: float = 0.0  # the part of that which the face follows
    muscle: float = 0.0
    shading: float = 1.0


@dataclass(frozen=True, eq=False)
class Avatar:
    """Attributes:
    stance: the photo's pose, as a body of the edited shape holds it.
    pose: the edited pose.
    canvas: in the photo's pixels.
    turn_degrees: the sum of the turns so far, behind which the head and the feet lag.
    moving: the joints that a clip moves. Their limbs are posed anew in each of its frames.
    """

    texture: Texture
    shape: Tensor
    stance: Pose
    pose: Pose
    canvas: Box
    turn_degrees: float = 0.0
    flesh: Flesh = Flesh()
    moving: frozenset[int] = frozenset()

    @property
    def body(self) -> Body:
        return self.texture.body

    @property
    def camera(self) -> Camera:
        return self.body.camera.window(self.canvas)

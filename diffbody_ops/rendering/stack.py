"""A render as the layers of an image editor, which flatten to it within one level.

The parts are drawn whole, so one can be moved or masked. Whatever they then miss of the render,
the topmost layer at each pixel makes up for, by its colour and if need be by its opacity.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.box import Box
from ..core.errors import DiffBodyError
from ..core.pixels import cut, resize
from ..scene.scene import Scene
from ..texture.avatar import Avatar
from .alpha import alpha_behind, edited_alpha
from .backdrop import blank_canvas, shadow_change
from .contact import pull_of
from .parts import DrawnPart, drawn_parts
from .render import Render, kept_covers, plate_for, scene_for

MARK = (1.0, 0.0, 0.0)  # the colour of the layer of invented pixels


@dataclass(frozen=True, eq=False)
class StackLayer:
    name: str
    box: Box  # in the canvas
    colour: Tensor  # (h, w, 3), not multiplied by the opacity
    opacity: Tensor
    folder: str = ""
    multiplies: bool = False
    visible: bool = True


@dataclass(frozen=True, eq=False)
class Stack:
    """Layers from the bottom up, and the picture that they make. All values are whole levels."""

    layers: list[StackLayer]
    image: Tensor
    alpha: Tensor | None
    bits: int


@torch.no_grad()
def stack_of(
    avatars: Sequence[Avatar],
    result: Render,
    bits: int = 8,
    step: Callable[[], None] = lambda: None,
) -> Stack:
    """`result` is the render of these avatars, which are in order from the camera."""
    front, white = avatars[0], 2**bits - 1
    canvas, whole = front.canvas, Box.of_image(result.image)
    image, alpha = _levels(result.image, white), edited_alpha(front, result, *avatars[1:])
    alpha = None if alpha is None or alpha.amin() == 1 else _levels(alpha, white)
    scenes, people = [scene_for(avatar) for avatar in avatars], []
    for avatar, scene in zip(avatars[::-1], scenes[::-1], strict=True):
        step()
        folder = "Person" + f" {avatar.body.observation.index + 1}" * (len(avatars) > 1)
        people += [_layer(part, canvas, folder, white) for part in drawn_parts(avatar, scene)]
        people += _kept(avatar, people, white)
    people = [layer for layer in people if not layer.box.empty]

    flat = _Flat(torch.zeros_like(image), torch.zeros(image.shape[:2]), white)
    for layer in people:
        flat.add(layer)
    bare, lit = _ground(avatars, scenes)
    if alpha is None:
        grounds, flat = _opaque_ground(bare, lit, image, flat)
    else:  # a multiplying layer would make transparent ground opaque, so the shadow stays in it
        clear = flat.opacity == 0
        behind = torch.where(clear, alpha, _levels(alpha_behind(avatars), white))
        colour = torch.where((clear | (alpha < 1))[..., None], image, _levels(lit, white))
        grounds = [StackLayer("Background", whole, colour, behind)]
        flat = _Flat(colour * behind[..., None], behind.clone(), white)

    top = torch.full(image.shape[:2], -1, dtype=torch.int16)
    for index, layer in enumerate(people):
        top[layer.box.slices].masked_fill_(layer.opacity > 0, index)
    for index, layer in enumerate(people):
        people[index] = flat.completed(layer, top == index, image, alpha)
        flat.add(people[index])
    original = _original(front.body.photo, front.body.alpha, canvas, white)
    layers = [original, *grounds, *people, _invented(result.refine_mask, white)]
    return Stack([layer for layer in layers if not layer.box.empty], image, alpha, bits)


def unedited(photo: Tensor, alpha: Tensor | None, bits: int) -> Stack:
    """A photo in which nobody was edited."""
    whole, white = Box.of_image(photo), 2**bits - 1
    original = replace(_original(photo, alpha, whole, white), visible=True)
    return Stack([original], original.colour, None if alpha is None else original.opacity, bits)


def with_picture_on_top(stack: Stack, name: str, image: Tensor) -> Stack:
    """A further layer that holds the pixels in which `image` differs from the stack's own."""
    if image.shape != stack.image.shape:
        raise DiffBodyError(
            f"`refined` is {image.shape[1]} x {image.shape[0]}, and the render "
            f"{stack.image.shape[1]} x {stack.image.shape[0]}. Connect the repainted render."
        )
    image = _levels(image, 2**stack.bits - 1)
    differs = (image != stack.image).any(-1) & (True if stack.alpha is None else stack.alpha == 1)
    layer = _trimmed(StackLayer(name, Box.of_image(image), image, differs.float()))
    if layer.box.empty:
        return stack
    flat = torch.where(differs[..., None], image, stack.image)
    return replace(stack, layers=[*stack.layers, layer], image=flat)


@dataclass(frozen=True, eq=False)
class _Flat:
    """The layers so far, flattened. It changes in place."""

    colour: Tensor  # multiplied by the opacity
    opacity: Tensor
    white: int

    def add(self, layer: StackLayer) -> None:
        self.colour[layer.box.slices].lerp_(layer.colour, layer.opacity[..., None])
        self.opacity[layer.box.slices].lerp_(torch.ones(()), layer.opacity)

    def completed(
        self, layer: StackLayer, last: Tensor, image: Tensor, alpha: Tensor | None
    ) -> StackLayer:
        """The layer, such that on top of these it gives the picture in the bool `last` pixels."""
        window, white = layer.box.slices, self.white
        under, covered, wanted, last = (
            one[window] for one in (self.colour, self.opacity, image, last)
        )
        gap = wanted - under
        # Half a level is lost in rounding anyway, and is not worth any opacity.
        beyond = (gap.abs() - 0.501 / white).clamp_min(0)
        least = (beyond / torch.where(gap > 0, 1 - under, under).clamp_min(1e-6)).amax(-1)
        least = (least.clamp_(max=1) * white).ceil_() / white
        opacity = torch.where(last, layer.opacity.maximum(least), layer.opacity)
        if alpha is not None:
            room = _levels((alpha[window] - covered) / (1 - covered).clamp_min(1e-6), white)
            own = torch.where(last, room, layer.opacity.minimum(room))
            opacity = torch.where(covered < 1, own, opacity)
        exact = _levels(under + gap / opacity.clamp_min(1e-6)[..., None], white)
        colour = torch.where((last & (opacity > 0))[..., None], exact, layer.colour)
        if alpha is not None:  # layers of one colour make that colour, whatever their opacities
            colour = torch.where(alpha[window][..., None] < 1, wanted, colour)
        return replace(layer, colour=colour, opacity=opacity)


def _levels(values: Tensor, white: int) -> Tensor:
    return (values * white).round_().clamp_(0, white).div_(white)


def _trimmed(layer: StackLayer, shown: Tensor | None = None) -> StackLayer:
    box = Box.of_mask(layer.opacity if shown is None else shown)
    colour, opacity = layer.colour[box.slices].clone(), layer.opacity[box.slices].clone()
    placed = Box(layer.box.x + box.x, layer.box.y + box.y, *box.size)
    return replace(layer, box=placed, colour=colour, opacity=opacity)


def _layer(part: DrawnPart, canvas: Box, folder: str, white: int) -> StackLayer:
    colour = _levels(part.colour / part.opacity.clamp_min(1e-3)[..., None], white)
    box = part.box.relative_to(canvas)
    return _trimmed(StackLayer(part.name, box, colour, _levels(part.opacity, white), folder))


def _kept(avatar: Avatar, under: list[StackLayer], white: int) -> list[StackLayer]:
    """What stays as the photo has it, where there is any of the person beneath it."""
    layers = []
    for name, box, cover in kept_covers(avatar):
        placed, reach = box.relative_to(avatar.canvas), torch.zeros(cover.shape, dtype=torch.bool)
        for layer in under:
            reach |= cut(layer.opacity, placed.relative_to(layer.box), 0) > 0
        if (reach & (cover > 0)).any():
            colour = _levels(avatar.body.photo[box.slices], white)
            layers.append(_trimmed(StackLayer(name, placed, colour, _levels(cover, white))))
    return layers


def _ground(avatars: Sequence[Avatar], scenes: Sequence[Scene | None]) -> tuple[Tensor, Tensor]:
    """The canvas without these people: without their shadows too, and with them as they now are."""
    canvas, plate = avatars[0].canvas, plate_for(avatars[-1], scenes[-1])
    lit = blank_canvas(avatars[-1])
    lit[plate.grid.box.relative_to(canvas).slices] = plate.image
    for pull in filter(None, map(pull_of, avatars[::-1])):
        lit[pull.box.slices] += pull.change(lit)
    bare = lit.clamp_(0, 1).clone()
    for avatar, scene in zip(avatars, scenes, strict=True):
        plate = avatar.texture.plate
        light = resize((1 - plate.shadows).prod(0), plate.grid.box.size)
        bare[plate.grid.box.relative_to(canvas).slices] /= light
        if (change := shadow_change(avatar, scene)) is not None:
            lit[change[0].relative_to(canvas).slices] *= change[1]
    return bare.maximum(lit).clamp_(max=1), lit.clamp_(max=1)


def _opaque_ground(
    bare: Tensor, lit: Tensor, image: Tensor, people: _Flat
) -> tuple[list[StackLayer], _Flat]:
    """The layers beneath the `people`, and those layers flattened."""
    whole, white, ones = Box.of_image(image), people.white, torch.ones(image.shape[:2])
    bare, lit = _levels(bare, white), _levels(lit, white)
    light = _levels(torch.where(bare > 0, lit / bare, 1), white)
    shadow = StackLayer("Shadow", whole, light, ones, multiplies=True)
    flat = _Flat(bare * light, ones.clone(), white)
    # What shows through the people's soft edges and beside them is more than the background.
    through = ((image - people.colour) / (1 - people.opacity).clamp_min(0.5)[..., None]).clamp_(
        0, 1
    )
    empty = StackLayer("Stray hairs and glow", whole, image, 0 * ones)
    strays = _trimmed(flat.completed(empty, people.opacity < 0.5, through, None))
    flat.add(strays)
    shadow = _trimmed(shadow, (light < 1).any(-1))
    return [StackLayer("Background", whole, bare, ones), shadow, strays], flat


def _original(photo: Tensor, alpha: Tensor | None, canvas: Box, white: int) -> StackLayer:
    """A transparent photo is hidden, since it would show where the person has left."""
    box = Box.of_image(photo).relative_to(canvas)
    opacity = torch.ones(photo.shape[:2]) if alpha is None else _levels(alpha, white)
    return StackLayer(
        "Original", box, _levels(photo, white), opacity, visible=bool(opacity.amin() == 1)
    )


def _invented(mask: Tensor, white: int) -> StackLayer:
    colour = torch.tensor(MARK).expand(*mask.shape, 3)
    box = Box.of_image(mask)
    return StackLayer("Invented pixels", box, colour, _levels(mask, white), visible=False)

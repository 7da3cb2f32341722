"""The edit that gives one person one size."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ..body.controls import fat
from ..body.measure import read
from ..body.model import BodyModel
from ..core.errors import DiffBodyError
from ..editing.shape import ShapeEdit, solve_shape
from .chart import GIRTHS, Size

_STEPS = 4  # girths are nearly linear in fat, so this settles the weight within grams


def check_free(edit: ShapeEdit, size: Size) -> None:
    """Refuses an edit that sets what the size sets."""
    for name in ("weight_kg", *size.targets):
        if edit.asks_for(name):
            raise DiffBodyError(
                f"The size chart sets the {name[:-3].replace('_', ' ')}. Leave out the other "
                "setting for it."
            )


def with_size(model: BodyModel, shape: Tensor, edit: ShapeEdit, size: Size) -> ShapeEdit:
    """The edit with the size's targets. If those have no weight, it follows from the girths.

    It is the weight at which this person's girths come nearest to the size's. So limbs and face
    go with the size, and each girth is left with only a small change of its own to make.
    """
    edit = replace(edit, **size.targets)
    if edit.weight_kg is not None:
        return edit
    build = ShapeEdit(add_cm=edit.add_cm, height_cm=edit.height_cm, muscularity=edit.muscularity)
    sized = solve_shape(model, shape, build)
    names = [name for name in GIRTHS if name in size.targets]
    wanted = torch.tensor([size.targets[name] for name in names])
    move = fat(model, sized, edit.face_strength)
    for _ in range(_STEPS):
        girths, jacobian = read(model, sized, names)
        rates, misses = jacobian @ move / wanted, 1 - girths / wanted
        sized = sized + move * (rates @ misses) / (rates @ rates)
    before, after = (float(read(model, each, ["weight_kg"])[0]) for each in (shape, sized))
    return replace(edit, add_kg=after - before)

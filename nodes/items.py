"""Items of a list that hold nobody or several people, and what a node says about its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..diffbody_ops.core.errors import DiffBodyError
from .convert import Frame


@dataclass(frozen=True)
class Nobody:
    """On a body or an avatar socket, keeps the place of a frame in which nobody could be fitted."""

    frame: Frame

    def empty_mask(self) -> Tensor:
        return torch.zeros(1, *self.frame.image.shape[:2])

    def keypoints(self) -> list[dict[str, Any]]:
        width, height = self.frame.size
        return [{"canvas_width": width, "canvas_height": height, "people": []}]


@dataclass(frozen=True, eq=False)
class Group:
    """On a body or an avatar socket, several people of one photo."""

    members: Sequence[Any]


def members(value: Any) -> list[Any]:
    """The bodies or the avatars in one item of a socket's list."""
    if isinstance(value, Nobody):
        return []
    return list(value.members) if isinstance(value, Group) else [value]


def as_item(people: Sequence[Any]) -> Any:
    return people[0] if len(people) == 1 else Group(people)


def check_alone(value: Any) -> None:
    if isinstance(value, Group):
        raise DiffBodyError(
            "This node takes one person, and Fit Body's `people` chose several. Choose one."
        )


def numbered(what: str, notes: Sequence[Sequence[str]]) -> list[str]:
    """Each item's notes, as lines. One that is not about all items names those that it is about."""
    lines = []
    for note in dict.fromkeys(note for own in notes for note in own):
        numbers = [str(number) for number, own in enumerate(notes, 1) if note in own]
        some = f"{what}{'s' * (len(numbers) > 1)} {', '.join(numbers)} of {len(notes)}: "
        lines.append(note if len(numbers) == len(notes) else some + note)
    return lines

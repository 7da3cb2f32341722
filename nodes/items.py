"""Items of a list that hold nobody, and what a node says about its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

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


def numbered(what: str, notes: Sequence[Sequence[str]]) -> list[str]:
    """Each item's notes, as lines. One that is not about all items names those that it is about."""
    lines = []
    for note in dict.fromkeys(note for own in notes for note in own):
        numbers = [str(number) for number, own in enumerate(notes, 1) if note in own]
        some = f"{what}{'s' * (len(numbers) > 1)} {', '.join(numbers)} of {len(notes)}: "
        lines.append(note if len(numbers) == len(notes) else some + note)
    return lines

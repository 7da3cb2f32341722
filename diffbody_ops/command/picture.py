"""A picture between its file and the edit."""

from __future__ import annotations

from dataclasses import dataclass, field

from torch import Tensor

from .metadata import Credit, Dpi


@dataclass(frozen=True, eq=False)
class Picture:
    """An upright picture, with what must come through an edit unchanged."""

    image: Tensor
    alpha: Tensor | None = None
    bits: int = 8
    """Of a channel in a result that can hold them: 8 or 16."""
    profile: bytes | None = None
    """ICC, of RGB. None stands for sRGB."""
    dpi: Dpi | None = None
    credit: Credit = field(default_factory=Credit)

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

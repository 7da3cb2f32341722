"""Parts of a photo that are painted over before a network sees it.

MediaPipe's pose networks were trained on people who stand alone. Shown two who touch, they see only
one, or join the head of one to the legs of the other.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.pixels import Grid, sample


@dataclass(frozen=True, eq=False)
class Veil:
    grid: Grid
    hidden: Tensor  # (h, w) from 0 to 1
    beyond: float = 0.0  # its value outside the grid

    def at(self, points_px: Tensor) -> Tensor:
        """How hidden each of (h, w, 2) points of the photo is."""
        return sample(self.hidden, self.grid.to_cells(points_px), outside=self.beyond)


def painted_over(picture: Tensor, hidden: Tensor) -> Tensor:
    """An (h, w, 3) picture with its hidden part in the usual colour of the backdrop.

    Any other colour would leave a figure there. If little is left in view, that is the person, and
    the hidden part is the backdrop.
    """
    colours, is_hidden = picture[::4, ::4], hidden[::4, ::4] > 0.5
    backdrop = is_hidden if is_hidden.float().mean() > 0.5 else ~is_hidden
    return torch.lerp(picture, colours[backdrop].median(0).values, hidden[..., None])

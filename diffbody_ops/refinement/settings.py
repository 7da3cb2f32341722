"""The settings of training and refinement, and their presets."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..core.errors import DiffBodyError

SUBJECT, TOKEN = "person", "sks"
GUIDANCE = 7.5


@dataclass(frozen=True)
class RefineSettings:
    """The defaults are the `quick` preset."""

    noise: float = 0.3  # the share of the model's timesteps that each pass runs through
    steps: int = 4  # of each pass
    iterations: int = 20
    reset_every: int = 2
    # The lowest and the highest. Higher ones get further in few updates, and may leave the prompt.
    learning_rates: tuple[float, float] = (1.2e-2, 1.5e-2)
    # The share of the iterations that draw new noise. Later runs repeat the best run's noise, so
    # that a few updates tell on the picture itself.
    explore: float = 0.4
    reduced_precision: bool = True  # where the device is faster with it, and there are losses
    exact_gradient: bool = False  # through every step, or an estimate from one
    # The paper's own losses, one noise for the whole mask, and a result as the VAE gives it.
    published: bool = False
    # The switches of the paper's Table 3.
    optimise: bool = True
    iterate: bool = True
    reset: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.noise <= 1:
            raise DiffBodyError(f"'noise' is {self.noise:g}. Give a share from 0 to 1.")

    @property
    def run_length(self) -> int:
        """How many passes follow each other before the next starts from the input again."""
        if not self.iterate:
            return 1
        return min(self.reset_every, self.iterations) if self.reset else self.iterations

    def passes(self, with_losses: bool) -> int:
        """Without losses, a second run would learn nothing from the first, nor be told from it."""
        searches = with_losses and (self.optimise or self.iterate)
        return self.iterations if searches else self.run_length


PRESETS = {
    "quick": RefineSettings(),
    "paper": RefineSettings(
        steps=6,
        iterations=100,
        reset_every=5,
        learning_rates=(4e-4, 5e-4),
        explore=1.0,
        reduced_precision=False,
        exact_gradient=True,
        published=True,
    ),
}

LEARNING_RATES = {"lora": 4e-4, "full": 1e-6}


@dataclass(frozen=True)
class TrainSettings:
    method: str = "lora"
    steps: int = 100  # at 4e-4, as much as DragDiffusion's 200 at 2e-4. More learns the pose too.
    learning_rate: float | None = None  # None takes the method's
    rank: int = 16
    augment: bool = True  # the person alone in jittered crops, or else the paper's two crops
    seed: int = 0
    reduced_precision: bool = True  # where the device is faster with it

    def __post_init__(self) -> None:
        if not math.isfinite(self.learning_rate or 0):
            raise DiffBodyError("'learning_rate' is NaN or infinite. Give 0 for the method's own.")

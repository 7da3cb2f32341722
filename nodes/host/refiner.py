"""Runs the refinement loop on the host's models, with its progress bar and live preview."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from PIL import Image
from torch import Tensor

from ...diffbody_ops.core.box import Box
from ...diffbody_ops.core.pixels import Grid
from ...diffbody_ops.refinement.detail import restored
from ...diffbody_ops.refinement.loop import Iteration, Task, refine
from ...diffbody_ops.refinement.settings import RefineSettings
from .conditioning import Cropper
from .diffusion import Guidance, HostDiffusion
from .progress import Progress, notice, show

PREVIEW_SIDE = 512


@dataclass(frozen=True, eq=False)
class Refiner:
    """The models and settings of one run of a node, and what it has to tell."""

    model: Any
    vae: Any
    guidance: Guidance
    settings: RefineSettings
    resolution: int
    notes: list[str] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)

    def diffusion(
        self, task: Task, grid: Grid, frame_size: tuple[int, int], index: int = 0
    ) -> HostDiffusion:
        """The model, prompted for the crop `grid` of picture `index` of the batch."""
        crop = Cropper(self.model, self.vae, task, grid, frame_size, index)
        positive, negative = crop(self.guidance.positive), crop(self.guidance.negative)
        guidance = replace(self.guidance, positive=positive, negative=negative)
        reduced = self.settings.reduced_precision and task.losses is not None
        return HostDiffusion(self.model, self.vae, guidance, reduced)

    def __call__(self, task: Task, grid: Grid, image: Tensor, index: int = 0) -> Iteration:
        """The best iteration on a crop of the image. Its picture is ready to be pasted."""
        passes = self.settings.passes(task.losses is not None)
        progress = Progress(passes * self.settings.steps + (passes if task.losses else 1))
        diffusion = self.diffusion(task, grid, Box.of_image(image).size, index)
        diffusion.on_step = progress

        def watch(iteration: Iteration) -> None:
            pasted = task.pasted(iteration.picture)
            preview = Image.fromarray(pasted.mul(255).round().byte().numpy())
            progress(("JPEG", preview, PREVIEW_SIDE))
            if iteration.loss is not None:
                self.losses.append(iteration.loss)
                show(f"Iteration {iteration.number} of {passes}: loss {iteration.loss:.4f}")

        best = refine(diffusion, task, self.settings, watch)
        if best.no_gradient is not None:
            text = f"Iterated without optimising the prompt, since {best.no_gradient}."
            self.notes.extend(notice(text)["text"])
        if best.loss is not None:
            self.notes.append(
                f"Loss {self.losses[-passes]:.4f} at first, and lowest at iteration {best.number} "
                f"of {passes}: {best.loss:.4f}."
            )
        if self.settings.published:
            return best
        plain = task.picture(diffusion, best.start)
        picture = restored(image, grid, task, best.picture, plain, self.settings)
        return replace(best, picture=picture)

    def ui(self) -> dict[str, list[Any]]:
        """The notes, for the node and for the API, which also gets each iteration's loss."""
        show("\n".join(self.notes))
        return {"text": self.notes, "losses": self.losses}

"""Whether the body's losses can tell a good picture from a spoiled one, with the real CLIP.

    .venv/bin/python benchmarks/line_up.py PHOTOS PAIRS [--count 30] [--paper]

PHOTOS holds photos of standing people, of which those whose names end in 5 are taken, each with one
of four poses. PAIRS is as for pairs.py. Two things are counted:

- how often a render scores better than a spoiled copy of it;
- how often a real photo scores better than a copy with our fill in its flank, when that copy is
  the picture to refine. On the pairs, the losses know the person only from another frame.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import torch
from torch import Tensor

from geometry import NETWORKS, UNCHANGED_SHAPE, read

# isort: split
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.body import Body
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.perception.clip import load_clip
from diffbody_ops.refinement.crops import crop_image
from diffbody_ops.refinement.loop import Task
from diffbody_ops.refinement.subject import Subject
from diffbody_ops.refinement.tasks import Judges, body_grid, body_task, judged
from diffbody_ops.rendering.repairs import repairs
from diffbody_ops.texture.project import project_texture
from spoilers import filled_flank, spoiled

POSES = ("wave", "a_pose", "hands_on_hips", "arms_raised")
RESOLUTION = 512

Case = tuple[Subject, Subject, Body]
"""An edit; and a real photo, after the avatar that stands as it does."""
Contest = tuple[str, dict[str, float], dict[str, float]]
"""The kind of spoiling, and the losses of the good picture and of the bad one."""


def fitted(path: Path) -> Body:
    return fit_body(read(path), NETWORKS)


def posed(photos: list[Path]) -> Iterator[Case]:
    for path, pose in zip(photos, cycle(POSES)):
        avatar = project_texture(fitted(path))
        yield Subject(edit(avatar, UNCHANGED_SHAPE, PoseEdit(pose))), Subject(avatar), avatar.body


def paired(folder: Path) -> Iterator[Case]:
    for reference in sorted(folder.glob("*/ref.jpg")):
        avatar = project_texture(fitted(reference))
        for target in map(fitted, sorted(reference.parent.glob("t*.jpg"))):
            subject = Subject(edit(avatar, UNCHANGED_SHAPE, PoseEdit(target, placement="target")))
            yield subject, subject, target


def contests(case: Case, judges: Judges, published: bool) -> Iterator[Contest]:
    def score(task: Task, crop: Tensor) -> dict[str, float]:
        assert task.losses is not None
        return {name: float(term) for name, term in task.losses(crop).items()}

    subject, twin, real = case
    render, needed = subject.render, repairs(subject.avatar, subject.render)
    mask, strength = (
        (render.refine_mask, None) if published else (needed.body_mask, needed.strength)
    )
    grid = body_grid(render.refine_mask, subject, RESOLUTION, False)
    task = judged(body_task(render.image, mask, strength, grid), grid, subject, judges, published)
    if task.losses is not None:
        own = score(task, task.image)
        for name, copy in spoiled(subject, grid).items():
            yield name, own, score(task, copy)
    if (flank := filled_flank(real, grid)) is not None:
        task = judged(Task(*flank), grid, twin, judges, published)
        if task.losses is not None:
            photo = crop_image(real.photo, grid)
            yield "our fill in a real flank", score(task, photo), score(task, task.image)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--count", type=int, default=30, help="of the photos")
    parser.add_argument("--paper", action="store_true", help="judge by the paper's losses")
    arguments = parser.parse_args()
    cpu = torch.device("cpu")
    judges = Judges(NETWORKS, load_clip(NETWORKS, cpu), None, cpu)
    photos = sorted(arguments.photos.glob("*5.jpg"))[: arguments.count]
    for title, cases in (("photos", posed(photos)), ("pairs", paired(arguments.pairs))):
        wins = defaultdict(list)
        for case in cases:
            for name, good, bad in contests(case, judges, arguments.paper):
                wins[name].append(sum(good.values()) < sum(bad.values()))
        for name, won in wins.items():
            print(f"{title}, {name}: {sum(won)} of {len(won)}", flush=True)


if __name__ == "__main__":
    main()

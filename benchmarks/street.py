"""What the parser and the fit make of the Clothing Co-Parsing photos that nothing was trained on.

    .venv/bin/python benchmarks/street.py SET_FOLDER [--turns N]

The last row turns the first N people by 30 degrees, and fits the picture anew.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from geometry import NETWORKS, edited

# isort: split
from diffbody_ops.body.measure import measure
from diffbody_ops.body.skeleton import Joint
from diffbody_ops.core.pixels import centres, look_up
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.body import Body
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.perception.items import Item, Limb, among
from diffbody_ops.texture.project import project_texture
from parsing.arms import labels_of, outlined
from parsing.street import read_items, read_photo, test_photos

TURN = 30


def legs_together(items: Tensor, body: Body) -> bool:
    """Whether most of the cloth across the upper thighs hangs over both."""
    hips, knees = (
        float(body.camera.project(body.bones.positions[[left, left + 1]])[:, 1].mean())
        for left in (Joint.LEFT_HIP, Joint.LEFT_KNEE)
    )
    thighs = items[round(0.85 * hips + 0.15 * knees) : round((hips + knees) / 2)]
    hanging = among(thighs, (Item.COAT, Item.DRESS, Item.SKIRT)).sum()
    return bool(hanging > (thighs == Item.TROUSERS).sum())


def yaw_degrees(body: Body) -> float:
    forward = body.bones.orientations[[Joint.PELVIS, Joint.SPINE3], :, 2].mean(0)
    return math.degrees(math.atan2(forward[0], -forward[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--turns", type=int, default=12)
    arguments = parser.parse_args()
    confusion = torch.zeros(len(Item) ** 2)
    arms = torch.zeros(2)
    bags, legs, bmis, turns = [], [], [], []
    for index, path in enumerate(test_photos(arguments.folder)):
        body, truth = fit_body(read_photo(path), NETWORKS), read_items(path)
        outline = body.observation.outline
        ours = look_up(outline.items, outline.grid.to_cells(centres(body.camera.size)))
        confusion += torch.bincount((len(Item) * truth + ours).flatten(), minlength=len(confusion))
        bag, our_bag = truth == Item.CARRIED, ours == Item.CARRIED
        if bag.sum() > 1200:
            bags.append(bool((bag & our_bag).sum() > 0.5 * (bag | our_bag).sum()))
        if path.stem in outlined():
            limbs = look_up(outline.limbs, outline.grid.to_cells(centres(body.camera.size)))
            drawn = labels_of(path, body.keypoints.points).limbs
            for arm in (Limb.LEFT_ARM, Limb.RIGHT_ARM):
                one, other = ((each == arm) & (truth > 0) & ~bag for each in (limbs, drawn))
                arms += torch.stack([(one & other).sum(), (one | other).sum()])
        legs.append(legs_together(ours, body) == legs_together(truth, body))
        bmis.append(measure(body.model, body.shape).bmi)
        if index < arguments.turns:
            picture = edited(project_texture(body), pose=PoseEdit(turn_degrees=TURN)).image
            turns.append(yaw_degrees(fit_body(picture, NETWORKS)) - yaw_degrees(body))
    counts = confusion.view(len(Item), -1)
    ious = counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal())
    print(", ".join(f"{item.name.lower()} {ious[item]:.2f}" for item in Item))
    print(f"mean IoU {ious.mean():.3f}; bags found {sum(bags)} of {len(bags)}")
    print(f"IoU of the arms with their model-labelled outlines: {arms[0] / arms[1]:.2f}")
    print(f"legs apart or together, judged right: {sum(legs)} of {len(legs)}")
    low, middle, high = np.percentile(bmis, [5, 50, 95])
    usual = sum(18.3 <= bmi <= 28 for bmi in bmis)
    print(f"BMI: median {middle:.1f}, 90% from {low:.1f} to {high:.1f}; {usual} from 18.3 to 28")
    if turns:
        print(f"a new fit of a turn of {TURN} degrees finds a median of {np.median(turns):.1f}")


if __name__ == "__main__":
    main()

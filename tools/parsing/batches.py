"""Views with their labels, as the head is trained on them."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from random import Random

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from diffbody_ops.body.skeleton import other_side
from diffbody_ops.core.pixels import look_up
from diffbody_ops.perception.items import Limb
from diffbody_ops.perception.parser import guides_of
from diffbody_ops.perception.segmenter import MASK_STRIDE

from .arms import UNKNOWN, Labels
from .views import NOWHERE

BATCH = 4
JITTER_M = 0.012  # of the keypoints, so that the head trusts the picture more than them
JOINT_PX = 7.0  # the spread of a joint's heatmap, in the photo
_TWIN_LIMBS = torch.tensor([*(Limb[other_side(limb.name)] for limb in Limb), *range(5, 256)])


def batches_of(views: list[Path], random: Random) -> list[list[Path]]:
    """One epoch. The views of a batch have the same shape."""
    by_shape = defaultdict(list)
    for path in random.sample(views, len(views)):
        with safe_open(path, "pt") as file:
            by_shape[tuple(file.get_slice("places").get_shape())].append(path)
    batches = [
        same[i : i + BATCH] for same in by_shape.values() for i in range(0, len(same), BATCH)
    ]
    return random.sample(batches, len(batches))


def labelled(path: Path, labels: Labels) -> dict[str, Tensor]:
    """A view's features and guides, with the labels of its photo in its own frame."""
    view = load_file(path)
    places, points, (unit, mirrored) = view["places"], view["points"], view["facts"].tolist()
    off = places[..., 0] == NOWHERE
    items, limbs, stretches = (
        look_up(one, places).long().masked_fill(off, elsewhere)
        for one, elsewhere in zip(labels, (0, UNKNOWN, UNKNOWN), strict=False)
    )
    apart = (places - labels.joints[:, None, None]).square().sum(-1)
    heat = (-apart / (2 * JOINT_PX**2)).exp()
    heat = heat / heat.sum((1, 2), keepdim=True).clamp_min(1)
    if mirrored:
        limbs, heat = _TWIN_LIMBS[limbs], heat.roll(2, 0)
    noise = JITTER_M * unit * torch.randn_like(points) * torch.tensor([1, 1, 0])
    size = (MASK_STRIDE * off.shape[1], MASK_STRIDE * off.shape[0])
    guides = guides_of(points + noise * (points != 0), unit, size)
    return view | {
        "guides": guides,
        "items": items,
        "limbs": limbs,
        "stretches": stretches,
        "joints": heat,
    }

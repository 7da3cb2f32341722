"""Trains the parser's head on the Clothing Co-Parsing set, and writes it into the package.

    .venv/bin/python tools/train_parser.py SET_FOLDER CACHE_FOLDER [--start HEAD]

Photos whose numbers end in 5 are left for benchmarks/street.py. The frozen networks' features of
each view go into the cache, about 3 MB each, so a stopped run goes on where it was.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as fn
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from diffbody_ops.core.weights import default_models
from diffbody_ops.perception import parser
from diffbody_ops.perception.items import Item, Limb, Stretch
from diffbody_ops.perception.transformer import PRECISION
from parsing.arms import UNKNOWN, Labels, labels_of, outlined
from parsing.batches import batches_of, labelled
from parsing.cache import keypoints_of, view_of
from parsing.sex import sex_teacher
from parsing.street import read_photo, training_photos

LEARNING_RATE, DECAY = 1.5e-3, 0.1
DROPPED_CHANNELS = 0.15  # with 800 people to learn from, the head would know each by heart
AT_ARMS = 4.0  # how much more a limb's label counts where an arm meets the rest of the person
HANDS = 4.0  # and a hand's label, since a hand is small
CREDIT = "Trained on the Clothing Co-Parsing set: Yang, Luo and Lin, CVPR 2014."


def items_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """The soft IoU gives a hat or a skirt as much say as the background."""
    logs = logits.log_softmax(1)
    shares, counts = logs.exp(), torch.bincount(truth.flatten(), minlength=len(Item))
    own = shares.gather(1, truth[:, None]).flatten()
    both = torch.zeros(len(Item)).index_add(0, truth.flatten(), own)
    overlap = (both + 30) / (shares.sum((0, 2, 3)) + counts - both + 30)
    return 1.5 * fn.nll_loss(logs, truth) + (1 - overlap).mean()


def limbs_loss(logits: Tensor, truth: Tensor) -> Tensor:
    arms = (truth == Limb.LEFT_ARM) | (truth == Limb.RIGHT_ARM)
    near = [fn.max_pool2d(one.float(), 7, 1, 3) for one in (arms, truth == Limb.TRUNK)]
    weights = (1 + (AT_ARMS - 1) * near[0] * near[1]) * (truth != UNKNOWN)
    losses = fn.cross_entropy(logits, truth, ignore_index=UNKNOWN, reduction="none")
    return (losses * weights).sum() / weights.sum()


def loss_of(head: parser.Head, views: list[dict[str, Tensor]]) -> Tensor:
    data = {name: torch.stack([view[name] for view in views]) for name in views[0]}
    patches, coarse, middle, fine = (data[n].permute(0, 3, 1, 2) for n in parser.Features._fields)
    patches, coarse = (fn.dropout2d(one, DROPPED_CHANNELS) for one in (patches, coarse))
    features = parser.Features(*(one.to(PRECISION) for one in (patches, coarse, middle, fine)))
    with torch.autocast("cpu", torch.bfloat16, enabled=PRECISION is torch.bfloat16):
        reading = head(features, data["guides"].contiguous(memory_format=torch.channels_last))
    items, limbs, stretches, joints, male = (one.float().contiguous() for one in reading)
    weights = torch.tensor([HANDS if one > Stretch.FOREARM else 1 for one in Stretch])
    parts = fn.cross_entropy(stretches, data["stretches"], weights, ignore_index=UNKNOWN)
    heat = -(joints.flatten(2).log_softmax(2) * data["joints"].flatten(2)).sum(2).mean()
    return (
        items_loss(items, data["items"])
        + 1.5 * limbs_loss(limbs, data["limbs"])
        + 0.4 * parts.nan_to_num()
        + 0.1 * heat
        + 0.2 * fn.binary_cross_entropy_with_logits(male, data["male"])
    )


def train(head: parser.Head, views: dict[Path, tuple[Labels, float]], epochs: int) -> None:
    """`views` has the labels of each, and the probability that it shows a man."""
    random = Random(0)
    batches = [batch for _ in range(epochs) for batch in batches_of(list(views), random)]
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, len(batches), pct_start=0.05, anneal_strategy="linear"
    )
    progress, recent = tqdm(batches, "training"), 0.0
    for batch in progress:
        loss = loss_of(
            head, [labelled(p, views[p][0]) | {"male": torch.tensor(views[p][1])} for p in batch]
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent += 0.02 * (loss.item() - recent)
        progress.set_postfix(loss=recent, refresh=False)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("set", type=Path)
    arguments.add_argument("cache", type=Path)
    arguments.add_argument("--views", type=int, default=2, help="of each photo")
    arguments.add_argument("--epochs", type=int, default=16)
    arguments.add_argument("--start", type=Path, help="a head to go on from")
    given, sex_of = arguments.parse_args(), sex_teacher(default_models())
    views: dict[Path, tuple[Labels, float]] = {}
    given.cache.mkdir(parents=True, exist_ok=True)
    photos = [photo for photo in training_photos(given.set) if photo.stem in outlined()]
    with torch.no_grad():
        for photo in tqdm(photos, "views"):
            points = keypoints_of(photo, given.cache)
            truth = labels_of(photo, points), sex_of(read_photo(photo), points)
            views |= {view_of(photo, n, photos, given.cache): truth for n in range(given.views)}
    torch.manual_seed(0)
    head = parser.Head().to(memory_format=torch.channels_last)
    if given.start:
        head.load_state_dict(load_file(given.start), strict=False)
    train(head, views, given.epochs)
    weights = {k: v.half().contiguous() for k, v in head.state_dict().items()}
    save_file(weights, Path(parser.__file__).with_name(parser.FILE_NAME), {"credit": CREDIT})


if __name__ == "__main__":
    main()

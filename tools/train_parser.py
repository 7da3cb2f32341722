"""Trains the parser's head on the Clothing Co-Parsing set, and writes it into the package.

    .venv/bin/python tools/train_parser.py SET_FOLDER CACHE_FOLDER

Photos whose numbers end in 5 are left for benchmarks/street.py. The frozen networks' features of
each view go into the cache, about 3 MB each, so a stopped run goes on where it was.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from random import Random

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as fn
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import Grid
from diffbody_ops.core.weights import Models, default_models
from diffbody_ops.perception import parser
from diffbody_ops.perception.items import Item
from diffbody_ops.perception.keypoints import pixels_per_metre
from diffbody_ops.perception.outliner import Outliner, segmenter_size
from diffbody_ops.perception.people import look_closer
from diffbody_ops.perception.region import Region
from diffbody_ops.perception.segmenter import MASK_STRIDE, encode
from diffbody_ops.perception.sighting import look
from diffbody_ops.perception.transformer import PRECISION
from parsing.street import read_items, read_photo, training_photos
from parsing.teachers import UNKNOWN, limb_labels, sex_teacher
from parsing.views import Example, resized, shrunk, varied

BATCH, LEARNING_RATE, DECAY = 4, 2e-3, 0.1
DROPPED_CHANNELS = 0.15  # with 800 people to learn from, the head would know each by heart
JITTER_M = 0.012  # of the keypoints, so that the head trusts the picture more than them
CREDIT = "Trained on the Clothing Co-Parsing set: Yang, Luo and Lin, CVPR 2014."


def store(example: Example, features: parser.Features, path: Path) -> None:
    size = (example.image.shape[1] // MASK_STRIDE, example.image.shape[0] // MASK_STRIDE)
    tensors = {k: v[0].permute(1, 2, 0).bfloat16() for k, v in features._asdict().items()}
    tensors |= {"items": shrunk(example.items, size), "limbs": shrunk(example.limbs, size)}
    tensors |= {"points": example.points, "facts": torch.tensor([example.unit, example.male])}
    save_file({k: v.contiguous() for k, v in tensors.items()}, path.with_suffix(".partial"))
    path.with_suffix(".partial").replace(path)


def label_photos(photos: list[Path], cache: Path, models: Models) -> None:
    """Stores the teachers' labels of each photo, and its first view: the photo as it is."""
    photos = [path for path in photos if not (cache / f"{path.stem}-0.view").exists()]
    if not photos:
        return
    sex_of = sex_teacher(models)
    for path in tqdm(photos, "labels"):
        photo, items = read_photo(path), read_items(path)
        frame, region = Box.of_image(photo), Region.of_box(Box.of_mask(items).grown(70))
        person = look_closer(photo, look(photo, region, models), models).keypoints
        grid = Grid(frame, segmenter_size(*frame.size))
        segmenter = encode(grid.take(photo), models)
        features = parser.features_of(grid.take(photo), segmenter, models)
        outliner = Outliner(
            Grid(frame, frame.size), photo, segmenter, features, pixels_per_metre(person)
        )
        limbs, male = limb_labels(outliner, person, items), sex_of(photo, person)
        labels = {"limbs": limbs, "points": person.points, "male": torch.tensor(male)}
        save_file(labels, cache / f"{path.stem}.labels")
        example = resized(example_of(path, cache), grid.size)
        store(example, features, cache / f"{path.stem}-0.view")


def example_of(photo: Path, cache: Path) -> Example:
    labels = load_file(cache / f"{photo.stem}.labels")
    limbs, points, male = labels["limbs"], labels["points"], float(labels["male"])
    return Example(read_photo(photo), read_items(photo), limbs, points, male)


def vary_photos(photos: list[Path], views: int, cache: Path, models: Models) -> None:
    for view, photo in tqdm([(v, p) for v in range(1, views) for p in photos], "views"):
        path, random = cache / f"{photo.stem}-{view}.view", Random(f"{photo.stem}-{view}")
        if not path.exists():
            own, other = (example_of(one, cache) for one in (photo, random.choice(photos)))
            example = varied(own, other, random)
            image = example.image.contiguous()
            store(example, parser.features_of(image, encode(image, models), models), path)


def batches_of(views: list[Path], random: Random) -> list[list[Path]]:
    """One epoch. The views of a batch have the same shape."""
    by_shape = defaultdict(list)
    for path in random.sample(views, len(views)):
        with safe_open(path, "pt") as file:
            by_shape[tuple(file.get_slice("items").get_shape())].append(path)
    batches = [
        same[i : i + BATCH] for same in by_shape.values() for i in range(0, len(same), BATCH)
    ]
    return random.sample(batches, len(batches))


def loss_of(head: parser.Head, batch: list[Path]) -> Tensor:
    views = [load_file(path) for path in batch]
    data = {name: torch.stack([view[name] for view in views]) for name in views[0]}
    size = (MASK_STRIDE * data["items"].shape[2], MASK_STRIDE * data["items"].shape[1])
    guides = []
    for points, unit in zip(data["points"], data["facts"][:, 0].tolist(), strict=True):
        noise = JITTER_M * unit * torch.randn_like(points) * torch.tensor([1, 1, 0])
        guides.append(parser.guides_of(points + noise * (points != 0), unit, size))
    patches, coarse, middle, fine = (data[n].permute(0, 3, 1, 2) for n in parser.Features._fields)
    patches, coarse = (fn.dropout2d(one, DROPPED_CHANNELS) for one in (patches, coarse))
    features = parser.Features(*(one.to(PRECISION) for one in (patches, coarse, middle, fine)))
    with torch.autocast("cpu", torch.bfloat16, enabled=PRECISION is torch.bfloat16):
        reading = head(features, torch.stack(guides).contiguous(memory_format=torch.channels_last))

    truth, logs = data["items"].long(), reading.items.float().contiguous().log_softmax(1)
    # The soft IoU gives a hat or a skirt as much say as the background.
    shares, counts = logs.exp(), torch.bincount(truth.flatten(), minlength=len(Item))
    own = shares.gather(1, truth[:, None]).flatten()
    both = torch.zeros(len(Item)).index_add(0, truth.flatten(), own)
    overlap = (both + 30) / (shares.sum((0, 2, 3)) + counts - both + 30)
    limbs = fn.cross_entropy(reading.limbs.float(), data["limbs"].long(), ignore_index=UNKNOWN)
    male = fn.binary_cross_entropy_with_logits(reading.male.float(), data["facts"][:, 1])
    return 1.5 * fn.nll_loss(logs, truth) + (1 - overlap).mean() + 0.7 * limbs + 0.2 * male


def train(views: list[Path], epochs: int) -> parser.Head:
    torch.manual_seed(0)
    random, head = Random(0), parser.Head().to(memory_format=torch.channels_last)
    batches = [batch for _ in range(epochs) for batch in batches_of(views, random)]
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, len(batches), pct_start=0.05, anneal_strategy="linear"
    )
    progress, recent = tqdm(batches, "training"), 0.0
    for batch in progress:
        loss = loss_of(head, batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent += 0.02 * (loss.item() - recent)
        progress.set_postfix(loss=recent, refresh=False)
    return head


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("set", type=Path)
    arguments.add_argument("cache", type=Path)
    arguments.add_argument("--views", type=int, default=2, help="of each photo")
    arguments.add_argument("--epochs", type=int, default=10)
    given, models = arguments.parse_args(), default_models()
    given.cache.mkdir(parents=True, exist_ok=True)
    photos = training_photos(given.set)
    with torch.no_grad():
        label_photos(photos, given.cache, models)
        vary_photos(photos, given.views, given.cache, models)
    views = [given.cache / f"{p.stem}-{view}.view" for p in photos for view in range(given.views)]
    weights = train(views, given.epochs).state_dict()
    path = Path(parser.__file__).with_name(parser.FILE_NAME)
    save_file({k: v.half().contiguous() for k, v in weights.items()}, path, {"credit": CREDIT})


if __name__ == "__main__":
    main()

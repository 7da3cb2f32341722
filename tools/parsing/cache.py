"""The frozen networks' features of each view of a photo, kept on disk."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import centres
from diffbody_ops.core.weights import default_models
from diffbody_ops.perception.outliner import segmenter_size
from diffbody_ops.perception.parser import features_of
from diffbody_ops.perception.people import look_closer
from diffbody_ops.perception.region import Region
from diffbody_ops.perception.segmenter import MASK_STRIDE, encode
from diffbody_ops.perception.sighting import look

from .street import read_items, read_photo
from .views import Example, resized, shrunk, varied


def _write(tensors: dict[str, Tensor], path: Path) -> None:
    save_file({k: v.contiguous() for k, v in tensors.items()}, path.with_suffix(".partial"))
    path.with_suffix(".partial").replace(path)


@cache
def keypoints_of(photo: Path, folder: Path) -> Tensor:
    """(136, 3) as the pose network finds them."""
    path, models = folder / f"{photo.stem}.points", default_models()
    if not path.exists():
        image, region = read_photo(photo), Region.of_box(Box.of_mask(read_items(photo)).grown(70))
        person = look_closer(image, look(image, region, models), models).keypoints
        _write({"points": person.points}, path)
    return load_file(path)["points"]


def _example_of(photo: Path, folder: Path) -> Example:
    image = read_photo(photo)
    places = centres(Box.of_image(image).size)
    return Example(image, read_items(photo), places, keypoints_of(photo, folder))


def view_of(photo: Path, number: int, others: list[Path], folder: Path) -> Path:
    """The file of one view, which is made if need be. View 0 is the photo as it is."""
    path, random = folder / f"{photo.stem}-{number}.view", Random(f"{photo.stem}-{number}")
    if path.exists():
        return path
    example, models = _example_of(photo, folder), default_models()
    if number:
        example = varied(example, _example_of(random.choice(others), folder), random)
    else:
        example = resized(example, segmenter_size(*Box.of_image(example.image).size))
    image = example.image.contiguous()
    features = features_of(image, encode(image, models), models)
    tensors = {k: v[0].permute(1, 2, 0).bfloat16() for k, v in features._asdict().items()}
    size = (image.shape[1] // MASK_STRIDE, image.shape[0] // MASK_STRIDE)
    tensors |= {"places": shrunk(example.places, size), "points": example.points}
    _write(tensors | {"facts": torch.tensor([example.unit, example.mirrored])}, path)
    return path

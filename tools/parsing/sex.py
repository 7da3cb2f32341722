"""The set does not say who is a man, so CLIP is asked."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as fn

from diffbody_ops.core.pixels import resize
from diffbody_ops.core.weights import Models
from diffbody_ops.perception.clip import ARCHITECTURE, CLIP, load_clip
from diffbody_ops.perception.keypoints import Point


def sex_teacher(models: Models) -> Callable[[Tensor, Tensor], float]:
    """A function that gives CLIP's probability that the person in a photo is a man."""
    import open_clip

    network = open_clip.create_model(ARCHITECTURE, str(models.path(CLIP))).eval()
    words = open_clip.tokenize(["a street photo of a man", "a street photo of a woman"])
    texts = fn.normalize(network.encode_text(words), dim=1)
    embedder = load_clip(models, torch.device("cpu"))

    def teacher(photo: Tensor, points: Tensor) -> float:
        side = min(photo.shape[1], round(0.62 * photo.shape[0]))  # down to the thighs
        x = min(max(int(points[Point.NECK, 0]) - side // 2, 0), photo.shape[1] - side)
        crop = resize(photo[:side, x : x + side].contiguous(), (embedder.side, embedder.side))
        return float((100 * embedder(crop.permute(2, 0, 1)[None]) @ texts.T).softmax(1)[0, 0])

    return teacher

"""The parser: a small head that reads items and limbs off DINOv2's and SAM's features.

The skeleton says whose they are. tools/train_parser.py trains it on the Clothing Co-Parsing set
(Yang, Luo and Lin, CVPR 2014).
"""

from __future__ import annotations

from functools import cache
from importlib.resources import as_file, files
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as fn

from ..core.box import Box
from ..core.pixels import centres, resize
from ..core.weights import Models
from .dino import LAYERS, PATCH, WIDTH, describe
from .items import Item, Limb, Stretch
from .keypoints import ARMS, Point
from .segmenter import Segmenter
from .transformer import attention

FILE_NAME = "parser.safetensors"
DESCRIBED_SHARE = 0.75  # DINOv2's patches along a side, for each of SAM's coarse cells
HAND_M = 0.15
_NEAR_M = (0.04, 0.16)  # how far from a bone its two input channels reach
_PEAK_M = 0.05
BONES = 12  # the head, the trunk, three for each arm and two for each leg
HAND_BONES = [4, 7]
JOINTS = [Point.LEFT_ELBOW, Point.LEFT_WRIST, Point.RIGHT_ELBOW, Point.RIGHT_WRIST]
_GUIDES = 2 * BONES + 1
_DEEP, _MIDDLE, _FINE, _HEADS = 128, 64, 32, 4
_GAINS = (1, 3, 4, 8)  # bring each of the `Features` to about unit spread


class Features(NamedTuple):
    """(B, C, h, w) each. The strides are in pixels of the segmenter's input."""

    patches: Tensor  # DINOv2's
    coarse: Tensor  # SAM's, at a stride of 16
    middle: Tensor  # 8
    fine: Tensor  # 4


class Reading(NamedTuple):
    """Logits, at a stride of 4."""

    items: Tensor  # (B, len(Item), h, w)
    limbs: Tensor  # (B, len(Limb), h, w)
    stretches: Tensor  # (B, len(Stretch), h, w)
    joints: Tensor  # (B, len(JOINTS), h, w) where each lies, as a softmax over the picture
    male: Tensor  # (B,)


def features_of(image: Tensor, segmenter: Segmenter, models: Models) -> Features:
    """Of an image, and of the segmenter that has encoded it."""
    rows, columns = (round(DESCRIBED_SHARE * side) for side in segmenter.coarse.shape[1:3])
    patches = describe(resize(image, (PATCH * columns, PATCH * rows)), models)[None]
    maps = (patches, segmenter.coarse, segmenter.middle, segmenter.fine)
    return Features(*(one.permute(0, 3, 1, 2) for one in maps))


def bones_of(points: Tensor, unit: float) -> tuple[Tensor, Tensor]:
    """The (BONES, 2, 2) ends of each bone, and (BONES,) whether it is known.

    Args:
        points: (136, 3) keypoints, of which `unit` make a metre.
    """
    placed = (points != 0).any(1)  # a point outside the frame has a place and no score

    def middle(*names: Point) -> Tensor:
        return points[list(names)][placed[list(names)]].mean(0).nan_to_num()

    neck = middle(Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER)
    head = middle(Point.NOSE, Point.LEFT_EAR, Point.RIGHT_EAR)
    ends = [[neck, head], [neck, middle(Point.LEFT_HIP, Point.RIGHT_HIP)]]
    for joints, _ in ARMS:
        shoulder, elbow, wrist = points[joints]
        onward = fn.pad(fn.normalize((wrist - elbow)[:2], dim=0), (0, 1))
        tip = (wrist + HAND_M * unit * onward) * placed[joints[1:]].all()
        ends += [[shoulder, elbow], [elbow, wrist], [wrist, tip]]
    for side in ("LEFT", "RIGHT"):
        hip, knee, ankle = (points[Point[f"{side}_{name}"]] for name in ("HIP", "KNEE", "ANKLE"))
        ends += [[hip, knee], [knee, ankle]]
    bones = torch.stack([torch.stack(pair) for pair in ends])
    return bones[..., :2], (bones != 0).any(2).all(1) & (bones[..., 2] > 0).any(1)


def distance_to_bones(places: Tensor, bones: Tensor) -> Tensor:
    """(K, h, w) from (h, w, 2) places to (K, 2, 2) segments."""
    (x0, y0), (x1, y1) = bones.permute(1, 2, 0)[..., None, None]
    x, y, dx, dy = places[..., 0] - x0, places[..., 1] - y0, x1 - x0, y1 - y0
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9)).clamp_(0, 1)
    return torch.hypot(x - along * dx, y - along * dy)


def guides_of(points: Tensor, unit: float, size: tuple[int, int]) -> Tensor:
    """The skeleton as the head's (C, H/8, W/8) input. `points` are in pixels of that `size`."""
    bones, known = bones_of(points, unit)
    places = 8 * centres((size[0] // 8, size[1] // 8))
    apart_m = distance_to_bones(places, bones) / unit
    near = [(-apart_m / reach).exp() * known[:, None, None] for reach in _NEAR_M]
    neck, hips = bones[1]
    down = fn.normalize(hips - neck, dim=0) if known[1] else torch.tensor([0.0, 1])
    return torch.cat([*near, ((places - neck) @ down / unit).clamp(-1, 2)[None]])


def peaks_of(logits: Tensor, unit: float) -> Tensor:
    """(K, 3) the peak of each (K, h, w) heatmap, and the share of it that lies close around."""
    shares, places = logits.flatten(1).softmax(1), centres(Box.of_image(logits[0]).size).view(-1, 2)
    shares = shares * (torch.cdist(places[shares.argmax(1)], places) < _PEAK_M * unit + 1)
    return torch.cat([fn.normalize(shares, p=1, dim=1) @ places, shares.sum(1, keepdim=True)], 1)


class _Block(nn.Module):
    """Looks at each cell's neighbours, and then at the whole figure."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(_DEEP) for _ in range(3))
        self.near = nn.Conv2d(_DEEP, _DEEP, 3, padding=1)
        self.query, self.out = nn.Linear(_DEEP, _DEEP), nn.Linear(_DEEP, _DEEP)
        self.key_value = nn.Linear(_DEEP, 2 * _DEEP)
        self.mlp = nn.Sequential(
            nn.Linear(_DEEP, 2 * _DEEP), nn.ReLU(), nn.Linear(2 * _DEEP, _DEEP)
        )

    def forward(self, x: Tensor) -> Tensor:
        """On (B, h, w, C)."""
        x = x + self.near(self.norms[0](x).relu().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        normed = self.norms[1](x)
        pooled = fn.avg_pool2d(normed.permute(0, 3, 1, 2), 2).flatten(2).mT
        key, value = self.key_value(pooled).chunk(2, -1)
        x = x + self.out(attention(self.query(normed).flatten(1, 2), key, value, _HEADS)).view_as(x)
        result: Tensor = x + self.mlp(self.norms[2](x))
        return result


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(len(LAYERS) * WIDTH, _DEEP, 1)
        self.coarse, self.guides = nn.Conv2d(256, _DEEP, 1), nn.Conv2d(_GUIDES, _DEEP, 2, 2)
        self.blocks = nn.Sequential(*(_Block() for _ in range(3)), nn.LayerNorm(_DEEP))
        self.to_middle, self.to_fine = nn.Conv2d(_DEEP, _MIDDLE, 1), nn.Conv2d(_MIDDLE, _FINE, 1)
        self.middle, self.fine = nn.Conv2d(64, _MIDDLE, 1), nn.Conv2d(32, _FINE, 1)
        self.middle_guides = nn.Conv2d(_GUIDES, _MIDDLE, 1)
        self.mix_middle = nn.Conv2d(_MIDDLE, _MIDDLE, 3, padding=1)
        self.mix_fine = nn.Conv2d(_FINE, _FINE, 3, padding=1)
        self.logits = nn.Conv2d(_FINE, len(Item) + len(Limb), 1)
        self.arms = nn.Sequential(
            nn.Conv2d(_DEEP, _MIDDLE, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(_MIDDLE, len(Stretch) + len(JOINTS), 1),
        )
        self.fine_arms = nn.Conv2d(_MIDDLE, len(Stretch) + len(JOINTS), 1)
        self.male = nn.Linear(len(LAYERS) * WIDTH, 1)

    def forward(self, features: Features, guides: Tensor) -> Reading:
        def scaled(x: Tensor, like: Tensor) -> Tensor:
            return fn.interpolate(x, like.shape[2:], mode="bilinear")

        patches, coarse, middle, fine = (x * gain for x, gain in zip(features, _GAINS, strict=True))
        x = scaled(self.patches(patches), coarse) + self.coarse(coarse) + self.guides(guides)
        deep = self.blocks(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        x = scaled(self.to_middle(deep), middle) + self.middle(middle) + self.middle_guides(guides)
        x = x + self.mix_middle(x.relu())
        arms = scaled(self.arms(deep), fine) + scaled(self.fine_arms(x.relu()), fine)
        stretches, joints = arms.split(len(Stretch), 1)
        x = scaled(self.to_fine(x.relu()), fine) + self.fine(fine)
        items, limbs = self.logits(x + self.mix_fine(x.relu()).relu()).split(len(Item), 1)
        on_body = fn.adaptive_avg_pool2d(
            guides[:, :2].amax(1, keepdim=True), (patches.shape[2], patches.shape[3])
        )
        looks = (patches * on_body).sum((2, 3)) / (on_body.sum((2, 3)) + 1e-3)
        return Reading(items, limbs, stretches, joints, self.male(looks)[:, 0])


@cache
def load_head() -> Head:
    with torch.device("meta"):
        head = Head()
    with as_file(files(__package__) / FILE_NAME) as path:
        head.load_state_dict({k: v.float() for k, v in load_file(path).items()}, assign=True)
    return head.eval().requires_grad_(False)

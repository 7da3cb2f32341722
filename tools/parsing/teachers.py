"""Labels that the set lacks, from other models: limbs from SAM, and the sex from CLIP.

A limb's label is given only where the teacher agrees with the skeleton and the set's own items.
The head learns the rest from the photos in which the teacher did well.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as fn

from diffbody_ops.core.pixels import grow, inside, joined_to, local_mean, resize
from diffbody_ops.core.weights import Models
from diffbody_ops.perception.clip import ARCHITECTURE, CLIP, load_clip
from diffbody_ops.perception.items import Item, Limb
from diffbody_ops.perception.keypoints import ARMS, Keypoints, Point
from diffbody_ops.perception.outliner import Outliner
from diffbody_ops.perception.parser import bones_of, distance_to_bones
from diffbody_ops.perception.segmenter import BOX_END, BOX_START, OFF, ON

UNKNOWN = 255
CORE_M, TUBE_M, SLEEVE_M = 0.014, 0.045, 0.11  # from a bone: surely, usually and at most its limb
WIDEST_SLEEVE_M = 0.16
_ON_ARMS = torch.tensor([Item.SKIN, Item.TOP, Item.COAT, Item.DRESS, Item.ACCESSORY])
_SLEEVES = torch.tensor([Item.TOP, Item.COAT, Item.DRESS])
_ON_LEGS = torch.tensor([Item.SKIN, Item.TROUSERS, Item.SHOES])


def limb_labels(outliner: Outliner, person: Keypoints, items: Tensor) -> Tensor:
    """The (h, w) `Limb` of each cell of the outliner's grid, or `UNKNOWN`."""
    points, unit = outliner.points(person), outliner.cells_per_m
    bones, _ = bones_of(points, unit)
    apart_m = distance_to_bones(outliner.cells, bones) / unit
    labels = torch.where(items > 0, Limb.TRUNK, UNKNOWN).byte()

    legs = torch.isin(items, _ON_LEGS) & (outliner.cells[..., 1] > bones[1, 1, 1] - 0.05 * unit)
    left, right = apart_m[8:10].amin(0), apart_m[10:12].amin(0)
    labels[legs] = UNKNOWN
    legs &= outliner.cells[..., 1] > bones[1, 1, 1] + 0.1 * unit
    labels[legs & (left < right - 0.03)] = Limb.LEFT_LEG
    labels[legs & (right < left - 0.03)] = Limb.RIGHT_LEG

    arms = [_arm(outliner, points, side, items, bones, apart_m) for side in range(2)]
    for _, doubtful in arms:
        labels[doubtful] = UNKNOWN
    for side, (sure, _) in enumerate(arms):
        labels[sure] = Limb.LEFT_ARM + side
    labels[arms[0][0] & arms[1][0]] = UNKNOWN
    return labels


def _arm(
    outliner: Outliner, points: Tensor, side: int, items: Tensor, bones: Tensor, apart_m: Tensor
) -> tuple[Tensor, Tensor]:
    """Where an arm surely is, and where it may be."""
    unit, own = outliner.cells_per_m, slice(2 + 3 * side, 5 + 3 * side)
    (shoulder, elbow, wrist), scores = points[ARMS[side][0], :2], points[ARMS[side][0], 2]
    upper, fore, hand = apart_m[own]
    nearest, skin = apart_m[own].amin(0), items == Item.SKIN
    possible = torch.isin(items, _ON_ARMS) & (nearest < SLEEVE_M)
    if scores[1] < 0.3:
        return torch.zeros_like(possible), possible & (nearest < 0.06)

    tip = bones[own][2, 1]
    on = torch.stack([shoulder.lerp(elbow, 0.55), elbow, elbow.lerp(wrist, 0.55)])
    on = on[inside(on, outliner.grid.size)]
    chest = bones[1, 0].lerp(bones[1, 1], torch.tensor([[0.3], [0.7]]))
    off = chest[distance_to_bones(chest[None], bones[own]).amin(0)[0] > 0.1 * unit]
    box = outliner.corners(torch.stack([shoulder, elbow, wrist, tip]), 0.06)
    kinds = [BOX_START, BOX_END] + [ON] * len(on) + [OFF] * len(off)
    readings, _ = outliner.ask(torch.cat([box, on, off]), kinds)
    tube, masks = possible & (nearest < TUBE_M), (readings > 0) & (items > 0)
    overlap = (masks & tube).sum((1, 2)) / (masks | tube).sum((1, 2)).clamp_min(1)
    logits, trusted = readings[overlap.argmax()], bool(overlap.max() > 0.5)

    # Skin at the end of an arm is its hand, unless it runs on into a face, a midriff or a leg.
    near = skin & (torch.minimum(fore, hand) < 0.075)
    bare = joined_to(near, torch.minimum(fore, hand) < 0.03) & (scores[2] > 0.5)
    bare &= ~joined_to(near, grow(skin & (nearest > 0.08), 3))
    from_shoulder_m = (outliner.cells - shoulder).norm(dim=-1) / unit
    core = ((upper < CORE_M) & (scores[1] > 0.8)) | ((fore < CORE_M) & (scores[2] > 0.8))
    core &= (hand > 0.07) & (items != Item.ACCESSORY)
    sure = possible & (bare | core | ((logits > 0.5) & trusted))
    found = local_mean((logits > 0).float()[..., None], tube.float(), 0.04 * unit)[..., 0] > 0.55
    excluded = (logits < -0.5) & found & trusted & (nearest > 0.025)
    excluded |= (hand < fore) & ~skin & (items != Item.ACCESSORY) & (logits < 0) & (fore > 0.04)
    doubtful = possible & ~excluded & (nearest < 0.085)
    beside = _outside_arm(outliner, points, side) & torch.isin(items, _SLEEVES)
    sure |= beside
    joint = (from_shoulder_m < 0.075) & ~beside
    return sure & ~joint, doubtful | (possible & joint)


def _outside_arm(outliner: Outliner, points: Tensor, side: int) -> Tensor:
    """The cells beyond an upper arm that hangs beside the trunk, where only its sleeve can be."""
    (shoulder, elbow, _), unit = points[ARMS[side][0], :2], outliner.cells_per_m
    across = (shoulder - points[ARMS[1 - side][0][0], :2]) / unit
    bone, offsets = (elbow - shoulder) / unit, (outliner.cells - shoulder) / unit
    normal = fn.normalize(torch.stack([bone[1], -bone[0]]), dim=0)
    along, beyond = offsets @ bone / (bone @ bone), offsets @ (normal * (normal @ across).sign())
    hangs = across.norm() > 0.24 and bone[1] > 0.15 and bone @ across > -0.03 * across.norm()
    return (along > 0) & (along < 1) & (beyond > -CORE_M) & (beyond < WIDEST_SLEEVE_M) & hangs


def sex_teacher(models: Models) -> Callable[[Tensor, Keypoints], float]:
    """A function that gives CLIP's probability that the person in a photo is a man."""
    import open_clip

    network = open_clip.create_model(ARCHITECTURE, str(models.path(CLIP))).eval()
    words = open_clip.tokenize(["a street photo of a man", "a street photo of a woman"])
    texts = fn.normalize(network.encode_text(words), dim=1)
    embedder = load_clip(models, torch.device("cpu"))

    def teacher(photo: Tensor, person: Keypoints) -> float:
        side = min(photo.shape[1], round(0.62 * photo.shape[0]))  # down to the thighs
        x = min(max(int(person.points[Point.NECK, 0]) - side // 2, 0), photo.shape[1] - side)
        crop = resize(photo[:side, x : x + side].contiguous(), (embedder.side, embedder.side))
        return float((100 * embedder(crop.permute(2, 0, 1)[None]) @ texts.T).softmax(1)[0, 0])

    return teacher

"""One look at one person, with MediaPipe's pose landmark network."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..core.box import Box
from ..core.pixels import Grid, centres, inside, sample
from ..core.weights import Models
from .face_hands import face_on
from .keypoints import COUNT, LEFT_HAND, RIGHT_HAND, Keypoints, Point, with_neck
from .networks import POSE_LANDMARKS, load
from .proposals import body_region
from .region import Region
from .veil import Veil, painted_over

LANDMARK_SIDE = 256
OVERLAP_SIDE = 64  # the resolution at which two masks are compared

_P = Point
# Our index of each of MediaPipe's 33 points that we use.
_POINTS: dict[int, int] = {
    **{0: _P.NOSE, 2: _P.LEFT_EYE, 5: _P.RIGHT_EYE, 7: _P.LEFT_EAR, 8: _P.RIGHT_EAR},
    **{11: _P.LEFT_SHOULDER, 13: _P.LEFT_ELBOW, 15: _P.LEFT_WRIST},
    **{12: _P.RIGHT_SHOULDER, 14: _P.RIGHT_ELBOW, 16: _P.RIGHT_WRIST},
    **{23: _P.LEFT_HIP, 25: _P.LEFT_KNEE, 27: _P.LEFT_ANKLE},
    **{24: _P.RIGHT_HIP, 26: _P.RIGHT_KNEE, 28: _P.RIGHT_ANKLE},
    **{29: _P.LEFT_HEEL, 31: _P.LEFT_BIG_TOE, 30: _P.RIGHT_HEEL, 32: _P.RIGHT_BIG_TOE},
    **{17: LEFT_HAND.start + 17, 19: LEFT_HAND.start + 5},
    **{18: RIGHT_HAND.start + 17, 20: RIGHT_HAND.start + 5},
}
_MIRRORED = [0, 4, 5, 6, 1, 2, 3, *(i + 1 if i % 2 else i - 1 for i in range(7, 33)), 33, 34]
_MAIN_JOINTS = [0, *range(11, 17), *range(23, 29)]
_KNUCKLE_TRUST = 0.4
_HIDDEN_TRUST = 0.15  # the network's guess at a hidden joint is better than none
# A joint behind a neighbour cannot be clear. If it did not count, any scrap would be a person.
_VEILED_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class Sighting:
    """One person, as the pose network sees them."""

    keypoints: Keypoints
    region: Region
    mask_logits: Tensor  # (256, 256), over the region
    clarity: float  # the mean peak of the heatmaps of the joints in the frame
    next_region: Region  # the square that these landmarks ask for
    veil: Veil | None  # what was hidden from the network

    @property
    def head_px(self) -> Tensor:
        """(2,) the nose, or the network's guess at it."""
        return self.keypoints.points[Point.NOSE, :2]

    def mask(self, grid: Grid) -> Tensor:
        """The network's coarse, soft mask on a grid of the photo."""
        return self.covers(grid.to_px(centres(grid.size)))

    def covers(self, points_px: Tensor) -> Tensor:
        """That mask at (h, w, 2) points."""
        places = self.region.to_fractions(points_px) * LANDMARK_SIDE
        return sample(self.mask_logits, places, outside=-20).sigmoid()

    def share_within(self, other: Sighting) -> float:
        """How much of this person's mask the other's holds too."""
        points_px = self.region.to_px(centres((OVERLAP_SIDE,) * 2) / OVERLAP_SIDE)
        own = (self.covers(points_px) > 0.5) & inside(points_px, self.keypoints.size)
        return float((other.covers(points_px)[own] > 0.5).sum() / own.sum().clamp_min(1))


def pose_heatmaps(image: Tensor, region: Region, models: Models) -> Tensor:
    """(39, 64, 64) joint heatmaps from 0 to 1 over the region. Gradients reach the image."""
    network = load(models, POSE_LANDMARKS).to(image.device)
    return network(region.crop(image, LANDMARK_SIDE))[3][0].sigmoid()


def look(
    image: Tensor,
    region: Region,
    models: Models,
    veil: Veil | None = None,
    *,
    both_ways: bool = False,
) -> Sighting:
    """The person in the middle of `region`. `both_ways` averages with the mirror image's view."""
    crop = region.crop(image, LANDMARK_SIDE)
    if veil is not None:
        hidden = veil.at(region.to_px(centres((LANDMARK_SIDE,) * 2) / LANDMARK_SIDE))
        crop = painted_over(crop[0].permute(1, 2, 0), hidden).permute(2, 0, 1)[None]
    batch = torch.cat([crop, crop.flip(3)]) if both_ways else crop
    raw, _, masks, heatmaps, world = load(models, POSE_LANDMARKS)(batch)
    marks = raw.view(-1, 39, 5)[:, :35]
    places = _on_heatmaps(marks[..., :2] / LANDMARK_SIDE, heatmaps[:, :35].sigmoid())
    views = torch.cat([places, world.view(-1, 39, 3)[:, :35, 2:], marks[..., 3:4].sigmoid()], -1)
    view, mask = views[0], masks[0, 0]
    if both_ways:
        other = views[1, _MIRRORED] * torch.tensor([-1.0, 1, 1, 1]) + torch.tensor([1.0, 0, 0, 0])
        agree = (other[:, :2] - view[:, :2]).norm(dim=1, keepdim=True) < 0.06
        if _faces_us(view, 11) == _faces_us(other, 11):
            view = torch.where(agree, (view + other) / 2, view)
        elif _faces_us(view, 11) != (
            face_on(
                image,
                region.to_px(view[:, :2])[[0, 2, 5, 7, 8]],
                region.to_px(view[11:13, :2]),
                models,
            )
            is not None
        ):
            view = other
        mask = (mask + masks[1, 0].flip(1)) / 2

    if veil is not None:
        mask = mask.minimum(20 * (0.5 - hidden))

    size, view = Box.of_image(image).size, _with_legs_sorted(view)
    points_px = region.to_px(view[:, :2])
    shown = torch.ones(len(view)) if veil is None else 1 - veil.at(points_px[None])[0]
    trust = (view[:, 3] * shown).clamp_min(_HIDDEN_TRUST) * inside(points_px, size)
    trust[17:21] *= _KNUCKLE_TRUST
    points, depth = torch.zeros(COUNT, 3), torch.zeros(COUNT)
    theirs, ours = list(_POINTS), list(_POINTS.values())
    points[ours], depth[ours] = torch.cat([points_px, trust[:, None]], 1)[theirs], view[theirs, 2]
    depth[Point.NECK] = view[11:13, 2].mean()
    keypoints = Keypoints(with_neck(points), size, depth)
    weights = (shown.clamp_min(_VEILED_WEIGHT) * (trust > 0))[_MAIN_JOINTS]
    peaks = heatmaps[0, _MAIN_JOINTS].amax((1, 2)).sigmoid()
    clarity = float(peaks @ weights / weights.sum().clamp_min(3))
    return Sighting(
        keypoints, region, mask.contiguous(), clarity, body_region(*points_px[33:35]), veil
    )


def _faces_us(view: Tensor, left: int) -> bool:
    """Whether a left point, and the right one after it, lie as they do from the front."""
    return bool(view[left, 0] > view[left + 1, 0])


def _with_legs_sorted(view: Tensor) -> Tensor:
    """Out of their usual order, legs seen from behind are more often misnamed than crossed."""
    shoulders, hips = view[11, 0] - view[12, 0], view[23, 0] - view[24, 0]
    if shoulders > -0.06 and shoulders * hips > -0.002:
        return view
    view = view.clone()
    for left in range(23, 33, 2):
        if (view[left, 0] - view[left + 1, 0]) * shoulders < 0:
            view[[left, left + 1]] = view[[left + 1, left]]
    return view


def _on_heatmaps(places: Tensor, heatmaps: Tensor) -> Tensor:
    """Moves (B, K, 2) fractions to the centroid of a confident heatmap within three cells."""
    side = heatmaps.shape[-1]
    cells = centres((side, side)) - 0.5
    near = ((cells - (places * side).floor()[..., None, None, :]).abs() <= 3).all(-1)
    heat = (heatmaps * near).flatten(2)
    centroid = functional.normalize(heat, p=1, dim=2) @ cells.flatten(0, 1) / side
    return torch.where(heat.amax(2, keepdim=True) > 0.5, centroid, places)

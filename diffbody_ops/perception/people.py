"""Finds people and their body landmarks, with MediaPipe's pose networks."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..core.box import Box
from ..core.pixels import Grid, centres, inside, look_up, sample
from ..core.weights import Models
from .face_hands import face_on
from .keypoints import COUNT, LEFT_HAND, RIGHT_HAND, Keypoints, Point, pixels_per_metre, with_neck
from .networks import POSE_DETECTOR, POSE_LANDMARKS, load
from .region import Region, decode_detections

DETECTOR_SIDE, DETECTOR_ANCHORS = 224, {8: 2, 16: 2, 32: 6}
LANDMARK_SIDE = 256
# The detector gives up to 0.76 to buildings and clothes rails, so its score only orders the finds.
# The peaks of the joints' heatmaps decide: they stay under 0.55 on those, and pass 0.6 on people.
LEAST_SCORE, LEAST_CLARITY = 0.4, 0.58
SURE_SCORE = 0.65  # once someone is found: a lower one would spend time on shoes and shrubs
MOST_FINDS = 16
STRAYED_M = 0.15  # a second look that moves the neck further has taken in someone behind
DETECTION_CELLS = 1_500_000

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


# A find's score, its face (x, y, side), and the square around its body.
Find = tuple[float, Tensor, Region]


@dataclass(frozen=True, eq=False)
class Sighting:
    """One person, as the pose network sees them."""

    keypoints: Keypoints
    region: Region
    mask_logits: Tensor  # (256, 256), over the region
    clarity: float  # the mean peak of the heatmaps of the joints in the frame
    next_region: Region  # the square that these landmarks ask for

    def mask(self, grid: Grid) -> Tensor:
        """The network's coarse, soft mask on a grid of the photo."""
        places = self.region.to_fractions(grid.to_px(centres(grid.size))) * LANDMARK_SIDE
        return sample(self.mask_logits, places, outside=-20).sigmoid()


def find_people(image: Tensor, models: Models) -> list[Sighting]:
    """Everyone in the picture, largest first, at one glance each: see `look_closer`."""
    grid = Grid.within(Box.of_image(image), DETECTION_CELLS)
    small = grid.take(image)
    people: list[Sighting] = []
    for closeness in (1, 2):  # the detector dwells on one person, and misses small ones
        tiles = _tiles(Box.of_image(small), closeness)
        least = SURE_SCORE if people else LEAST_SCORE
        finds = [find for tile in tiles for find in _detect(small, tile, least, models)]
        people = _confirmed(finds, people, image, grid, models)
    return sorted(people, key=lambda person: -person.keypoints.extent_px)


def _confirmed(
    finds: list[Find], known: list[Sighting], image: Tensor, grid: Grid, models: Models
) -> list[Sighting]:
    """The known people, and each further real one among finds on a grid of the image, once."""
    survey = Grid.within(grid.box, 40_000)
    taken = [person.mask(survey) > 0.5 for person in known]
    faces: list[Tensor] = []
    sightings = []
    for _, face, found in sorted(finds, key=lambda find: -find[0]):
        if len(faces) == MOST_FINDS or any(_same_face(face, other) for other in faces):
            continue
        if any(look_up(mask, survey.to_cells(grid.to_px(face[:2]))) for mask in taken):
            continue
        faces.append(face)
        x, y = grid.to_px(torch.tensor(found.centre_px)).tolist()
        seen = _look(image, Region((x, y), found.side_px / grid.scale, found.angle), models, False)
        if abs(seen.clarity - LEAST_CLARITY) < 0.12:
            seen = _look(image, seen.next_region, models, both_ways=False)
        sightings.append(seen)
    people = list(known)
    for seen in sorted(sightings, key=lambda one: -one.clarity):
        if seen.clarity > LEAST_CLARITY and not any(_same_person(seen, p, survey) for p in people):
            people.append(seen)
    return people


def look_closer(image: Tensor, glance: Sighting, models: Models) -> Sighting:
    """A better sighting: the mean of the network's view of the person and of its mirror image."""
    closer = _look(image, glance.next_region, models, both_ways=True)
    necks = torch.stack([one.keypoints.points[Point.NECK, :2] for one in (glance, closer)])
    if necks.diff(dim=0).norm() < STRAYED_M * pixels_per_metre(glance.keypoints):
        return closer
    return _look(image, glance.region, models, both_ways=True)


def pose_heatmaps(image: Tensor, region: Region, models: Models) -> Tensor:
    """(39, 64, 64) joint heatmaps from 0 to 1 over the region. Gradients reach the image."""
    network = load(models, POSE_LANDMARKS).to(image.device)
    return network(region.crop(image, LANDMARK_SIDE))[3][0].sigmoid()


def _tiles(frame: Box, closeness: int) -> list[Region]:
    """The whole frame, and overlapping squares in which small people are large enough to find."""
    side = max(min(frame.size), max(frame.size) / 4) / closeness
    columns, rows = (
        torch.linspace(side / 2, length - side / 2, round(1.4 * length / side)).tolist()
        if length > 1.2 * side
        else [length / 2]
        for length in frame.size
    )
    tiles = [Region((x, y), side) for x in columns for y in rows]
    return tiles if closeness > 1 else [Region.of_box(frame), *(tiles if len(tiles) > 1 else [])]


def _detect(image: Tensor, tile: Region, least_score: float, models: Models) -> list[Find]:
    outputs = load(models, POSE_DETECTOR)(tile.crop(image, DETECTOR_SIDE, "zeros") * 2 - 1)
    finds = []
    for score, found in decode_detections(outputs, DETECTOR_SIDE, DETECTOR_ANCHORS, least_score):
        points = tile.to_px(found)
        region = _body_region(points[2], points[3])
        face = torch.cat([points[0], torch.tensor([0.1 * region.side_px])])
        finds.append((score, face, region))
    return finds


def _body_region(hips_px: Tensor, top_px: Tensor) -> Region:
    return Region.upright(hips_px, top_px - hips_px, 2.5 * float((top_px - hips_px).norm()))


def _same_face(a: Tensor, b: Tensor) -> bool:
    return bool((a[:2] - b[:2]).norm() < 0.6 * max(a[2], b[2]))


def _same_person(a: Sighting, b: Sighting, survey: Grid) -> bool:
    first, second = a.mask(survey) > 0.5, b.mask(survey) > 0.5
    return bool((first & second).sum() >= 0.6 * min(first.sum(), second.sum()))


def _look(image: Tensor, region: Region, models: Models, both_ways: bool) -> Sighting:
    crop = region.crop(image, LANDMARK_SIDE)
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

    size, view = Box.of_image(image).size, _with_legs_sorted(view)
    points_px = region.to_px(view[:, :2])
    trust = view[:, 3].clamp_min(_HIDDEN_TRUST) * inside(points_px, size)
    trust[17:21] *= _KNUCKLE_TRUST
    points, depth = torch.zeros(COUNT, 3), torch.zeros(COUNT)
    theirs, ours = list(_POINTS), list(_POINTS.values())
    points[ours], depth[ours] = torch.cat([points_px, trust[:, None]], 1)[theirs], view[theirs, 2]
    depth[Point.NECK] = view[11:13, 2].mean()
    keypoints = Keypoints(with_neck(points), size, depth)
    peaks = heatmaps[0, _MAIN_JOINTS].amax((1, 2)).sigmoid()[trust[_MAIN_JOINTS] > 0]
    clarity = float(peaks.sum() / max(len(peaks), 3))
    return Sighting(keypoints, region, mask.contiguous(), clarity, _body_region(*points_px[33:35]))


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

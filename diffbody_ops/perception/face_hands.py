"""Landmarks of the face and the hands, with MediaPipe's networks."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.pixels import inside
from ..core.weights import Models
from .keypoints import ARMS, FACE, Keypoints, Point
from .networks import FACE_DETECTOR, FACE_LANDMARKS, HAND_LANDMARKS, load
from .region import Region, decode_detections

FACE_DETECTOR_SIDE, FACE_ANCHORS = 128, {8: 2, 16: 6}
FACE_SIDE, HAND_SIDE = 192, 224
LEAST_FACE_SCORE, LEAST_HAND_SCORE = 0.6, 0.75

# The vertices of MediaPipe's face mesh that lie nearest to iBUG's 68 points.
_MESH_POINTS = (
    *(127, 234, 93, 132, 58, 136, 150, 176, 152, 400, 379, 365, 288, 361, 323, 454, 356),
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),
    *(168, 197, 5, 4, 75, 97, 2, 326, 305),
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87),
)
_HEAD = [Point.NOSE, Point.LEFT_EYE, Point.RIGHT_EYE, Point.LEFT_EAR, Point.RIGHT_EAR]


def find_face(image: Tensor, region: Region, models: Models) -> Region | None:
    """The square for `face_landmarks` around the face nearest to the middle of `region`."""
    network = load(models, FACE_DETECTOR).to(image.device)
    crop = region.crop(image.detach(), FACE_DETECTOR_SIDE) * 2 - 1
    outputs = [output.cpu() for output in network(crop)]
    finds = decode_detections(outputs, (FACE_DETECTOR_SIDE,) * 2, FACE_ANCHORS, LEAST_FACE_SCORE)
    central = [found for _, found in finds if (found[0] - 0.5).norm() < 0.25]
    if not central:
        return None
    found = min(central, key=lambda found: float((found[0] - 0.5).norm()))
    centre, _, right_eye, left_eye = region.to_px(found[:4])
    across = left_eye - right_eye
    side = 1.5 * float(found[1].max()) * region.side_px
    return Region.upright(centre, torch.stack([across[1], -across[0]]), side)


def face_landmarks(image: Tensor, region: Region, models: Models) -> Tensor:
    """(70, 2) pixels, in the order of `keypoints.FACE`. Gradients reach the image."""
    mesh, _ = load(models, FACE_LANDMARKS).to(image.device)(region.crop(image, FACE_SIDE))
    points = region.to_px(mesh.reshape(-1, 3)[list(_MESH_POINTS), :2] / FACE_SIDE)
    return torch.cat([points, points[36:48].view(2, 6, 2).mean(1)])


def face_on(image: Tensor, head_px: Tensor, shoulders_px: Tensor, models: Models) -> Region | None:
    """`find_face` on the head with this nose, these eyes and these ears."""
    up = head_px[3:].mean(0) - shoulders_px.mean(0)
    side = max(3.2 * float(torch.cdist(head_px, head_px).max()), 2.2 * float(up.norm()))
    face = find_face(image, Region.upright(head_px[:3].mean(0), up, side), models)
    if face is None:
        return None
    # The detector also sees faces in the backs of heads, and the landmark network does not.
    _, presence = load(models, FACE_LANDMARKS)(face.crop(image, FACE_SIDE))
    return face if presence > 0 else None


def with_face_and_hands(image: Tensor, person: Keypoints, models: Models) -> Keypoints:
    """Adds the face's and the hands' own landmarks, where their networks find them."""
    points = person.points.clone()
    head, shoulders = points[_HEAD, :2], points[[Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER], :2]
    up = head[3:].mean(0) - shoulders.mean(0)
    depth = person.depth
    turned_away = depth is not None and depth[Point.NOSE] > depth[_HEAD[3:]].mean()
    face = None if turned_away else face_on(image, head, shoulders, models)
    if face is not None:
        points[FACE] = _scored(face_landmarks(image, face, models), 1.0, person.size)
        points[_HEAD[3:], 2] *= 0.3  # the face's own outline places the head better
        points[[Point.RIGHT_EYE, Point.LEFT_EYE, Point.NOSE]] = points[FACE][[68, 69, 30]]

    for arm, hand in ARMS:
        if points[arm[2], 2] > 0.3:
            knuckles = points[hand][[5, 17], :2].mean(0)
            found = _hand(image, points[arm, :2], knuckles, float(up.norm()), models)
            if found is not None:
                points[hand] = _scored(*found, person.size)
    return Keypoints(points, person.size, person.depth)


def _scored(points_px: Tensor, score: float, size: tuple[int, int]) -> Tensor:
    return torch.cat([points_px, score * inside(points_px, size)[:, None]], 1)


def _hand(
    image: Tensor, arm_px: Tensor, knuckles_px: Tensor, neck_px: float, models: Models
) -> tuple[Tensor, float] | None:
    """The 21 points of the hand at the end of an arm, and their score."""
    wrist = arm_px[2]
    length = max(0.7 * float(arm_px.diff(dim=0).norm(dim=1).max()), 0.8 * neck_px)
    region = Region.upright(knuckles_px, knuckles_px - wrist, 1.8 * length)
    for _ in range(2):
        marks, score, _, _ = load(models, HAND_LANDMARKS)(region.crop(image, HAND_SIDE))
        points = region.to_px(marks.view(21, 3)[:, :2] / HAND_SIDE)
        low, high = points.aminmax(dim=0)
        side = max(1.9 * float((high - low).max()), 1.1 * length)
        region = Region.upright((low + high) / 2, points[9] - points[0], side)
    if score < LEAST_HAND_SCORE or (points[0] - wrist).norm() > 0.45 * length:
        return None
    return points, float(score)

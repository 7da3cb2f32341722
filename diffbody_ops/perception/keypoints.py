"""The 136 points of one person in one picture, in OpenPose's order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

BODY = slice(0, 18)
FEET = slice(18, 24)
FACE = slice(24, 94)  # iBUG's 68 points, then the right and the left pupil
LEFT_HAND = slice(94, 115)  # the wrist, then thumb to little finger, four each from base to tip
RIGHT_HAND = slice(115, 136)
COUNT = 136

# The lists of a person in a POSE_KEYPOINT value or an OpenPose file.
FIELDS = {
    "pose_keypoints_2d": BODY,
    "foot_keypoints_2d": FEET,
    "face_keypoints_2d": FACE,
    "hand_left_keypoints_2d": LEFT_HAND,
    "hand_right_keypoints_2d": RIGHT_HAND,
}


class Point(IntEnum):
    """OpenPose's 18 body points, then the six foot points of its BODY_25."""

    NOSE = 0
    NECK = 1  # midway between the shoulders
    RIGHT_SHOULDER = 2
    RIGHT_ELBOW = 3
    RIGHT_WRIST = 4
    LEFT_SHOULDER = 5
    LEFT_ELBOW = 6
    LEFT_WRIST = 7
    RIGHT_HIP = 8
    RIGHT_KNEE = 9
    RIGHT_ANKLE = 10
    LEFT_HIP = 11
    LEFT_KNEE = 12
    LEFT_ANKLE = 13
    RIGHT_EYE = 14
    LEFT_EYE = 15
    RIGHT_EAR = 16
    LEFT_EAR = 17
    LEFT_BIG_TOE = 18
    LEFT_SMALL_TOE = 19
    LEFT_HEEL = 20
    RIGHT_BIG_TOE = 21
    RIGHT_SMALL_TOE = 22
    RIGHT_HEEL = 23


# Our index of each of COCO's 17 points.
COCO_POINTS = (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10)

# The lines of OpenPose's drawing, each from a point to one further out. Line i and point i of the
# body have the hue i / 18 of a turn, and line i of a hand has i / 20.
BODY_LINES = (
    *((1, 2), (1, 5), (2, 3), (3, 4), (5, 6), (6, 7)),
    *((1, 8), (8, 9), (9, 10), (1, 11), (11, 12), (12, 13)),
    *((1, 0), (0, 14), (14, 16), (0, 15), (15, 17)),
)
HAND_LINES = tuple((line if line % 4 else 0, line + 1) for line in range(20))


# The joints of the left and of the right arm, each with its hand.
ARMS = (
    ([Point.LEFT_SHOULDER, Point.LEFT_ELBOW, Point.LEFT_WRIST], LEFT_HAND),
    ([Point.RIGHT_SHOULDER, Point.RIGHT_ELBOW, Point.RIGHT_WRIST], RIGHT_HAND),
)
# On an average adult.
_LENGTHS_M = {
    (Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER): 0.34,
    (Point.LEFT_SHOULDER, Point.LEFT_HIP): 0.51,
    (Point.RIGHT_SHOULDER, Point.RIGHT_HIP): 0.51,
    (Point.LEFT_SHOULDER, Point.LEFT_ELBOW): 0.28,
    (Point.RIGHT_SHOULDER, Point.RIGHT_ELBOW): 0.28,
    (Point.LEFT_HIP, Point.LEFT_KNEE): 0.41,
    (Point.RIGHT_HIP, Point.RIGHT_KNEE): 0.41,
    (Point.NOSE, Point.NECK): 0.22,
}


@dataclass(frozen=True, eq=False)
class Keypoints:
    """One person.

    Attributes:
        points: (136, 3) x and y in pixels, and a score. A score of 0 marks a missing point.
        size: of the picture that the pixels refer to.
        depth: (136,) metres along the camera's z, from the middle of the hips, where known.
    """

    points: Tensor
    size: tuple[int, int]
    depth: Tensor | None = None

    @property
    def found(self) -> Tensor:
        """(136,) bool."""
        return self.points[:, 2] > 0

    @property
    def extent_px(self) -> float:
        """The diagonal of the box around the found points, by which people are ranked."""
        seen = self.points[self.found, :2]
        return float((seen.amax(0) - seen.amin(0)).norm()) if len(seen) else 0.0

    def resized(self, size: tuple[int, int]) -> Keypoints:
        """The same person, with the picture stretched to `size`."""
        scale = torch.tensor([size[0] / self.size[0], size[1] / self.size[1], 1.0])
        return Keypoints(self.points * scale, size, self.depth)


def pixels_per_metre(person: Keypoints) -> float:
    """The scale of a person of average size. Foreshortening shortens, so long limbs count most."""
    ends = person.points[torch.tensor(list(_LENGTHS_M))]
    ratios = ends[..., :2].diff(dim=1)[:, 0].norm(dim=1) / torch.tensor(list(_LENGTHS_M.values()))
    seen = ratios[(ends[..., 2] > 0).all(1)]
    return max(float(seen.quantile(0.7)) if len(seen) else person.extent_px / 1.7, 1.0)


def is_same_person(first: Keypoints, second: Keypoints) -> bool:
    """Whether two detectors' joints lie within a hand's length of each other."""
    first = first.resized(second.size)
    apart = (first.points - second.points)[BODY, :2].norm(dim=1)[(first.found & second.found)[BODY]]
    return bool(len(apart) and apart.median() < 0.18 * pixels_per_metre(second))


def with_neck(points: Tensor) -> Tensor:
    """(136, 3) points, with a missing neck put between the shoulders as OpenPose does."""
    shoulders = points[[Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER]]
    if points[Point.NECK, 2] > 0 or shoulders[:, 2].min() <= 0:
        return points
    points = points.clone()
    points[Point.NECK] = shoulders.mean(0)
    return points


def to_pose_keypoint(people: Sequence[Keypoints]) -> dict[str, Any]:
    """One frame of the host's POSE_KEYPOINT, for one or more people in the same picture."""
    width, height = people[0].size
    cleared = [torch.where(person.found[:, None], person.points, 0.0) for person in people]
    return {
        "canvas_width": width,
        "canvas_height": height,
        "people": [
            {name: points[part].flatten().tolist() for name, part in FIELDS.items()}
            for points in cleared
        ],
    }

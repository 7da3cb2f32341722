"""Other tools' names and orders for a person's points, put into OpenPose's lists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

BODY_FIELD = "pose_keypoints_2d"
WHOLE_BODY_POINTS = 133
# Where each of OpenPose's lists lies among COCO-WholeBody's points.
_WHOLE_BODY = {
    BODY_FIELD: slice(0, 17),
    "foot_keypoints_2d": slice(17, 23),
    "face_keypoints_2d": slice(23, 91),
    "hand_left_keypoints_2d": slice(91, 112),
    "hand_right_keypoints_2d": slice(112, 133),
}
WAN_BODY = "keypoints_body"
# Wan's pose metadata, then COCO-WholeBody's annotations.
_OTHER_NAMES = {
    "keypoints_face": "face_keypoints_2d",
    "keypoints_left_hand": "hand_left_keypoints_2d",
    "keypoints_right_hand": "hand_right_keypoints_2d",
    "foot_kpts": "foot_keypoints_2d",
    "face_kpts": "face_keypoints_2d",
    "lefthand_kpts": "hand_left_keypoints_2d",
    "righthand_kpts": "hand_right_keypoints_2d",
}


def renamed(person: Mapping[str, Any]) -> dict[str, Any]:
    return {_OTHER_NAMES.get(name, name): value for name, value in person.items()}


def from_wan(body: Array) -> dict[str, Array]:
    """Wan's 20 points are OpenPose's 18, then the middle of the left and of the right toes."""
    feet = np.zeros((6, body.shape[1]))
    feet[[0, 3]] = body[18:]
    return {BODY_FIELD: body[:18], "foot_keypoints_2d": feet}


def from_whole_body(points: Array) -> dict[str, Array]:
    return {name: points[part] for name, part in _WHOLE_BODY.items()}


def without_spare_point(face: Array) -> Array:
    """68 of a face's 69 (x, y, score). Wan's begins with a heel, and others end with a spare."""
    # The 68 begin with the jaw's line, whose points lie in even steps.
    first, second = np.linalg.norm(np.diff(face[:3, :2], axis=0), axis=1)
    return face[1:] if first > 3 * second else face[:-1]

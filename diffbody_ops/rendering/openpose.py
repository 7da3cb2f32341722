"""OpenPose's drawing, as ControlNet's annotator makes it."""

from __future__ import annotations

import colorsys
import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from ..perception.keypoints import (
    BODY,
    BODY_LINES,
    FACE,
    HAND_LINES,
    LEFT_HAND,
    RIGHT_HAND,
    Keypoints,
)

# The annotator's sizes in pixels, for a crop of 512 by 512 pixels, or of that area.
_NATIVE_SIDE = 512
_CROP_PER_SKELETON = 1.3  # the refiner's crop has the crown, and some of the scene all round
_NARROWEST_CROP = 0.5
_LIMB_RADIUS, _JOINT_RADIUS, _FINGER_WIDTH, _KNUCKLE_RADIUS, _FACE_RADIUS = 4, 4, 2, 4, 3
_LIMB_BRIGHTNESS = 0.6
_FRACTION_BITS = 4


def _colour(turn: float, brightness: float = 1.0) -> tuple[int, ...]:
    return tuple(int(round(255 * c) * brightness) for c in colorsys.hsv_to_rgb(turn, 1, 1))


def draw_openpose(people: Sequence[Keypoints], *, body_only: bool = False) -> Tensor:
    """The image of one or more people of the same picture.

    Lines have the annotator's widths once a model sees the crop around their person.
    """
    width, height = people[0].size
    canvas = np.zeros((height, width, 3), np.uint8)
    for person in people:
        _draw(canvas, person, max(_crop_side(person) / _NATIVE_SIDE, 0.5), body_only)
    return torch.from_numpy(canvas).float().div_(255)


def _crop_side(person: Keypoints) -> float:
    """Of the square that has the area of a crop around the person."""
    seen = person.points[person.found, :2]
    if len(seen) == 0:
        return 0.0
    sides = _CROP_PER_SKELETON * (seen.amax(0) - seen.amin(0))
    sides = sides.clamp_min(_NARROWEST_CROP * sides.max()).minimum(torch.tensor(person.size))
    return float(sides.prod().sqrt())


def _draw(canvas: np.ndarray, person: Keypoints, unit: float, body_only: bool) -> None:
    one = 2**_FRACTION_BITS
    places = ((person.points[:, :2] - 0.5) * one).round().int().tolist()
    found = person.found.tolist()

    def dot(index: int, radius: float, colour: tuple[int, ...]) -> None:
        if found[index]:
            size = round(radius * one)
            cv2.circle(canvas, places[index], size, colour, cv2.FILLED, cv2.LINE_8, _FRACTION_BITS)

    for line, (start, end) in enumerate(BODY_LINES):
        if found[start] and found[end]:
            (ax, ay), (bx, by) = places[start], places[end]
            axes = round(math.hypot(bx - ax, by - ay) / 2), round(_LIMB_RADIUS * unit * one)
            around = np.linspace(0, 2 * math.pi, 48, endpoint=False)
            turn = np.exp(1j * math.atan2(by - ay, bx - ax))
            outline = (axes[0] * np.cos(around) + 1j * axes[1] * np.sin(around)) * turn
            corners = np.column_stack([outline.real + (ax + bx) / 2, outline.imag + (ay + by) / 2])
            colour = _colour(line / BODY.stop, _LIMB_BRIGHTNESS)
            cv2.fillPoly(canvas, [corners.astype(np.int32)], colour, cv2.LINE_8, _FRACTION_BITS)
    for joint in range(BODY.stop):
        dot(joint, _JOINT_RADIUS * unit, _colour(joint / BODY.stop))
    if body_only:
        return

    for hand in (LEFT_HAND, RIGHT_HAND):
        for line, (start, end) in enumerate(HAND_LINES):
            if found[hand.start + start] and found[hand.start + end]:
                first, last = places[hand.start + start], places[hand.start + end]
                colour, thickness = _colour(line / len(HAND_LINES)), round(_FINGER_WIDTH * unit)
                cv2.line(canvas, first, last, colour, thickness, cv2.LINE_8, _FRACTION_BITS)
        for index in range(hand.start, hand.stop):
            dot(index, _KNUCKLE_RADIUS * unit, (0, 0, 255))
    for index in range(FACE.start, FACE.stop):
        dot(index, _FACE_RADIUS * unit, (255, 255, 255))

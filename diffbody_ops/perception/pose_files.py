"""Pose files and POSE_KEYPOINT values, in the layouts that tools write them in."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.errors import DiffBodyError
from ..core.limits import MAX_JSON_BYTES, MAX_JSON_DEPTH, check_batch
from ..core.pixels import inside
from ..core.text import decoded
from .keypoints import (
    BODY,
    COCO_POINTS,
    COUNT,
    FACE,
    FIELDS,
    LEFT_HAND,
    RIGHT_HAND,
    Keypoints,
    Point,
    with_neck,
)
from .pose_layouts import (
    BODY_FIELD,
    WAN_BODY,
    WHOLE_BODY_POINTS,
    Array,
    from_wan,
    from_whole_body,
    renamed,
    without_spare_point,
)

Size = tuple[int, int]

# Detectors write a guess for every point. Below this score it is noise.
_LEAST_SCORE = 0.2
# Coordinates are shares of the canvas if all are this small. Limbs may lie well outside it.
_LARGEST_SHARE = 4.0
_LARGEST_PX = 1e6
_FRAME_KEYS = {"people", "instances", "keypoints", BODY_FIELD, WAN_BODY}
# Our index of each of BODY_25's points, which has a mid-hip that we do not use.
_BODY_25 = (*range(8), -1, *range(8, 24))
# How many points each list may hold. A face may lack the pupils, or have one spare point.
_POINT_COUNTS = {
    BODY_FIELD: (17, 18, 25, WHOLE_BODY_POINTS),
    WAN_BODY: (20,),
    "foot_keypoints_2d": (6,),
    "face_keypoints_2d": (68, 69, 70, 71),
    "hand_left_keypoints_2d": (21,),
    "hand_right_keypoints_2d": (21,),
}


def read_json(data: bytes | str, size: Size | None = None) -> list[list[Keypoints]]:
    """The people of each frame of a pose file. `size` is as for `read_frames`."""
    if len(data) > MAX_JSON_BYTES:
        raise DiffBodyError(
            f"The pose file is over the limit of {MAX_JSON_BYTES // 10**6} MB. Split its frames "
            "over several files."
        )
    text = decoded(data, "The pose file") if isinstance(data, bytes) else data
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise DiffBodyError(
            f"The pose file is not valid JSON ({error}). Correct that place, or export it again."
        ) from error
    return read_frames(value, size)


def read_frames(value: object, size: Size | None = None) -> list[list[Keypoints]]:
    """The people of each frame, in the order given. A frame may have none.

    Args:
        value: a frame, a list of frames or a dict of named frames.
        size: of the picture, for frames that do not state their canvas.
    """
    _check_depth(value)
    frames = list(_frames(value))
    if not frames:
        raise DiffBodyError("The pose holds no frames. Export it again with a person in it.")
    check_batch(len(frames), "The pose")
    read = []
    for number, frame in enumerate(frames, 1):
        try:
            read.append(_read_frame(frame, size))
        except DiffBodyError as error:
            where = f"Frame {number} of the pose" if len(frames) > 1 else "The pose"
            raise DiffBodyError(f"{where} {error}") from None
    return read


def as_poses(frames: list[list[Keypoints]], size: Size) -> list[list[Keypoints]]:
    """Frames that were read for a photo of `size`, as poses from another picture.

    One that states no canvas, and lies mostly outside the photo, comes from a larger picture.
    """
    people = [person for people in frames for person in people]
    if not people or any(person.size != size for person in people):
        return frames
    seen = torch.cat([person.points[person.found, :2] for person in people])
    if inside(seen, size).float().mean() >= 0.5:
        return frames
    canvas = _canvas_around(seen.double().numpy())
    return [[replace(person, size=canvas) for person in people] for people in frames]


def _too_deep() -> DiffBodyError:
    return DiffBodyError(
        f"The pose is nested deeper than the limit of {MAX_JSON_DEPTH} levels. Export it as "
        "OpenPose JSON."
    )


def _check_depth(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list | tuple)]
        if not nested:
            return
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep()


def _frames(value: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, list) and value and all(map(_is_mmpose_person, value)):
        yield {"instances": value}
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _frames(item)
    elif isinstance(value, dict) and value.keys() & _FRAME_KEYS:
        yield value
    elif isinstance(value, dict) and "instance_info" in value:  # beside MMPose's "meta_info"
        yield from _frames(value["instance_info"])
    elif isinstance(value, dict) and (named := _nested_values(value)):
        yield from _frames(named)
    else:
        raise DiffBodyError(
            f'This is not an OpenPose pose: it has {reprlib.repr(value)} where "people" or '
            '"keypoints" should be. Export it as OpenPose JSON.'
        )


def _is_mmpose_person(value: object) -> bool:
    return isinstance(value, dict) and {"keypoints", "keypoint_scores"} <= value.keys()


def _nested_values(value: dict[str, Any]) -> list[Any]:
    return [item for item in value.values() if isinstance(item, dict | list)]


def _read_frame(frame: Mapping[str, Any], size: Size | None) -> list[Keypoints]:
    entries = _people(frame)
    check_batch(len(entries), "is a crowd: it")
    entries = list(map(_in_openpose_lists, entries))
    if _canvas(frame) is None and any(map(_about_the_centre, entries)):
        raise DiffBodyError(
            "has coordinates from -1 to 1, as OpenPose's --keypoint_scale 4 writes them. Export "
            "it in pixels."
        )
    size = _canvas(frame) or size
    people = [points for points in (_points(entry, size) for entry in entries) if points.any()]
    if not people:
        return []
    size = size or _canvas_around(np.concatenate([one[one[:, 2] > 0, :2] for one in people]))
    return [Keypoints(with_neck(torch.from_numpy(p).float()), size) for p in people]


def _canvas_around(seen: Array) -> Size:
    """CMU's OpenPose writes no canvas. This one has the (N, 2) points in its middle."""
    width, height = np.ceil(np.maximum(seen.max(0) + seen.min(0).clip(0), 1))
    return int(width), int(height)


def _about_the_centre(person: Mapping[str, Any]) -> bool:
    """OpenPose finds no point outside its picture, so shares of it are never below zero."""
    places = _triples(person.get(BODY_FIELD), BODY_FIELD)[:, :2]
    return bool(np.abs(places).max() <= 1 and (places < -0.1).any(1).sum() > 3)


def _canvas(frame: Mapping[str, Any]) -> Size | None:
    sides = [frame.get(f"canvas_{side}", frame.get(side)) for side in ("width", "height")]
    if sides == [None, None]:
        return None
    try:
        width, height = (round(float(side)) for side in sides)
    except (TypeError, ValueError, OverflowError):
        width = height = 0
    if not (1 <= width <= _LARGEST_PX and 1 <= height <= _LARGEST_PX):
        raise DiffBodyError(
            f"has a canvas of {reprlib.repr(sides)}. Set canvas_width and canvas_height to the "
            "picture's size in pixels."
        )
    return width, height


def _people(frame: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    for key in ("people", "instances"):
        if key in frame:
            people = [] if frame[key] is None else frame[key]
            if not isinstance(people, list | tuple) or not all(isinstance(p, dict) for p in people):
                raise DiffBodyError(f'has no list of persons under "{key}". Export it again.')
            return list(people)
    if frame.keys() & {BODY_FIELD, WAN_BODY}:
        return [frame]

    # The first pose editors keep each kind of point in one list for everybody.
    bodies = _numbers(frame["keypoints"], "keypoints")
    if bodies.ndim == 2 and len(bodies) > 18 and len(bodies) % 18 == 0:
        bodies = bodies.reshape(-1, 18, bodies.shape[1])
    if bodies.ndim < 3:
        return [{**frame, BODY_FIELD: bodies}]
    names = (*FIELDS, "keypoint_scores")
    lists = {name: frame[name] for name in names if isinstance(frame.get(name), list)}
    return [
        {name: each[number] for name, each in lists.items() if number < len(each)}
        | {BODY_FIELD: body}
        for number, body in enumerate(bodies)
    ]


def _in_openpose_lists(person: Mapping[str, Any]) -> Mapping[str, Any]:
    person = renamed(person)
    if WAN_BODY in person:
        return person | from_wan(_triples(person[WAN_BODY], WAN_BODY))
    name = next((name for name in (BODY_FIELD, "keypoints") if name in person), None)
    if name is None:
        return person
    body = _triples(person[name], BODY_FIELD)
    if "keypoint_scores" in person:
        scores = _numbers(person["keypoint_scores"], "keypoint_scores")
        if scores.shape != (len(body),):
            raise DiffBodyError(
                f"has {scores.size} keypoint_scores for {len(body)} points. Export it again."
            )
        body[:, 2] *= scores
    whole = len(body) == WHOLE_BODY_POINTS
    return person | (from_whole_body(body) if whole else {BODY_FIELD: body})


def _numbers(value: object, name: str) -> Array:
    if isinstance(value, list):  # a point that is null in a list of points is a missing one
        width = next((len(row) for row in value if isinstance(row, list)), 0)
        value = [[0] * width if width and row is None else row for row in value]
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise DiffBodyError(
            f"has {reprlib.repr(value)} as its {name}, which is not an even list of numbers. "
            "Export it again."
        ) from None
    if not (np.abs(numbers) <= _LARGEST_PX).all():
        raise DiffBodyError(
            f"has NaN, null or a number beyond {_LARGEST_PX:.0f} in its {name}. Write 0, 0, 0 for "
            "a point that is missing."
        )
    return numbers


def _triples(value: object, name: str) -> Array:
    """(N, 3) x, y and score, with missing points all zero."""
    numbers = _numbers([] if value is None else value, name)
    counts = _POINT_COUNTS[name]
    if numbers.size == 0:
        return np.zeros((counts[0], 3))
    for width in (3, 2):
        if numbers.ndim == 1 and numbers.size / width in counts:
            numbers = numbers.reshape(-1, width)
    if numbers.ndim != 2 or len(numbers) not in counts or numbers.shape[1] not in (2, 3):
        raise DiffBodyError(
            f"has {numbers.size} numbers in its {name}, so their order is ambiguous. Export "
            f"{' or '.join(map(str, counts))} points of x, y and score."
        )
    places = numbers[:, :2]
    scores = numbers[:, 2].clip(max=1) if numbers.shape[1] == 3 else np.ones(len(numbers))
    missing = (scores < _LEAST_SCORE) | (places == 0).all(1) | _is_marked(places)
    return np.where(missing[:, None], 0, np.column_stack([places, scores]))


def _is_marked(places: Array) -> NDArray[np.bool_]:
    """DWPose writes -1 for a coordinate that it lacks, and some tools then normalise that."""
    return np.asarray(np.isclose(places, -1, rtol=0, atol=1e-3).any(1))


def _points(person: Mapping[str, Any], size: Size | None) -> Array:
    if not person.keys() & FIELDS:
        raise DiffBodyError(f'has a person with no "{BODY_FIELD}". Export it as OpenPose JSON.')
    points = np.zeros((COUNT + 1, 3))  # the last row takes what we do not use
    for name, part in FIELDS.items():
        triples = _triples(person.get(name), name)
        if not triples.any():
            continue
        # Some packs send a normalised body with hands in pixels, so each list is judged alone.
        if np.abs(triples[:, :2]).max() <= _LARGEST_SHARE:
            if size is None:
                raise DiffBodyError(
                    "has normalised coordinates and no canvas, so its proportions are ambiguous. "
                    "Add canvas_width and canvas_height."
                )
            triples[:, :2] *= size
            triples[_is_marked(triples[:, :2])] = 0
        if part == BODY:
            points[list(_body_order(triples))] = triples
        else:
            triples = without_spare_point(triples) if len(triples) == 69 else triples
            count = min(len(triples), part.stop - part.start)
            points[part.start : part.start + count] = triples[:count]
    return _with_hands_at_their_wrists(_without_stray_face(points[:COUNT]))


def _body_order(body: Array) -> tuple[int, ...]:
    if len(body) == len(COCO_POINTS):
        return COCO_POINTS
    if len(body) == BODY.stop or not _is_body_25(body):
        return (*range(BODY.stop), *[-1] * (len(body) - BODY.stop))
    return _BODY_25


def _is_body_25(body: Array) -> bool:
    """Some editors pad the 18 points to 25. BODY_25's ninth point lies between its hips."""
    found = body[:, 2] > 0
    if found[BODY.stop :].any():
        return True
    if found[[8, 9, 12]].all():
        middle, right, left = body[[8, 9, 12], :2]
        off_centre = np.linalg.norm(middle - (right + left) / 2)
        return bool(off_centre < 0.15 * np.linalg.norm(body[1, :2] - middle))
    if found[14] or (found[[8, 11]].all() and not found[[9, 12]].any()):
        # Point 14 is then an eye, or an ankle with no hips above it; 11 a hip, or such an ankle.
        return False
    if found[[0, 15, 16]].all():  # both eyes, or else the left eye and the right ear
        eye, other = np.linalg.norm(body[[15, 16], :2] - body[0, :2], axis=1)
        if other < 1.5 * eye:
            return True
    if not found[8:].any():
        return True  # the two orders agree on the first eight points
    raise DiffBodyError(
        "has 25 body points, and too few are present to tell BODY_25 from 18 points with padding, "
        "so their order is ambiguous. Export 18 points."
    )


def _without_stray_face(points: Array) -> Array:
    """Editors leave a face behind when its head is moved."""
    face, nose = points[FACE][points[FACE][:, 2] > 0, :2], points[Point.NOSE]
    if len(face) and nose[2] > 0:
        reach = np.linalg.norm(np.ptp(face, axis=0))
        if np.linalg.norm(face.mean(0) - nose[:2]) > reach:
            points[FACE] = 0
    return points


def _with_hands_at_their_wrists(points: Array) -> Array:
    """ComfyUI's SDPose node, among others, files each hand under the other's name."""
    hands = points[[LEFT_HAND.start, RIGHT_HAND.start]]
    wrists = points[[Point.LEFT_WRIST, Point.RIGHT_WRIST]]
    gaps = np.linalg.norm(hands[:, None, :2] - wrists[:, :2], axis=2)[hands[:, 2] > 0]
    own = np.eye(2, dtype=bool)[hands[:, 2] > 0]
    if wrists[:, 2].all() and gaps[~own].sum() < gaps[own].sum():
        points[LEFT_HAND], points[RIGHT_HAND] = points[RIGHT_HAND].copy(), points[LEFT_HAND].copy()
    return points

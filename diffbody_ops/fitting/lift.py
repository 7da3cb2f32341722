"""From somebody's 2D keypoints to a 3D pose of this person, with this person's limb lengths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import BodyModel, orientations_of
from ..body.skeleton import LEFT_FINGERS, MIRRORED, PARENTS, RIGHT_FINGERS, Joint, Pose
from ..body.stance import shortest_turn
from ..core.camera import Camera
from ..core.errors import DiffBodyError
from ..core.pixels import ramp
from ..perception.keypoints import (
    BODY,
    COUNT,
    FACE,
    LEFT_HAND,
    RIGHT_HAND,
    Keypoints,
    Point,
    pixels_per_metre,
)
from .landmarks import HIPS, SHOULDERS, balance_term, first_estimate, with_fingers
from .priors import estimate_of, usual_angles
from .solver import Estimate, Term, projected, robust, solve

_SIDES = ("LEFT", "RIGHT")
_LIMBS = [
    tuple(Joint[f"{side}_{name}"] for name in names)
    for names in (("HIP", "KNEE", "ANKLE"), ("SHOULDER", "ELBOW", "WRIST"))
    for side in _SIDES
]
_SPINE = [Joint.SPINE1, Joint.SPINE2, Joint.SPINE3]
_HEAD_POINTS = [Point.NOSE, Point.LEFT_EYE, Point.RIGHT_EYE, Point.LEFT_EAR, Point.RIGHT_EAR]
_UP = torch.tensor([0.0, -1.0, 0.0])

# The keypoints are of someone else, or drawn by hand. So a line's direction is trusted, and its
# length only as far as people are alike: these are the metres by which each may be off.
_LINES = {
    ("SHOULDER", "ELBOW"): (0.005, 0.014),
    ("ELBOW", "WRIST"): (0.005, 0.013),
    ("HIP", "KNEE"): (0.006, 0.018),
    ("KNEE", "ANKLE"): (0.006, 0.018),
    ("HIP", "SHOULDER"): (0.02, 0.022),
    ("HEEL", "BIG_TOE"): (0.012, 0.02),
    ("ANKLE", "BIG_TOE"): (0.015, 0.02),
    ("ANKLE", "SMALL_TOE"): (0.015, 0.02),
    ("EYE", "EAR"): (0.012, 0.015),
    ("NOSE", "EYE"): (0.01, 0.012),
    ("NOSE", "EAR"): (0.01, 0.012),
}
_ACROSS_LINES = {"SHOULDER": (0.008, 0.025), "HIP": (0.012, 0.03), "EYE": (0.005, 0.015)}
_HEAD_ON_NECK = (0.012, 0.03)
_PALM_LINES = ((0, 5), (0, 17), (5, 17), (0, 2))
_PALM_SPREAD = (0.012, 0.02)
_PLACE_SPREAD_M = 0.08
_DEPTH_SPREAD_M = 0.025
# Beyond this turn of the shoulders, legs that the keypoints lack turn with them.
_MOST_TWIST = 0.7
# A sketch, or a view through a wide lens, has lengths that no body has: this many times further
# off. Reading keypoints that way must halve the cost and save this much, or real foreshortening
# would be lost.
_SKETCH_SLACK = 5.0
_SKETCH_COST = 36.0
# A wrist within the trunk's width is usually this far in front of the spine, not behind it.
_TRUNK_HALF_WIDTH_M, _HAND_IN_FRONT_M, _HAND_IN_FRONT_SPREAD_M = 0.2, 0.14, 0.06


def _lines() -> dict[tuple[int, int], tuple[float, float]]:
    def point(side: str, name: str) -> int:
        return Point.NOSE if name == "NOSE" else Point[f"{side}_{name}"]

    lines = {(point(s, a), point(s, b)): v for (a, b), v in _LINES.items() for s in _SIDES}
    lines |= {(point("LEFT", n), point("RIGHT", n)): v for n, v in _ACROSS_LINES.items()}
    lines |= {(Point.NECK, head): _HEAD_ON_NECK for head in (Point.NOSE, *_HEAD_POINTS[3:])}
    for hand in (LEFT_HAND, RIGHT_HAND):
        lines |= {(hand.start + a, hand.start + b): _PALM_SPREAD for a, b in _PALM_LINES}
    return lines


def lift(keypoints: Keypoints, model: BodyModel, shape: Tensor, start: Pose) -> Pose:
    """The pose in `Camera.for_size(keypoints.size)`. Joints with no evidence stay as in `start`."""
    if fault := fault_of(keypoints):
        raise DiffBodyError(fault)
    person = without_face(keypoints)
    best, cost = lifted_alone(person, model, shape)
    if cost > _SKETCH_COST and person.depth is None:
        sketch, sketch_cost = lifted_alone(person, model, shape, _SKETCH_SLACK)
        best = sketch if sketch_cost < min(cost - _SKETCH_COST, cost / 2) else best
    return as_far_as_shown(
        with_fingers(best, person, Camera.for_size(person.size)), person.found, start
    )


def fault_of(keypoints: Keypoints) -> str:
    """Why no pose can be made of them, if none can."""
    if keypoints.found[BODY].sum() < 3 or not keypoints.found[SHOULDERS + HIPS].any():
        return (
            "The pose has too few body points. It needs three, with a shoulder or a hip among them."
        )
    return "The pose's points all lie in one place. Export it again." * (keypoints.extent_px < 2)


def without_face(keypoints: Keypoints) -> Keypoints:
    """A face's proportions are its owner's, and the head's own points turn it."""
    points = keypoints.points.clone()
    points[FACE] = 0
    return replace(keypoints, points=points)


def pose_terms(person: Keypoints, model: BodyModel, slack: float = 1.0) -> list[Term]:
    """What the keypoints say, and then what poses are like."""
    lines = _line_term(model, person, Camera.for_size(person.size), slack)
    return [lines, usual_angles(), balance_term(model, person), _hands_in_front(model)]


def lifted_alone(
    person: Keypoints, model: BodyModel, shape: Tensor, slack: float = 1.0
) -> tuple[Estimate, float]:
    """The best body for one frame, of all ways in which its limbs could point, and its cost."""
    terms, moved = pose_terms(person, model, slack), moved_joints(person.found)
    first = first_estimate(model, shape, person, Camera.for_size(person.size), terms[1:])
    limbs = [limb for limb in _LIMBS if limb[0] in moved and person.depth is None]
    return _settled(first, terms, limbs)


def as_far_as_shown(estimate: Estimate, found: Tensor, start: Pose) -> Pose:
    """The estimate's pose for the joints that the (136,) `found` points show, and else `start`."""
    rotations, moved = start.rotations.clone(), moved_joints(found)
    rotations[moved] = estimate.pose.rotations[moved]
    if not found[HIPS].any():
        rotations = _from_the_waist(rotations, start.rotations[0])
    return Pose(_with_level_feet(rotations, estimate, moved), estimate.position)


def _settled(
    start: Estimate, terms: Sequence[Term], limbs: Sequence[Sequence[Joint]]
) -> tuple[Estimate, float]:
    best, cost = solve(start, terms, 15)
    for limb in limbs:
        others = [solve(other, terms, 7) for other in _other_depths(best, limb)]
        best, cost = min([(best, cost), *others], key=lambda outcome: outcome[1])
    return solve(best, terms, 6)


def _hands_in_front(model: BodyModel) -> Term:
    joints = model.joints[[Joint.LEFT_WRIST, Joint.RIGHT_WRIST, Joint.SPINE1]]

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        points, rates = estimate.place(joints)
        trunk = estimate.bones.orientations[Joint.SPINE1]
        side, _, front = ((points[:2] - points[2]) @ trunk).T
        within = ramp(side.abs(), _TRUNK_HALF_WIDTH_M, _TRUNK_HALF_WIDTH_M / 2)
        weight = within * (front < _HAND_IN_FRONT_M) / _HAND_IN_FRONT_SPREAD_M
        slopes = trunk[None, :, 2] @ (rates[:2] - rates[2]) * weight[:, None, None]
        return robust((weight * (front - _HAND_IN_FRONT_M))[:, None], slopes, 2.0)

    return term


def moved_joints(found: Tensor) -> list[int]:
    moved: list[int] = [Joint.PELVIS]
    if found[SHOULDERS].any():
        moved += _SPINE
    if found[_HEAD_POINTS].sum() >= 2:
        moved += [Joint.NECK, Joint.HEAD]
    for side, hand, fingers in (
        ("LEFT", LEFT_HAND, LEFT_FINGERS),
        ("RIGHT", RIGHT_HAND, RIGHT_FINGERS),
    ):
        shown_by = {
            "COLLAR": ("ELBOW", "WRIST"),
            "SHOULDER": ("ELBOW", "WRIST"),
            "ELBOW": ("WRIST",),
            "HIP": ("KNEE", "ANKLE"),
            "KNEE": ("ANKLE",),
            "ANKLE": ("BIG_TOE", "SMALL_TOE"),
        }
        for joint, names in shown_by.items():
            if any(found[Point[f"{side}_{name}"]] for name in names):
                moved.append(Joint[f"{side}_{joint}"])
        if found[hand].sum() > 10 and found[Point[f"{side}_WRIST"]]:
            moved += [Joint[f"{side}_WRIST"], *range(fingers.start, fingers.stop)]
    return moved


def _line_term(model: BodyModel, person: Keypoints, camera: Camera, slack: float) -> Term:
    """The lines between landmarks match the keypoints', and the whole stands where they do."""
    lines = {pair: spread for pair, spread in _lines().items() if person.found[list(pair)].all()}
    used = person.found & (torch.arange(COUNT) < BODY.stop)
    placing = used.clone()
    differences = torch.zeros(len(lines), COUNT)
    for row, (start, end) in enumerate(lines):
        differences[row, start], differences[row, end] = -1, 1
        used[[start, end]] = True
    gaps = None if person.depth is None else differences @ person.depth
    differences, placing = differences[:, used], placing[used]
    landmarks, targets = model.landmarks[used], person.points[used, :2]

    unit = pixels_per_metre(person)
    along = normalize(differences @ targets + 1e-6, dim=1)
    frames = torch.stack([along.flip(1) * torch.tensor([-1, 1]), along], 1)
    frames = frames / (torch.tensor(list(lines.values())).view(-1, 2, 1) * unit)
    frames[:, 1] /= slack
    pull = 1 / (_PLACE_SPREAD_M * unit * slack**0.5)

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        placed, placed_rates = estimate.place(landmarks)
        seen, rates = projected(placed, placed_rates, camera)
        off = frames @ (differences @ (seen - targets))[..., None]
        off_rates = frames @ (differences @ rates.flatten(1)).unflatten(1, (2, -1))
        pieces = [
            robust(off[:, 0], off_rates[:, :1], 6.0),
            robust(off[:, 1], off_rates[:, 1:], 4.0),
            robust((seen - targets)[placing] * pull, rates[placing] * pull, 6.0),
        ]
        if gaps is not None:
            deeper = (differences @ placed[:, 2] - gaps) / _DEPTH_SPREAD_M
            pieces.append((deeper, differences @ placed_rates[:, 2] / _DEPTH_SPREAD_M))
        residuals, jacobians = zip(*pieces, strict=True)
        return torch.cat(residuals), torch.cat(jacobians)

    return term


def _other_depths(estimate: Estimate, limb: Sequence[Joint]) -> list[Estimate]:
    """A picture does not show whether a bone points toward the camera or away: try the others."""
    bones = estimate.bones
    segments = bones.positions[list(limb)].diff(dim=0)
    sight = normalize(bones.positions[limb[1]], dim=0)
    reflected = segments - 2 * (segments @ sight)[:, None] * sight
    upper, lower = (
        shortest_turn(segments[i], reflected[i]) @ bones.orientations[limb[i]] for i in (0, 1)
    )
    same_upper, same_lower = bones.orientations[list(limb[:2])]
    others = []
    for first, second in (upper, lower), (upper, same_lower), (same_upper, lower):
        rotations = estimate.pose.rotations.clone()
        rotations[limb[0]] = bones.orientations[PARENTS[limb[0]]].T @ first
        rotations[limb[1]] = first.T @ second
        angles = estimate_of(
            estimate.model, estimate.shape, Pose(rotations, estimate.position)
        ).angles
        others.append(replace(estimate, angles=torch.cat([estimate.angles[:1], angles[1:]])))
    return others


def _from_the_waist(rotations: Tensor, root: Tensor) -> Tensor:
    """The same chest over the pelvis `root`, for keypoints that have no hips."""
    chest = orientations_of(rotations)[Joint.SPINE3]
    left, new_left = root[:, 0], chest[:, 0]
    twist = torch.atan2(torch.linalg.cross(left, new_left) @ _UP, left[::2] @ new_left[::2])
    if twist.abs() > _MOST_TWIST:
        root = roma.rotvec_to_rotmat(twist * _UP) @ root
    rotations = rotations.clone()
    rotations[0] = root
    rotations[_SPINE] = roma.rotvec_to_rotmat(roma.rotmat_to_rotvec(root.T @ chest) / len(_SPINE))
    return rotations


def _with_level_feet(rotations: Tensor, estimate: Estimate, moved: list[int]) -> Tensor:
    """Most skeletons end at the ankles. A foot that is moved and stood on then lies flat."""
    orientations, positions = orientations_of(rotations), estimate.bones.positions
    rotations = rotations.clone()
    for _, knee, ankle in _LIMBS[:2]:
        if knee in moved and ankle not in moved:
            above_other = (positions[ankle] - positions[MIRRORED[ankle]]) @ _UP
            planted = ramp(above_other, 0.16, 0.08) * ramp(orientations[knee, :, 1] @ _UP, 0.5, 0.7)
            level = roma.rotmat_to_rotvec(shortest_turn(orientations[ankle, :, 1], _UP))
            foot = roma.rotvec_to_rotmat(planted * level) @ orientations[ankle]
            rotations[ankle] = orientations[knee].T @ foot
    return rotations

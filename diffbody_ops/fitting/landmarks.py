"""Fits a body's pose to keypoints."""

from __future__ import annotations

import math
from dataclasses import replace

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import BodyModel
from ..body.skeleton import LEFT_FINGERS, RIGHT_FINGERS, Joint
from ..core.camera import Camera
from ..core.pixels import ramp
from ..perception.keypoints import (
    COUNT,
    FACE,
    FEET,
    LEFT_HAND,
    RIGHT_HAND,
    Keypoints,
    Point,
    pixels_per_metre,
)
from .priors import upright, usual_angles, usual_estimate
from .solver import Estimate, Term, projected, robust, solve

_P = Point
HIPS, SHOULDERS = [_P.LEFT_HIP, _P.RIGHT_HIP], [_P.LEFT_SHOULDER, _P.RIGHT_SHOULDER]
KNEES, ANKLES = [_P.LEFT_KNEE, _P.RIGHT_KNEE], [_P.LEFT_ANKLE, _P.RIGHT_ANKLE]
_PALM = [0, 2, 5, 9, 13, 17]

# The pairs whose difference in depth is used, and how far off a network's usually is, in metres.
_DEPTH_PAIRS = {
    **{(_P.LEFT_SHOULDER, _P.RIGHT_SHOULDER): 0.04, (_P.LEFT_HIP, _P.RIGHT_HIP): 0.03},
    **{(_P.LEFT_SHOULDER, _P.LEFT_ELBOW): 0.06, (_P.RIGHT_SHOULDER, _P.RIGHT_ELBOW): 0.06},
    **{(_P.LEFT_ELBOW, _P.LEFT_WRIST): 0.08, (_P.RIGHT_ELBOW, _P.RIGHT_WRIST): 0.08},
    **{(_P.LEFT_HIP, _P.LEFT_KNEE): 0.08, (_P.RIGHT_HIP, _P.RIGHT_KNEE): 0.08},
    **{(_P.LEFT_KNEE, _P.LEFT_ANKLE): 0.14, (_P.RIGHT_KNEE, _P.RIGHT_ANKLE): 0.14},
    **{(_P.LEFT_ANKLE, _P.RIGHT_ANKLE): 0.08, (_P.LEFT_KNEE, _P.RIGHT_KNEE): 0.06},
    **{(_P.LEFT_HEEL, _P.LEFT_BIG_TOE): 0.06, (_P.RIGHT_HEEL, _P.RIGHT_BIG_TOE): 0.06},
    (_P.LEFT_EAR, _P.RIGHT_EAR): 0.04,
}


def _spreads_m() -> Tensor:
    """How far each detected point usually is from the body's own. Clothes hide the hips most."""
    spread = torch.full((COUNT,), 0.012)
    spread[HIPS], spread[SHOULDERS], spread[KNEES], spread[FEET] = 0.022, 0.016, 0.016, 0.018
    spread[[_P.LEFT_EAR, _P.RIGHT_EAR]], spread[_P.NECK] = 0.02, 0.05
    # A face's points err together, so each counts for less than its own error would allow.
    spread[FACE] = 0.012
    spread[FACE.start : FACE.start + 17] = 0.018
    spread[LEFT_HAND], spread[RIGHT_HAND] = 0.015, 0.015
    return spread


SPREADS_M = _spreads_m()


def landmark_term(
    model: BodyModel, person: Keypoints, camera: Camera, spreads_m: Tensor, knee: float = 3.0
) -> Term:
    """The body's landmarks lie on the keypoints, and at their depths if those are known."""
    used = person.found & spreads_m.isfinite()
    points, targets = model.landmarks[used], person.points[used, :2]
    weights = person.points[used, 2].clamp(max=1) / (spreads_m[used] * pixels_per_metre(person))
    rows = [torch.zeros(0, COUNT)]
    for (a, b), spread in _DEPTH_PAIRS.items():
        if person.depth is not None and used[a] and used[b]:
            rows.append(torch.zeros(1, COUNT))
            rows[-1][0, [a, b]] = (
                torch.tensor([1, -1]) * person.points[[a, b], 2].min().sqrt() / spread
            )
    pairs = torch.cat(rows)
    gaps = pairs @ (torch.zeros(COUNT) if person.depth is None else person.depth)
    pairs = pairs[:, used]

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        placed, rates = estimate.place(points)
        seen, seen_rates = projected(placed, rates, camera)
        across = robust(
            (seen - targets) * weights[:, None], seen_rates * weights[:, None, None], knee
        )
        along = robust((pairs @ placed[:, 2] - gaps)[:, None], (pairs @ rates[:, 2])[:, None], knee)
        return torch.cat([across[0], along[0]]), torch.cat([across[1], along[1]])

    return term


def body_spreads() -> Tensor:
    """The spreads without the fingers, which would otherwise bend the arm to reach their points."""
    spreads = SPREADS_M.clone()
    for hand in (LEFT_HAND, RIGHT_HAND):
        spreads[[hand.start + i for i in range(21) if i not in _PALM]] = torch.inf
    return spreads


def balance_term(model: BodyModel, person: Keypoints) -> Term:
    """`priors.upright`, as sure as the keypoints make it. Legs out of view count as standing."""
    points, unit = person.points[:, :2], pixels_per_metre(person)
    if not person.found[HIPS + KNEES].all():
        return upright(model, 1.0, 1.0)
    torso = (points[SHOULDERS].mean(0) - points[HIPS].mean(0)).norm()
    drop = (points[KNEES] - points[HIPS])[:, 1].max() / torch.maximum(
        torso, torch.tensor(0.45 * unit)
    )
    standing = float(ramp(drop, 0.45, 0.65))
    lift_m = points[ANKLES, 1].diff().abs()[0] / unit * person.found[ANKLES].all()
    return upright(model, standing, float(ramp(lift_m, 0.2, 0.08)))


def body_terms(model: BodyModel, person: Keypoints, camera: Camera) -> list[Term]:
    """All that the keypoints say about a pose, without the fingers."""
    on_points = landmark_term(model, person, camera, body_spreads())
    return [usual_angles(), balance_term(model, person), on_points]


def first_estimate(
    model: BodyModel, shape: Tensor, person: Keypoints, camera: Camera, terms: list[Term]
) -> Estimate:
    """The best of a few starts: as the shoulders face, and their mirror image in depth."""
    points, found = person.points[:, :2], person.found
    unit = pixels_per_metre(person)
    top = _middle(person, SHOULDERS, points[found].mean(0))
    hips = _middle(person, HIPS, top + torch.tensor([0, 0.5 * unit]))
    down = normalize(hips - top, dim=0)
    position = camera.unproject(hips, torch.tensor(camera.focal_px / unit))
    across = points[SHOULDERS[0]] - points[SHOULDERS[1]]
    cosine = float(across[0] * down[1] - across[1] * down[0]) / (0.34 * unit)
    if person.depth is not None:
        yaws = [math.atan2(float(-person.depth[SHOULDERS].diff()) / 0.34, cosine)]
    else:
        yaw = math.acos(min(max(cosine, -0.95), 0.95)) if found[SHOULDERS].all() else math.pi / 2
        yaws = [yaw, -yaw]
    roll = math.atan2(-float(down[0]), float(down[1]))
    roots = [roma.euler_to_rotmat("xyz", [0.0, -yaw, roll]) for yaw in yaws]
    gentle = landmark_term(model, person, camera, 3 * body_spreads(), knee=10)
    tries = [solve(usual_estimate(model, shape, r, position), [gentle, *terms], 10) for r in roots]
    return min(tries, key=lambda outcome: outcome[1])[0]


def _middle(person: Keypoints, pair: list[Point], otherwise: Tensor) -> Tensor:
    seen = person.points[pair][person.found[pair], :2]
    return seen.mean(0) if len(seen) else otherwise


def with_fingers(estimate: Estimate, person: Keypoints, camera: Camera) -> Estimate:
    """Fits the wrist and the fingers of each hand that has its own landmarks."""
    spreads, free = torch.full((COUNT,), torch.inf), list[int]()
    points = person.points.clone()
    seen = camera.project(estimate.model.posed_landmarks(estimate.shape, estimate.pose))
    hands = (
        (LEFT_HAND, Joint.LEFT_WRIST, LEFT_FINGERS),
        (RIGHT_HAND, Joint.RIGHT_WRIST, RIGHT_FINGERS),
    )
    for hand, wrist, fingers in hands:
        if person.found[hand].sum() > len(_PALM):
            spreads[hand] = 0.006
            free += [wrist, *range(fingers.start, fingers.stop)]
            points[hand, :2] += (seen[hand] - points[hand, :2])[_PALM].mean(0)
    if not free:
        return estimate

    def stay(trial: Estimate) -> tuple[Tensor, Tensor]:
        return 1e4 * (trial.position - estimate.position), 1e4 * torch.eye(3, trial.parameter_count)

    term = landmark_term(estimate.model, replace(person, points=points), camera, spreads)
    start = replace(estimate, free=tuple(free), shape_free=False)
    return replace(estimate, angles=solve(start, [term, usual_angles(), stay], 6)[0].angles)

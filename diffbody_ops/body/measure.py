"""Height, weight and girths of a shape, taken in the template's stance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .model import BodyModel, Points
from .skeleton import Joint, Part

DENSITY_KG_M3 = 980.0  # of a whole body with air in its lungs

# Heights of the tapes on the average adult, as shares of the stature. A tape then follows the skin.
_CHEST_LEVEL = 0.715
_NAVEL_LEVEL = 0.605
_BUTTOCK_LEVEL = 0.515
_THIGH_BELOW_CROTCH_M = 0.035
_ARM_ALONG_BONE = 0.6
# How far from its plane a tape looks for edges. More is slower; less could lose a sagging belly.
_TAPE_REACH_M = 0.06
# A convex outline's length is pi times its mean width. 60 widths give it within 0.03%.
_ANGLES = torch.arange(120) * (2 * math.pi / 120)


@dataclass(frozen=True)
class Measurements:
    height_cm: float
    weight_kg: float
    chest_cm: float
    waist_cm: float  # at the navel
    hips_cm: float  # around the buttocks
    shoulders_cm: float  # straight across, between their bony tips
    arm_cm: float  # around the upper arm
    thigh_cm: float
    leg_length_cm: float  # from the floor to the crotch

    @property
    def bmi(self) -> float:
        return self.weight_kg / (self.height_cm / 100) ** 2


NAMES = tuple(field.name for field in fields(Measurements))


class Gauge(Protocol):
    def read(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        """The value, and its (S,) rate of change with the shape."""


@dataclass(frozen=True, eq=False)
class Span:
    """In cm, along one axis, from the lowest of some points to the furthest of others."""

    low: Points
    high: Points
    axis: int
    to_nearest: bool = False

    def read(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        low, first = self.low.at(shape)[:, self.axis].min(0)
        ends = self.high.at(shape)[:, self.axis]
        high, last = ends.min(0) if self.to_nearest else ends.max(0)
        rate = self.high.directions[:, last, self.axis] - self.low.directions[:, first, self.axis]
        return 100 * (high - low), 100 * rate


@dataclass(frozen=True, eq=False)
class Tape:
    """In cm, around the convex hull of a plane cut, as a tape measure lies."""

    points: Points
    edges: Tensor  # (2, E) into `points`
    centre: Points  # one point of the plane
    normal: Tensor  # (3,)
    outward: Tensor  # (K, 3) directions, evenly spread in the plane

    def read(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        points = self.points.at(shape) - self.centre.at(shape)
        start, end, share = _crossings(points @ self.normal, self.edges)
        outline = torch.lerp(points[start], points[end], share[:, None])
        reach, outermost = (self.outward @ outline.T).max(1)
        pull = torch.zeros_like(points)
        pull.index_add_(0, start[outermost], self.outward * (1 - share[outermost, None]))
        pull.index_add_(0, end[outermost], self.outward * share[outermost, None])
        step = 100 * 2 * math.pi / len(self.outward)
        return step * reach.sum(), step * (self.points.directions.flatten(1) @ pull.flatten())


@dataclass(frozen=True, eq=False)
class Scales:
    """In kg, from the volume that the surface encloses."""

    surface: Points
    corners: Tensor  # (3 F,) the faces' first corners, then their second and third

    def read(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        points = self.surface.at(shape)
        x, y, z = (axis.index_select(0, self.corners).view(3, -1) for axis in points.T.contiguous())
        x, y, z = x[1:] - x[0], y[1:] - y[0], z[1:] - z[0]
        areas = (y[0] * z[1] - z[0] * y[1], z[0] * x[1] - x[0] * z[1], x[0] * y[1] - y[0] * x[1])
        # The volume's gradient at a vertex is a third of the area vectors around it.
        around = [torch.bincount(self.corners, area.repeat(3), len(points)) for area in areas]
        gradient = torch.stack(around, 1).flatten() * (DENSITY_KG_M3 / 6)
        return (gradient * points.flatten()).sum() / 3, self.surface.directions.flatten(
            1
        ) @ gradient


def _crossings(heights: Tensor, edges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The ends of the edges that cross height zero, and how far along they do."""
    above = (heights > 0)[edges]
    start, end = edges[:, above[0] != above[1]]
    return start, end, heights[start] / (heights[start] - heights[end])


def _tape(model: BodyModel, parts: Sequence[Part], origin: Tensor, normal: Tensor) -> Tape:
    heights = (model.surface.template - origin) @ normal
    near = torch.isin(model.parts, torch.tensor(parts)) & (heights.abs() < _TAPE_REACH_M)
    edges = torch.stack([model.faces.flatten(), model.faces.roll(1, 1).flatten()])
    edges = edges[:, (edges[0] < edges[1]) & near[edges].any(0)]
    used, edges = edges.unique(return_inverse=True)
    points = model.surface[used]
    start, end, share = _crossings(heights[used], edges)
    shares = torch.zeros(len(used)).index_add(0, start, 1 - share).index_add(0, end, share)
    forward = torch.tensor([0.0, 0.0, 1.0])
    side = normalize(torch.linalg.cross(normal, forward), dim=0)
    outward = _ANGLES.cos()[:, None] * side + _ANGLES.sin()[:, None] * side.cross(normal, 0)
    return Tape(points, edges, points.blend(shares[None] / len(share)), normal, outward)


@lru_cache(maxsize=4)
def gauges(model: BodyModel) -> dict[str, Gauge]:
    """How each of the `Measurements` is taken on this model."""
    surface, joints = model.surface, model.joints.template
    x, y, _ = surface.template.T
    up = torch.tensor([0.0, 1.0, 0.0])
    soles, crown = surface[y < y.min() + 0.01], surface[y > y.max() - 0.02]
    midline = (model.mirror == torch.arange(len(y))) | (x.abs() < 1e-3)
    crotch = y[midline].min()

    def trunk(level: float) -> Tape:
        parts = (Part.TORSO, Part.LEFT_THIGH, Part.RIGHT_THIGH)
        return _tape(model, parts, up * torch.lerp(y.min(), y.max(), level), up)

    shoulder, elbow = joints[Joint.LEFT_SHOULDER], joints[Joint.LEFT_ELBOW]
    above_shoulder = shoulder + torch.tensor([0.02, 0.05, 0.0])
    tip = int((surface.template - above_shoulder).norm(dim=1).argmin())
    biceps = torch.lerp(shoulder, elbow, _ARM_ALONG_BONE)
    return {
        "height_cm": Span(soles, crown, 1),
        "weight_kg": Scales(surface, model.faces.T.flatten()),
        "chest_cm": trunk(_CHEST_LEVEL),
        "waist_cm": trunk(_NAVEL_LEVEL),
        "hips_cm": trunk(_BUTTOCK_LEVEL),
        "shoulders_cm": Span(surface[[int(model.mirror[tip])]], surface[[tip]], 0),
        "arm_cm": _tape(model, [Part.LEFT_UPPER_ARM], biceps, normalize(elbow - shoulder, dim=0)),
        "thigh_cm": _tape(model, [Part.LEFT_THIGH], up * (crotch - _THIGH_BELOW_CROTCH_M), up),
        "leg_length_cm": Span(soles, surface[midline & (y < crotch + 0.03)], 1, to_nearest=True),
    }


def read(model: BodyModel, shape: Tensor, names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """(K,) values of the named measurements, and their (K, S) Jacobian."""
    values, rates = zip(*(gauges(model)[name].read(shape) for name in names), strict=True)
    return torch.stack(values), torch.stack(rates)


def measure(model: BodyModel, shape: Tensor) -> Measurements:
    return Measurements(*read(model, shape, NAMES)[0].tolist())


def bmi_of(model: BodyModel, shape: Tensor) -> float:
    """Without the time that the girths take."""
    height_cm, weight_kg = read(model, shape, ["height_cm", "weight_kg"])[0].tolist()
    return float(weight_kg / (height_cm / 100) ** 2)

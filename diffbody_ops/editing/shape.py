"""Edits of the shape, in kilograms and centimetres."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass

import torch
from torch import Tensor

from ..body.controls import REGIONS, control, fat, reach
from ..body.facts import BMI_RANGE, HEIGHT_RANGE_CM, Facts, weight_range_kg
from ..body.measure import read
from ..body.model import BodyModel
from ..core.errors import DiffBodyError

# A photo gives the weight only roughly, so a relative edit of an estimated weight is refused only
# where even a poor estimate leaves no doubt.
_ESTIMATED_BMI_RANGE = (12.5, 60.0)
# The share by which each region may change. Further, it no longer joins its neighbours smoothly.
_REGION_SHARE = {
    "chest_cm": 0.2,
    "waist_cm": 0.25,
    "hips_cm": 0.2,
    "shoulders_cm": 0.2,
    "arm_cm": 0.3,
    "thigh_cm": 0.25,
    "leg_length_cm": 0.15,
}
_MAKES_UP = 0.12  # the share by which another region may change, to make up a named weight
_MUSCLE_SPREADS = 2.5  # standard deviations at a muscularity of 1
_ROUNDING = 0.05  # a limit is printed to one decimal, and what is printed must be accepted


@dataclass(frozen=True)
class ShapeEdit:
    """Each measurement has an absolute target, or an amount to add; not both.

    Attributes:
        muscularity: from -1 to 1. It trades fat for muscle at the same weight.
        face_strength: how far the face follows the weight. 0 leaves the head exactly as it is, and
            0.5 changes it as much as a real one.
    """

    add_kg: float = 0.0
    weight_kg: float | None = None
    add_cm: float = 0.0
    height_cm: float | None = None
    add_chest_cm: float = 0.0
    chest_cm: float | None = None
    add_waist_cm: float = 0.0
    waist_cm: float | None = None
    add_hips_cm: float = 0.0
    hips_cm: float | None = None
    add_shoulders_cm: float = 0.0
    shoulders_cm: float | None = None
    add_arm_cm: float = 0.0
    arm_cm: float | None = None
    add_thigh_cm: float = 0.0
    thigh_cm: float | None = None
    add_leg_length_cm: float = 0.0
    leg_length_cm: float | None = None
    muscularity: float = 0.0
    face_strength: float = 0.5
    shading: float = 1.0

    def __post_init__(self) -> None:
        if not all(value is None or math.isfinite(value) for value in astuple(self)):
            raise DiffBodyError("A shape edit is NaN or infinite. Give an ordinary number.")
        for name in ("weight_kg", "height_cm", *REGIONS):
            if getattr(self, name) is not None and self._added(name):
                raise DiffBodyError(
                    f"The {_label(name)} has both a target and an amount to add. Give one of them."
                )
        if abs(self.muscularity) > 1:
            raise DiffBodyError(f"Muscularity is {self.muscularity:g}. Give -1 to 1.")
        if not 0 <= self.face_strength <= 1:
            raise DiffBodyError(f"The face strength is {self.face_strength:g}. Give 0 to 1.")

    def _added(self, name: str) -> float:
        field = {"weight_kg": "add_kg", "height_cm": "add_cm"}.get(name, f"add_{name}")
        return float(getattr(self, field))

    def asks_for(self, name: str) -> bool:
        return getattr(self, name) is not None or self._added(name) != 0

    def target(self, name: str, now: float) -> float:
        absolute = getattr(self, name)
        return now + self._added(name) if absolute is None else float(absolute)


def solve_shape(
    model: BodyModel,
    shape: Tensor,
    edit: ShapeEdit,
    facts: Facts | None = None,
    fitted: Tensor | None = None,
) -> Tensor:
    """This person's own shape, changed only by what the edit names.

    Args:
        facts: what is known about the person. An estimated weight has a wider range.
        fitted: their shape before any edit. The limits hold for the sum of all edits since.
    """
    estimated = facts is None or facts.weight_kg is None
    sized = _with_size(model, shape, edit, estimated)
    return _with_regions(model, sized, edit, shape if fitted is None else fitted, shape)


def _with_size(model: BodyModel, shape: Tensor, edit: ShapeEdit, estimated: bool) -> Tensor:
    if not (edit.asks_for("height_cm") or edit.asks_for("weight_kg") or edit.muscularity):
        return shape
    height_now, weight_now = read(model, shape, ["height_cm", "weight_kg"])[0].tolist()
    height = edit.target("height_cm", height_now)
    _check("height_cm", height, height_now, _including(HEIGHT_RANGE_CM, height_now))
    weight = same_bmi = weight_now * (height / height_now) ** 2
    if edit.asks_for("weight_kg"):
        weight = edit.target("weight_kg", weight_now)
        rough = estimated and edit.weight_kg is None
        bmi = _ESTIMATED_BMI_RANGE if rough else BMI_RANGE
        why = f" (BMI {bmi[0]:g} to {bmi[1]:g} at {height:.0f} cm)"
        hint = " If the estimate is wrong, give the true height and weight." if estimated else ""
        limits = _including(weight_range_kg(height, bmi), same_bmi)
        _check("weight_kg", weight, weight_now, limits, why, hint)

    moves = [control(model, "stature"), fat(model, shape, edit.face_strength)]
    shape = shape + edit.muscularity * _MUSCLE_SPREADS * control(model, "muscle")
    return reach(model, shape, {"height_cm": height, "weight_kg": weight}, moves)


def _with_regions(
    model: BodyModel, shape: Tensor, edit: ShapeEdit, fitted: Tensor, start: Tensor
) -> Tensor:
    """Regions change the weight and the height with them, unless the edit names those."""
    if not any(edit.asks_for(name) for name in REGIONS):
        return shape
    names = [*REGIONS, "height_cm", "weight_kg"]
    values, jacobian = read(model, shape, names)
    now = dict(zip(names, values.tolist(), strict=True))

    # Neighbouring regions overlap. These mixtures of them each change one measurement alone.
    overlapping = torch.stack([control(model, name) for name in REGIONS.values()], 1)
    alone = overlapping @ torch.linalg.inv(jacobian[: len(REGIONS)] @ overlapping)
    # What earlier edits have done to the regions counts toward their limits.
    regional = torch.zeros_like(shape)
    regional[overlapping.any(1)] = (start - fitted)[overlapping.any(1)]
    plain = dict(zip(names, read(model, shape - regional, names)[0].tolist(), strict=True))
    targets, moves = {}, []
    for name, move in zip(REGIONS, alone.T, strict=True):
        if edit.asks_for(name):
            targets[name] = edit.target(name, now[name])
            low, high = (plain[name] * (1 + way * _REGION_SHARE[name]) for way in (-1, 1))
            _check(name, targets[name], now[name], _including((low, high), now[name]))
            moves.append(move)
    if edit.asks_for("height_cm"):
        targets["height_cm"] = now["height_cm"]
        moves.append(control(model, "trunk"))
    if edit.asks_for("weight_kg"):
        targets["weight_kg"] = now["weight_kg"]
        moves.append(fat(model, shape, edit.face_strength))
    result = reach(model, shape, targets, moves)
    others = [name for name in REGIONS if not edit.asks_for(name)]
    for name, value in zip(
        others,
        read(model, result, names)[0][[names.index(n) for n in others]].tolist(),
        strict=True,
    ):
        if abs(value / now[name] - 1) > _MAKES_UP:
            raise DiffBodyError(
                f"To hold the weight and the height, the {_label(name)} would have to go from "
                f"{now[name]:.0f} to {value:.0f} cm. Leave those out, or change the regions less."
            )
    return result


def _including(limits: tuple[float, float], value: float) -> tuple[float, float]:
    """Someone who is fitted beyond a limit may stay there, or move toward it."""
    return min(limits[0], value), max(limits[1], value)


def _label(name: str) -> str:
    return name[:-3].replace("_", " ")


def _check(
    name: str, target: float, now: float, limits: tuple[float, float], why: str = "", hint: str = ""
) -> None:
    low, high = limits
    if low - _ROUNDING <= target <= high + _ROUNDING:
        return
    unit = name[-2:]
    raise DiffBodyError(
        f"A target of {target:.1f} {unit} for the {_label(name)} is out of range. It is {now:.1f} "
        f"{unit} now, and can be {low:.1f} to {high:.1f} {unit}{why}: a change of "
        f"{low - now:+.1f} to {high - now:+.1f} {unit}.{hint}"
    )

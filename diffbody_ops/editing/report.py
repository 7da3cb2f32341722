"""What an edit achieved, in kilograms and centimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from torch import Tensor

from ..body.measure import measure
from ..perception.choice import choice_in_words
from ..texture.avatar import Avatar

_LABELS = {
    "height_cm": ("Height", "cm"),
    "weight_kg": ("Weight", "kg"),
    "bmi": ("BMI", ""),
    "chest_cm": ("Chest", "cm"),
    "waist_cm": ("Waist", "cm"),
    "hips_cm": ("Hips", "cm"),
    "shoulders_cm": ("Shoulders", "cm"),
    "arm_cm": ("Upper arm", "cm"),
    "thigh_cm": ("Thigh", "cm"),
    "leg_length_cm": ("Leg length", "cm"),
}


def report(avatar: Avatar) -> dict[str, Any]:
    """Plain values, ready for JSON. "estimated" names the figures that the user did not give."""
    body = avatar.body

    def figures(shape: Tensor) -> dict[str, float]:
        measured = measure(body.model, shape)
        values = asdict(measured) | {"bmi": measured.bmi}
        return {name: round(values[name], 2) for name in _LABELS}

    known = set(body.facts.measured)
    if known == {"height_cm", "weight_kg"}:
        known.add("bmi")
    return {
        "before": figures(body.shape),
        "after": figures(avatar.shape),
        "estimated": [name for name in _LABELS if name not in known]
        + ["sex"] * (not body.facts.sex),
        "sex": body.facts.sex or ("male" if body.model.maleness_of(body.shape) > 0 else "female"),
        "people": len(body.observation.people),
        "person": body.observation.index + 1,
        "body_model": body.model.name,
        "silhouette_iou": round(body.silhouette_iou, 3),
    }


def group_report(avatars: Sequence[Avatar]) -> dict[str, Any]:
    """The first person's `report`. With several, "group" has each one's, from the left."""
    reports = sorted(map(report, avatars), key=lambda figures: figures["person"])
    return reports[0] | ({"group": reports} if len(reports) > 1 else {})


def report_text(figures: dict[str, Any]) -> str:
    """A `report` or a `group_report`, to read."""
    if "group" in figures:
        return "\n\n".join(map(report_text, figures["group"]))
    who = choice_in_words(figures["person"] - 1, figures["people"])
    lines = [f"Person: {who}"] if who else []
    lines.append(f"Sex: {figures['sex']}" + " (estimated)" * ("sex" in figures["estimated"]))
    for name, (label, unit) in _LABELS.items():
        before, after = (round(figures[when][name], 1) for when in ("before", "after"))
        change = round(after - before, 1)
        line = f"{label}: {before:.1f}" + (f" → {after:.1f}" if change else "") + f" {unit}"
        lines.append(line.rstrip() + (f" ({change:+.1f})" if change else ""))
    lines.append(f"Fit: {figures['body_model']}, silhouette IoU {figures['silhouette_iou']:.2f}")
    unknown = [name[:-3] for name in ("height_cm", "weight_kg") if name in figures["estimated"]]
    if unknown:
        lines.append(
            "The absolute figures are estimates from one photo. Give the true "
            f"{' and '.join(unknown)} to calibrate them."
        )
    else:
        lines.append("Calibrated by the true height and weight. The girths are estimates.")
    return "\n".join(lines)

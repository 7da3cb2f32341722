"""How exactly shape edits are met, as trimesh measures the mesh.

python benchmarks/measurements.py
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import trimesh
from scipy.spatial import ConvexHull
from torch import Tensor

sys.path.append(str(Path(__file__).resolve().parents[1]))

from diffbody_ops.body.baked import load_anny
from diffbody_ops.body.controls import REGIONS, control
from diffbody_ops.body.measure import Span, Tape, gauges
from diffbody_ops.body.model import BodyModel
from diffbody_ops.editing.shape import ShapeEdit, solve_shape

GIRTHS = ("waist_cm", "chest_cm", "hips_cm", "thigh_cm", "arm_cm")
# ANSUR II: the mean person, and the first four girths' growth per 10 kg at the same height.
SURVEY = {
    "women": (-1.0, 163.0, 68.0, (9.1, 7.3, 6.9, 5.1)),
    "men": (1.0, 176.0, 85.0, (8.0, 6.2, 5.3, 4.1)),
}
# ANSUR II: the gauge and the axis of each measure, and its power of weight in women and in men.
POWERS = {
    "waist width": ("waist_cm", 0, (0.64, 0.62)),
    "waist depth": ("waist_cm", 2, (0.88, 0.85)),
    "hip width": ("hips_cm", 0, (0.41, 0.36)),
    "chest width": ("chest_cm", 0, (0.32, 0.27)),
    "chest depth": ("chest_cm", 2, (0.65, 0.61)),
}


def _loops(mesh: trimesh.Trimesh, normal: np.ndarray, origin: np.ndarray) -> list[np.ndarray]:
    section = mesh.section(normal, origin)
    assert section is not None
    return list(section.discrete)


def by_trimesh(model: BodyModel, shape: Tensor) -> dict[str, float]:
    """All measurements. Only where each is taken comes from the code that is judged."""
    vertices = model.surface.at(shape).double().numpy()
    mesh = trimesh.Trimesh(vertices, model.faces.numpy(), process=False)
    values = {"height_cm": 100 * mesh.extents[1], "weight_kg": 980 * mesh.volume}
    for name, gauge in gauges(model).items():
        if isinstance(gauge, Tape):
            centre, normal = gauge.centre.at(shape)[0].double().numpy(), gauge.normal.numpy()
            loops = _loops(mesh, normal, centre)
            own = min(loops, key=lambda loop: np.linalg.norm(loop.mean(0) - centre))
            flat = trimesh.transform_points(own, trimesh.geometry.plane_transform(centre, normal))
            values[name] = 100 * ConvexHull(flat[:, :2]).area
    shoulders = gauges(model)["shoulders_cm"]
    assert isinstance(shoulders, Span)
    values["shoulders_cm"] = 100 * float(
        (shoulders.high.at(shape) - shoulders.low.at(shape)).norm()
    )
    midline = _loops(mesh, np.eye(3)[0], np.full(3, 1e-5))
    values["leg_length_cm"] = 100 * (max(midline, key=len)[:, 1].min() - mesh.bounds[0, 1])
    return values


def people(model: BodyModel, count: int) -> Tensor:
    return torch.randn(count, model.shape_count, generator=torch.Generator().manual_seed(0))


def size_errors(model: BodyModel, shape: Tensor, bmi: float, height_cm: float) -> list[float]:
    """In kg and in cm."""
    weight_kg = bmi * (height_cm / 100) ** 2
    edited = solve_shape(model, shape, ShapeEdit(weight_kg=weight_kg, height_cm=height_cm))
    got = by_trimesh(model, edited)
    return [abs(got["weight_kg"] - weight_kg), abs(got["height_cm"] - height_cm)]


def region_errors(model: BodyModel, shape: Tensor, name: str, change: float) -> list[float]:
    """The miss in cm, and the most that another region moves as a share of the change."""
    before = by_trimesh(model, shape)
    after = by_trimesh(model, solve_shape(model, shape, ShapeEdit(**{f"add_{name}": change})))
    others = max(abs(after[other] - before[other]) for other in REGIONS if other != name)
    return [abs(after[name] - before[name] - change), others / abs(change)]


def slopes(model: BodyModel, group: str) -> list[float]:
    maleness, height_cm, weight_kg, _ = SURVEY[group]
    light, heavy = (
        by_trimesh(model, solve_shape(model, maleness * control(model, "sex"), edit))
        for edit in (ShapeEdit(height_cm=height_cm, weight_kg=weight_kg + k) for k in (-10, 10))
    )
    return [(heavy[name] - light[name]) / 2 for name in GIRTHS[:4]]


def _worst(errors: Iterable[list[float]]) -> list[float]:
    return [round(float(max(column)), 3) for column in zip(*errors, strict=True)]


def extent_m(model: BodyModel, shape: Tensor, gauge: str, axis: int) -> float:
    """Of the trunk's section at the level of a tape."""
    tape = gauges(model)[gauge]
    assert isinstance(tape, Tape)
    mesh = trimesh.Trimesh(model.surface.at(shape), model.faces, process=False)
    loops = _loops(mesh, tape.normal.numpy(), tape.centre.at(shape)[0].numpy())
    return max(float(np.ptp(loop[:, axis])) for loop in loops)


def powers(model: BodyModel, group: str) -> dict[str, float]:
    """From 10 kg under the survey's mean weight to 10 kg over it."""
    maleness, height_cm, weight_kg, _ = SURVEY[group]
    light, heavy = (
        solve_shape(model, maleness * control(model, "sex"), edit)
        for edit in (ShapeEdit(height_cm=height_cm, weight_kg=weight_kg + k) for k in (-10, 10))
    )
    return {
        name: np.log(extent_m(model, heavy, gauge, axis) / extent_m(model, light, gauge, axis))
        / np.log((weight_kg + 10) / (weight_kg - 10))
        for name, (gauge, axis, _) in POWERS.items()
    }


def main() -> None:
    model = load_anny()
    shapes, bmis = people(model, 10), (15, 20, 25, 30, 40, 50)
    sizes = (size_errors(model, s, bmi, cm) for s in shapes for bmi in bmis for cm in (150, 195))
    print("weight and height, worst kg and cm:", _worst(sizes))
    sized = [
        solve_shape(model, shape, ShapeEdit(height_cm=170, weight_kg=bmi * 1.7**2))
        for shape in shapes[:5]
        for bmi in (15, 25, 35, 50)
    ]
    for name in REGIONS:
        errors = (region_errors(model, shape, name, cm) for shape in sized for cm in (-5, 5))
        print(f"{name} by 5 cm, worst cm and share that leaks:", _worst(errors))
    for group, (*_, survey) in SURVEY.items():
        print(group, GIRTHS[:4], "per 10 kg:", np.round(slopes(model, group), 1), "survey:", survey)
    for index, group in enumerate(SURVEY):
        for name, power in powers(model, group).items():
            print(f"{group}, power of the {name}: {power:.2f}, survey: {POWERS[name][2][index]}")
    for edit in ShapeEdit(add_kg=20), ShapeEdit(add_kg=20, add_cm=5, add_waist_cm=-6, add_arm_cm=2):
        began = time.process_time()
        for shape in shapes:
            solve_shape(model, shape, edit)
        print(f"{1000 * (time.process_time() - began) / len(shapes):.0f} ms of CPU an edit")


if __name__ == "__main__":
    main()

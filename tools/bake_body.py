"""Bakes Anny (NAVER, Apache-2.0; MakeHuman's assets, CC0) into the package's default body.

    python tools/bake_body.py

It needs the `anny` package, which the pack itself does not.
"""

from __future__ import annotations

import sys
from pathlib import Path

import torch
from torch import Tensor

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

from baking.directions import J, Sculptor, girths, proportions, smoothstep  # noqa: E402
from baking.fat import body_fat  # noqa: E402
from baking.landmarks import landmarks, scalp  # noqa: E402
from baking.source import Source  # noqa: E402
from diffbody_ops.body.baked import FILE_NAME, save_baked  # noqa: E402
from diffbody_ops.body.controls import control, reach  # noqa: E402
from diffbody_ops.body.measure import read  # noqa: E402
from diffbody_ops.body.model import BodyModel, Points  # noqa: E402
from diffbody_ops.body.skeleton import Joint  # noqa: E402
from diffbody_ops.body.stance import bind_rotations  # noqa: E402
from diffbody_ops.perception.keypoints import LEFT_HAND  # noqa: E402

WOMAN, MAN = 1.0, 0.0  # Anny's "gender"
AVERAGE = {WOMAN: (163.0, 63.0), MAN: (176.0, 78.0)}  # cm and kg
FAT_SPREAD_KG = 11.0
# ANSUR II: cm of girth per kg at the same height, and the mean weight that they hold around.
GIRTHS = {"waist_cm": "waist", "chest_cm": "chest", "hips_cm": "hips", "thigh_cm": "thighs"}
SLOPES = {WOMAN: (0.91, 0.73, 0.69, 0.51), MAN: (0.80, 0.62, 0.53, 0.41)}
SURVEY_KG = {WOMAN: 68.0, MAN: 85.0}
# Anny's hips and waist are wider than real ones, so a real person's would be read as thin. At the
# survey's weight they are brought to these, which is as far as they go without a dent.
HIPS_CM, WAIST_CM = 105.5, {WOMAN: 88.5, MAN: 97.0}


def assemble(source: Source, template: Tensor, directions: dict[str, Tensor]) -> BodyModel:
    stacked = torch.stack(list(directions.values()))
    everything = Points(template, stacked, torch.cat([source.weights, torch.eye(J)]))
    surface, joints = everything[:-J], everything[-J:]
    marks = landmarks(source, surface, joints)
    tips = marks.template[LEFT_HAND][[8, 12, 20, 16, 4]]
    return BodyModel(
        name="Anny",
        surface=surface,
        landmarks=marks,
        joints=joints,
        faces=source.faces,
        bind=bind_rotations(joints.template, tips),
        mirror=source.mirror,
        scalp=scalp(source),
        controls={name: index for index, name in enumerate(directions)},
        maleness=torch.zeros(len(directions)),
    )


def _grown(source: Source, start: Tensor, gender: float) -> tuple[BodyModel, Tensor]:
    """A body with its own fat, proportions and girths, and their (S, V + J, 3) directions."""
    sculptor = Sculptor(source, start)
    fat = body_fat(sculptor, male=gender == MAN)
    directions = {"fat": fat, **proportions(sculptor), **girths(sculptor)}
    return assemble(source, start, directions), torch.stack(list(directions.values()))


def _of_flesh(model: BodyModel, shape: Tensor, directions: Tensor) -> Tensor:
    """The motion of a shape, with the shoulders where its stature alone would put them."""
    apart, shoulders = (
        model.joints.directions[:, Joint.LEFT_SHOULDER, 0],
        control(model, "shoulders"),
    )
    carried = (shape * control(model, "fat")) @ apart
    return torch.einsum("s,snk->nk", shape - shoulders * carried / (shoulders @ apart), directions)


def average_and_fat(source: Source, gender: float) -> tuple[Tensor, Tensor]:
    """The average person of one sex, and their direction of fat below the head."""
    (height_cm, weight_kg), body = (
        AVERAGE[gender],
        source.body(gender=gender, muscle=0.3, weight=0.5),
    )
    model, directions = _grown(source, body, gender)
    fat, stature, hips, waist = (control(model, n) for n in ("fat", "stature", "hips", "waist"))
    zero, size = (
        torch.zeros(model.shape_count),
        {"height_cm": height_cm, "weight_kg": SURVEY_KG[gender]},
    )
    narrower = {"hips_cm": HIPS_CM, "waist_cm": WAIST_CM[gender]}
    shape = reach(model, zero, size | narrower, [stature, fat, hips, waist])
    body = body + _of_flesh(model, shape, directions)

    # The survey's powers hold at its own weight. Small corrections bring the girths to its slopes.
    model, directions = _grown(source, body, gender)
    _, rates = read(model, zero, ["weight_kg", *GIRTHS])
    excess = rates[1:] - torch.tensor(SLOPES[gender])[:, None] * rates[0]
    regions = torch.stack([control(model, name) for name in GIRTHS.values()], 1)
    corrected = fat - regions @ torch.linalg.solve(excess @ regions, excess @ fat)
    per_spread = corrected * FAT_SPREAD_KG / (rates[0] @ corrected)
    average = reach(model, zero, size | {"weight_kg": weight_kg}, [stature, per_spread])
    direction = torch.einsum("s,snk->nk", per_spread, directions)
    return body + _of_flesh(model, average, directions), direction


def face_fat(sculptor: Sculptor) -> Tensor:
    """Cheeks, jaw and chin fill out. The eyes, the nose and the skull stay."""
    source = sculptor.source
    gain = source.body(muscle=0.0, weight=1.0) - source.body(muscle=0.0, weight=0.25)
    gain = 0.18 * sculptor.smoothed(sculptor.flesh(gain), 6) * sculptor.head()
    gain += 0.25 * sculptor.local("head-fat-incr") + 0.15 * sculptor.local("neck-double-incr")
    above_joint = sculptor.template[:, 1:2] - sculptor.joints[Joint.HEAD, 1]
    gain *= smoothstep(above_joint, 0.035, -0.01)
    gain[-J:] = 0
    return gain


def bake(source: Source) -> BodyModel:
    woman, woman_fat = average_and_fat(source, WOMAN)
    man, man_fat = average_and_fat(source, MAN)
    template = (woman + man) / 2
    sculptor = Sculptor(source, template)
    below_head = 1 - sculptor.head()
    muscle = source.body(muscle=1.0, weight=0.65) - source.body(muscle=0.3, weight=0.5)
    directions = {
        "sex": (man - woman) / 2,
        "fat": (man_fat + woman_fat) / 2,
        "male_fat": (man_fat - woman_fat) / 2,
        "face_fat": face_fat(sculptor),
        "muscle": 0.4 * sculptor.flesh(sculptor.smoothed(muscle, 3)) * below_head,
        "age": 0.4 * (source.body(age=1.0) - source.body(age=0.67)),
        **proportions(sculptor),
        **girths(sculptor),
    }
    return assemble(source, template, directions)


if __name__ == "__main__":
    save_baked(bake(Source()), ROOT / "diffbody_ops" / "body" / FILE_NAME)

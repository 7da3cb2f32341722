import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.measurements import SURVEY, by_trimesh, people, region_errors, size_errors, slopes
from diffbody_ops.body.baked import load_anny
from diffbody_ops.body.controls import REGIONS
from diffbody_ops.body.facts import Facts, calibrated, linearised
from diffbody_ops.body.measure import measure
from diffbody_ops.body.skeleton import Part
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.editing.shape import ShapeEdit, solve_shape
from diffbody_ops.perception.keypoints import FACE

MODEL = load_anny()
PEOPLE = people(MODEL, 4)
PERSON = solve_shape(MODEL, PEOPLE[0], ShapeEdit(height_cm=165, weight_kg=60))


def edited(**edit):
    return solve_shape(MODEL, PERSON, ShapeEdit(**edit))


def motion(shape):
    return MODEL.surface.at(shape) - MODEL.surface.at(PERSON)


def test_a_zero_edit_changes_nothing_and_ten_grams_hardly_anything():
    assert torch.equal(edited(), PERSON)
    assert 0 < motion(edited(add_kg=0.01)).abs().max() < 1e-4


def test_our_measurements_are_trimesh_s():
    heavy = ShapeEdit(height_cm=170, weight_kg=144)
    for shape in (*PEOPLE, *(solve_shape(MODEL, each, heavy) for each in PEOPLE)):
        assert vars(measure(MODEL, shape)) == pytest.approx(by_trimesh(MODEL, shape), abs=0.1)


@pytest.mark.parametrize(
    ("bmi", "height_cm"), [(15, 150), (15, 195), (30, 170), (50, 150), (50, 195)]
)
def test_weight_and_height_are_met_across_the_range(bmi, height_cm):
    assert max(max(size_errors(MODEL, shape, bmi, height_cm)) for shape in PEOPLE[:2]) < 0.3


@pytest.mark.parametrize("name", REGIONS)
@pytest.mark.parametrize(("weight_kg", "change"), [(45, -4), (130, 6)])
def test_a_region_is_met_and_leaves_the_others(name, weight_kg, change):
    miss, leak = region_errors(MODEL, edited(weight_kg=weight_kg), name, change)
    assert miss < 0.3
    assert leak < 0.2


@pytest.mark.parametrize("group", SURVEY)
def test_girths_follow_weight_as_in_the_survey(group):
    assert slopes(MODEL, group) == pytest.approx(SURVEY[group][3], rel=0.2)


def test_height_keeps_the_bmi_and_lengthens_the_legs_as_in_the_survey():
    before = measure(MODEL, PERSON)
    assert measure(MODEL, edited(add_cm=10)).bmi == pytest.approx(before.bmi, abs=0.01)
    taller = measure(MODEL, edited(add_cm=10, weight_kg=60))
    assert taller.leg_length_cm - before.leg_length_cm == pytest.approx(6.2, rel=0.2)


def test_a_named_weight_and_height_hold_under_regional_edits():
    got = by_trimesh(MODEL, edited(add_kg=12, add_cm=5, waist_cm=84, add_leg_length_cm=3))
    assert [got["weight_kg"], got["height_cm"], got["waist_cm"]] == pytest.approx(
        [72, 170, 84], abs=0.3
    )


def test_the_edit_is_of_this_person_and_can_be_undone():
    back = solve_shape(MODEL, edited(add_kg=25, add_cm=8), ShapeEdit(add_kg=-25, add_cm=-8))
    assert motion(back).abs().max() < 1e-4


def test_fat_spares_the_hands_the_feet_and_the_skull():
    steps = motion(edited(add_kg=40))
    for hand in (Part.LEFT_HAND, Part.RIGHT_HAND):  # the shoulders carry them apart, whole
        steps[MODEL.parts == hand] -= steps[MODEL.parts == hand].median(0).values
    moved = steps.norm(dim=1)
    ends = torch.tensor([Part.LEFT_HAND, Part.RIGHT_HAND, Part.LEFT_FOOT, Part.RIGHT_FOOT])
    above_brows = MODEL.surface.template[:, 1] > MODEL.landmarks.template[FACE][19, 1]
    assert moved[torch.isin(MODEL.parts, ends) | above_brows].max() < 0.002
    assert moved.max() > 0.04


def test_the_face_follows_by_its_strength_and_not_at_all_at_zero():
    regions = {f"add_{name}": 1 for name in REGIONS}

    def change(strength):
        head = motion(
            edited(add_kg=40, add_cm=8, muscularity=0.5, face_strength=strength, **regions)
        )
        head = head[MODEL.parts == Part.HEAD]
        return float((head - head.median(0).values).norm(dim=1).max())

    assert change(0) < 1e-4
    assert 0.002 < change(0.5) < 0.6 * change(1)


def test_muscle_trades_waist_for_arms_at_the_same_weight():
    before, after = measure(MODEL, PERSON), measure(MODEL, edited(muscularity=1))
    assert after.weight_kg == pytest.approx(before.weight_kg, abs=0.01)
    assert after.waist_cm < before.waist_cm - 2
    assert after.arm_cm > before.arm_cm + 1


@pytest.mark.parametrize(
    ("field", "value"),
    [("weight_kg", 30), ("weight_kg", 200), ("height_cm", 250), ("waist_cm", 40)],
)
def test_a_refusal_gives_a_range_whose_ends_are_accepted(field, value):
    with pytest.raises(DiffBodyError, match="out of range") as error:
        edited(**{field: value})
    for end in re.search(r"can be ([\d.]+) to ([\d.]+)", str(error.value)).groups():
        got = getattr(measure(MODEL, edited(**{field: float(end)})), field)
        assert got == pytest.approx(float(end), abs=0.01)


def test_an_estimated_weight_has_more_room_than_a_known_one():
    lighter = ShapeEdit(add_kg=-22)  # to a BMI of 14
    assert measure(MODEL, solve_shape(MODEL, PERSON, lighter)).weight_kg == pytest.approx(
        38, abs=0.01
    )
    with pytest.raises(DiffBodyError, match="BMI 15 to 50"):
        solve_shape(MODEL, PERSON, lighter, Facts(165, 60))
    with pytest.raises(DiffBodyError, match="give the true height and weight"):
        edited(add_kg=-35)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ShapeEdit(add_kg=5, weight_kg=70), "both"),
        (lambda: ShapeEdit(add_cm=float("nan")), "NaN"),
        (lambda: ShapeEdit(face_strength=2), "0 to 1"),
        (lambda: Facts(height_cm=1.75), "centimetres"),
        (lambda: Facts(height_cm=160, weight_kg=150), "38.4 to 128.0"),
        (lambda: Facts(sex="x"), "female"),
    ],
)
def test_senseless_values_are_refused(make, message):
    with pytest.raises(DiffBodyError, match=message):
        make()


def test_facts_pull_a_shape_to_themselves():
    facts = Facts(190, 110, "male")
    stepped = PERSON
    for _ in range(3):
        residuals, jacobian = linearised(MODEL, stepped, facts)
        stepped = stepped - torch.linalg.pinv(jacobian) @ residuals
    assert linearised(MODEL, stepped, facts)[0].norm() < 1
    assert MODEL.maleness_of(stepped) == pytest.approx(1, abs=0.01)
    got = by_trimesh(MODEL, calibrated(MODEL, PERSON, facts))
    assert [got["height_cm"], got["weight_kg"]] == pytest.approx([190, 110], abs=0.01)


@given(
    st.floats(-15, 40),
    st.floats(-10, 20),
    st.floats(-1, 1),
    st.dictionaries(st.sampled_from(list(REGIONS)), st.floats(-4, 4)),
)
def test_any_ordinary_mixture_of_edits_is_met(kg, cm, muscularity, regions):
    size = {"weight_kg": 65 + kg, "height_cm": 160 + cm, "muscularity": muscularity}
    start = measure(MODEL, edited(**size))
    wanted = {name: getattr(start, name) + change for name, change in regions.items()}
    got = measure(MODEL, edited(**size, **wanted))
    wanted |= {"weight_kg": 65 + kg, "height_cm": 160 + cm}
    assert {name: getattr(got, name) for name in wanted} == pytest.approx(wanted, abs=0.01)

import pytest

from benchmarks.measurements import by_trimesh, people
from diffbody_ops.body.baked import load_anny
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.editing.shape import ShapeEdit, solve_shape
from diffbody_ops.sizes.chart import Size, read_chart
from diffbody_ops.sizes.solve import check_free, with_size

MODEL = load_anny()
SIZES = read_chart("Size,Bust,Waist,Hips\nXXS,76,58,84\nM,92,74,100\n4XL,132,116,140").sizes


def in_size(shape, size, **edit):
    sized = with_size(MODEL, shape, ShapeEdit(**edit), size)
    return by_trimesh(MODEL, solve_shape(MODEL, shape, sized))


@pytest.mark.parametrize("shape", people(MODEL, 3))
def test_the_girths_are_met_from_xxs_to_4xl_and_weight_and_limbs_follow(shape):
    person = solve_shape(MODEL, shape, ShapeEdit(height_cm=170, weight_kg=62))
    small, middle, large = results = [in_size(person, size) for size in SIZES]
    for size, result in zip(SIZES, results, strict=True):
        assert {name: result[name] for name in size.targets} == pytest.approx(size.targets, abs=0.2)
        assert result["height_cm"] == pytest.approx(170, abs=0.2)
    for name in ("weight_kg", "arm_cm", "thigh_cm"):
        assert small[name] < 0.9 * middle[name] and middle[name] < 0.8 * large[name]
    # ANSUR II's women gain 6.9 cm of hips for each 10 kg.
    assert large["weight_kg"] - middle["weight_kg"] == pytest.approx(40 / 0.69, rel=0.25)


def test_a_charts_own_height_inseam_and_weight_hold():
    targets = {"waist_cm": 90, "height_cm": 180, "leg_length_cm": 84, "weight_kg": 80}
    result = in_size(people(MODEL, 1)[0], Size("L", targets))
    assert {name: result[name] for name in targets} == pytest.approx(targets, abs=0.2)


def test_other_settings_apply_unless_the_chart_sets_the_same():
    result = in_size(people(MODEL, 1)[0], SIZES[1], height_cm=160)
    assert [result["height_cm"], result["hips_cm"]] == pytest.approx([160, 100], abs=0.2)
    for edit, word in (({"add_kg": 5}, "weight"), ({"add_waist_cm": 2}, "waist")):
        with pytest.raises(DiffBodyError, match=f"sets the {word}"):
            check_free(ShapeEdit(**edit), SIZES[1])

import pytest

from benchmarks.measurements import POWERS, SURVEY, powers
from diffbody_ops.body.baked import load_anny


@pytest.mark.parametrize(("index", "group"), list(enumerate(SURVEY)))
def test_the_trunk_widens_as_the_survey_s(index, group):
    found = powers(load_anny(), group)
    for name in ("waist width", "hip width", "chest width"):
        assert found[name] == pytest.approx(POWERS[name][2][index], abs=0.08), name

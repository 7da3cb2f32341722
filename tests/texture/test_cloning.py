import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffbody_ops.core.pixels import blur, centres
from diffbody_ops.texture.cloning import cloned

UNIT = 400.0
PLACES = centres((160, 200))
HOLE = ((PLACES - torch.tensor([60, 100])) / torch.tensor([20, 40])).norm(dim=-1) < 1


def healed(image, hole=HOLE):
    return cloned(image.masked_fill(hole[..., None], 1.0), hole, ~hole, ~hole, UNIT)


@pytest.mark.parametrize("period", [(16, 16), (1000, 22), (28, 1000)])
def test_checks_and_stripes_run_on_in_step(period):
    checks = (2 * PLACES // torch.tensor(period)).sum(-1) % 2
    image = blur(torch.lerp(torch.tensor([0.2, 0.2, 0.4]), torch.tensor(0.8), checks[..., None]), 1)
    assert (healed(image) - image)[HOLE].abs().mean() < 0.06


def test_a_weave_keeps_its_grain_and_takes_the_light_around_it():
    grain = 0.03 * torch.randn(200, 160, 1, generator=torch.Generator().manual_seed(0))
    light = (0.3 + 0.4 * PLACES[..., 1:] / 200).expand(-1, -1, 3)
    result = healed(light + blur(grain, 0.7)[..., None])
    assert (blur(result, 5) - light)[HOLE].abs().max() < 0.03
    assert (result - light)[HOLE].std() > 0.8 * blur(grain, 0.7).std()


@given(st.integers(0, 999), st.integers(3, 60), st.integers(3, 60), st.floats(0.05, 0.9))
def test_any_hole_is_filled_and_nothing_else_changes(seed, width, height, share):
    image = 0.3 + 0.2 * torch.rand(height, width, 3, generator=torch.Generator().manual_seed(seed))
    hole = centres((width, height))[..., 0] < share * (width - 1)
    result = healed(image, hole)
    assert torch.allclose(result[~hole], image[~hole], atol=1e-6)
    assert 0.1 < result.min() <= result.max() < 0.8

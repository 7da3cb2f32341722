"""Two people who touch, on a green backdrop that shows any tear between them."""

import pytest
import torch

from diffbody_ops import options, steps
from diffbody_ops.core.pixels import grow
from diffbody_ops.fitting.fit import FitSettings, fit_body
from diffbody_ops.rendering.group import render_group

USUAL = options.defaults((*options.TEXTURE, *options.EDIT))
GREEN = torch.tensor([0.2, 0.8, 0.3])
APART, LOWER = 62, 14  # the one on the right stands nearer


@pytest.fixture(scope="module")
def pair(avatar, models):
    """The picture, each one's true bool pixels in it, and their bodies."""
    photo, matte = avatar.body.photo, avatar.body.matte
    left = matte.roll(-APART // 2, 1)
    right = matte.roll((LOWER, APART // 2), (0, 1))
    picture = torch.lerp(
        GREEN, photo.roll(-APART // 2, 1) * torch.tensor([1, 0.6, 0.6]), left[..., None]
    )
    picture = picture.lerp(photo.roll((LOWER, APART // 2), (0, 1)), right[..., None])
    bodies = [fit_body(picture, models, FitSettings(person=number)) for number in (1, 2)]
    return picture, ((left > 0.5) & (right < 0.5), right > 0.5), bodies


@pytest.fixture(scope="module")
def both(pair):
    return steps.dress(pair[2], USUAL)


def edited(avatars, **values):
    return render_group(steps.Request.of(USUAL | values).apply_to_all(avatars))


def green(picture):
    return picture[..., 1] > picture[..., ::2].amax(-1) + 0.15


def test_no_edit_of_a_group_returns_the_photo(pair, both):
    assert [one.body.observation.index for one in both] == [1, 0]
    assert torch.equal(edited(both).image, pair[0])


def test_slimming_one_or_both_opens_no_tear_where_they_touch(pair, both):
    picture, (left, right), _ = pair
    seam = grow(left, 3) & grow(right, 3) & ~grow(green(picture), 5)
    assert seam.sum() > 150
    for chosen in both[:1], both:
        result = edited(chosen, add_kg=-14)
        assert green(result.image).sum() > green(picture).sum() + 300
        assert green(result.image)[seam].float().mean() < 0.02
    far_side = left & ~grow(right, 35)
    assert far_side.sum() > 1000
    assert torch.equal(edited(both[:1], add_kg=-14).image[far_side], picture[far_side])


def test_when_both_gain_the_nearer_stays_in_front(pair, both):
    together, alone = edited(both, add_kg=60), edited(both[:1], add_kg=60)
    nearer = alone.person_mask > 0.99
    assert (nearer & pair[1][0]).sum() > 100
    assert torch.allclose(together.image[nearer], alone.image[nearer], atol=0.01)
    assert (green(alone.image) & ~green(together.image)).sum() > 300  # the other has grown too

"""Hidden parts of drawn figures, whose true outline and colours are known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import centres, grow
from diffbody_ops.perception.items import Item
from diffbody_ops.texture.arm_regions import mended
from diffbody_ops.texture.complete import completed
from diffbody_ops.texture.flanks import Shown, flanks_of, legs_apart
from diffbody_ops.texture.hems import straightened
from diffbody_ops.texture.letterbox import inside_bars
from diffbody_ops.texture.ribbon import on_ribbon

UNIT = 400.0
X, Y = (centres((240, 320)) / UNIT - torch.tensor([0.3, 0])).unbind(-1)
HALF_WIDTH = 0.15 + 0.02 * (7 * Y).cos()
TRUNK, NOTHING = X.abs() < HALF_WIDTH, X > 9
ITEMS = torch.where(Y < 0.45, Item.TOP, Item.TROUSERS).byte()


def right_edge_m(cover, beneath=NOTHING):
    """Of the completed trunk, once it is stretched. The fitted body is a centimetre too slim."""
    shown = Shown(TRUNK & ~cover, cover, beneath, X.abs() < HALF_WIDTH - 0.01, ITEMS, UNIT)
    flanks = flanks_of(shown, 0)
    return flanks.opacity[:, 120:].sum(1) / UNIT + flanks.stretch[1] / UNIT


def test_the_bite_that_a_hand_takes_out_of_a_flank_is_closed():
    hand = torch.hypot(X - 0.15, Y - 0.4) < 0.06
    missed = (right_edge_m(hand) - HALF_WIDTH[:, 0])[(Y[:, 0] - 0.4).abs() < 0.04]
    assert missed.abs().max() < 0.012


def test_a_flank_runs_on_behind_an_arm_but_not_in_front_of_one():
    rows = Y[:, 0] > 0.15
    in_front = (X > HALF_WIDTH - 0.015) & (X < 0.25)
    assert (right_edge_m(in_front) - HALF_WIDTH[:, 0])[rows].abs().mean() < 0.008
    behind = ~TRUNK & (X > 0) & (X < 0.25)
    assert (right_edge_m(behind, behind) - HALF_WIDTH[:, 0])[rows].abs().mean() < 0.004


def test_cloth_beside_a_bare_forearm_does_not_leave_with_it():
    arm, strip = (X - 0.19).abs() < 0.03, (X >= 0.22) & (X < 0.25) & (Y > 0.45) & (Y < 0.6)
    items = torch.where(arm & (Y > 0.2), Item.SKIN, Item.TOP).byte()
    points = torch.tensor([[0.49, y] for y in (0.05, 0.33, 0.58, 0.75)]) * UNIT
    assert torch.equal(mended(arm | strip, TRUNK & ~arm, items, points, UNIT), arm)


@pytest.mark.parametrize("slope", [-0.3, 0.0, 0.25])
def test_a_slanted_hem_runs_straight_on_behind_a_hand(slope):
    truth = torch.where(0.4 + slope * X > Y, Item.TOP, Item.TROUSERS).byte()
    hand = (X.abs() < 0.06) & ((Y - 0.42).abs() < 0.1)
    guess = torch.where(hand, torch.where(Y < 0.45, Item.TOP, Item.TROUSERS), truth).byte()
    wrong = straightened(guess, ~hand, hand, UNIT) != truth
    assert wrong.sum() < 0.3 * (guess != truth).sum()
    assert not wrong[~hand].any()


def test_two_legs_stay_two_behind_a_bag():
    legs, bag = (
        ((X.abs() - 0.09).abs() < 0.055),
        (X > -0.06) & (X < 0.22) & ((Y - 0.4).abs() < 0.12),
    )
    whole = legs_apart(Shown(legs & ~bag, bag, NOTHING, legs, ITEMS, UNIT), torch.full((320,), 120))
    assert ((whole > 0.5) != legs)[bag].float().mean() < 0.15
    assert not (whole > 0.5)[bag & (X.abs() < 0.015)].any()


def test_each_garment_is_completed_from_itself_and_its_stripes_run_on():
    stripes = torch.where(((Y * UNIT) // 8 % 2 == 0)[..., None], torch.tensor([0.8, 0.1, 0.1]), 0.9)
    truth = torch.where((ITEMS == Item.TOP)[..., None], stripes, torch.tensor([0.1, 0.2, 0.5]))
    arm = ((X - 0.02).abs() < 0.035) & (Y > 0.1) & (Y < 0.65)
    photo = torch.where(arm[..., None], torch.tensor([0.1, 0.9, 0.1]), truth)
    made = completed(photo, TRUNK & ~grow(arm, 1), ITEMS, arm, UNIT)
    assert (made - truth)[arm].abs().mean() < 0.05
    assert torch.equal(made[TRUNK & ~grow(arm, 1)], photo[TRUNK & ~grow(arm, 1)])


@given(st.floats(-2.2, 2.2), st.floats(-3.1, 3.1))
def test_a_bent_limb_keeps_its_width(bend, bearing):
    angles = torch.tensor([bearing, bearing + bend])
    steps = 0.28 * UNIT * torch.stack([angles.cos(), angles.sin()], 1)
    joints, along_m = torch.cat([torch.zeros(1, 2), steps.cumsum(0)]), torch.linspace(0, 0.56, 57)
    across = torch.tensor([-16.0, 16]).expand(57, 2)
    edges = on_ribbon(joints, torch.full((2,), 0.28), along_m, across, UNIT)
    assert edges.diff(dim=1).norm(dim=-1).min() > 0.99 * 32


@pytest.mark.parametrize("box", [Box(0, 30, 240, 250), Box(25, 0, 190, 320), Box(0, 0, 240, 320)])
def test_bars_are_found_and_a_plain_backdrop_is_none(box):
    picture, scene = torch.zeros(320, 240, 3), torch.where(TRUNK & (Y > 0.2), 0.3, 0.9)
    picture[box.slices] = scene[box.slices][..., None]
    assert inside_bars(picture) == box

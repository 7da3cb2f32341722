import pytest
import torch

from diffbody_ops.core.pixels import centres
from diffbody_ops.perception.items import Limb
from diffbody_ops.texture.holding import Carrier, things_of
from diffbody_ops.texture.stiffness import Stiffness

UNIT = 200.0
X, Y = (centres((200, 260)) / UNIT - torch.tensor([0.5, 0])).unbind(-1)
ARMS = torch.tensor([[[x, y] for y in (0.1, 0.4, 0.65, 0.8)] for x in (0.72, 0.28)]) * UNIT
HAND = ((X - 0.22).abs() < 0.04) & ((Y - 0.72).abs() < 0.06)


def box(left, right, top, bottom):
    return (left < X) & (right > X) & (top < Y) & (bottom > Y)


@pytest.mark.parametrize(
    ("thing", "vote", "holder"),
    [
        (box(0.1, 0.35, 0.9, 1.15), Limb.LEFT_ARM, 0),  # under the hand, on handles too thin to see
        (box(0.25, 0.4, 0.68, 0.85), Limb.TRUNK, 0),  # would be left in the air
        (box(0.1, 0.3, 0.35, 0.55), Limb.LEFT_ARM, None),  # under the upper arm
        (box(-0.1, 0.08, 0.6, 0.75), Limb.TRUNK, None),  # on the hip
    ],
)
def test_a_thing_goes_with_the_hand_only_if_that_can_be_holding_it(thing, vote, holder):
    person = (X.abs() < 0.18) | HAND | thing
    limbs, hands = (vote * thing).byte(), (Limb.LEFT_ARM * HAND).byte()
    carrier = Carrier(person, limbs, hands, ARMS, torch.tensor([0.5, 0.05]) * UNIT, UNIT)
    assert [side for _, side in things_of(thing, carrier)] == [holder]


def test_a_bag_is_worn_if_its_strap_reaches_the_shoulder_behind_the_forearm():
    bag, strap = box(0.2, 0.4, 0.62, 0.95), box(0.19, 0.21, 0.06, 0.56)
    limbs, hands = (Limb.LEFT_ARM * bag).byte(), (Limb.LEFT_ARM * HAND).byte()
    person = (X.abs() < 0.18) | HAND | bag | strap
    carrier = Carrier(person, limbs, hands, ARMS, torch.tensor([0.5, 0.05]) * UNIT, UNIT)
    assert [side for _, side in things_of(bag, carrier)] == [0]
    assert [side for _, side in things_of(bag | strap, carrier)] == [None]


def test_a_stiff_patch_keeps_its_width_on_a_sheet_that_narrows():
    kept = torch.zeros(40, 40)
    kept[15:25, 17:23] = 1
    narrowing = torch.tensor([-0.3, 0.0])
    undone = Stiffness.of(kept).undoing(narrowing.expand(40, 39, 2), torch.zeros(39, 40, 2))
    widths = 0.7 + undone[..., 0].diff(dim=1)
    assert widths[20, 17:22].min() > 0.93
    assert widths[20].mean() == pytest.approx(0.7, abs=0.02)

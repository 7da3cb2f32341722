"""Borders and straps in drawn pictures."""

import torch

from diffbody_ops.core.pixels import centres, grow
from diffbody_ops.perception.items import Item
from diffbody_ops.perception.keypoints import COUNT, Point
from diffbody_ops.perception.matte import seen_through
from diffbody_ops.perception.recut import recut
from diffbody_ops.perception.straps import with_straps

UNIT = 400.0
X, Y = (centres((240, 400)) / UNIT).unbind(-1)
RANDOM = torch.Generator().manual_seed(0)


def painted(*layers, ground=0.8):
    image = torch.full((400, 240, 3), ground)
    for mask, colour in layers:
        image[mask] = torch.tensor(colour)
    return (image + 0.004 * torch.randn(image.shape, generator=RANDOM)).clamp(0, 1)


def test_a_border_moves_to_where_the_colour_changes_and_stays_where_it_does_not():
    sleeve, guess = X < 0.3, 0.3 + 0.015 * (20 * Y).sin() > X
    two = painted((sleeve, [0.2, 0.1, 0.3]), (~sleeve, [0.7, 0.6, 0.8]))
    assert (recut(guess, ~guess, two, 11, 11) != sleeve).sum() < 0.2 * (guess != sleeve).sum()
    assert (recut(guess, ~guess, painted(), 11, 11) != guess).sum() < 0.2 * (guess != sleeve).sum()


def test_a_slit_of_backdrop_is_opened_and_a_shirt_of_its_colour_is_not():
    person, gaps = (X > 0.1) & (X < 0.5) & (Y > 0.2), (X - 0.2).abs() < 0.045
    slit = ((X - 0.2).abs() < 0.008) & (Y > 0.4)
    dark = painted((person & ~slit, [0.2, 0.3, 0.4]))
    found = seen_through(dark, person, gaps, UNIT)
    assert found[grow(slit, -2)].all()
    assert not found[~slit].any()
    pale = painted((person & (X < 0.19), [0.7, 0.5, 0.4]))
    assert not seen_through(pale, person, gaps, UNIT)[grow(person, -3)].any()


def test_handles_are_found_between_a_hand_and_its_bag_and_none_are_made_up():
    points = torch.zeros(COUNT, 3)
    for point, y in (
        (Point.LEFT_SHOULDER, -0.4),
        (Point.LEFT_ELBOW, -0.1),
        (Point.LEFT_WRIST, 0.2),
    ):
        points[point] = torch.tensor([0.3 * UNIT, y * UNIT, 1])
    bag = ((X - 0.3).abs() < 0.15) & (Y > 0.55) & (Y < 0.8)
    handles = (((X - 0.3).abs() - 0.35 * (Y - 0.3)).abs() < 0.005) & (Y > 0.31) & (Y < 0.56)
    items, brown = (Item.CARRIED * bag).byte(), [0.3, 0.15, 0.1]
    found = with_straps(items, painted((bag | handles, brown)), points, UNIT) > 0
    assert found[handles].float().mean() > 0.8
    assert not found[~grow(bag | handles, 0.03 * UNIT)].any()
    assert torch.equal(with_straps(items, painted((bag, brown)), points, UNIT), items)

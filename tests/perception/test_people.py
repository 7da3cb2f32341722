import numpy as np
import pytest
import torch
from PIL import Image

from comfy_host import EXAMPLE
from diffbody_ops.core.box import Box
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.pixels import Grid, grow, resize
from diffbody_ops.fitting.overlay import draw_numbers
from diffbody_ops.perception import choice
from diffbody_ops.perception.choice import choice_in_words, choose_person
from diffbody_ops.perception.keypoints import Point
from diffbody_ops.perception.people import find_people

STEP_PX = 70  # between people in a row, whose shoulders then overlap


@pytest.fixture(scope="module")
def alone(photo, models):
    [person] = find_people(photo, models)
    return person


@pytest.fixture(scope="module")
def row(photo, alone):
    """Three people, of whom the second is the largest and in front, and each pixel's number."""
    shape = alone.mask(Grid(Box.of_image(photo), (272, 400)))
    picture, numbers = torch.full((440, 600, 3), 0.8), torch.zeros(440, 600)
    for number, scale in ((1, 0.95), (3, 0.9), (2, 1.05)):
        size = (round(272 * scale), round(400 * scale))
        x = round(130 + number * STEP_PX - float(alone.head_px[0]) * scale)
        place, opacity = Box(x, 430 - size[1], *size).slices, resize(shape, size)
        picture[place] = picture[place].lerp(resize(photo, size), opacity[..., None])
        numbers[place][opacity > 0.5] = number
    return picture, numbers


@pytest.fixture(scope="module")
def in_row(row, models):
    return sorted(find_people(row[0], models), key=lambda person: float(person.head_px[0]))


@pytest.fixture
def choose(row, in_row, models, monkeypatch):
    """Chooses in the row without searching it again. It gives the number of who was taken."""

    def choose(mask=None, number=0, missed=None, given=()):
        found = [person for at, person in enumerate(in_row, 1) if at != missed]
        monkeypatch.setattr(choice, "find_people", lambda *_: found[::-1])
        taken = choose_person(row[0], models, number, mask if mask is None else mask.float(), given)
        head_x = float(taken.people[taken.index].points[Point.NOSE, 0])
        assert len(taken.people) == 3 and round((head_x - 130) / STEP_PX) == taken.index + 1
        return taken.index + 1

    return choose


def dab_on(numbers, number):
    dab = torch.zeros_like(numbers, dtype=torch.bool)
    x = int((numbers[170] == number).nonzero().float().mean())
    dab[166:174, x - 4 : x + 4] = True
    return dab


def test_people_who_overlap_are_each_found_without_their_neighbours(row, in_row):
    picture, numbers = row
    assert len(in_row) == 3
    for number, person in enumerate(in_row, 1):
        mask = person.mask(Grid(Box.of_image(picture), (600, 440))) > 0.5
        own = numbers == number
        assert (mask & own).sum() > 0.75 * (mask | own).sum()


def test_numbers_run_left_to_right_and_zero_is_the_largest(choose, in_row):
    given = [in_row[index].keypoints for index in (2, 0, 1)]
    assert [choose(number=number) for number in range(4)] == [2, 1, 2, 3]
    assert [choose(number=number, given=given) for number in range(4)] == [2, 1, 2, 3]
    with pytest.raises(DiffBodyError, match="Person 4 was asked for, but 3 found"):
        choose(number=4)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_dab_an_outline_a_box_and_a_ring_each_choose_their_person(choose, row, in_row, number):
    outline, dab = row[1] == number, dab_on(row[1], number)
    box = torch.zeros_like(outline)
    box[Box.of_mask(outline).slices] = True
    ring = grow(outline, 14) & ~grow(outline, 11)
    assert [choose(mask) for mask in (dab, outline, box, ring)] == [number] * 4
    given = [person.keypoints for person in in_row]
    assert [choose(mask, given=given) for mask in (dab, outline)] == [number] * 2


def test_a_mask_on_someone_who_was_missed_finds_them_and_not_their_neighbour(choose, row):
    assert choose(grow(row[1] == 3, 3), missed=3) == 3
    assert choose(dab_on(row[1], 3), missed=3) == 3


def test_a_mask_that_only_brushes_someone_is_refused(choose, row):
    mask = torch.zeros_like(row[1], dtype=torch.bool)
    mask[100:300, Box.of_mask(row[1][100:300] == 3).right - 12 : 560] = True
    assert (mask & (row[1] == 3)).any()
    with pytest.raises(DiffBodyError, match="on none of the people"):
        choose(mask)


def test_a_face_on_a_shirt_is_nobody(photo, alone, models):
    face = photo[Box.around(alone.head_px[None]).grown(26).slices]
    x, y = alone.keypoints.points[Point.NECK, :2].int().tolist()
    picture = photo.clone()
    picture[y + 20 : y + 20 + face.shape[0], x - 26 : x - 26 + face.shape[1]] = face
    assert len(find_people(picture, models)) == 1


def test_a_person_of_240_px_is_found_in_24_megapixels(photo, alone, models):
    picture = torch.full((4000, 6000, 3), 0.6)
    picture[2600:2840, 4300:4463] = resize(photo, (163, 240))
    [found] = find_people(picture, models)
    assert (found.head_px - 0.6 * alone.head_px - torch.tensor([4300, 2600])).norm() < 6


def test_a_choice_is_worded_only_where_there_was_one():
    assert choice_in_words(0, 1) == ""
    assert choice_in_words(1, 4) == "second of four from the left"
    assert choice_in_words(10, 12) == "number 11 of 12 from the left"


@pytest.mark.parametrize("backdrop", [0, 255])
def test_numbers_show_on_any_backdrop_and_do_not_cover_each_other(alone, backdrop):
    canvas = np.full((400, 272, 3), backdrop, np.uint8)
    draw_numbers(canvas, Grid(Box(0, 0, 272, 400), (272, 400)), [alone.keypoints] * 2, 0)
    rows, columns = (canvas == (255, 190, 0)).all(-1).nonzero()
    middle = canvas[rows.min() + 4 : rows.max() - 3, columns.min() + 4 : columns.max() - 3]
    assert len(rows) > 150 and (middle.max(-1) < 60).sum() > 10
    assert np.ptp((canvas != backdrop).any(-1).nonzero()[0]) > 1.8 * np.ptp(rows)


@pytest.mark.parametrize("scale", [0.4, 0.55, 1.0])
def test_a_second_person_is_found_beside_the_first(photo, models, scale):
    dancer = torch.from_numpy(np.array(Image.open(EXAMPLE.with_stem("dancing")).convert("RGB")))
    small = resize(
        dancer / 255, (round(240 * scale), round(240 * scale * dancer.shape[0] / dancer.shape[1]))
    )
    picture = torch.full((500, 520, 3), 0.5)
    picture[100:, :272], picture[-len(small) :, -small.shape[1] :] = photo, small
    necks = sorted(
        float(one.keypoints.points[Point.NECK, 0]) for one in find_people(picture, models)
    )
    assert len(necks) == 2 and necks[0] < 272 < necks[1]

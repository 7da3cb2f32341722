import numpy as np
import pytest
import torch
from PIL import Image

from comfy_host import EXAMPLE
from diffbody_ops.core.pixels import blur, resize
from diffbody_ops.perception.keypoints import Point
from diffbody_ops.perception.outline import _decided
from diffbody_ops.perception.people import find_people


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


@pytest.mark.parametrize(("leaning", "taken"), [(0.0, True), (-0.9, False)])
def test_a_thing_that_the_segmenter_is_unsure_of_is_taken_or_left_whole(leaning, taken):
    logits, cape = torch.full((200, 200), -8.0), (slice(40, 160), slice(100, 160))
    logits[20:180, 40:100] = 8
    noise = blur(torch.randn(120, 60, generator=torch.Generator().manual_seed(0)), 2)
    logits[cape] = leaning + 0.5 * noise / noise.std()
    assert 0 < (logits[cape] > 0).float().mean() < 1
    decided = _decided(logits, 300.0) > 0
    assert (decided[cape][4:-4, 4:-4] == taken).float().mean() > 0.99
    assert decided[20:180, 40:100].all() and not decided[:, 165:].any()

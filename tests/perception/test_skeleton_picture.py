import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.perception.keypoints import BODY, BODY_LINES, RIGHT_HAND, Point
from diffbody_ops.perception.skeleton_picture import is_skeleton_picture, read_skeleton_picture
from diffbody_ops.rendering.openpose import draw_openpose
from known_poses import SIZE, keypoints_of, only, pose_of


def worst_px(read, truth):
    assert torch.equal(read.found[BODY], truth.found[BODY])
    return (read.points - truth.points)[BODY].norm(dim=1).max()


def as_jpeg(image):
    data = cv2.imencode(".jpg", (image * 255).byte().numpy(), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return torch.from_numpy(cv2.imdecode(data, cv2.IMREAD_COLOR)) / 255


@pytest.mark.parametrize("spoil", [lambda image: image, as_jpeg], ids=["png", "jpeg"])
@pytest.mark.parametrize(
    ("preset", "degrees"), [("wave", 0), ("stride", 40), ("a_pose", 180), ("hands_on_hips", -20)]
)
def test_a_drawing_reads_back(preset, degrees, spoil):
    truth = only(keypoints_of(pose_of(preset, degrees, (0, 0.1, 2.8))))
    picture = spoil(draw_openpose([truth]))
    assert is_skeleton_picture(picture)
    (read,) = read_skeleton_picture(picture)
    assert worst_px(read, truth) < 8


@pytest.mark.parametrize("background", ["black", "white"])
def test_another_tool_s_bright_even_lines_read_too(background):
    truth = only(keypoints_of(pose_of("arms_raised", 15)))
    picture = Image.new("RGB", SIZE, background)
    pen, points = ImageDraw.Draw(picture), truth.points[:, :2].tolist()
    for line, (start, end) in enumerate(BODY_LINES):
        pen.line(points[start] + points[end], f"hsv({20 * line},100%,100%)", 5)
    for joint in range(18):
        pen.circle(points[joint], 4, f"hsv({20 * joint},100%,100%)")
    image = torch.from_numpy(np.array(picture)) / 255
    assert is_skeleton_picture(image)
    assert worst_px(read_skeleton_picture(image)[0], truth) < 8


def test_two_people_are_told_apart_and_a_missing_arm_stays_missing():
    left = only(keypoints_of(pose_of("wave", 0, (-0.45, 0.1, 3.4))))
    right = only(keypoints_of(pose_of("stride", 0, (0.6, 0.1, 4.2))))
    right.points[[Point.LEFT_ELBOW, Point.LEFT_WRIST]] = 0
    read = read_skeleton_picture(draw_openpose([left, right]))
    assert len(read) == 2
    assert max(worst_px(read[0], left), worst_px(read[1], right)) < 8


def test_a_hand_is_read_and_is_not_taken_for_a_person():
    truth = keypoints_of(pose_of("wave", 0, (0.28, 0.42, 1.3)))
    (read,) = read_skeleton_picture(draw_openpose([truth]))
    assert read.found[RIGHT_HAND].sum() >= 17
    assert (read.points - truth.points)[RIGHT_HAND].norm(dim=1).median() < 5


def test_photos_are_not_skeletons(photo):
    on_black = torch.zeros(800, 800, 3)
    on_black[200:600, 300 : 300 + photo.shape[1]] = photo
    for picture in photo, on_black, torch.zeros(64, 64, 3), torch.ones(1, 1, 3):
        assert not is_skeleton_picture(picture)
    with pytest.raises(DiffBodyError, match="No OpenPose skeleton"):
        read_skeleton_picture(torch.zeros(64, 64, 3))


# CMU's colours for BODY_25, and its lines, which take the colour of their second point.
CMU = "f05 f00 f50 fa0 ff0 af0 5f0 0f0 f00 0f5 0fa 0ff 0af 05f 00f f0a a0f f0f 50f 00f 00f 00f 0ff 0ff 0ff"  # noqa: E501
CMU_LINES = [1, 8, 1, 2, 1, 5, 2, 3, 3, 4, 5, 6, 6, 7, 8, 9, 9, 10, 10, 11, 8, 12, 12, 13, 13, 14]
CMU_LINES += [1, 0, 0, 15, 15, 17, 0, 16, 16, 18, 14, 19, 19, 20, 14, 21, 11, 22, 22, 23, 11, 24]


def in_body_25_colours(person):
    hips = person.points[[Point.LEFT_HIP, Point.RIGHT_HIP]].mean(0, keepdim=True)
    points = torch.cat([person.points[:8], hips, person.points[8:24]]).tolist()
    picture, colours = Image.new("RGB", SIZE), [f"#{rgb}9" for rgb in CMU.split()]
    pen = ImageDraw.Draw(picture, "RGBA")
    for start, end in zip(CMU_LINES[::2], CMU_LINES[1::2], strict=True):
        if points[start][2] and points[end][2]:
            pen.line(points[start][:2] + points[end][:2], colours[end], 7)
    for (x, y, found), colour in zip(points, colours, strict=True):
        if found:
            pen.circle((x, y), 6, colour)
    return torch.from_numpy(np.array(picture)) / 255


@pytest.mark.parametrize("channels", [[0, 1, 2], [2, 1, 0]], ids=["rgb", "bgr"])
@pytest.mark.parametrize("draw", [lambda one: draw_openpose([one]), in_body_25_colours])
@pytest.mark.parametrize(("preset", "degrees"), [("wave", 0), ("stride", 30)])
def test_body_25_s_colours_and_swapped_red_and_blue_read_back(preset, degrees, draw, channels):
    truth = only(keypoints_of(pose_of(preset, degrees, (0, 0.1, 2.8))), slice(0, 24))
    picture = draw(truth)[..., channels]
    assert is_skeleton_picture(picture)
    (read,) = read_skeleton_picture(picture)
    apart = (read.points - truth.points)[:14].norm(dim=1)
    # A foot has its shin's colour, so the shin may be read a little into it.
    assert apart.median() < 5 and apart.max() < 40


@pytest.mark.parametrize("degrees", [60, 140, 220, 300])
def test_a_drawing_in_unknown_colours_is_refused(degrees):
    hsv = cv2.cvtColor(draw_openpose([keypoints_of(pose_of("wave"))]).numpy(), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + degrees) % 360
    with pytest.raises(DiffBodyError, match="make no body"):
        read_skeleton_picture(torch.from_numpy(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)))


def test_a_drawing_with_a_forearm_as_long_as_the_person_is_refused():
    person = only(keypoints_of(pose_of("a_pose", 0, (-1.2, 0, 6))))
    person.points[Point.LEFT_WRIST, 0] = SIZE[0] - 20
    with pytest.raises(DiffBodyError, match="make no body"):
        read_skeleton_picture(draw_openpose([person]))

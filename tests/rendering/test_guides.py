from dataclasses import replace

import pytest
import torch

from diffbody_ops.core.pixels import look_up
from diffbody_ops.perception.keypoints import BODY, FACE, Point
from diffbody_ops.rendering.guides import render_guides
from diffbody_ops.rendering.openpose import draw_openpose
from known_poses import SIZE, figure_in, pose_of

SHOULDERS_AND_HIPS = [Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER, Point.LEFT_HIP, Point.RIGHT_HIP]


@pytest.fixture(scope="module")
def guides():
    return render_guides(figure_in(pose_of("a_pose")))


def between(guides, picture, points):
    """The 8-bit colour in the middle of some keypoints."""
    middle = guides.keypoints.points[points, :2].mean(0)
    return (look_up(picture, middle) * 255).round().int().tolist()


def test_the_skeleton_has_the_annotator_s_colours(guides):
    assert between(guides, guides.openpose, [Point.RIGHT_ELBOW]) == [255, 255, 0]
    assert between(guides, guides.openpose, [Point.LEFT_ANKLE]) == [85, 0, 255]
    assert between(guides, guides.openpose, [Point.RIGHT_KNEE, Point.RIGHT_ANKLE]) == [0, 153, 102]
    assert between(guides, guides.openpose, [FACE.start + 8]) == [255, 255, 255]
    assert between(guides, guides.openpose, [-1]) == [0, 0, 255]


def test_from_behind_there_are_ears_and_no_face():
    found = render_guides(figure_in(pose_of("a_pose", 180))).keypoints.found
    assert (~found[BODY]).nonzero()[:, 0].tolist() == [Point.NOSE, Point.RIGHT_EYE, Point.LEFT_EYE]
    assert not found[FACE].any()


def test_near_is_white_and_the_background_black():
    guides = render_guides(figure_in(pose_of("t_pose", 60)))  # the right arm comes toward us
    near, far = (
        between(guides, guides.depth, [p])[0] for p in (Point.RIGHT_WRIST, Point.LEFT_WRIST)
    )
    assert near > 200 > 130 > far > 50
    assert guides.depth[0, 0].tolist() == [0, 0, 0]


def test_red_faces_left_green_up_and_blue_the_camera(guides):
    covered = guides.depth[..., 0] > 0
    row = int(guides.keypoints.points[Point.LEFT_KNEE, 1])
    leftmost, rightmost = guides.normals[row][covered[row]][[1, -2]]
    assert leftmost[0] > 0.8 > 0.2 > rightmost[0]
    assert guides.normals[covered][0, 1] > 0.8
    assert between(guides, guides.normals, SHOULDERS_AND_HIPS)[2] > 240


def test_parts_have_densepose_s_colours(guides):
    assert (guides.parts[0, 0] * 255).round().tolist() == [68, 1, 84]
    assert between(guides, guides.parts, SHOULDERS_AND_HIPS) == [72, 31, 112]  # patch 2
    assert between(guides, guides.parts, [Point.LEFT_EYE]) == [253, 231, 37]  # patch 24


def test_a_large_canvas_shows_the_same_figure(guides):
    large = render_guides(figure_in(pose_of("a_pose"), (5 * SIZE[0], 5 * SIZE[1])))
    assert (large.depth[2::5, 2::5] - guides.depth).abs().mean() < 0.002


def test_lines_follow_the_person_and_not_the_canvas(guides):
    person = guides.keypoints
    amid = replace(person, size=(4 * SIZE[0], 4 * SIZE[1]))
    small, large = (draw_openpose([one]).any(-1).sum() for one in (person, amid))
    assert 0.8 < large / small < 1.3


def test_the_body_alone_has_no_fingers_and_no_face(guides):
    alone = draw_openpose([guides.keypoints], body_only=True)
    assert between(guides, alone, [Point.RIGHT_ELBOW]) == [255, 255, 0]
    assert between(guides, alone, [-1]) == [0, 0, 0] and not (alone == 1).all(-1).any()


def test_a_figure_outside_the_canvas_leaves_it_blank():
    guides = render_guides(figure_in(pose_of("a_pose", 0, (9, 0, 3))))
    assert guides.depth.shape == (SIZE[1], SIZE[0], 3)
    assert not torch.any(guides.depth + guides.openpose)

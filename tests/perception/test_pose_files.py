import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.limits import MAX_JSON_BYTES
from diffbody_ops.perception.keypoints import (
    BODY,
    FACE,
    FEET,
    FIELDS,
    LEFT_HAND,
    RIGHT_HAND,
    Point,
    to_pose_keypoint,
)
from diffbody_ops.perception.mhr import read_mhr
from diffbody_ops.perception.pose_files import as_poses, read_frames, read_json
from known_poses import SIZE, keypoints_of, pose_of

PERSON = keypoints_of(pose_of("wave", 10))
POINTS = PERSON.points.double().numpy()
ROWS = POINTS[BODY]
CANVAS = {"canvas_width": SIZE[0], "canvas_height": SIZE[1]}
PAIRED = ("EYE", "EAR", "SHOULDER", "ELBOW", "WRIST", "HIP", "KNEE", "ANKLE")
COCO = [Point.NOSE, *(Point[f"{side}_{name}"] for name in PAIRED for side in ("LEFT", "RIGHT"))]
BODY_25 = np.insert(POINTS[:24], 8, ROWS[[Point.LEFT_HIP, Point.RIGHT_HIP]].mean(0), 0)
PADDED = np.pad(ROWS, ((0, 7), (0, 0)))


def flat(rows):
    return np.ravel(rows).tolist()


def frame(body, **lists):
    return CANVAS | {"people": [{"pose_keypoints_2d": body, **lists}]}


def read_one(value):
    ((person,),) = read_json(json.dumps(value).encode())
    return person


def without(rows, missing):
    rows = rows.copy()
    rows[missing] = 0
    return rows


OLD_CANVAS = {"width": SIZE[0], "height": SIZE[1]}
LAYOUTS = {
    "pixels": frame(flat(ROWS)),
    "list of frames": [frame(flat(ROWS))],
    "named": {"wave": frame(flat(ROWS)), "version": 2},
    "normalised": frame(flat(ROWS / [*SIZE, 1]), face_keypoints_2d=None),
    "triples": frame(ROWS.tolist(), face_keypoints_2d=[]),
    "flat pairs": frame(flat(ROWS[:, :2])),
    "coco": frame(flat(ROWS[COCO])),
    "body 25": frame(flat(BODY_25)),
    "body 25 with no feet": frame(flat(without(BODY_25, slice(19, 25)))),
    "padded to 25": frame(PADDED.tolist()),
    "old editor": OLD_CANVAS | {"keypoints": ROWS[:, :2].tolist()},
    "old editor, by person": OLD_CANVAS | {"keypoints": [ROWS[:, :2].tolist()]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_body(layout):
    person = read_one(LAYOUTS[layout])
    assert person.size == SIZE
    assert torch.allclose(
        person.points[BODY], PERSON.points[BODY], atol=4
    )  # COCO's neck is made up


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows_editors_read_the_same(encoding):
    text = json.dumps({"posé": LAYOUTS["pixels"]}, indent=2, ensure_ascii=False).replace(
        "\n", "\r\n"
    )
    ((person,),) = read_json(text.encode(encoding))
    assert torch.equal(person.points[BODY], PERSON.points[BODY])


def test_a_file_with_no_canvas_takes_the_photo_s():
    value = {"version": 1.3, "people": [{"pose_keypoints_2d": flat(BODY_25)}]}
    ((person,),) = read_frames(value, (900, 1000))
    assert person.size == (900, 1000)
    assert torch.equal(person.points[FEET], PERSON.points[FEET])


def test_a_normalised_body_may_have_hands_in_pixels_and_limbs_off_the_canvas():
    body = ROWS / [*SIZE, 1]
    body[Point.LEFT_ANKLE, 1] = 1.5
    person = read_one(frame(flat(body), hand_left_keypoints_2d=flat(POINTS[LEFT_HAND])))
    assert person.points[Point.LEFT_ANKLE, 1] == 1.5 * SIZE[1]
    assert torch.equal(person.points[LEFT_HAND], PERSON.points[LEFT_HAND])


@pytest.mark.parametrize(
    "mark", [[0, 0, 0], [0, 0, 1], [-1, -1, 1], [50, -1, 1], [50, 60, 0.05], None]
)
def test_each_way_of_marking_a_missing_point_is_known(mark):
    rows = ROWS.tolist()
    rows[Point.LEFT_WRIST] = mark
    assert (~read_one(frame(rows)).found[BODY]).nonzero().tolist() == [[Point.LEFT_WRIST]]


def test_exchanged_hands_go_back_to_their_wrists():
    hands = {
        "hand_left_keypoints_2d": POINTS[RIGHT_HAND],
        "hand_right_keypoints_2d": POINTS[LEFT_HAND],
    }
    person = read_one(frame(flat(ROWS), **{name: flat(rows) for name, rows in hands.items()}))
    assert torch.equal(person.points[LEFT_HAND.start :], PERSON.points[LEFT_HAND.start :])


WHOLE_BODY = np.vstack([ROWS[COCO], POINTS[FEET], POINTS[FACE][:68], POINTS[LEFT_HAND.start :]])


def mmpose(rows):
    return {"keypoints": rows[:, :2].tolist(), "keypoint_scores": rows[:, 2].tolist()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda people: people,
        lambda people: [{"frame_id": 0, "instances": people}],
        lambda people: {"meta_info": {"num_keypoints": 17}, "instance_info": people},
    ],
)
def test_mmpose_s_scores_count_and_its_instances_are_the_people_of_one_frame(wrap):
    doubtful = ROWS[COCO].copy()
    doubtful[-2:, 2] = 0.04
    ((first, second),) = read_frames(wrap([mmpose(doubtful), mmpose(ROWS[COCO])]), SIZE)
    assert second.found[BODY].all()
    assert (~first.found[BODY]).nonzero().flatten().tolist() == [
        Point.RIGHT_ANKLE,
        Point.LEFT_ANKLE,
    ]


@pytest.mark.parametrize(
    "value",
    [
        [mmpose(WHOLE_BODY)],
        frame(flat(WHOLE_BODY)),
        {
            "keypoints": flat(ROWS[COCO]),
            "foot_kpts": flat(POINTS[FEET]),
            "face_kpts": flat(POINTS[FACE][:68]),
            "lefthand_kpts": flat(POINTS[LEFT_HAND]),
            "righthand_kpts": flat(POINTS[RIGHT_HAND]),
        },
    ],
    ids=["mmpose", "one list", "annotation"],
)
def test_coco_whole_body_is_read_with_its_feet_face_and_hands(value):
    truth = without(POINTS, [FACE.stop - 2, FACE.stop - 1])  # it has no pupils
    assert np.allclose(read_one(value).points, truth, atol=4)


def test_wan_s_metadata_is_read_and_the_heel_that_begins_its_face_is_dropped():
    toes = [Point.LEFT_BIG_TOE, Point.RIGHT_BIG_TOE]
    lists = {
        "keypoints_body": np.vstack([ROWS, POINTS[toes]]),
        "keypoints_face": POINTS[FACE.start - 1 : FACE.start + 68],
        "keypoints_left_hand": POINTS[LEFT_HAND],
        "keypoints_right_hand": POINTS[RIGHT_HAND],
    }
    person = read_one([OLD_CANVAS | {k: (v / [*SIZE, 1]).tolist() for k, v in lists.items()}])
    for part in (BODY, toes, slice(FACE.start, FACE.start + 68), LEFT_HAND, RIGHT_HAND):
        assert np.allclose(person.points[part], POINTS[part], atol=0.01)


def test_a_face_may_end_with_one_spare_point():
    person = read_one(frame(flat(ROWS), face_keypoints_2d=flat(POINTS[FACE][:69])))
    assert np.allclose(person.points[FACE][:68], POINTS[FACE][:68], atol=0.01)


def test_a_pose_from_a_far_larger_picture_gets_a_canvas_that_holds_it():
    large, own = ({"pose_keypoints_2d": flat(ROWS * [scale, scale, 1])} for scale in (6, 1))
    ((person,),) = as_poses(read_frames(large, SIZE), SIZE)
    assert (person.points[:, :2] <= torch.tensor(person.size)).all()
    assert as_poses(read_frames(own, SIZE), SIZE)[0][0].size == SIZE


def test_frames_and_people_keep_their_order_and_an_empty_frame_its_place():
    other = keypoints_of(pose_of("stride"))
    frames = read_frames(
        [to_pose_keypoint([PERSON, other]), {"people": []}, to_pose_keypoint([other])]
    )
    assert [len(people) for people in frames] == [2, 0, 1]
    assert torch.equal(frames[0][1].points, other.points)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"people": [', "line 1 column 13"),
        (b"\xe9", "not valid JSON"),
        (b"[]", "no frames"),
        (b'{"nodes": [1]}', "not an OpenPose pose"),
        (b"[" * 40 + b"]" * 40, "deeper"),
        (b"[" * 100_000, "deeper"),
        (frame([float("nan")] * 54), "NaN"),
        (frame([1] * 49), "49 numbers.*ambiguous"),
        ([frame(flat(ROWS)), frame(["x"])], "Frame 2"),
        (frame(flat(ROWS)) | {"canvas_width": 0}, "canvas_width"),
        ({"people": [{"pose_keypoints_2d": flat(ROWS / [*SIZE, 1])}]}, "no canvas.*ambiguous"),
        ({"pose_keypoints_2d": flat(ROWS / [*SIZE, 1] * [2, 2, 1] - [1, 1, 0])}, "-1 to 1"),
        (frame(flat(without(PADDED, slice(9, 25)))), "BODY_25.*ambiguous"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, message):
    with pytest.raises(DiffBodyError, match=message):
        read_json(data if isinstance(data, bytes) else json.dumps(data))


def test_an_oversized_file_is_refused_unread():
    with pytest.raises(DiffBodyError, match="MB"):
        read_json(bytes(MAX_JSON_BYTES + 1))


@given(st.sets(st.integers(2, 135)), st.booleans(), st.integers(300, 9000))
def test_written_keypoints_read_back_whatever_is_missing(missing, normalised, side):
    person = PERSON.resized((side, 2 * side))
    person.points[list(missing)] = 0
    value = to_pose_keypoint([person])
    if normalised:
        lists = value["people"][0]
        for name in lists:
            lists[name] = flat(np.reshape(lists[name], (-1, 3)) / [*person.size, 1])
    assert torch.allclose(read_one(value).points, person.points, atol=0.01)


@given(st.sets(st.integers(0, 17)), st.booleans())
def test_25_points_are_never_misread_while_the_hips_are_there(missing, padded):
    missing = list(missing - {Point.NECK, Point.LEFT_HIP, Point.RIGHT_HIP})
    rows = without(ROWS, missing)
    written = (
        np.pad(rows, ((0, 7), (0, 0)))
        if padded
        else np.pad(np.insert(rows, 8, BODY_25[8], 0), ((0, 6), (0, 0)))
    )
    try:
        person = read_one(frame(flat(written)))
    except DiffBodyError as error:
        assert padded
        assert "ambiguous" in str(error)
    else:
        assert np.allclose(person.points[BODY], rows, atol=0.01)


KEYS = st.sampled_from(["people", "keypoints", "canvas_width", "canvas_height", "a", *FIELDS])
KEYS |= st.sampled_from(["instances", "instance_info", "keypoint_scores", "keypoints_body"])
LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3)
LEAVES |= st.sampled_from([flat(ROWS), ROWS.tolist(), PADDED.tolist(), LAYOUTS["pixels"]])


@settings(max_examples=300)
@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner))
)
def test_any_json_is_read_or_refused_and_never_crashes(value):
    for whole in value, CANVAS | {"people": [value]}, frame(value), {"keypoints": value}:
        try:
            frames = read_json(json.dumps(whole))
        except DiffBodyError:
            continue
        assert all(person.points.isfinite().all() for people in frames for person in people)


def test_mhr_points_arrive_under_their_own_names():
    order = [p for p in COCO if "WRIST" not in p.name] + list(range(FEET.start, FEET.stop))
    for hand in (RIGHT_HAND, LEFT_HAND):
        order += [hand.start + tip - step for tip in (4, 8, 12, 16, 20) for step in range(4)]
        order += [hand.start]
    order += [0] * 7  # the elbows' and shoulders' surface points, and the neck
    solid = np.zeros((70, 3), np.float32)
    solid[:, 2] = PERSON.depth[order].numpy() + 0.3
    person = {"pred_keypoints_2d": POINTS[order, :2], "pred_keypoints_3d": solid}
    ((read,), nobody) = read_mhr({"frames": [[person], []], "image_size": SIZE[::-1]})
    assert (read.size, nobody) == (SIZE, [])
    assert read.found.sum() == 18 + 6 + 42
    assert torch.allclose(read.points[read.found], PERSON.points[read.found], atol=4)
    assert torch.allclose(read.depth[read.found], PERSON.depth[read.found], atol=0.01)
    with pytest.raises(DiffBodyError, match="image_size"):
        read_mhr({"frames": []})

from dataclasses import replace
from itertools import islice

import pytest
import roma
import torch

from diffbody_ops.body.skeleton import ANKLES, BODY_JOINTS, Joint, Pose
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.editing.clip import animated
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.clip import lifted_clip
from diffbody_ops.fitting.lift import lift
from diffbody_ops.perception.following import followed
from known_poses import AVERAGE, MODEL, keypoints_of, only, pose_of

START = pose_of("standing")


def noisy(person, seed):
    noise = 2 * torch.randn(136, 2, generator=torch.Generator().manual_seed(seed))
    return replace(person, points=person.points + torch.nn.functional.pad(noise, (0, 1)))


def joints(poses, model=MODEL, shape=AVERAGE):
    return torch.stack([model.bones(shape, pose).positions[BODY_JOINTS] for pose in poses])


def together(frames):
    return joints(one.pose for one in lifted_clip(frames, MODEL, AVERAGE, START, 12))


def between(first, second, share):
    steps = roma.rotmat_to_rotvec(first.rotations.mT @ second.rotations) * share
    position = first.position.lerp(second.position, share)
    return Pose(first.rotations @ roma.rotvec_to_rotmat(steps), position)


def test_a_still_clip_jitters_a_fifth_as_much_as_its_single_frames():
    frames = [noisy(only(keypoints_of(pose_of("wave", 25))), seed) for seed in range(10)]
    alone = joints(lift(frame, MODEL, AVERAGE, START) for frame in frames[:3])
    assert together(frames).diff(dim=0).std() < alone.diff(dim=0).std() / 5


def test_motion_is_followed_and_empty_frames_are_bridged():
    truth = [between(pose_of("a_pose"), pose_of("arms_raised"), i / 11) for i in range(12)]
    frames = [only(keypoints_of(pose)) for pose in truth]
    frames[0] = frames[5] = frames[6] = None
    heights = [one[:, Joint.LEFT_WRIST, 1] for one in (together(frames), joints(truth))]
    assert heights[1].max() - heights[1].min() > 0.8
    assert (heights[0] - heights[1])[1:].abs().max() < 0.08
    with pytest.raises(DiffBodyError, match="No frame"):
        together([None, None])


def test_the_first_pose_comes_before_the_clip_is_read():
    frames = iter([only(keypoints_of(START))] * 300)
    next(lifted_clip(frames, MODEL, AVERAGE, START, 12))
    assert len(list(frames)) > 290


def test_a_foot_that_the_source_stands_on_does_not_slide(avatar):
    lifted = pose_of("standing")
    lifted.rotations[Joint.LEFT_HIP] = roma.rotvec_to_rotmat(torch.tensor([0, 0, 0.7]))
    frames = [only(keypoints_of(between(START, lifted, i / 7))) for i in range(8)]
    clip = animated(avatar, [noisy(one, i) for i, one in enumerate(frames)], PoseEdit(), 12)
    left, right = joints((one.pose for one in clip), shape=avatar.shape)[:, ANKLES].unbind(1)
    assert (left - left[0]).norm(dim=1).max() > 0.35
    assert (right - right[0]).norm(dim=1).max() < 0.005


def test_one_person_is_followed_past_another_and_is_not_swapped_when_they_leave():
    walker = [keypoints_of(pose_of("stride", 70, (x / 10, 0.1, 4))) for x in range(-8, -2)]
    other = keypoints_of(pose_of("standing", 0, (0.7, 0.1, 3)))
    frames = [[one, other][:: (-1) ** i] for i, one in enumerate(walker)] + [[other], []]
    assert list(islice(followed(frames, lambda people: people[0]), 8)) == [*walker, None, None]

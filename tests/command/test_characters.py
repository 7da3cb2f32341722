"""Clips, rigged figures and more photos, through the command."""

import io
import json
from pathlib import Path

import av
import numpy as np
import pygltflib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from diffbody_ops.cli import main
from diffbody_ops.command.video import encode, read_frames
from diffbody_ops.perception.keypoints import to_pose_keypoint
from known_poses import SIZE, keypoints_of, only, pose_of

pytestmark = pytest.mark.usefixtures("studio")


def write_clip():
    frames = [to_pose_keypoint([only(keypoints_of(pose_of(one)))]) for one in ("a_pose", "t_pose")]
    empty = {"canvas_width": SIZE[0], "canvas_height": SIZE[1], "people": []}
    Path("clip.json").write_text(json.dumps([frames[0], empty, frames[1]]))


def test_a_pose_clip_gives_a_video_with_its_empty_frame_bridged(capsys):
    write_clip()
    assert main(["edit", "a.png", "--pose-from", "clip.json", "--fps", "5", "-o", "a.mp4"]) == 0
    assert "nobody in frame 2" in capsys.readouterr().err
    with av.open("a.mp4") as video:
        assert video.streams.video[0].average_rate == 5
    frames, photo = list(read_frames(Path("a.mp4"))), np.array(Image.open("a.png").convert("RGB"))
    assert len(frames) == 3
    for first, second in zip(frames, frames[1:] + frames[:1], strict=True):
        assert ((first - second).abs().amax(-1) > 0.2).float().mean() > 0.005
    assert np.abs(frames[0].numpy() * 255 - photo)[-20:].mean() < 6


def test_a_glb_carries_the_motion_of_a_clip():
    write_clip()
    assert main(["edit", "a.png", "--pose-from", "clip.json", "-o", "a.glb"]) == 0
    figure = pygltflib.GLTF2.load("a.glb")
    times = figure.accessors[figure.animations[0].samplers[0].input]
    assert (times.count, times.max) == (3, pytest.approx([2 / 24]))


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-o b.mp4 --pose wave", "needs a clip"),
        ("-o b.png --pose-from bad.mp4", "gives a clip"),
        ("-o b.mp4 --pose-from bad.mp4", "cannot be read"),
        ("-o b.webp --pose-from clip.json --masks", "is for pictures"),
        ("-o b.glb --person all", "one person"),
        ("-o b.png --also-person 2", "Give that too"),
        ("-o b.png --also a.png", "only the view that is edited"),
        ("-o bad.mp4 --pose-from clip.json", "already exists"),
        ("-o back.png --also back.png --overwrite", "would overwrite"),
    ],
)
def test_what_cannot_be_made_is_refused_with_its_reason(flags, reason, capsys):
    write_clip()
    Path("bad.mp4").write_text("no video")
    before = set(Path().iterdir())
    assert main(["edit", "a.png", *flags.split()]) != 0
    assert reason in capsys.readouterr().err
    assert set(Path().iterdir()) == before


@settings(max_examples=8)
@given(st.integers(17, 40), st.integers(17, 40), st.tuples(*[st.integers(0, 255)] * 3))
def test_frames_of_any_size_keep_their_colour_and_a_webp_its_transparency(width, height, colour):
    frame = np.full((height, width, 4), (*colour, 255), np.uint8)
    frames, mp4, webp = [frame, frame.copy()], io.BytesIO(), io.BytesIO()
    frames[1][:8, :, 3] = 0
    encode((one[..., :3] for one in frames), mp4, "MP4", 24, 95)
    encode(frames, webp, "WEBP", 24, 100)
    with av.open(io.BytesIO(mp4.getvalue())) as video:
        first, _ = (one.to_ndarray(format="rgb24") for one in video.decode(video=0))
    assert np.abs(first[:height, :width] - np.array(colour)).max() <= 4
    _, last = (np.array(one.convert("RGBA")) for one in ImageSequence.Iterator(Image.open(webp)))
    assert np.array_equal(last[..., 3], frames[1][..., 3])
    assert np.array_equal(last[8:], frames[1][8:])

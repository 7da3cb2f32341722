"""`diffbody edit`, from its words to its files. A fit takes seconds, so each run checks much."""

import codecs
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from comfy_host import EXAMPLE, ROOT
from diffbody_ops import steps
from diffbody_ops.cli import main
from diffbody_ops.command import pool
from diffbody_ops.command.arguments import parse
from diffbody_ops.command.writing import write_text
from diffbody_ops.perception import networks
from diffbody_ops.perception.keypoints import Keypoints, to_pose_keypoint
from prompts import node, tensor_out, tensors

CLEAN = Image.open(EXAMPLE)
# OpenPose's 18 points of someone facing us, with both hands above the head.
X = (0, 0, -55, -115, -130, 55, 115, 130, -32, -34, -36, 32, 34, 36, -10, 10, -24, 24)
Y = (190, 250, 250, 175, 85, 250, 175, 85, 430, 575, 720, 430, 575, 720, 178, 178, 184, 184)
POINTS = [value for x, y in zip(X, Y, strict=True) for value in (250 + x, y, 1)]
HANDS_UP = {"canvas_width": 500, "canvas_height": 800, "people": [{"pose_keypoints_2d": POINTS}]}

pytestmark = pytest.mark.usefixtures("studio")


def global_state():
    return (
        (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), np.geterr()),
        (torch.get_num_threads(), cv2.getNumThreads(), cv2.useOptimized(), Image.MAX_IMAGE_PIXELS),
        (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_float32_matmul_precision()),
    )


def edit(words):
    """The exit code. No run may change the libraries' global state."""
    before = global_state()
    code = main(["edit", *words.split()])
    assert global_state() == before
    return code


def pixels(path):
    return np.array(Image.open(path))


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_batch_goes_on_past_bad_photos_and_equals_the_nodes(host):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.rotate(90, expand=True).save("Zoë at 3.WEBP", lossless=True, exif=exif)
    Path("cut.png").write_bytes(EXAMPLE.read_bytes()[:9000])
    CLEAN.crop((190, 230, 272, 400)).save("grass.png")
    photos = ["cut.png", "grass.png", "absent.png", "Zoë at 3.WEBP"]
    command = [sys.executable, "-m", "diffbody_ops.cli", "edit", "--add-kg", "-8", *photos]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*command, "-o", "out"], env=environment, capture_output=True, text=True)

    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "cut.png: The picture cannot be read" in done.stderr
    assert "grass.png: No person found" in done.stderr
    assert "absent.png: There is no such file" in done.stderr
    assert names("out") == ["Zoë at 3.png"]

    run = host.run(
        {
            "photo": node("LoadImage", image="diffbody_standing.png"),
            "fit": node("DiffBodyFitSMPLX", image=["photo", 0]),
            "texture": node("DiffBodyProjectTexture", body=["fit", 0]),
            "edit": node("DiffBodyEditPoseShape", avatar=["texture", 0], add_kg=-8),
            "render": node("DiffBodyRenderWithMask", avatar=["edit", 0]),
            "save": tensor_out(["render", 0]),
        }
    )
    result = pixels("out/Zoë at 3.png")
    assert np.array_equal(result, (tensors(run, "save")[0][0] * 255).round())
    assert not np.array_equal(result, CLEAN)


def test_a_range_is_named_by_value_with_masks_and_reports_and_can_be_resumed(capsys):
    words = "a.png -o out --add-kg -5 0 12.5 -90 --masks --report --true-height-cm 183"
    words += " --true-weight-kg 76 --sex male"
    assert edit(words) == 1
    assert "a__-90kg.png: With --add-kg at -90: A target of -14.0 kg" in capsys.readouterr().err
    stems = ["a__+0kg", "a__+12.5kg", "a__-5kg"]
    ends = ("json", "mask.png", "person.png", "png")
    assert names("out") == [f"{s}.{end}" for s in stems for end in ends]
    assert np.array_equal(pixels("out/a__+0kg.png"), CLEAN)
    assert Image.open("out/a__-5kg.png").info["icc_profile"] == CLEAN.info["icc_profile"]
    assert pixels("out/a__-5kg.mask.png").any() and not pixels("out/a__+0kg.mask.png").any()
    report = json.loads(Path("out/a__+12.5kg.json").read_text())
    assert report["before"]["height_cm"] == pytest.approx(183, abs=0.1)
    assert report["after"]["weight_kg"] == pytest.approx(88.5, abs=0.1)
    assert report["after"]["waist_cm"] > report["before"]["waist_cm"] + 5

    Path("a.png").write_bytes(b"not read again")
    assert edit(words.replace(" -90", "") + " --skip-existing") == 0
    assert np.array_equal(pixels("out/a__+0kg.png"), CLEAN)


def test_photos_are_crossed_with_poses_in_any_encoding_and_each_is_fitted_once(capsys, monkeypatch):
    text = json.dumps(HANDS_UP, indent=1)
    Path("plain.json").write_text(text)
    Path("bom.JSON").write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    Path("wide.json").write_bytes(text.encode("utf-16"))
    Path("two.json").write_text(json.dumps([HANDS_UP, HANDS_UP]))
    Path("broken.json").write_text(text[:50])
    shutil.copy(EXAMPLE.with_name("dancing.png"), "dance.png")
    CLEAN.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("b.png")

    poses = "plain.json bom.JSON wide.json two.json broken.json dance.png"
    fits, fit_body = [], steps.fit_body
    monkeypatch.setattr(steps, "fit_body", lambda *given: fits.append(1) or fit_body(*given))
    assert edit(f"a.png b.png -o out --canvas extend --format webp --pose-from {poses}") == 1
    assert len(fits) == 3
    assert "broken.json: The pose file is not valid JSON" in capsys.readouterr().err
    kinds = ["bom", "dance", "plain", "two_1", "two_2", "wide"]
    assert names("out") == [f"{photo}__{pose}.webp" for photo in "ab" for pose in kinds]
    results = {pose: pixels(f"out/a__{pose}.webp") for pose in kinds}
    assert len({result.shape for result in results.values()}) == 1
    for pose in kinds:
        assert np.array_equal(results[pose], results["plain"]) == (pose != "dance")


def test_a_mask_of_one_value_counts_as_none_and_a_folder_is_no_pose(capsys):
    Image.new("L", CLEAN.size, 255).save("white.png")
    assert edit("a.png -o plain.png --pose wave") == 0
    assert edit("a.png -o b.png --pose wave --carried-mask white.png --person-mask white.png") == 0
    assert np.array_equal(pixels("b.png"), pixels("plain.png"))
    assert edit("a.png -o c.png --pose-from .") != 0
    assert "This is a folder" in capsys.readouterr().err and not Path("c.png").exists()


def test_transparency_that_is_no_cut_out_stays_as_it_is():
    faded = CLEAN.convert("RGBA")
    faded.paste((0, 0, 0, 90), (0, 380, 272, 400))
    faded.save("a.png")
    assert edit("a.png -o b.tif --add-waist-cm 8 --overlay") == 0
    assert (pixels("b.fit.png") != CLEAN).any(-1).mean() > 0.1
    result = pixels("b.tif")
    assert np.abs(result[..., 3].astype(int) - np.array(faded)[..., 3]).max() <= 1
    assert (result != faded).any(-1).mean() > 0.01


def test_a_16_bit_photo_keeps_every_bit_that_the_edit_does_not_touch():
    low_bytes = np.random.default_rng(0).integers(0, 256, (400, 272, 3), np.uint16)
    photo = cv2.imread("a.png").astype(np.uint16) * 256 + low_bytes
    photo = np.dstack([photo, 65535 - low_bytes[..., 0]])
    cv2.imwrite("a.tif", photo)
    assert edit("a.tif -o out --add-kg 0 10") == 0
    same, heavier = (cv2.imread(f"out/a__+{kg}kg.png", cv2.IMREAD_UNCHANGED) for kg in (0, 10))
    assert np.array_equal(same, photo)
    changed = (heavier != photo).any(-1)
    assert changed.any() and not changed[:, :20].any() and not changed[:, -20:].any()
    assert (heavier[changed] % 257 != 0).mean() > 0.5


@pytest.mark.parametrize(
    ("words", "taken"),
    [("-o b.jpg", "b.jpg"), ("-o b.png --report", "b.json"), ("-o o", "o/a.png")],
)
def test_no_existing_file_is_replaced(capsys, words, taken):
    Path(taken).parent.mkdir(exist_ok=True)
    Path(taken).write_text("mine")
    before = sorted(Path().rglob("*"))
    assert edit(f"a.png --add-kg 10 {words}") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert Path(taken).read_text() == "mine" and sorted(Path().rglob("*")) == before


def test_skip_existing_adds_only_what_is_missing_and_overwrite_replaces(capsys):
    Path("b.png").write_text("retouched")
    assert edit("a.png -o b.png --report --skip-existing --pose-strength 0.5 --quality 80") == 0
    assert Path("b.png").read_text() == "retouched"
    assert json.loads(Path("b.json").read_text()).items() >= {"people": 1, "person": 1}.items()
    said = capsys.readouterr().err
    assert "--pose-strength has no effect" in said and "--quality has no effect" in said
    assert edit("a.png -o b.png --overwrite") == 0
    assert np.array_equal(pixels("b.png"), CLEAN)


def test_each_photo_takes_its_own_frame_of_keypoints(capsys, avatar):
    person = avatar.body.keypoints
    wide = Image.new("RGB", (2 * CLEAN.width, CLEAN.height))
    wide.paste(CLEAN, (CLEAN.width, 0))
    wide.save("b.png")
    moved = Keypoints(person.points + torch.tensor([CLEAN.width, 0, 0]), wide.size)
    Path("two.json").write_text(json.dumps([to_pose_keypoint([one]) for one in (person, moved)]))
    assert edit("a.png -o out --keypoints two.json") == 2
    assert "2 frames for 1 photos" in capsys.readouterr().err
    assert edit("a.png b.png -o out --keypoints two.json --report") == 0
    fits = [json.loads(Path(f"out/{name}.json").read_text()) for name in "ab"]
    assert fits[1]["silhouette_iou"] > 0.9 * fits[0]["silhouette_iou"]
    assert fits[1]["before"]["height_cm"] == pytest.approx(fits[0]["before"]["height_cm"], abs=5)


def test_a_pose_from_a_large_picture_does_not_blow_up_the_canvas(capsys):
    large = {"pose_keypoints_2d": (np.reshape(POINTS, (-1, 3)) * [6, 6, 1]).tolist()}
    Path("large.json").write_text(json.dumps({"people": [large]}))
    Path("astray.json").write_text(json.dumps(HANDS_UP | {"people": [large]}))
    words = "a.png -o out --placement target --canvas extend --pose-from"
    assert edit(f"{words} large.json") == 0
    assert Image.open("out/a__large.png").height < 1.5 * CLEAN.height
    assert edit(f"{words} astray.json") == 1
    assert "set --placement or --canvas to keep" in capsys.readouterr().err


@pytest.mark.parametrize("file", networks.MEDIAPIPE, ids=lambda file: file.name)
def test_a_valid_network_of_the_wrong_kind_is_named(capsys, monkeypatch, models, file):
    other = networks.MEDIAPIPE[networks.MEDIAPIPE.index(file) - 2]
    Path("models").mkdir()
    for each in networks.ALL:
        Path("models", each.name).symlink_to(models.path(other if each == file else each))
    monkeypatch.setenv("DIFFBODY_MODELS", str(Path("models").absolute()))
    assert edit("a.png -o b.png") == 1
    assert f"{file.name} in " in capsys.readouterr().err


def test_the_help_and_the_readme_say_whom_it_is_for_and_what_a_saved_png_holds(capsys):
    with pytest.raises(SystemExit):
        edit("--help")
    pages = (ROOT / "README.md", ROOT / "web/docs/DiffBodyFitSMPLX/en.md")
    usage, *texts = capsys.readouterr().out, *(page.read_text("utf-8") for page in pages)
    assert all("adults only" in " ".join(text.split()) for text in (usage, *texts))
    assert all("saved PNG" in " ".join(text.split()) for text in texts)


def test_a_name_that_is_too_long_fails_alone_and_folders_are_no_photos(capsys):
    Path("shoot/old.png").mkdir(parents=True)
    shutil.copy("a.png", f"shoot/{'n' * 251}.png")
    assert edit(f"{'m' * 300}.png shoot a.png -o . --format webp --skip-existing") == 1
    assert "2 failed" in capsys.readouterr().err
    assert names(".") == ["a.png", "a.webp", "shoot"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_during_a_write_leaves_the_old_result_and_nothing_else(monkeypatch, number, code):
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Path("b.png").write_bytes(b"old")
    monkeypatch.setattr(pool, "perform", lambda *_: write_text("new", Path("b.png")))
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    with pytest.raises(SystemExit, match=str(code)):
        sys.exit(edit("a.png -o b.png --overwrite"))
    assert names(".") == ["a.png", "b.png"] and Path("b.png").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o a.png", "overwrite the input"),
        ("a.png -o out", "both be written"),
        ("-o b.png --add-kg 1 2", "2 results"),
        ("-o a.png/out", "Cannot write in"),
        pytest.param(f"-o {'n' * 300}.png", "Check that name", id="too long"),
        ("-o b.png --add-kg 1 --weight-kg 70", "--add-kg is 1, and --weight-kg is 70"),
        ("-o result.heic", "End its name"),
        ("-o result.xcf", "End its name"),
        ("-o b.png --true-height-cm 1.8", "in centimetres"),
        ("-o b.png --pose wave --pose-from a.png", "Keep one of them"),
        ("-o b.png --background absent.png", "absent.png: There is no such file"),
        ("-o b.png --body-model smplx", "smpl-x.is.tue.mpg.de"),
    ],
)
def test_a_wrong_request_is_refused_before_any_work(capsys, words, message):
    assert edit(f"a.png {words}") == 2
    assert message in capsys.readouterr().err
    assert names(".") == ["a.png"] and Path("a.png").read_bytes() == EXAMPLE.read_bytes()


@pytest.mark.parametrize(
    "words",
    [
        "--add-kg -10 0 .5 x",
        "--add-kg -10,0,0.5 x",
        "x --add-kg=-10, +0, 0.5",
        "--add-kg -10; 0; 0,5 x",
        "--add-kg -10 --add-kg 0 0.5 x",
    ],
)
def test_a_range_may_be_written_with_spaces_or_commas_before_or_after_the_photo(words):
    arguments = parse(["edit", "-o", "out", *words.split()])
    assert (arguments.add_kg, arguments.photos) == ([-10, 0, 0.5], [Path("x")])


@pytest.mark.parametrize(
    "words",
    [
        *("--add-kg nan", "--quality 0", "--person 1.5", "--turn 9e9"),
        *("--add-kg -2,5", "--add-kg -2,5 0 2,5", "--true-weight-kg 72,5"),
        *("--person 0 1", "--person everyone", "--head-turn 40"),
        *("--pose wave --pose stride", "--person 1 --person 2", "--out c.png"),
    ],
)
def test_a_flag_with_a_wrong_value_is_named(capsys, words):
    with pytest.raises(SystemExit, match="2"):
        edit(f"a.png -o b.png {words}")
    assert words.split()[0] in capsys.readouterr().err

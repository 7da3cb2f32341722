import os
from pathlib import Path

import pytest

from diffbody_ops.command.outputs import Naming, plan_outputs
from diffbody_ops.command.writing import write_text
from diffbody_ops.core.errors import DiffBodyError


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(photos, naming, labels=("",), inputs=()):
    planned = plan_outputs([Path(p) for p in photos], labels, naming, map(Path, inputs))
    return [path.as_posix() for photo in planned for output in photo for path in output.files]


def test_one_result_goes_to_the_named_file_with_its_companions():
    files = plan(["a.jpg"], Naming("b.v2.JPG", masks=True, report=True))
    assert files == ["b.v2.JPG", "b.v2.mask.png", "b.v2.json", "b.v2.person.png"]


@pytest.mark.parametrize("out", ["out", "out/", "v1.5", "odd.png/"])
def test_a_name_that_is_no_pictures_is_a_folder(out):
    assert plan(["a.b.jpg"], Naming(out, "webp")) == [f"{out.rstrip('/')}/a.b.webp"]


@pytest.mark.parametrize(
    ("photos", "naming", "inputs", "message"),
    [
        (["a.png"], Naming("a.png"), [], "overwrite the input"),
        (["a.PNG"], Naming("."), [], "overwrite the input"),
        (["a.jpg", "a.mask.png"], Naming(".", "webp", masks=True), [], "overwrite the input"),
        (["a.jpg"], Naming("pose.png", report=True), ["pose.json"], "overwrite the input"),
        (["x/a.jpg", "y/A.webp"], Naming("out"), [], "both be written"),
        (["a.jpg", "b.jpg"], Naming("out.png"), [], "2 results"),
        (["a.jpg"], Naming("out.gif"), [], "End its name"),
        (["a.jpg"], Naming("out.png", "jpg"), [], "does not match"),
    ],
)
def test_a_plan_that_would_lose_something_is_refused(photos, naming, inputs, message):
    with pytest.raises(DiffBodyError, match=message):
        plan(photos, naming, inputs=inputs)


def test_an_input_is_known_through_a_linked_folder():
    Path("photos").mkdir()
    Path("link").symlink_to("photos")
    with pytest.raises(DiffBodyError, match="overwrite the input"):
        plan(["photos/a.png"], Naming("link"))


def test_an_input_is_known_in_a_folder_that_is_mounted_twice(monkeypatch):
    Path("photos").mkdir()
    # Like a second mount, this link leads to the same folder and resolves to itself.
    Path("mount").symlink_to("photos")
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.path.normpath(path))
    with pytest.raises(DiffBodyError, match="overwrite the input"):
        plan(["photos/a.png"], Naming("mount"))


@pytest.mark.parametrize(("photo", "out"), [("a.png", "link.png"), ("link.png", "a.png")])
def test_an_input_is_known_through_a_linked_file(photo, out):
    Path("a.png").touch()
    Path("link.png").symlink_to("a.png")
    with pytest.raises(DiffBodyError, match="overwrite the input"):
        plan([photo], Naming(out))


def test_a_result_that_replaces_a_hard_link_leaves_the_input_whole():
    Path("a.png").write_text("photo")
    Path("b.png").hardlink_to("a.png")
    (result,) = plan(["a.png"], Naming("b.png"))
    write_text("result", Path(result))
    assert (Path("a.png").read_text(), Path("b.png").read_text()) == ("photo", "result")

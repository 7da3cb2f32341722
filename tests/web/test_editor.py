"""The pose editor, in the real frontend. Places in a picture are complex numbers, x + iy."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import EDIT, Editor, shipped
from comfy_host import EXAMPLE, ROOT, PromptError
from demo import RESULT, load_workflow
from diffbody_ops.perception.keypoints import Point
from prompts import json_out, node

WIDTH = Image.open(EXAMPLE).width
HANDLES = ["crown", "neck", "pelvis"] + [
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in ("elbow", "wrist", "middle1", "knee", "ankle")
]
# The logic is the same on both frontends, and the first test covers what is not.
one_frontend = pytest.mark.parametrize("tab", ["pinned"], indirect=True)


def opened(ui, **values):
    ui.open(shipped("pose_editor"))
    ui.set(EDIT, canvas="keep", **values)
    return ui.editor()


def arm_length(editor):
    place = editor.place
    return abs(place("right_wrist") - place("right_elbow")) * 2


def raised(editor):
    """A place beside the right shoulder, which the wrist can reach inside the photo."""
    return editor.place("neck") + arm_length(editor) * (-0.85 - 0.1j)


def keypoints(run, key):
    (frames,) = run.outputs[key]["values"]
    points = np.array(frames[0]["people"][0]["pose_keypoints_2d"]).reshape(-1, 3)
    return points[:, 0] + 1j * points[:, 1]


def hosts_scene(host, prompt):
    asking = node("DiffBodyEditorScene", avatar=["5", 0], part="puppet", dragged_pose="")
    return json.loads(host.run(prompt | {"scene": asking}).outputs["scene"]["scene"][0])


def hosts_joints(host, prompt):
    """Where the edit of a prompt puts each joint, in the photo's pixels."""
    scene = hosts_scene(host, prompt)
    focal, centre = scene["camera"]["focal_px"], complex(*scene["camera"]["centre_px"])
    joints = zip(scene["rig"]["names"], scene["rig"]["points"], strict=True)
    return {name: centre + focal * complex(x, y) / z for name, (x, y, z) in joints}


@pytest.mark.parametrize("vue", [False, True])
def test_after_saving_and_reloading_the_wrist_is_where_it_was_dropped(ui, vue, tmp_path):
    editor = opened(ui, add_kg=3 * vue)
    drop, start = raised(editor), editor.in_photo(editor.place("right_wrist"), WIDTH)
    editor.drag("right_wrist", drop)
    drop = editor.in_photo(drop, WIDTH)
    editor.close("Save")
    (tmp_path / "posed.json").write_text(json.dumps(ui.saved()))

    ui.reload()
    ui.page.set_input_files("#comfy-file-input", tmp_path / "posed.json")
    ui.page.wait_for_function("app.rootGraph.nodes.some(node => node.type.startsWith('DiffBody'))")
    (picture,) = ui.run().files(RESULT)

    run = ui.host.run(
        {key: each for key, each in ui.prompt().items() if key != RESULT}
        | {
            "guides": node("DiffBodyRenderGuides", avatar=["5", 0]),
            "posed": json_out(["guides", 1]),
            "result": node("LoadImage", image=ui.host.add_input(picture)),
            "refit": node("DiffBodyFitSMPLX", image=["result", 0]),
            "detected": json_out(["refit", 3]),
        }
    )
    # A pixel of this photo is about half a centimetre.
    assert abs(drop - start) > 70
    assert abs(keypoints(run, "posed")[Point.RIGHT_WRIST] - drop) < 3
    assert abs(keypoints(run, "detected")[Point.RIGHT_WRIST] - drop) < 10


@one_frontend
def test_every_handle_moves_and_the_host_agrees_with_the_skeleton(ui):
    editor = opened(ui, add_cm=6, turn=15)
    arm = arm_length(editor)
    moves = {
        "pelvis": 0.1 + 0.15j,
        "neck": 0.15,
        "crown": -0.15,
        "right_middle1": -0.15,
        "left_elbow": 0.4 - 0.3j,
        "right_wrist": -0.4 - 0.5j,
        "left_knee": 0.2,
        "right_ankle": -0.3 - 0.3j,
    }
    for joint, move in moves.items():
        before, foot = editor.place(joint), editor.place("left_ankle")
        editor.drag(joint, before + arm * move)
        assert ((editor.place(joint) - before) / (arm * move)).real > 0.3, joint
        assert joint == "left_knee" or abs(editor.place("left_ankle") - foot) < 0.5, joint
    shown = {joint: editor.in_photo(editor.place(joint), WIDTH) for joint in HANDLES}
    editor.close("Save")
    made = hosts_joints(ui.host, ui.prompt())
    assert {joint: abs(made[joint] - shown[joint]) for joint in HANDLES} == pytest.approx(
        dict.fromkeys(HANDLES, 0), abs=0.5
    )


@one_frontend
def test_a_wrist_stops_at_arms_length_and_slides_in_front_of_the_body(ui):
    editor = opened(ui)
    neck, arm = editor.place("neck"), arm_length(editor)
    editor.drag("right_wrist", neck - 2.2 * arm)
    wrist, elbow = editor.place("right_wrist"), editor.place("right_elbow")
    assert 1.1 * arm < abs(wrist - neck) < 1.7 * arm
    assert abs(np.angle((elbow - wrist) / (neck - wrist), deg=True)) < 12

    chest = neck + 0.5j * arm
    editor.drag("right_wrist", chest)
    expect(editor.frame.locator("#depth-text")).to_contain_text("in front")
    chest = editor.in_photo(chest, WIDTH)
    editor.close("Save")
    assert abs(hosts_joints(ui.host, ui.prompt())["right_wrist"] - chest) < 3


@one_frontend
def test_one_place_for_the_wrist_gives_one_arm_however_it_got_there(ui):
    editor = opened(ui)
    start, drop, arm = editor.place("right_wrist"), raised(editor), arm_length(editor)

    def elbow_after(*places):
        for place in places:
            editor.drag("right_wrist", place)
        elbow = editor.place("right_elbow"), editor.place("right_wrist", "side")
        editor.click("Reset")
        return np.array(elbow)

    direct = elbow_after(drop)
    assert (direct[0] - drop).imag > 0.2 * arm
    assert abs(elbow_after(*np.linspace(start, drop, 6)[1:]) - direct).max() < 2
    chest, overhead = editor.place("neck") + arm * np.array([0.5j, -0.3 - 0.7j])
    assert abs(elbow_after(chest, overhead, drop) - direct).max() < 2

    for key, presses in (("Shift+ArrowLeft", 4), ("Shift+ArrowUp", 10)):
        for _ in range(presses):
            ui.page.keyboard.press(key)
    editor.drawn()
    nudged = editor.place("right_wrist")
    assert (start - nudged).imag > 0.7 * arm
    assert abs(elbow_after() - elbow_after(nudged)).max() < 2
    editor.close("Cancel")


@one_frontend
def test_joints_keep_human_limits(ui):
    editor = opened(ui)
    place, arm = editor.place, arm_length(editor)
    editor.drag("right_middle1", place("right_elbow"))
    editor.drag("left_wrist", place("neck") + 0.33 * arm + 0.1j * arm)
    editor.drag("left_knee", place("pelvis") - 0.9 * arm - 0.3j * arm)
    editor.drag("crown", place("neck") + 0.1 * arm + 0.4j * arm)
    editor.drag("neck", place("pelvis") - 0.3 * arm + 0.5j * arm)
    editor.close("Save")
    rig = hosts_scene(ui.host, ui.prompt())["rig"]
    at = dict(zip(rig["names"], np.array(rig["points"]), strict=True))

    def bend(*joints):
        first, second = np.diff([at[joint] for joint in joints], axis=0)
        cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
        return np.degrees(np.arccos(cosine))

    assert 60 < bend("right_elbow", "right_wrist", "right_middle1") < 90
    assert 130 < bend("left_shoulder", "left_elbow", "left_wrist") < 155
    assert 30 < bend("spine3", "neck", "crown") < 70
    at["floor"] = at["spine1"] + [0, 1, 0]
    assert 30 < bend("floor", "spine1", "neck") < 80
    assert 100 < bend("right_hip", "left_hip", "left_knee") < 150  # 180 lies along the hips


@pytest.mark.parametrize("vue", [False, True])
def test_keys_alone_open_the_editor_and_move_the_chosen_joint(ui, vue):
    ui.open(shipped("pose_editor"))
    ui.page.keyboard.press("Alt+p")
    editor = Editor(ui.page)
    editor.frame.locator("body.ready").wait_for()
    joints, start = editor.frame.locator("#joint"), editor.place("right_wrist")
    joints.focus()
    ui.page.keyboard.type("Right w")
    for _ in range(3):
        ui.page.keyboard.press("Shift+ArrowUp")
    editor.drawn()
    expect(joints).to_have_value("right_wrist")
    assert (start - editor.place("right_wrist")).imag > 20
    ui.page.keyboard.press("Escape")
    expect(ui.page.locator("iframe[title='Pose editor']")).to_have_count(0)
    assert "right_forearm" in ui.get(EDIT, "dragged_pose")


@one_frontend
def test_no_change_is_made_unseen_or_by_half_and_a_failed_render_says_what_to_do(ui):
    editor = opened(ui)
    front, start = editor.frame.locator("#front"), editor.place("right_wrist")
    ui.page.mouse.move(start.real, start.imag)
    ui.page.mouse.down()
    ui.page.mouse.move(start.real - 30, start.imag - 60)
    ui.page.keyboard.press("Escape")
    ui.page.mouse.move(start.real - 40, start.imag - 70)
    ui.page.mouse.up()
    editor.drawn()
    assert abs(editor.place("right_wrist") - start) < 0.01
    expect(editor.frame.locator("#undo")).to_be_disabled()

    for action in ("wave", "Mirror", "Undo", "Render"):
        editor.click("Original")
        expect(front).to_have_attribute("data-shows", "photo")
        if action == "wave":
            editor.frame.locator("#presets").select_option(action)
        else:
            editor.click(action)
        shows = "rendered" if action == "Render" else "preview"
        expect(front).to_have_attribute("data-shows", shows)

    with ui.page.route("**/prompt", lambda route: route.abort()):
        editor.click("Render")
        expect(editor.frame.locator("#status")).to_contain_text("Check that it is running")
    editor.close("Save")
    assert "right_forearm" in ui.get(EDIT, "dragged_pose")


@one_frontend
def test_a_bad_dragged_pose_is_shown_as_text_and_stays_until_reset(ui):
    bad = '{"version": 1, "bones": {"<b>": 1}}'
    editor = opened(ui, dragged_pose=bad)
    expect(editor.frame.locator("#fault")).to_contain_text("has the bone '<b>'")
    editor.close("Save")
    assert ui.get(EDIT, "dragged_pose") == bad
    editor = ui.editor()
    editor.click("Reset")
    expect(editor.frame.locator("#fault")).to_be_hidden()
    editor.close("Save")
    assert ui.get(EDIT, "dragged_pose") == ""


@one_frontend
def test_the_preview_follows_without_queueing_and_looks_like_the_render(ui):
    ui.requests.clear()
    ui.reload()
    assert not [url for url in ui.requests if "vendor/three" in url]
    editor = opened(ui)
    editor.frame.locator("#front svg").evaluate("svg => svg.style.display = 'none'")

    def picture():
        editor.drawn()
        shot = ui.page.screenshot(clip=editor.frame.locator("#edge").bounding_box())
        return np.array(Image.open(io.BytesIO(shot)).convert("RGB").resize((136, 200)), float)

    before, asked = picture(), len(ui.requests)
    editor.frame.locator("#presets").select_option("t_pose")
    preview = picture()
    assert not [url for url in ui.requests[asked:] if url.endswith("/prompt")]
    editor.click("Render")
    editor.frame.locator("#rendered").wait_for()
    render = picture()
    moved = np.abs(render - before).max(-1) > 30
    assert moved.mean() > 0.02
    # Only the render drapes a lifted sleeve, and gives it an armpit.
    assert np.abs(preview - render)[moved].mean() < 0.4 * np.abs(before - render)[moved].mean()
    editor.close("Cancel")
    assert ui.get(EDIT, "dragged_pose") == ""


@one_frontend
def test_depth_changes_by_wheel_slider_and_side_view_and_keeps_the_place_in_the_photo(ui):
    editor = opened(ui)
    editor.drag("right_wrist", raised(editor))
    place, slider = editor.place("right_wrist"), editor.frame.locator("#depth")

    def depth_cm():
        editor.drawn()
        return int(slider.input_value())

    start = depth_cm()
    for _ in range(2):
        ui.page.mouse.wheel(0, 100)
    assert depth_cm() == pytest.approx(start - 5, abs=1)
    slider.fill("-25")
    expect(editor.frame.locator("#depth-text")).to_have_text("25 cm in front")
    assert abs(editor.place("right_wrist") - place) < 0.5
    editor.drag("right_wrist", editor.place("right_wrist", "side") + 20, "side")
    assert depth_cm() > -20
    editor.close("Cancel")


def test_undo_mirror_and_reset_act_on_the_pose_and_not_on_the_graph(ui):
    editor = opened(ui, add_kg=5)
    start, neck = editor.place("right_wrist"), editor.place("neck")
    drop = raised(editor)
    editor.drag("right_wrist", drop)
    for keys, place in (("Control+z", start), ("Control+Shift+z", drop), ("Delete", drop)):
        ui.page.keyboard.press(keys)
        editor.drawn()
        assert abs(editor.place("right_wrist") - place) < 1.5, keys
    editor.click("Mirror")
    mirrored = neck - (drop - neck).conjugate()
    assert abs(editor.place("left_wrist") - mirrored) < 0.3 * arm_length(editor)
    editor.click("Reset")
    assert abs(editor.place("right_wrist") - start) < 0.01
    editor.click("Undo")
    editor.click("Undo")
    ui.page.keyboard.press("Escape")
    expect(ui.page.locator("iframe[title='Pose editor']")).to_have_count(0)
    assert json.loads(ui.get(EDIT, "dragged_pose"))["bones"].keys() == {
        "right_collar",
        "right_upper_arm",
        "right_forearm",
    }
    assert ui.get(EDIT, "add_kg") == 5

    editor = ui.editor()
    editor.click("Reset")
    (picture,) = ui.run(lambda: editor.close("Save and run")).files(RESULT)
    assert picture.is_file()
    assert ui.get(EDIT, "dragged_pose") == ""


def test_the_editor_opens_inside_a_subgraph(ui):
    ui.open(shipped("pose_editor"))
    enter = """node => {
        const {subgraph, node: outer} = app.rootGraph.convertToSubgraph(new Set([node]));
        app.canvas.openSubgraph(subgraph, outer);
    }"""
    ui.on_node(EDIT, enter)
    editor = ui.editor()
    editor.frame.locator("#presets").select_option("wave")
    editor.close("Save")
    (edit,) = (each for each in ui.prompt().values() if each["class_type"] == EDIT)
    assert "right_forearm" in edit["inputs"]["dragged_pose"]


@one_frontend
def test_a_fault_is_shown_and_the_node_is_left_alone(ui):
    ui.open(shipped("pose_editor"))
    ui.set(EDIT, add_kg=199)
    before = ui.prompt()
    editor = ui.editor(ready=False)
    assert "out of range" in editor.status
    editor.close("Cancel")
    assert ui.prompt() == before


@one_frontend
def test_behind_another_run_the_editor_says_so_and_cancel_withdraws_its_prompt(ui):
    ui.open(shipped("pose_editor"))
    with ui.queue_held():
        ui.press(EDIT, "pose_editor")
        editor = Editor(ui.page)
        expect(editor.frame.locator("#status")).to_contain_text("Waiting for the run")
        assert len(ui.host.request("/queue")["queue_pending"]) == 1
        with ui.page.expect_response(lambda sent: "delete" in (sent.request.post_data or "")):
            editor.close("Cancel")
        assert not ui.host.request("/queue")["queue_pending"]


def test_the_documented_pose_runs_through_the_api_with_no_browser(host):
    manual = (ROOT / "docs" / "pose-editor.md").read_text("utf-8")
    prompt = load_workflow("pose_editor")
    prompt["5"]["inputs"]["dragged_pose"] = re.search(r"```json(.*?)```", manual, re.DOTALL)[1]
    guides = node("DiffBodyRenderGuides", avatar=["5", 0])
    at = keypoints(host.run(prompt | {"guides": guides, "at": json_out(["guides", 1])}), "at")
    forearm = at[Point.RIGHT_WRIST] - at[Point.RIGHT_ELBOW]
    assert np.angle(forearm, deg=True) == pytest.approx(-90, abs=12)

    prompt["5"]["inputs"]["dragged_pose"] = '{"version": 3}'
    with pytest.raises(PromptError, match="dragged_pose has version 3"):
        host.run(prompt)

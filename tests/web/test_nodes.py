"""What web/ adds to the nodes themselves."""

import json
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import EDIT, shipped
from comfy_host import PromptError
from demo import RESULT, load_workflow
from two_people import SMALLER, only_the_smaller_changed, two_people

FIT = "DiffBodyFitSMPLX"
IN_VIEW = "node => node.widgets.filter(w => node.isWidgetVisible(w)).map(w => w.name)"
HEIGHT = "node => node.size[1]"
LABEL = "node => node.widgets.find(w => w.name === 'advanced').label"


def test_advanced_widgets_fold_and_keep_their_values(ui):
    ui.open(shipped("instant"))
    folded = ui.on_node(EDIT, HEIGHT)
    assert "waist" not in ui.on_node(EDIT, IN_VIEW)
    ui.set(EDIT, waist=-4)
    ui.show(EDIT)
    assert ui.on_node(EDIT, LABEL) == "Show advanced (1 changed)"

    ui.press(EDIT, "advanced")
    assert "waist" in ui.on_node(EDIT, IN_VIEW)
    assert ui.on_node(EDIT, HEIGHT) > 2 * folded
    ui.open(ui.saved())
    ui.press(EDIT, "advanced")
    assert ui.on_node(EDIT, HEIGHT) == pytest.approx(folded, abs=12)
    assert ui.prompt()["5"]["inputs"]["waist"] == -4


def test_a_linked_advanced_widget_stays_in_view(ui):
    ui.open(shipped("instant"))
    link = """node => {
        const number = app.rootGraph.add(LiteGraph.createNode("PrimitiveFloat"));
        number.connect(0, node, node.findInputSlot("waist"));
    }"""
    ui.on_node(EDIT, link)
    ui.open(ui.saved())
    ui.show(EDIT)
    rows = ui.on_node(EDIT, "node => node.getLayoutWidgets().map(w => w.name)")
    assert "waist" in rows
    assert "chest" not in rows


@pytest.mark.parametrize("vue", [False, True])
def test_reports_and_notices_stay_as_text_until_they_no_longer_hold(ui, vue):
    ui.open(shipped("instant"))
    subject = f"<img src=x id=markup{vue}>"
    prompt_node = """(node, subject) => {
        const [prompt, shown] = ["DiffBodyPrompt", "PreviewAny"].map(kind =>
            app.rootGraph.add(LiteGraph.createNode(kind)));
        prompt.pos = [node.pos[0], node.pos[1] - 400];
        prompt.widgets[0].value = subject;
        node.connect(0, prompt, 0);
        prompt.connect(0, shown, 0);
    }"""
    ui.on_node(EDIT, prompt_node, subject)
    kg = 7 + vue
    ui.set(EDIT, add_kg=kg, dragged_pose='{"version": 1, "hips": [1.2, 0, 0]}')
    ui.run(watched=True)
    texts = ui.page.locator(".diffbody-text")
    for kind, text in (
        ("DiffBodyMeasure", f"kg (+{kg}.0)"),
        ("DiffBodyPrompt", subject),
        (EDIT, "leaves the picture"),
    ):
        ui.show(kind)
        expect(texts.filter(has_text=text)).to_be_visible()
    assert ui.page.locator(f"#markup{vue}").count() == 0
    assert ui.prompt()["5"]["inputs"].keys() == load_workflow("instant")["5"]["inputs"].keys()

    ui.set(EDIT, dragged_pose="")
    ui.run(watched=True)
    expect(texts.filter(has_text="leaves the picture")).to_have_count(0)

    # The host's undo builds every node anew.
    rename = """node => {
        app.canvas.emitBeforeChange();
        node.title = "Renamed";
        app.canvas.emitAfterChange();
    }"""
    ui.on_node(EDIT, rename)
    ui.page.evaluate("async () => void await app.extensionManager.command.execute('Comfy.Undo')")
    assert ui.on_node(EDIT, "node => node.title") != "Renamed"
    ui.show("DiffBodyMeasure")
    expect(texts.filter(has_text=f"kg (+{kg}.0)")).to_be_visible()


@pytest.mark.parametrize("vue", [False, True])
def test_an_error_stands_on_its_node_until_the_next_run(ui, vue):
    ui.open(shipped("instant"))
    ui.set(EDIT, weight_kg=80 + vue)
    with pytest.raises(PromptError):
        ui.run(watched=True)
    ui.show(EDIT)
    error = ui.page.locator(".diffbody-text[role=alert]")
    expect(error).to_contain_text(f"add_kg is 20, and weight_kg is {80 + vue}")
    expect(error).to_be_visible()
    ui.set(EDIT, add_kg=0)
    ui.run(watched=True)
    expect(error).to_have_count(0)


@pytest.mark.parametrize("tab", ["pinned"], indirect=True)
def test_a_dab_in_the_mask_editor_chooses_and_the_node_shows_the_numbers(ui, tmp_path):
    two_people().save(tmp_path / "two.png")
    ui.open(shipped("instant"))
    ui.show("LoadImage")
    with ui.page.expect_file_chooser() as chooser:
        ui.press("LoadImage", "upload")
    chooser.value.set_files(tmp_path / "two.png")
    ui.page.wait_for_function("app.rootGraph.getNodeById(1).imgs?.[0].src.includes('two')")
    ui.on_node("LoadImage", "node => app.canvas.selectNode(node)")
    ui.page.evaluate("void app.extensionManager.command.execute('Comfy.MaskEditor.OpenMaskEditor')")
    canvas = ui.page.locator("#maskEditorCanvasContainer canvas").first
    expect(canvas).to_have_js_property("width", two_people().width)
    ui.page.wait_for_timeout(500)  # it zooms to the picture
    box = canvas.bounding_box()
    ui.page.mouse.click(box["x"] + SMALLER[0] * box["width"], box["y"] + SMALLER[1] * box["height"])
    ui.page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(canvas).to_have_count(0)

    (result,) = ui.run(watched=True).files(RESULT)
    assert only_the_smaller_changed(Image.open(result))
    ui.show(FIT)
    expect(
        ui.page.locator(".diffbody-text", has_text="Took the second of two from the left")
    ).to_be_visible()
    ui.page.wait_for_function(f"app.rootGraph.nodes.find(node => node.type === '{FIT}').imgs")

    ui.set("LoadImage", image="diffbody_standing.png")
    ui.run(watched=True)
    ui.page.wait_for_function(f"!app.rootGraph.nodes.find(node => node.type === '{FIT}').imgs")


@pytest.mark.parametrize("tab", ["pinned"], indirect=True)
def test_the_page_may_read_a_blob_as_the_3d_viewer_does_for_a_texture(ui):
    """`serve` starts the host by the same command as the tests do."""
    read = "async () => (await fetch(URL.createObjectURL(new Blob(['texture'])))).text()"
    assert ui.page.evaluate(read) == "texture"


def test_a_workflow_saved_by_0_2_0_opens_with_its_links_and_values(ui):
    ui.open(json.loads(Path(__file__).with_name("saved_by_0.2.0.json").read_text()))
    inputs = {each["class_type"]: each["inputs"] for each in ui.prompt().values()}
    assert "image_mask" not in inputs[FIT] and isinstance(inputs[FIT]["true_height_cm"], list)
    assert (inputs[FIT]["sex"], inputs[EDIT]["add_kg"]) == ("male", 20)

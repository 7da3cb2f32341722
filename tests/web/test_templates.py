"""The shipped workflows, opened and run in the real frontend."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from browsing import EDIT, shipped
from comfy_host import EXAMPLE
from demo import RESULT, WORKFLOWS, load_workflow
from newer_nodes import NEWER_NODES
from tiny_swap import with_test_model

# The pinned host cannot open a template that needs a newer one.
NAMES = sorted(
    path.stem
    for path in WORKFLOWS.glob("*.json")
    if not any(kind in path.read_text() for kind in NEWER_NODES)
)
SHORT = {
    "DiffBodyDreamBoothTrain": {"steps": 2},
    "DiffBodyIterativeMaskedRefine": {"iterations": 1, "steps": 2, "optimise": False},
    "DiffBodyFaceCropRefine": {"iterations": 1, "steps": 2, "optimise": False},
}
UNFOLD = """async () => {
    for (const node of app.rootGraph.nodes) {
        if (LiteGraph.vueNodesMode) node.showAdvanced = true;
        else node.widgets?.find(widget => widget.name === "advanced")?.callback();
    }
    await new Promise(requestAnimationFrame);
}"""
BOXES = """() => app.rootGraph.nodes.map(node => {
    const drawn = document.querySelector(`.lg-node[data-node-id="${node.id}"]`);
    const height = LiteGraph.vueNodesMode ? drawn.offsetHeight : node.size[1] + 30;
    return [node.type, node.pos[0], node.pos[1] - 30, node.size[0], height];
})"""


def without_previews(node):
    """The frontend exports two of its own viewers as if they were inputs."""
    viewer = {"LoadVideo": "video-preview", "SaveGLB": "image"}.get(node["class_type"])
    return {name: value for name, value in node["inputs"].items() if name != viewer}


def overlap(first, second):
    (_, x, y, width, height), (_, other_x, other_y, other_width, other_height) = first, second
    return -other_width < other_x - x < width and -other_height < other_y - y < height


def changed_share(file):
    result, photo = (np.array(Image.open(path).convert("RGB")) for path in (file, EXAMPLE))
    return 1.0 if result.shape != photo.shape else (result != photo).any(-1).mean()


def test_each_card_opens_its_template_with_its_pictures(ui):
    offered = (
        "app.rootGraph.nodes.find(node => node.type === 'LoadImage').widgets[0].options.values"
    )
    for name in NAMES:
        ui.click_template(name)
        prompt = ui.prompt()
        assert prompt.keys() == load_workflow(name).keys(), name
        wanted = {n["inputs"]["image"] for n in prompt.values() if n["class_type"] == "LoadImage"}
        assert wanted <= set(ui.page.evaluate(offered)), name
        assert ui.page.evaluate("app.canvas.ds.scale") > 0.6, name  # below, no text is drawn
        assert "diffbody_template" not in ui.saved()["extra"]


@pytest.mark.parametrize("vue", [False, True])
def test_each_opens_whole_with_room_to_unfold_and_exports_its_api_form(ui, vue):
    for name in NAMES:
        workflow = shipped(name)
        ui.open(workflow)
        known = "app.rootGraph.nodes.filter(node => node.type in LiteGraph.registered_node_types)"
        assert ui.page.evaluate(f"{known}.length") == len(workflow["nodes"]), name
        assert len(ui.saved()["links"]) == len(workflow["links"]), name
        exported = {
            key: {"class_type": node["class_type"], "inputs": without_previews(node)}
            for key, node in ui.prompt().items()
        }
        assert exported == load_workflow(name), name
        ui.page.evaluate(UNFOLD)
        boxes = ui.page.evaluate(BOXES)
        assert not [pair for pair in combinations(boxes, 2) if overlap(*pair)], name


@pytest.mark.parametrize(
    ("name", "count"), [("instant", 1), ("pose_from_photo", 1), ("size_range", 5)]
)
def test_one_without_models_runs_as_it_is(ui, name, count):
    ui.click_template(name)
    files = ui.run().files(RESULT)
    assert len(files) == count
    assert changed_share(files[-1]) > 0.05


@pytest.mark.parametrize("name", ["controlnet_mix", "paper"])
def test_one_for_stable_diffusion_runs_on_the_test_model_and_the_editor_keeps_its_cache(ui, name):
    ui.open(shipped(name))
    prompt = with_test_model(ui.prompt())
    for node in prompt.values():
        node["inputs"] |= SHORT.get(node["class_type"], {})
    ui.page.evaluate("async prompt => void await app.loadApiJson(prompt, 'swapped')", prompt)
    (file,) = ui.run().files(RESULT)
    assert changed_share(file) > 0.02

    if name == "paper":
        ui.editor().close("Cancel")
        assert ui.get(EDIT, "dragged_pose") == ""
        slow = {key for key, node in ui.prompt().items() if node["class_type"] in SHORT}
        assert len(slow) == 3
        assert slow <= ui.run().cached

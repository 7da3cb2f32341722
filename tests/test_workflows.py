import json

import av
import numpy as np
import pytest
from PIL import Image
from psd_tools import PSDImage
from pygltflib import GLTF2

from comfy_host import EXAMPLE, ROOT, PromptError
from demo import RESULT, WORKFLOWS, load_workflow
from flatten import flattened
from make_workflows import workflow_files
from newer_nodes import NEWER_NODES
from prompts import node, short_paper
from workflow_graph import declared_inputs

NAMES = sorted(path.stem for path in WORKFLOWS.glob("*.json"))


def test_the_shipped_files_are_what_the_tool_writes_for_todays_nodes(schemas):
    files = workflow_files(schemas)
    assert files.keys() == set((ROOT / "workflows").rglob("*.json"))
    for path, content in files.items():
        assert json.loads(path.read_text()) == content, "Run tools/make_workflows.py"


def test_the_template_browser_lists_them_with_thumbnails(host):
    assert sorted(host.request("/workflow_templates")["DiffBody"]) == NAMES
    for name in NAMES:
        assert Image.open(ROOT / "workflows" / f"{name}.jpg").size == (400, 400)


@pytest.mark.parametrize("name", NAMES)
def test_links_and_values_are_valid_and_each_missing_file_has_an_address(schemas, name):
    prompt, schemas = load_workflow(name), schemas | NEWER_NODES
    drawn = json.loads((ROOT / "workflows" / f"{name}.json").read_text())["nodes"]
    offered = {model["name"] for each in drawn for model in each["properties"].get("models", [])}
    for entry in prompt.values():
        for key, (kind, settings) in declared_inputs(schemas[entry["class_type"]]).items():
            value = entry["inputs"].get(key)
            if value is None:
                assert settings["optional"], (entry, key)
            elif isinstance(value, list):
                given = schemas[prompt[value[0]]["class_type"]]["output"][value[1]]
                assert given in kind.split(",")
            elif kind == "COMBO":
                assert value in settings["options"] or value in offered, (entry, key)


@pytest.mark.parametrize(
    ("name", "count"), [("pose_from_photo", 1), ("size_range", 5), ("size_chart", 5)]
)
def test_a_workflow_without_models_saves_its_edits(host, name, count):
    results = [np.array(Image.open(f)) for f in host.run(load_workflow(name)).files(RESULT)]
    assert len({result.tobytes() for result in results}) == count
    assert not np.array_equal(results[-1], Image.open(EXAMPLE))


def test_retouch_saves_a_psd_of_its_picture_and_replaces_no_file(host):
    prompt = load_workflow("retouch")
    (key,) = (key for key, each in prompt.items() if each["class_type"] == "DiffBodySavePSD")
    names = []
    for bits in ("8", "16"):
        prompt[key]["inputs"]["bits"] = bits
        run = host.run(prompt)
        names.append(run.outputs[key]["files"][0]["filename"])
        psd = PSDImage.open(host.base / "output" / names[-1])
        picture = np.array(Image.open(run.files(RESULT)[0]))
        assert psd.depth == int(bits)
        assert np.abs(flattened(psd) * 255 - picture).max() < 1.6  # Save Image rounds down
    assert names[0] != names[1]
    assert not np.array_equal(picture, Image.open(EXAMPLE))


def test_a_new_pose_or_weight_in_paper_neither_fits_nor_trains_again(host):
    prompt, key = short_paper()
    pictures = [Image.open(host.run(prompt).files(RESULT)[0]).tobytes()]
    for change in ({"pose": "stride"}, {"add_kg": -5}):
        prompt[key["EditPoseShape"]]["inputs"] |= change
        run = host.run(prompt)
        assert {key["FitSMPLX"], key["ProjectTexture"], key["DreamBoothTrain"]} <= run.cached
        assert key["PoissonMerge"] not in run.cached
        pictures.append(Image.open(run.files(RESULT)[0]).tobytes())
    assert len(set(pictures)) == 3


@pytest.mark.parametrize("name", NAMES)
def test_each_card_shows_in_green_or_orange_whether_models_must_be_downloaded(name):
    red, green, _ = Image.open(ROOT / "workflows" / f"{name}.jpg").getpixel((8, 20))
    needs = '"url"' in (ROOT / "workflows" / f"{name}.json").read_text()
    assert red - green > 60 if needs else green - red > 60


def test_size_range_names_each_picture_and_report_by_its_value(host):
    prompt = load_workflow("size_range")
    (measure,) = (key for key, each in prompt.items() if each["class_type"] == "DiffBodyMeasure")
    run, values = host.run(prompt), ["-10kg", "+0kg", "+10kg", "+20kg", "+30kg"]
    assert [file.name.split("_")[1] for file in run.files(RESULT)] == values
    assert [text.splitlines()[0] for text in run.outputs[measure]["text"]] == values


@pytest.mark.parametrize("name", NAMES)
def test_each_fit_gets_the_mask_of_its_load_image(name):
    fits = [n["inputs"] for n in load_workflow(name).values() if n["class_type"].endswith("SMPLX")]
    assert fits and all(fit["image_mask"] == [fit["image"][0], 1] for fit in fits)


@pytest.mark.parametrize("name", NAMES)
def test_no_body_is_painted_from_pure_noise_and_every_detector_of_joints_has_boxes(name):
    for entry in load_workflow(name).values():
        kind, inputs = entry["class_type"], entry["inputs"]
        if kind in ("SDPoseKeypointExtractor", "SAM3DBody_Predict"):
            assert "bboxes" in inputs
        if kind == "DiffBodyIterativeMaskedRefine" and inputs["noise"] == 1:
            only_background, sees_the_render = inputs["mask"][1] == 4, inputs["whole_frame"]
            assert only_background or sees_the_render


def test_turnaround_saves_its_views_and_a_rigged_figure_and_takes_a_second_photo(host):
    prompt = load_workflow("turnaround")
    key = {each["class_type"].removeprefix("DiffBody"): key for key, each in prompt.items()}
    prompt[key["EditPoseShape"]]["inputs"]["series"] = "90, 180"
    run = host.run(prompt)
    assert len({Image.open(file).tobytes() for file in run.files(RESULT)}) == 2
    assert GLTF2.load(run.files(key["SaveGLB"], "3d")[0]).skins

    prompt["other"] = node("LoadImage", image="diffbody_dancing.png")
    prompt["view"] = node("DiffBodyFitSMPLX", image=["other", 0], image_mask=["other", 1])
    prompt[key["ProjectTexture"]]["inputs"]["also"] = ["view", 0]
    with pytest.raises(PromptError, match="other clothes"):
        host.run(prompt)


def test_animate_saves_a_video_and_a_figure_with_its_motion(host):
    prompt = load_workflow("animate")
    key = {each["class_type"].removeprefix("DiffBody"): key for key, each in prompt.items()}
    inputs = prompt[key["Animate"]]["inputs"]
    prompt["few"] = node("ImageFromBatch", image=inputs["pose_frames"], batch_index=6, length=3)
    inputs["pose_frames"] = ["few", 0]
    run = host.run(prompt)
    with av.open(run.files(RESULT)[0]) as video:
        frames = [frame.to_ndarray(format="rgb24") / 255 for frame in video.decode(video=0)]
    assert len(frames) == 3
    assert (np.abs(frames[0] - frames[2]) > 0.2).mean() > 0.005
    figure = GLTF2.load(run.files(key["SaveGLB"], "3d")[0])
    times = figure.accessors[figure.animations[0].samplers[0].input]
    assert times.max == pytest.approx([2 / 15])

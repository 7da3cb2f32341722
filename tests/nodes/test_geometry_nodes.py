"""The geometry nodes in the real host, whose cache lets tests share the fit of one photo."""

import json
import time

import pytest
import torch
import trimesh

from comfy_host import PromptError
from demo import PHOTO
from diffbody_ops.perception.keypoints import Point
from prompts import json_in, json_out, node, short_paper, tensor_in, tensor_out, tensors
from synthetic_smplx import write_smplx


def graph(source=None, fit=None, texture=None, **edit):
    return {
        "photo": source or node("LoadImage", image="diffbody_standing.png"),
        "fit": node("DiffBodyFitSMPLX", image=["photo", 0], **fit or {}),
        "texture": node("DiffBodyProjectTexture", body=["fit", 0], **texture or {}),
        "edit": node("DiffBodyEditPoseShape", avatar=["texture", 0], **edit),
        "render": node("DiffBodyRenderWithMask", avatar=["edit", 0]),
        "input": tensor_out(["photo", 0]),
        "image": tensor_out(["render", 0]),
        "invented": tensor_out(["render", 1]),
        "person": tensor_out(["render", 2]),
    }


MEASURED = {
    "measure": node("DiffBodyMeasure", avatar=["edit", 0]),
    "report": json_out(["measure", 1]),
}
GUIDED = {
    "guides": node("DiffBodyRenderGuides", avatar=["edit", 0]),
    "joints": json_out(["guides", 1]),
}
SAVED_MESH = {
    "mesh": node("DiffBodyToMesh", avatar=["edit", 0]),
    "glb": node("SaveGLB", mesh=["mesh", 0], filename_prefix="body"),
}


def one(run, key):
    (batch,) = tensors(run, key)
    assert len(batch) == 1
    return batch[0]


def gains(run, name):
    reports = map(json.loads, run.outputs["report"]["values"])
    return [report["after"][name] - report["before"][name] for report in reports]


def joints(run):
    """(N, 18, 3) of each edited avatar."""
    people = [frames[0]["people"][0] for frames in run.outputs["joints"]["values"]]
    return torch.tensor([person["pose_keypoints_2d"] for person in people]).view(-1, 18, 3)


def hands_up(run):
    wrists = joints(run)[:, [Point.LEFT_WRIST, Point.RIGHT_WRIST], 1]
    return (wrists < joints(run)[:, [Point.NECK], 1]).tolist()


def test_a_zero_edit_returns_the_photo_and_ten_grams_nearly_so(host):
    run = host.run(graph(series="0, 0.01"))
    photo, (zero, grams) = one(run, "input"), tensors(run, "image")
    assert torch.equal(zero[0], photo) and not tensors(run, "invented")[0].any()
    assert -10 * (grams[0] - photo).square().mean().log10() > 45


def test_a_gain_widens_the_person_and_leaves_the_rest_bit_for_bit(host):
    run = host.run(graph(add_kg=25) | {"matte": tensor_out(["fit", 1])})
    before, after = one(run, "matte"), one(run, "person")
    assert after.sum() > 1.05 * before.sum()
    untouched = (before == 0) & (after == 0) & (one(run, "invented") == 0)
    assert untouched.float().mean() > 0.6
    assert torch.equal(one(run, "image")[untouched], one(run, "input")[untouched])


def test_a_series_keeps_its_order_and_edits_chain(host):
    prompt = graph(series="12; -5,5; 3") | MEASURED
    prompt["again"] = node("DiffBodyEditPoseShape", avatar=["edit", 0], add_kg=2)
    prompt["measure"] = node("DiffBodyMeasure", avatar=["again", 0])
    assert gains(host.run(prompt), "weight_kg") == pytest.approx([14, -3.5, 5], abs=0.15)


def test_regions_are_added_or_reached(host):
    assert gains(host.run(graph(waist=-6) | MEASURED), "waist_cm") == [pytest.approx(-6, abs=0.15)]
    run = host.run(graph(waist=88, regions="reach") | MEASURED)
    assert json.loads(run.outputs["report"]["values"][0])["after"]["waist_cm"] == pytest.approx(88)
    assert "estimate" in run.text("measure").lower()


def test_lists_of_unequal_length_are_refused_with_their_counts(host):
    prompt = graph(series="1 2 3", turn=["turns", 1]) | {"turns": json_in("[10, 20]")}
    with pytest.raises(PromptError, match=r"'add_kg' has 3, 'turn' has 2"):
        host.run(prompt)


def test_a_limb_that_leaves_the_canvas_is_reported_and_extend_is_alike_for_a_list(host, photo):
    assert "extend" in host.run(graph(pose="t_pose")).text("edit")
    prompt = graph(pose=["poses", 1], canvas="extend") | GUIDED
    prompt |= {"poses": json_in('["t_pose", "arms_raised"]'), "depth": tensor_out(["guides", 2])}
    run = host.run(prompt)
    (shape,) = {picture.shape for picture in tensors(run, "image") + tensors(run, "depth")}
    assert shape[2] > photo.shape[1] and not run.text("edit")
    assert tensors(run, "invented")[0][0, :, 0].min() == 1


@pytest.fixture(scope="module")
def wave(host):
    """POSE_KEYPOINT and skeleton picture of the example with one hand up."""
    run = host.run(graph(pose="wave") | GUIDED | {"skeleton": tensor_out(["guides", 0])})
    assert hands_up(run) == [[False, True]]
    return run.outputs["joints"]["values"][0], tensors(run, "skeleton")[0]


def test_each_frame_of_keypoints_is_one_pose(host, wave):
    still = host.run(graph() | GUIDED).outputs["joints"]["values"][0]
    frames = json_in(json.dumps(wave[0] + still))
    run = host.run(graph(pose_keypoints=["frames", 0]) | GUIDED | {"frames": frames})
    assert hands_up(run) == [[False, True], [False, False]]


def test_a_pose_comes_from_json_text_or_a_skeleton_picture_and_can_be_mirrored(host, wave):
    assert hands_up(host.run(graph(pose_json=json.dumps(wave[0])) | GUIDED)) == [[False, True]]
    prompt = graph(pose_skeleton=["drawn", 0], mirror=True) | {"drawn": tensor_in(host, wave[1])}
    assert hands_up(host.run(prompt | GUIDED)) == [[True, False]]


def test_a_pose_comes_from_another_photo_and_the_shape_does_not(host):
    other = {
        "dancer": node("LoadImage", image="diffbody_dancing.png"),
        "pose": node("DiffBodyFitSMPLX", image=["dancer", 0]),
    }
    run = host.run(graph(pose_body=["pose", 0], canvas="extend") | other | GUIDED | MEASURED)
    assert hands_up(run) == [[False, True]] and gains(run, "weight_kg") == [0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"pose_json": '{"people": ['}, "not valid JSON"),
        ({"pose_json": '{"people": []}'}, "no person"),
        ({"pose_json": "[" * 100 + "]" * 100}, "deeper than"),
        ({"series": "5, ten"}, 'In `series`: "ten" is no value for `add_kg`'),
        ({"series": "nan"}, "no value"),
        ({"series": "1 " * 5000}, "limit of 4096"),
        ({"series": "5, -150"}, "Edit 2 of 2.*out of range"),
        ({"series": "-2,5"}, "ambiguous"),
        ({"series": "60, 200"}, "`series` gives.*`add_kg`.*set `series_of` to weight_kg"),
        ({"waist": 60}, "With `waist` at 60"),
        ({"add_kg": 5, "weight_kg": 80}, "`add_kg` is 5, and `weight_kg` is 80"),
        ({"pose_body": ["fit", 0], "pose_person": 2}, "`pose_person` is 2, but the pose has 1"),
        ({"pose": "wave", "pose_body": ["fit", 0]}, "two poses"),
        (
            {"pose_body": ["fit", 0], "pose_keypoints": ["fit", 3]},
            "`pose_body` and `pose_keypoints`",
        ),
        ({"pose_skeleton": ["photo", 0]}, "No OpenPose skeleton"),
    ],
)
def test_an_impossible_edit_says_why(host, edit, message):
    with pytest.raises(PromptError, match=message):
        host.run(graph(**edit))


def test_a_picture_of_nobody_is_named_by_its_place_in_the_batch(host, photo):
    grass = photo[230:, 190:]
    with pytest.raises(PromptError, match="Image 1 of 2: No person found"):
        host.run(graph(tensor_in(host, torch.stack([grass, grass]))))


def test_a_picture_of_nobody_keeps_its_place_among_the_others_through_every_node(host, photo):
    grass = photo[:, :68].repeat(1, 4, 1)
    prompt, key = short_paper()
    prompt[PHOTO] = tensor_in(host, torch.stack([grass, photo]))
    prompt[key["FitSMPLX"]]["inputs"].pop("image_mask")
    prompt |= {"edit": prompt[key["EditPoseShape"]], "image": tensor_out([key["PoissonMerge"], 0])}
    run = host.run(prompt | MEASURED | SAVED_MESH)
    empty, edited = tensors(run, "image")
    assert torch.equal(empty[0], grass) and not torch.equal(edited[0], photo)
    assert "Image 1 of 2: Left as it is. No person found" in run.text(key["FitSMPLX"])
    assert [json.loads(each)["people"] for each in run.outputs["report"]["values"]] == [0, 1]
    assert len(run.files("glb", "3d")) == 1


def test_an_empty_frame_of_a_clip_keeps_its_place(host, wave):
    clip = json.dumps([*wave[0], {"people": []}, *wave[0]])
    drawn = {"drawn": tensor_in(host, torch.cat([wave[1], 0 * wave[1], wave[1]]))}
    for prompt in (graph(pose_json=clip), graph(pose_skeleton=["drawn", 0]) | drawn):
        run = host.run(prompt | GUIDED | {"labels": json_out(["edit", 1])})
        assert [right for _, right in hands_up(run)] == [True, False, True]
        assert "Edit 2 of 3: Kept its own pose" in run.text("edit")
        assert run.outputs["labels"]["values"] == ["pose1", "pose2", "pose3"]


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        ({"series": "1", "add_kg": 20}, "add_kg"),
        ({"series_of": "turn"}, "series_of"),
        ({"regions": "reach"}, "regions"),
        ({"face_strength": 0}, "face_strength"),
        ({"pose_strength": 0.5}, "pose_strength"),
        ({"upper_body_only": True}, "upper_body_only"),
        ({"pose": "standing", "placement": "target"}, "placement"),
        ({"pose": "standing", "pose_person": 2}, "pose_person"),
    ],
)
def test_a_setting_that_does_nothing_says_why(host, edit, name):
    prompt = {
        key: each
        for key, each in graph(**edit).items()
        if key in ("photo", "fit", "texture", "edit")
    }
    said = host.run(prompt | MEASURED).text("edit")
    assert said.count("has no effect") == 1 and f"`{name}` has no effect, since" in said


def test_a_batch_that_would_not_fit_in_memory_is_refused_with_the_number_that_would(host, photo):
    many = {"numbers": json_in(json.dumps([0] * 4096))}
    large = tensor_in(host, photo.repeat(6, 6, 1)[None].half())
    with pytest.raises(PromptError, match=r"4096 photos need about .* Run \d+ at a time"):
        host.run(graph(large, {"person": ["numbers", 1]}) | many)


def test_a_tiny_person_is_refused(host, photo):
    tiny = torch.nn.functional.interpolate(photo.permute(2, 0, 1)[None], (56, 38), mode="area")
    with pytest.raises(PromptError, match=r"too small.*larger photo"):
        host.run(graph(tensor_in(host, tiny.permute(0, 2, 3, 1))))


def test_a_batch_of_odd_grey_half_precision_frames_comes_back_whole_and_in_order(host, photo):
    grey = photo[:397, :267].mean(-1, keepdim=True) * 1.04 - 0.02
    batch = torch.stack([grey, grey.roll(20, 1)]).half()
    placeholder = {"none": tensor_in(host, torch.zeros(1, 64, 64))}
    run = host.run(graph(tensor_in(host, batch), {"person_mask": ["none", 0]}) | placeholder)
    expected = batch.float().clamp(0, 1).expand(-1, -1, -1, 3)
    assert torch.equal(torch.cat(tensors(run, "image")), expected)


def test_a_cut_out_with_keypoints_keeps_its_alpha_which_follows_the_edit(host, photo):
    matte = one(host.run(graph() | {"matte": tensor_out(["fit", 1])}), "matte")
    cut_out = torch.cat([photo * (matte > 0)[..., None], matte[..., None]], -1)[None]
    prompt = graph(tensor_in(host, cut_out), {"keypoints": ["first_fit", 3]}, series="0, 25")
    prompt["first"] = node("LoadImage", image="diffbody_standing.png")
    prompt["first_fit"] = node("DiffBodyFitSMPLX", image=["first", 0])
    run = host.run(prompt)
    zero, heavier = tensors(run, "image")
    assert torch.equal(zero, cut_out)
    assert heavier[..., 3].sum() > 1.05 * matte.sum()
    assert (heavier[..., 3] - tensors(run, "person")[1]).abs().mean() < 0.002


def test_a_dab_of_mask_chooses_one_of_two_people_and_the_other_stays(host, photo):
    pair = torch.cat([photo[:, 30:220], photo[:, 30:220].flip(1)], 1)
    dab = torch.zeros(1, 100, 95)
    dab[:, 30:45, 68:76] = 1
    prompt = graph(tensor_in(host, pair[None]), {"person_mask": ["dab", 0]}, add_kg=20)
    changed = (one(host.run(prompt | {"dab": tensor_in(host, dab)}), "image") != pair).any(-1)
    assert changed[:, 190:].float().mean() > 0.1 and not changed[:, :190].any()


def test_mhr_pose_data_guides_the_fit(host):
    seen = host.run(graph() | {"seen": json_out(["fit", 3])}).outputs["seen"]["values"][0]
    body = torch.tensor(seen[0]["people"][0]["pose_keypoints_2d"]).view(18, 3)[:, :2]
    # MHR has COCO's order without the wrists, then feet, then each hand ending at its wrist.
    order = [0, 15, 14, 17, 16, 5, 2, 6, 3, 11, 8, 12, 9, 13, 10, *[13] * 3, *[10] * 3]
    flat = body[order + [4] * 21 + [7] * 21 + [1] * 7] * 2 + 1
    solid = torch.cat([flat / 360, torch.zeros(70, 1)], 1)
    person = {"pred_keypoints_2d": flat.tolist(), "pred_keypoints_3d": solid.tolist()}
    data = json_in(json.dumps({"frames": [[person]], "image_size": [800, 544]}))
    prompt = graph(fit={"mhr_pose_data": ["data", 0]}) | {"data": data}
    used = host.run(prompt | {"used": json_out(["fit", 3])}).outputs["used"]["values"][0]
    nose = used[0]["people"][0]["pose_keypoints_2d"][:2]
    assert nose == pytest.approx((body[0] + 0.5).tolist(), abs=0.01)


def test_a_clean_background_shows_where_the_person_was(host, photo):
    pink = torch.tensor([1.0, 0.0, 1.0])
    prompt = graph(texture={"background": ["clean", 0]}, add_cm=-25)
    run = host.run(prompt | {"clean": tensor_in(host, pink.expand_as(photo)[None])})
    # The example's face is here.
    assert (one(run, "image")[55:65, 113:120] - pink).abs().max() < 0.1
    with pytest.raises(PromptError, match=r"background.*272"):
        host.run(prompt | {"clean": tensor_in(host, torch.zeros(1, 64, 64, 3))})


def test_the_saved_glb_is_textured_upright_and_in_metres(host):
    run = host.run(graph(height_cm=190, pose="standing") | SAVED_MESH)
    mesh = trimesh.load(run.files("glb", "3d")[0], force="mesh")
    assert mesh.extents[1] == pytest.approx(1.9, abs=0.1) and mesh.extents[[0, 2]].max() < 0.9
    # He is in dark trousers and a white shirt, so the brightest colours belong high up.
    brightness = mesh.visual.to_color().vertex_colors[:, :3].min(1)
    assert 1.2 < mesh.vertices[brightness > 200, 1].mean() < 1.6


def test_smplx_is_asked_for_by_name_and_then_goes_through_all_nodes(host):
    prompt = graph(fit={"body_model": "smplx"}, add_kg=15, pose="a_pose")
    prompt |= MEASURED | GUIDED | SAVED_MESH
    with pytest.raises(PromptError, match=r"smpl-x\.is\.tue\.mpg\.de") as error:
        host.run(prompt)
    assert str(host.models / "smplx") in str(error.value)
    write_smplx(host.models / "smplx")
    run = host.run(prompt)
    assert gains(run, "weight_kg") == [pytest.approx(15, abs=0.3)]
    assert not torch.equal(one(run, "image"), one(run, "input"))
    assert trimesh.load(run.files("glb", "3d")[0], force="mesh").extents[1] > 1.4

    paper, key = short_paper()
    paper[key["FitSMPLX"]]["inputs"] = {"image": [PHOTO, 0], "body_model": "smplx"}
    paper |= {"coarse": tensor_out([key["RenderWithMask"], 0])}
    run = host.run(paper | {"fine": tensor_out([key["PoissonMerge"], 0])})
    assert not torch.equal(one(run, "fine"), one(run, "coarse"))


def test_cancel_stops_a_fit_and_the_next_run_is_unharmed(host, photo):
    before = one(host.run(graph(add_kg=7)), "image")
    queued = host.queue(graph(tensor_in(host, photo.flip(1).expand(50, -1, -1, -1))))
    while not host.request("/queue")["queue_running"]:
        time.sleep(0.02)
    time.sleep(1.5)
    host.request("/interrupt", {})
    with pytest.raises(PromptError, match="DiffBodyFitSMPLX: Cancelled"):
        host.wait(queued)
    run = host.run(graph(fit={"person": 1}, add_kg=7))
    assert "fit" not in run.cached and torch.equal(one(run, "image"), before)

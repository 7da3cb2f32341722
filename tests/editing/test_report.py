"""The report, the picture and the mesh of one edit tell the same story."""

import pytest
import torch
import trimesh

from diffbody_ops.body.measure import gauges
from diffbody_ops.core.pixels import look_up
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.report import report, report_text
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.rendering.mesh import textured_mesh
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.project import project_texture
from known_poses import AVERAGE, MODEL, pose_of
from mannequin import SHIRT, SKIN, TROUSERS, fitted_mannequin

POSE = pose_of("a_pose", 0, (0, -0.05, 2.9))


@pytest.fixture(scope="module")
def avatar(models):
    """A mannequin with its arms clear of its waist."""
    return project_texture(fitted_mannequin(models, POSE, (800, 1000)))


def waist_width_px(avatar):
    """Of the red shirt in the rendered picture, on the row of the navel."""
    tape = gauges(MODEL)["waist_cm"].centre
    x, y = avatar.camera.project(tape.posed(avatar.shape, MODEL.bones(avatar.shape, avatar.pose)))[
        0
    ]
    shirt = render(avatar).image[int(y), :, 1] < 0.5
    return int(x + (~shirt[int(x) :]).nonzero()[0] - (~shirt[: int(x)]).nonzero()[-1]) - 1


@pytest.mark.parametrize(
    "change", [{"add_kg": 25}, {"add_kg": -15}, {"add_waist_cm": -10}], ids=str
)
def test_the_outline_s_waist_changes_as_the_report_says(avatar, change):
    edited = edit(avatar, ShapeEdit(**change), PoseEdit())
    figures = report(edited)
    reported = figures["after"]["waist_cm"] / figures["before"]["waist_cm"] - 1
    shown = waist_width_px(edited) / waist_width_px(avatar) - 1
    assert abs(reported) > 0.1
    # Fat makes a waist rounder, so its width grows by a little less than its girth does.
    assert shown == pytest.approx(reported, rel=0.3)


def test_the_report_gives_the_facts_the_change_and_what_is_estimated(avatar):
    figures = report(edit(avatar, ShapeEdit(add_kg=12), PoseEdit()))
    assert figures["before"]["height_cm"] == pytest.approx(169.5, abs=0.3)
    assert figures["after"]["weight_kg"] == pytest.approx(82.5, abs=0.3)
    assert figures["before"]["waist_cm"] == pytest.approx(
        gauges(MODEL)["waist_cm"].read(AVERAGE)[0], abs=4
    )
    assert "waist_cm" in figures["estimated"]
    assert "weight_kg" not in figures["estimated"]
    assert "kg (+12.0)" in report_text(figures)
    assert "true weight to calibrate" in report_text(figures | {"estimated": ["weight_kg"]})


def test_the_mesh_is_upright_in_metres_and_dressed_all_round(avatar):
    mesh = textured_mesh(edit(avatar, ShapeEdit(add_cm=10), PoseEdit()))
    solid = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert solid.bounds[:, 1] == pytest.approx([0, 1.82], abs=0.06)  # the toes reach low
    assert solid.volume == pytest.approx(70.5 * (179.5 / 169.5) ** 2 / 980, rel=0.1)
    assert 0 <= mesh.uvs.min() <= mesh.uvs.max() <= 1
    colours = look_up(mesh.texture, mesh.uvs * torch.tensor(mesh.texture.shape[1::-1]))
    for place, colour in (
        ((0, 1.25, 0.2), SHIRT),
        ((0, 1.25, -0.2), SHIRT),
        ((0.13, 0.4, -0.1), TROUSERS),
        ((0, 1.65, 0.2), SKIN),
    ):
        nearest = (mesh.vertices - torch.tensor(place)).norm(dim=1).argmin()
        assert torch.allclose(colours[nearest], colour, atol=0.15), place

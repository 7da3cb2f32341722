from dataclasses import replace

import pytest
import roma
import torch

from diffbody_ops.body.baked import load_anny
from diffbody_ops.body.controls import control
from diffbody_ops.body.facts import Facts
from diffbody_ops.body.measure import measure
from diffbody_ops.body.skeleton import BODY_JOINTS, Joint, Pose
from diffbody_ops.core.camera import Camera
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.pixels import polygon, resize
from diffbody_ops.core.raster import rasterise, vertex_normals
from diffbody_ops.editing.presets import PRESETS
from diffbody_ops.fitting.fit import Evidence, FitSettings, fit_body
from diffbody_ops.fitting.priors import usual_estimate
from diffbody_ops.fitting.shared import sharing_one_shape
from diffbody_ops.perception.keypoints import COUNT, FACE, Keypoints

SIZE = (320, 480)


def mannequin(preset, shape=None):
    """A grey figure that no detector takes for a person: its picture, evidence and true joints."""
    model, camera = load_anny(), Camera.for_size(SIZE)
    shape = torch.zeros(model.shape_count) if shape is None else shape
    pose = Pose.facing_camera(PRESETS[preset], torch.tensor([0.0, 0, 3.0]))
    vertices = model.vertices(shape, pose)
    drawn = rasterise(camera.project(vertices), vertices[:, 2], model.faces, SIZE)
    light = -drawn.interpolate(vertex_normals(vertices, model.faces))[..., 2:].expand(-1, -1, 3)
    image = torch.where(drawn.covered[..., None], 0.2 + 0.4 * light.clamp(0, 1), 1.0)
    points = camera.project(model.posed_landmarks(shape, pose))
    person = Keypoints(torch.cat([points, torch.ones(COUNT, 1)], 1), SIZE)
    return image, Evidence(drawn.covered.float(), [person]), model.bones(shape, pose).positions


def test_the_jacobian_matches_finite_differences():
    model, random = load_anny(), torch.Generator().manual_seed(0)
    start = usual_estimate(model, torch.zeros(model.shape_count), torch.eye(3), torch.ones(3))
    start = replace(start, shape_free=True)
    start = start.stepped(0.4 * torch.randn(start.parameter_count, generator=random))
    _, jacobian = start.place(model.landmarks)
    for step in 3e-3 * torch.randn(5, start.parameter_count, generator=random):
        ahead, behind = (start.stepped(sign * step).place(model.landmarks)[0] for sign in (1, -1))
        assert torch.allclose((ahead - behind) / 2, jacobian @ step, atol=2e-5)


def test_a_real_person_is_fitted_upright_with_their_outline_and_face(avatar):
    body = avatar.body
    joints = body.bones.positions
    lean = joints[Joint.NECK] - joints[[Joint.LEFT_ANKLE, Joint.RIGHT_ANKLE]].mean(0)
    assert torch.atan2(lean[2], -lean[1]).abs().rad2deg() < 6
    assert body.silhouette_iou > 0.65  # of the bare body, inside a jacket
    assert body.keypoints.found[FACE].all()


def test_keypoints_and_a_mask_give_back_a_known_body(models):
    model = load_anny()
    shape = 2.5 * torch.eye(model.shape_count)[model.controls["fat"]]
    image, evidence, true = mannequin("wave", shape)
    known = measure(model, shape)
    body = fit_body(image, models, FitSettings(facts=Facts(height_cm=known.height_cm)), evidence)
    found, true = body.bones.positions[BODY_JOINTS], true[BODY_JOINTS]
    turn, shift = roma.rigid_points_registration(found, true)
    assert (found @ turn.T + shift - true).norm(dim=1).mean() < 0.035
    assert measure(model, body.shape).weight_kg == pytest.approx(known.weight_kg, rel=0.15)


def test_a_wide_skirt_is_cloth_and_not_weight(models):
    image, evidence, joints = mannequin("a_pose")
    hips, knees = joints[Joint.PELVIS], joints[[Joint.LEFT_KNEE, Joint.RIGHT_KNEE]].mean(0)
    corners = [
        at + torch.tensor([x, 0, 0]) for at, w in ((hips, 0.17), (knees, 0.36)) for x in (-w, w)
    ]
    skirt = polygon(Camera.for_size(SIZE).project(torch.stack(corners)), SIZE)
    image[skirt] = torch.tensor([0.1, 0.2, 0.8])
    body = fit_body(image, models, evidence=replace(evidence, mask=evidence.mask.maximum(skirt)))
    average = measure(body.model, torch.zeros_like(body.shape))
    assert measure(body.model, body.shape).bmi == pytest.approx(average.bmi, abs=2.5)


def test_the_largest_person_is_fitted_unless_a_dab_chooses_another(models, photo):
    pair = torch.cat([photo, photo], 1)
    pair[80:, :218] = resize(photo, (218, 320))
    pair[:80, :272], pair[:, 218:272] = pair[:1, :272].clone(), 0.3
    dab = torch.zeros(pair.shape[:2])
    dab[200:215, 100:115] = 1
    assert fit_body(pair, models).pose.position[0] > 0
    assert fit_body(pair, models, evidence=Evidence(dab)).pose.position[0] < 0
    with pytest.raises(DiffBodyError, match="Person 3 was asked for, but 2 found"):
        fit_body(pair, models, FitSettings(person=3))


def test_a_shared_shape_is_fitted_to_the_photos_and_is_no_mean_of_their_shapes(avatar):
    body = avatar.body
    wrong = replace(body, shape=body.shape + 3 * control(body.model, "fat"))
    first, second = sharing_one_shape([body, wrong])
    assert torch.equal(first.shape, second.shape)
    alone, off, shared = (measure(b.model, b.shape).weight_kg for b in (body, wrong, first))
    assert abs(shared - alone) < 0.25 * (off - alone)
    assert second.silhouette_iou > body.silhouette_iou - 0.03

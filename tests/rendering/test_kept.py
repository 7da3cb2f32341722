"""What a change of shape leaves alone: the aspect of print, and whatever is protected."""

from dataclasses import replace

import pytest
import torch

from diffbody_ops.body.skeleton import Joint
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.pixels import centres, look_up
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.rendering.render import render
from diffbody_ops.scene.reshape import warped_nodes
from diffbody_ops.texture.prints import find_print
from diffbody_ops.texture.project import project_texture

INK = torch.tensor([1.0, 0, 1])


def heavier(avatar, **texture):
    avatar = replace(avatar, texture=replace(avatar.texture, **texture))
    return edit(avatar, ShapeEdit(add_kg=40, shading=0), PoseEdit())


def on_belly(avatar):
    """(H, W, 2) metres from the navel."""
    body = avatar.body
    navel = body.bones.positions[Joint.SPINE1]
    offsets = centres(body.camera.size) - body.camera.project(navel)
    return offsets * navel[2] / body.camera.focal_px


def aspect(image):
    """Width over height of the ink, by its second moments."""
    ink = (1 - 2 * (image - INK).norm(dim=-1)).clamp_min(0).flatten()
    places = centres(image.shape[1::-1]).flatten(0, 1)
    spread = torch.cov(places.T, aweights=ink).diagonal().sqrt()
    return float(spread[0] / spread[1])


def test_a_logo_keeps_its_aspect_and_the_outline_grows_as_without_it(avatar):
    offsets, photo = on_belly(avatar), avatar.body.photo.clone()
    photo[offsets.abs().amax(-1) < 0.13] = 0.8
    photo[offsets.abs().amax(-1) < 0.05] = INK
    printed = project_texture(replace(avatar.body, photo=photo))
    kept = render(heavier(printed))
    assert aspect(kept.image) == pytest.approx(aspect(photo), rel=0.05)

    plain = replace(printed.texture)
    plain.__dict__["warp"] = replace(printed.texture.warp, prints=None)
    stretched = render(edit(replace(printed, texture=plain), ShapeEdit(add_kg=40), PoseEdit()))
    assert aspect(stretched.image) > 1.12 * aspect(photo)
    assert abs(kept.person_mask.sum() / stretched.person_mask.sum() - 1) < 0.005


def test_a_keep_mask_holds_what_is_not_found(avatar):
    disc = on_belly(avatar).norm(dim=-1) < 0.1

    def widened(**texture):
        nodes, motion = warped_nodes(heavier(avatar, **texture))
        on = look_up(disc, nodes)
        across, down = (nodes + motion)[on].std(0) / nodes[on].std(0)
        return float(across / down)

    assert widened() > 1.08
    assert widened(keep=disc.float()) == pytest.approx(1, abs=0.01)


def test_a_button_is_print_and_a_hem_or_a_soft_fold_is_not():
    x, y = centres((120, 120)).unbind(-1)
    image = (0.6 + 0.1 * (x / 6).sin() - 0.4 * (y > 90))[..., None].repeat(1, 1, 3)
    button = torch.hypot(x - 60, y - 40) < 4
    image[button] = 0.1
    found = find_print(image, torch.ones(120, 120, dtype=torch.bool), 330)
    assert found[button].all()
    assert not found[torch.hypot(x - 60, y - 40) > 12].any()


def test_motion_and_shading_fade_out_toward_a_protected_mask(avatar):
    body, offsets = avatar.body, on_belly(avatar)
    mask = (offsets[..., 0] > 0.05) & (offsets[..., 1].abs() < 0.1)
    guarded = replace(avatar, texture=replace(avatar.texture, protected=mask.float()))
    free, held = (render(edit(a, ShapeEdit(add_kg=25), PoseEdit())) for a in (avatar, guarded))
    assert not torch.equal(free.image[mask], body.photo[mask])
    assert (held.image - body.photo)[mask].abs().max() < 0.5 / 255
    far = offsets[..., 1] > 0.45
    assert torch.allclose(held.image[far], free.image[far], atol=0.02)


def test_a_mask_of_another_size_is_refused(avatar):
    with pytest.raises(DiffBodyError, match="The protect mask is 5 x 4"):
        project_texture(avatar.body, protected=torch.ones(4, 5))

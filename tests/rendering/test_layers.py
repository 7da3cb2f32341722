import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from psd_tools import PSDImage

from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.psd import write_psd
from diffbody_ops.rendering.alpha import edited_alpha
from diffbody_ops.rendering.render import render
from diffbody_ops.rendering.stack import stack_of, unedited, with_picture_on_top
from flatten import flattened


def saved(stack):
    write_psd(stack, file := io.BytesIO())
    return PSDImage.open(io.BytesIO(file.getvalue()))


@settings(max_examples=6)
@given(
    st.integers(-10, 25),
    st.sampled_from([None, "wave", "stride"]),
    st.sampled_from([8, 16]),
    st.booleans(),
)
def test_the_layers_flatten_to_the_render_within_one_level(avatar, kg, pose, bits, cut_out):
    if cut_out:
        body = replace(avatar.body, alpha=avatar.body.matte)
        avatar = replace(avatar, texture=replace(avatar.texture, body=body))
        pose = None  # this copy has no layers yet, and they take seconds
    edited = edit(avatar, ShapeEdit(add_kg=kg), PoseEdit(pose))
    result = render(edited)
    wanted, alpha = result.image, edited_alpha(edited, result)
    if cut_out:
        wanted = torch.cat([wanted * alpha[..., None], alpha[..., None]], -1)
    error = np.abs(flattened(saved(stack_of([edited], result, bits))) - wanted.numpy()).max()
    assert error * (2**bits - 1) < (1.5 if cut_out else 1.05)


def test_a_raised_arm_has_a_layer_with_nothing_of_it_in_those_beneath(avatar):
    waving = edit(avatar, ShapeEdit(), PoseEdit("wave"))
    psd = saved(stack_of([waving], result := render(waving)))
    layers = {layer.name: layer for layer in psd.descendants()}
    assert [layer.name for layer in layers["Person"]] == ["Body", "Right arm"]
    assert np.abs(layers["Original"].numpy()[..., :3] - avatar.body.photo.numpy()).max() < 1e-6
    invented = layers["Invented pixels"]
    assert not invented.visible
    assert np.abs(invented.numpy()[..., 3] - result.refine_mask.numpy()).max() < 0.002

    raised = ((result.person_mask > 0.99) & (avatar.body.matte == 0)).numpy()
    with_arm, layers["Right arm"].visible = flattened(psd), False
    from_photo = [
        np.abs(one - avatar.body.photo.numpy()).max(-1)[raised]
        for one in (with_arm, flattened(psd))
    ]
    assert np.median(from_photo[0]) > 0.1 > 10 * np.median(from_photo[1])


def test_a_repainted_picture_adds_a_layer_of_just_what_it_changed(photo):
    repainted = photo.clone()
    repainted[10:30, 50:60] = 0
    psd = saved(with_picture_on_top(unedited(photo, None, 8), "Refined", repainted))
    assert psd[-1].bbox == (50, 10, 60, 30)
    assert np.allclose(flattened(psd), repainted, atol=1e-6)
    with pytest.raises(DiffBodyError, match="Connect the repainted render"):
        with_picture_on_top(unedited(photo, None, 8), "Refined", photo[1:])


def test_a_picture_too_wide_for_the_format_is_refused():
    with pytest.raises(DiffBodyError, match="30000 pixels"):
        saved(unedited(torch.zeros(1, 30_001, 3), None, 8))

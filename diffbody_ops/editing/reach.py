"""A canvas that is known before any pose is, so that a long run can write as it goes."""

from __future__ import annotations

import torch

from ..body.measure import measure
from ..body.skeleton import Joint
from ..core.box import Box
from ..texture.avatar import Avatar
from ..texture.pieces import cut_sides

# In heights of the person, from the ground beneath their hips: to each side, up and down. That is
# an arm's length from a leaning trunk. More would hold a leap too, and adds canvas to every frame.
ASIDE, ABOVE, BELOW = 0.65, 1.35, 0.08


def canvas_in_reach(avatar: Avatar) -> Box:
    """The photo, grown to hold the person in any pose on the spot, except where it cuts them."""
    body, frame = avatar.body, Box.of_image(avatar.body.photo)
    height_m = measure(body.model, avatar.shape).height_cm / 100
    ground = body.bones.positions[Joint.PELVIS].clone()
    ground[1] = body.vertices[:, 1].max()
    reach = height_m * torch.tensor([[-ASIDE, -ABOVE, 0], [ASIDE, BELOW, 0]])
    cut = cut_sides(avatar.texture.cutout, avatar.texture.pieces)
    return frame | Box.around(torch.where(cut, frame.corners, body.camera.project(ground + reach)))

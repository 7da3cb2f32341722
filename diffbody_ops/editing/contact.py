"""Rests the hands on the hips of the dressed figure, as the picture shows them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import ARM_JOINTS, KNUCKLES, LEG_JOINTS, Joint, Pose
from ..core.pixels import look_up
from ..perception.items import Item
from ..scene.reshape import shape_field
from ..texture.avatar import Avatar
from ..texture.ribbon import across_of
from .limbs import aimed

CREST_M = 0.075  # the top of the hip bone, above the hip joints
HALF_WIDTH_M = (0.11, 0.3)  # of the narrowest waist, and of the widest coat that a hand presses in
WRIST_OUT_M, WRIST_UP_M, WRIST_FORWARD_M = 0.055, 0.05, 0.05  # from the outline there
HAND_SLOPE = 1.0  # downward for each unit inward
# An elbow goes back by these for each unit out, until it is only this far out for each unit down.
ELBOW_BACK, WIDEST_ELBOW = (0.3, 0.55, 0.8, 1.1), 1.05


def with_hands_on_hips(avatar: Avatar, pose: Pose) -> Pose:
    model, cutout = avatar.body.model, avatar.texture.cutout
    stance, bones = (model.bones(avatar.shape, one) for one in (avatar.stance, pose))
    turn = bones.rotations[Joint.PELVIS] @ stance.rotations[Joint.PELVIS].T
    edges, down = _hip_edges(avatar)
    edges = cutout.unproject(edges, stance.positions[Joint.PELVIS, 2].expand(2))
    edges = (edges - stance.positions[Joint.PELVIS]) @ turn.T + bones.positions[Joint.PELVIS]
    shoulders = bones.positions[[arm[0] for arm in ARM_JOINTS]]
    if (edges[0] - edges[1]) @ (shoulders[0] - shoulders[1]) < 0:
        edges = edges.flip(0)
    down, away = turn @ torch.cat([down, torch.zeros(1)]), torch.tensor([0.0, 0, 1])

    goals: dict[Joint, Tensor] = {}
    for arm, knuckle, edge, other in zip(ARM_JOINTS, KNUCKLES, edges, edges.flip(0), strict=True):
        outward = normalize(edge - other, dim=0)
        wrist = edge + WRIST_OUT_M * outward - WRIST_UP_M * down - WRIST_FORWARD_M * away
        points = bones.positions[list(arm)]
        for back in ELBOW_BACK:
            lengths = points.diff(dim=0).norm(dim=1)
            elbow = _elbow(points[0], wrist, lengths, outward + back * away)
            if (elbow - points[0]) @ outward < WIDEST_ELBOW * ((elbow - points[0]) @ down):
                break
        goals |= {arm[1]: elbow, arm[2]: wrist, knuckle: wrist + HAND_SLOPE * down - outward - away}
    return aimed(model, avatar.shape, pose, goals)


def _hip_edges(avatar: Avatar) -> tuple[Tensor, Tensor]:
    """The (2, 2) cells where the completed outline crosses the hips, and the way down."""
    layers, cutout = avatar.texture.layers, avatar.texture.cutout
    joints, unit = cutout.project(avatar.body.bones.positions), cutout.cells_per_m
    hips = joints[[leg[0] for leg in LEG_JOINTS]].mean(0)
    down = normalize(hips - joints[Joint.NECK], dim=0)
    ways = torch.stack([across_of(down), -across_of(down)])[:, None]
    steps = torch.linspace(*HALF_WIDTH_M, 60)[:, None] * unit
    path = hips - CREST_M * unit * down + ways * steps
    texels = layers.form.lattice.frame.to_texels(path)
    solid = look_up(layers.trunk.whole[..., 3], texels) > 0.5
    solid &= look_up(layers.items, texels) != Item.CARRIED
    solid &= (texels[..., 0] >= 0) & (texels[..., 0] < layers.form.lattice.frame.size[0])
    edges = path[[0, 1], solid.cumprod(1).sum(1).clamp(max=59)]
    return edges + shape_field(avatar, edges[None])[0], down


def _elbow(shoulder: Tensor, wrist: Tensor, lengths: Tensor, toward: Tensor) -> Tensor:
    """Where two bones of these lengths meet, on the side of the direction `toward`."""
    reach = (wrist - shoulder).norm().clamp(0.05, 0.999 * float(lengths.sum()))
    axis = normalize(wrist - shoulder, dim=0)
    along = (reach**2 + lengths[0] ** 2 - lengths[1] ** 2) / (2 * reach)
    aside = normalize(toward - axis * (toward @ axis), dim=0)
    elbow: Tensor = (
        shoulder + along * axis + (lengths[0] ** 2 - along**2).clamp_min(0).sqrt() * aside
    )
    return elbow

"""How thick a limb is along its length."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .model import BodyModel
from .skeleton import PART_OF_JOINT, Joint

ROOT_M = 0.1  # nearer to its first joint, a limb is not apart from the trunk
_SLICE_M = 0.012


def bone_lengths_m(model: BodyModel, shape: Tensor, chain: Sequence[Joint]) -> Tensor:
    lengths: Tensor = model.joints.at(shape)[list(chain)].diff(dim=0).norm(dim=1)
    return lengths


def limb_widths_m(
    model: BodyModel, shape: Tensor, chain: Sequence[Joint], along_m: Tensor
) -> Tensor:
    """The mean width of the bare limb at each of some distances from its first joint."""
    joints, stations, radii = model.joints.at(shape)[list(chain)], [], []
    lengths, vertices = bone_lengths_m(model, shape, chain), model.surface.at(shape)
    for bone in range(2):
        offsets = vertices[model.parts == PART_OF_JOINT[chain[bone]]] - joints[bone]
        axis = (joints[bone + 1] - joints[bone]) / lengths[bone]
        along = offsets @ axis
        around = offsets - along[:, None] * axis
        near = (-(((along[:, None] - along) / _SLICE_M) ** 2)).softmax(1)
        stations.append(along + bone * lengths[0])
        radii.append((around - near @ around).norm(dim=1))
    wanted = along_m.clamp(ROOT_M, float(lengths.sum()) - 0.02)[:, None]
    return (
        2 * (-(((wanted - torch.cat(stations)) / _SLICE_M) ** 2) / 2).softmax(1) @ torch.cat(radii)
    )

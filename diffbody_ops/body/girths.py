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


def _slices(
    model: BodyModel, shape: Tensor, chain: Sequence[Joint], along_m: Tensor
) -> tuple[Tensor, Tensor]:
    """(R, N) the share of each of a limb's vertices in each slice, and (N, 3) from its bone."""
    joints, stations, around = model.joints.at(shape)[list(chain)], [], []
    lengths, vertices = bone_lengths_m(model, shape, chain), model.surface.at(shape)
    for bone in range(2):
        offsets = vertices[model.parts == PART_OF_JOINT[chain[bone]]] - joints[bone]
        axis = (joints[bone + 1] - joints[bone]) / lengths[bone]
        stations.append(offsets @ axis + bone * lengths[0])
        around.append(offsets - (offsets @ axis)[:, None] * axis)
    wanted = along_m.clamp(ROOT_M, float(lengths.sum()) - 0.02)[:, None]
    return (-(((wanted - torch.cat(stations)) / _SLICE_M) ** 2) / 2).softmax(1), torch.cat(around)


def limb_offsets_m(
    model: BodyModel, shape: Tensor, chain: Sequence[Joint], along_m: Tensor
) -> Tensor:
    """(R, 3) at rest, from the bones to the limb's middle, at distances from its first joint."""
    shares, around = _slices(model, shape, chain, along_m)
    return shares @ around


def limb_widths_m(
    model: BodyModel, shape: Tensor, chain: Sequence[Joint], along_m: Tensor
) -> Tensor:
    """The mean width of the bare limb at each of some distances from its first joint."""
    shares, around = _slices(model, shape, chain, along_m)
    return 2 * (shares * torch.cdist(shares @ around, around)).sum(1)

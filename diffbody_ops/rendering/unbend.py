"""Gives an elbow or a knee that the photo shows bent its girth back, when it is posed anew.

The fitted surface is folded and flattened there, and would open into a wasp's waist.
"""

from __future__ import annotations

from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from ..body.model import BodyModel, Bones
from ..body.skeleton import ARM_JOINTS, LEG_JOINTS
from ..core.pixels import ramp
from ..fitting.surface import ARMS, LEGS, surface_of

# How far along the limb the fold reaches. Further would also iron out a puffed sleeve.
REACH_M, RING_M = 0.11, 0.025
FOLDED_DEGREES = (35.0, 70.0)  # from which bend the photo's joint starts to be remade, and fully
CHANGED_DEGREES = (15.0, 45.0)  # the same for the change at the joint


def unbent(model: BodyModel, posed: Tensor, before: Bones, after: Bones) -> Tensor:
    """The body's (V, 3) posed vertices, with such joints made an even tube."""
    limbs, turns = surface_of(model).limbs, after.rotations @ before.rotations.mT
    for limb, chain in zip((*ARMS, *LEGS), (*ARM_JOINTS, *LEG_JOINTS), strict=True):
        upper, lower = before.positions[list(chain)].diff(dim=0)
        folded = _degrees(cosine_similarity(upper, lower, dim=0))
        changed = _degrees(((turns[chain[0]] * turns[chain[1]]).sum() - 1) / 2)
        share = ramp(folded, *FOLDED_DEGREES) * ramp(changed, *CHANGED_DEGREES)
        if share > 0:
            root, joint, end = model.joints.template[list(chain)]
            along_m = (model.surface.template - joint) @ normalize(end - root, dim=0)
            own = ((limbs == limb) & (along_m.abs() < REACH_M + RING_M)).nonzero()[:, 0]
            axes = normalize(after.positions[list(chain)].diff(dim=0), dim=1)
            tube = _tube(posed[own], along_m[own], after.positions[chain[1]], axes)
            weight = share * ramp(along_m[own].abs(), REACH_M, REACH_M / 2)
            posed = posed.index_copy(0, own, posed[own].lerp(tube, weight[:, None]))
    return posed


def _degrees(cosine: Tensor) -> Tensor:
    return cosine.clamp(-1, 1).acos().rad2deg()


def _tube(points: Tensor, along_m: Tensor, joint: Tensor, axes: Tensor) -> Tensor:
    """Moves (N, 3) points onto a tube that joins the limb's rings on both sides of the joint.

    Args:
        axes: (2, 3) the directions of the bone above the joint and of the one below.
    """
    offsets, radii = [], []
    for sign, axis in zip((-1, 1), axes, strict=True):
        ring = _across(points[(sign * along_m - REACH_M).abs() < RING_M] - joint, axis)
        offsets.append(ring.mean(0))
        radii.append((ring - ring.mean(0)).norm(dim=1).mean())
    place = ramp(along_m, -REACH_M, REACH_M)[:, None]
    axis = normalize(axes[0].lerp(axes[1], ramp(along_m, -RING_M, RING_M)[:, None]), dim=1)
    centre = joint + along_m[:, None] * axis + offsets[0].lerp(offsets[1], place)
    outward = normalize(_across(points - centre, axis), dim=1)
    return centre + radii[0].lerp(radii[1], place) * outward


def _across(vectors: Tensor, axis: Tensor) -> Tensor:
    return vectors - axis * (vectors * axis).sum(-1, keepdim=True)

"""Skin weights of the scene's layers, for whatever poses them by bones alone."""

from __future__ import annotations

import torch
from torch import Tensor

from ..body.skeleton import ARM_JOINTS, BODY_JOINTS, PARENTS
from ..core.pixels import ramp
from ..texture.layer import Layer
from ..texture.layers import Layers

BONES_PER_POINT = 4
JOINT_M = 0.05  # how far along each bone a joint bends its limb


def binding(layers: Layers, layer: Layer) -> tuple[str, Tensor]:
    """What a layer is, and the (N, 22) weights of its vertices on the body's joints."""
    bones = torch.eye(BODY_JOINTS.stop)
    for thing, (_, _, wrist) in zip(layers.held, ARM_JOINTS, strict=True):
        if layer is thing:
            return "held", bones[wrist].expand(len(layer.texels), -1)
    for kinds, limbs in ((("arm", "hand"), layers.arms), (("leg", "foot"), layers.legs)):
        for limb in limbs:
            ribbon = limb.whole_ribbon
            root, middle, end = ribbon.chain
            if layer is limb.tip.layer:
                return kinds[1], bones[end].expand(len(layer.texels), -1)
            if layer is ribbon.layer:
                along_m = ribbon.along_m.repeat_interleave(ribbon.across.shape[1])[:, None]
                past = ramp(along_m - ribbon.lengths_m[0], -JOINT_M, JOINT_M)
                own = torch.lerp(bones[root], bones[middle], past)
                rooted = ramp(along_m, -JOINT_M, JOINT_M)
                return kinds[0], torch.lerp(bones[PARENTS[root]], own, rooted)
    for shoe in layers.closed.shoes:
        if shoe is not None and layer is shoe.layer:
            return "foot", bones[shoe.ankle].expand(len(layer.texels), -1)
    return "trunk", layers.form.weights.flatten(0, 1)


def strongest(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The (N, 4) largest of (N, J) weights, made to sum to 1, and their bones."""
    shares, bones = weights.clamp_min(0).topk(BONES_PER_POINT)
    return shares / shares.sum(1, keepdim=True), bones

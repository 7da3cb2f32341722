"""The trunk's shape all round: inflated from its outline, with the fitted body's profile."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..body.skeleton import Joint, Part
from ..core.pixels import blur, depth_in, distance_to, local_mean, look_up, ramp, spread
from ..core.raster import rasterise, vertex_normals
from ..fitting.body import Body
from .cutout import Cutout
from .form import STEP_M, Form, bare_faces, inflated
from .layer import Layer
from .solid import Solid, solid_of

PROFILE_M = 0.012  # the body's profile is smoothed over this: more loses the chin
DEPTH_RATIOS = (0.45, 1.45)  # how far it may flatten or deepen the inflated outline
# Hair beside the face and the neck may stand this far before them, and any distance above the brow,
# which is between these heights over the neck's joint.
THROAT_M, BROW_M = 0.012, (0.2, 0.14)
RECEDING = 1.0  # it falls back by this for each metre that it stands aside
RELIEF = 0.7  # the lattice blunts a nose, so so much of the relief is added again


@dataclass(frozen=True, eq=False)
class Bare:
    """The bare body on the form's lattice, carried on past its outline."""

    covered: Tensor
    near: Tensor  # depths
    far: Tensor
    # Of its far side:
    rest: Tensor  # (rows, columns, 3) from the neck's joint, in the model's own stance
    normals: Tensor  # in the camera frame
    scalp: Tensor  # from 0 to 1

    @classmethod
    def of(cls, body: Body, cutout: Cutout, form: Form) -> Bare:
        model, lattice, faces = body.model, form.lattice, bare_faces(body)
        nodes, depths = lattice.nodes_of(cutout.project(body.vertices)), body.vertices[:, 2:]
        front = rasterise(nodes, depths[:, 0], faces, lattice.size)
        back = rasterise(nodes, 2 * depths.max() - depths[:, 0], faces, lattice.size)
        rest = model.surface.at(body.shape) - model.joints.at(body.shape)[Joint.NECK]
        values = (depths, rest, vertex_normals(body.vertices, model.faces), model.scalp[:, None])
        near, far, rest, normals, scalp = (
            spread(one, front.covered.float())
            for one in (front.interpolate(depths), *map(back.interpolate, values))
        )
        return cls(front.covered, near[..., 0], far[..., 0], rest, normals, scalp[..., 0])


@dataclass(frozen=True, eq=False)
class Hull:
    solid: Solid
    angles: Tensor  # (M,) round the cross-section, from 0 at its middle to pi / 2 at its rim
    unrolled_m: Tensor  # (M,) how far each vertex moves aside when its half is laid flat


def hull_of(
    trunk: Layer,
    faces: Tensor,
    outline: Tensor,
    tube: Tensor,
    fields: Tensor,
    form: Form,
    bare: Bare,
    unit: float,
) -> Hull:
    """Args:
    outline: the solid's opacity, over the trunk's texels.
    tube: bool, the same carried on past its hems, which are open and do not round off.
    fields: (h, w, 2) a factor on its depth, and how closely what is worn there follows the body.
    """
    solid, shape = solid_of(trunk, faces, outline), form.middle.shape
    texels = trunk.texels.view(*shape, 2)
    inside_m = look_up(blur(depth_in(tube).clamp(-99, 999), 0.004 * unit), texels) / unit
    within = inside_m > 0
    squared = inflated(within) * STEP_M**2
    aside = -torch.gradient(squared, dim=1)[0] / (2 * STEP_M)
    inner = (within & within.roll(1, 1) & within.roll(-1, 1)).float()
    aside = blur(spread(aside[..., None], inner)[..., 0], 1.5)
    # The lattice's own outline is a staircase, so near it the height goes by the true one.
    rate = _ratio(squared, inside_m.clamp_min(0) + 0.5 * STEP_M * within, 2.0)
    squared = torch.lerp(rate * inside_m.clamp_min(0), squared, ramp(inside_m, 0.02, 0.06))

    of_body = inflated(bare.covered) * STEP_M**2
    snug = _ratio(of_body, squared, 3.0).clamp(max=1)
    true = _ratio((bare.far - bare.near).square() / 4 * bare.covered, of_body, PROFILE_M / STEP_M)
    deeper = (true.sqrt() / form.roundness).clamp(*DEPTH_RATIOS)
    head = blur((form.parts <= Part.NECK).float(), 1.5)
    fuller, clings = blur(look_up(fields, texels), 1.5).unbind(-1)
    follows = torch.maximum(snug * blur(clings.contiguous(), 3.0), 0.6 * head)
    roundness = form.roundness * (1 + follows * (deeper - 1))
    middle = (bare.near + bare.far) / 2
    middle = torch.lerp(blur(middle, 5.0), blur(middle, PROFILE_M / STEP_M), follows)
    half, ahead = fuller * roundness * squared.sqrt(), form.middle - middle
    near = bare.near + RECEDING * STEP_M * distance_to(bare.covered)
    room = (blur(middle - near, 0.7) + THROAT_M * (1 - snug)).clamp_min(0.02)
    below_brow = ramp(bare.rest[..., 1], *BROW_M)
    front = torch.lerp(half, torch.minimum(half, room), head * below_brow)
    # The face is the body's own, with its nose, lips and chin.
    face = blur((bare.covered & (form.parts == Part.HEAD)).float(), 0.6)
    face *= below_brow * ramp(inside_m, 0, 0.025)
    front = (
        front.lerp((middle - blur(bare.near, 0.4)).clamp_min(0.005), face) + RELIEF * form.relief
    )

    def at(field: Tensor) -> Tensor:
        return solid.of(field.flatten())

    closed = solid.heights_m != 0
    heights_m = at(ahead) + torch.where(solid.back, -at(half), at(front)) * closed
    forward = at(squared).sqrt() * (closed | (at(inside_m) > 1.5 * STEP_M))
    angles = torch.atan2(at(aside).abs(), forward)
    # Ramanujan's quarter of an ellipse, less its half width. The excess grows about as a cube.
    ratio, width = at(blur(roundness, 2.0)), at(blur((squared + aside**2).sqrt(), 2.0))
    quarter = math.pi / 4 * (3 * (1 + ratio) - ((3 + ratio) * (1 + 3 * ratio)).sqrt())
    unrolled_m = (quarter - 1) * width * (angles / (math.pi / 2)) ** 3.3 * at(aside).sign()
    return Hull(replace(solid, heights_m=heights_m), angles, unrolled_m)


def _ratio(first: Tensor, second: Tensor, sigma: float) -> Tensor:
    """Of the local means of two fields, carried on to where the second is zero."""
    known = (second > 0).float()
    means = local_mean(torch.stack([first, second], -1), known, sigma)
    return spread(means[..., :1] / means[..., 1:].clamp_min(1e-9), known)[..., 0]

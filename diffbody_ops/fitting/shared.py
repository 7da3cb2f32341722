"""One shape for all photos of a person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..body.facts import calibrated
from ..core.errors import DiffBodyError
from .body import Body
from .fit import posed_in_outline
from .landmarks import body_terms
from .priors import estimate_of, usual_shape
from .silhouette import Target, silhouette_term
from .solver import Estimate, Term, normal_equations, solve

ROUNDS = 4  # each finds the outlines anew, and steps the shape once
DAMPING = 3.0  # more is slower and steadier


@torch.no_grad()
def sharing_one_shape(bodies: Sequence[Body]) -> list[Body]:
    """The same photos with the one shape that suits them all, each posed and placed anew.

    A front view gives the widths and a side view the depths. The facts are the first body's.
    """
    if len(bodies) < 2:
        return list(bodies)
    model, facts = bodies[0].model, bodies[0].facts
    if any(body.model is not model for body in bodies):
        raise DiffBodyError("These photos were fitted with different body models. Use one.")
    outlines = [body.observation.outline for body in bodies]
    build = usual_shape(facts, sum(outline.maleness for outline in outlines) / len(bodies))
    targets = [Target.of(body.observation.outline, body.camera) for body in bodies]
    terms = [body_terms(model, body.keypoints, body.camera) for body in bodies]

    shape = torch.stack([body.shape for body in bodies]).mean(0)
    estimates = [estimate_of(model, shape, body.pose) for body in bodies]
    for _ in range(ROUNDS):
        systems = []
        for index, (target, own) in enumerate(zip(targets, terms, strict=True)):
            estimate = replace(estimates[index], shape=shape)
            seen = [*own, silhouette_term(estimate, target)]
            estimates[index] = solve(estimate, seen, 2)[0]
            systems.append(_on_shape(estimates[index], [*seen, build]))
        # Photos of one shoot err alike, by the same clothes, so together they count as one.
        hessian, gradient = (torch.stack(part).mean(0) for part in zip(*systems, strict=True))
        shape = shape - torch.linalg.solve(hessian + DAMPING * torch.eye(len(shape)), gradient)

    shape = calibrated(model, shape, facts)
    poses = [
        posed_in_outline(replace(estimate, shape=shape), own, target, body.keypoints)
        for estimate, own, target, body in zip(estimates, terms, targets, bodies, strict=True)
    ]
    return [
        replace(body, shape=shape, pose=pose, facts=facts)
        for body, pose in zip(bodies, poses, strict=True)
    ]


def _on_shape(estimate: Estimate, terms: Sequence[Term]) -> tuple[Tensor, Tensor]:
    """The normal equations of the shape alone, where the pose follows it (a Schur complement)."""
    _, hessian, gradient = normal_equations(replace(estimate, shape_free=True), terms)
    split = estimate.angle_columns.stop
    of_pose = hessian[:split, :split] + DAMPING * torch.eye(split)
    follows = torch.linalg.solve(of_pose, hessian[:split, split:]).T
    return (
        hessian[split:, split:] - follows @ hessian[:split, split:],
        gradient[split:] - follows @ gradient[:split],
    )

"""Fits the body model to one person in a photo. It stands in for the paper's PyMAF."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..body.baked import load_anny
from ..body.facts import Facts, calibrated
from ..body.model import BodyModel
from ..body.skeleton import Pose
from ..core.box import Box
from ..core.camera import Camera
from ..core.weights import Models
from ..perception.keypoints import Keypoints
from ..perception.observe import Evidence, Observation, observe
from .body import Body
from .landmarks import balance_term, body_terms, first_estimate, with_fingers
from .priors import usual_angles, usual_shape
from .silhouette import Target, silhouette_term
from .solver import Estimate, Term, solve

__all__ = ["STEPS", "Evidence", "FitSettings", "fit_body", "fit_observation"]

SHAPE_ROUNDS, CENTRING_ROUNDS = 4, 2  # each finds the outline anew
STEPS = 4 + SHAPE_ROUNDS + CENTRING_ROUNDS  # the calls of `step` in one fit


@dataclass(frozen=True)
class FitSettings:
    model: BodyModel | None = None  # Anny if none
    person: int = 0  # the overlay's number, or 0 for the largest or the mask's
    facts: Facts = field(default_factory=Facts)


@torch.no_grad()
def fit_body(
    image: Tensor,
    models: Models,
    settings: FitSettings = FitSettings(),
    evidence: Evidence = Evidence(),  # noqa: B008 (frozen)
    step: Callable[[], None] = lambda: None,
) -> Body:
    observation = observe(image, models, settings.person, evidence, step)
    return fit_observation(image, observation, settings, step)


def fit_observation(
    image: Tensor, observation: Observation, settings: FitSettings, step: Callable[[], None]
) -> Body:
    model, person = settings.model or load_anny(), observation.keypoints
    camera = Camera.for_size(Box.of_image(image).size)
    target = Target.of(observation.outline, camera)
    average = calibrated(model, torch.zeros(model.shape_count), settings.facts)
    likely = [usual_angles(), balance_term(model, person)]
    estimate = first_estimate(model, average, person, camera, likely)
    terms = body_terms(model, person, camera)
    build = usual_shape(settings.facts, observation.outline.maleness)
    estimate, _ = solve(replace(estimate, shape_free=True), [*terms, build], 8)
    estimate = with_fingers(estimate, person, camera)
    step()
    for _ in range(SHAPE_ROUNDS):
        estimate, _ = solve(estimate, [*terms, build, silhouette_term(estimate, target)], 3)
        step()
    pose = posed_in_outline(estimate, terms, target, person, step)
    shape = calibrated(model, estimate.shape, settings.facts)
    return Body(image, camera, model, shape, pose, observation, settings.facts)


def posed_in_outline(
    estimate: Estimate,
    terms: list[Term],
    target: Target,
    person: Keypoints,
    step: Callable[[], None] = lambda: None,
) -> Pose:
    """The last of a fit: the shape stays, the limbs are centred in their clothes, fingers bend."""
    estimate = replace(estimate, shape_free=False)
    for _ in range(CENTRING_ROUNDS):
        estimate, _ = solve(estimate, [*terms, silhouette_term(estimate, target, centring=True)], 3)
        step()
    return with_fingers(estimate, person, target.camera).pose

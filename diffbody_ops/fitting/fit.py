"""Fits the body model to one person in a photo. It stands in for the paper's PyMAF."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..body.baked import load_anny
from ..body.facts import Facts, calibrated
from ..body.model import BodyModel
from ..core.box import Box
from ..core.camera import Camera
from ..core.weights import Models
from ..perception.observe import Evidence, Observation, observe
from .body import Body
from .landmarks import balance_term, body_spreads, first_estimate, landmark_term, with_fingers
from .priors import usual_angles, usual_shape
from .silhouette import Target, silhouette_term
from .solver import solve

__all__ = ["STEPS", "Evidence", "FitSettings", "fit_body", "fit_observation"]

SHAPE_ROUNDS, OUTLINE_ROUNDS = 4, 6  # the rest only centre the limbs in their clothes
STEPS = 4 + OUTLINE_ROUNDS  # the calls of `step` in one fit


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
    terms = [usual_angles(), balance_term(model, person)]
    average = calibrated(model, torch.zeros(model.shape_count), settings.facts)
    estimate = first_estimate(model, average, person, camera, terms)
    terms.append(landmark_term(model, person, camera, body_spreads()))
    build = usual_shape(settings.facts, observation.outline.maleness)
    estimate, _ = solve(replace(estimate, shape_free=True), [*terms, build], 8)
    estimate = with_fingers(estimate, person, camera)
    step()
    for round_ in range(OUTLINE_ROUNDS):
        centring = round_ >= SHAPE_ROUNDS
        estimate = replace(estimate, shape_free=not centring)
        outline = silhouette_term(estimate, target, centring=centring)
        estimate, _ = solve(estimate, [*terms, *([] if centring else [build]), outline], 3)
        step()
    estimate = with_fingers(estimate, person, camera)
    shape = calibrated(model, estimate.shape, settings.facts)
    return Body(image, camera, model, shape, estimate.pose, observation, settings.facts)

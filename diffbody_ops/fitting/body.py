"""A fitted body, with its photo."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ..body.facts import Facts
from ..body.model import BodyModel, Bones
from ..body.skeleton import Pose
from ..core.camera import Camera
from ..perception.keypoints import Keypoints
from ..perception.observe import Observation, person_matte
from .silhouette import Target, silhouette_iou


@dataclass(frozen=True, eq=False)
class Body:
    """One person in one photo. What a pose reference never needs is worked out on first use."""

    photo: Tensor
    camera: Camera
    model: BodyModel
    shape: Tensor
    pose: Pose
    observation: Observation
    facts: Facts
    alpha: Tensor | None = None  # the photo's own, if it has one

    @property
    def keypoints(self) -> Keypoints:
        return self.observation.keypoints

    @cached_property
    def matte(self) -> Tensor:
        """(H, W) opacity of the person with what they carry."""
        return person_matte(self.photo, self.observation)

    @cached_property
    def bones(self) -> Bones:
        return self.model.bones(self.shape, self.pose)

    @cached_property
    def vertices(self) -> Tensor:
        """Of the bare body, in the camera frame."""
        return self.model.vertices(self.shape, self.pose)

    @cached_property
    def silhouette_iou(self) -> float:
        target = Target.of(self.observation.outline, self.camera)
        return silhouette_iou(self.vertices, self.model.faces, target)

"""The losses of the body and of the face (Okuyama et al., A.2).

They run on the device of the render that they are made from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..core.weights import Models
from ..perception.clip import ImageEmbedder
from ..perception.face_hands import face_landmarks, find_face
from ..perception.identity import FIVE_POINTS, FaceEmbedder, aligned
from ..perception.people import pose_heatmaps
from ..perception.region import Region
from .loop import Losses

BODY_WEIGHTS = {"adaptive_wing": 0.002, "clip": 2.0}  # equation 2
FACE_WEIGHTS = {"identity": 10.0, "clip": 10.0, "keypoints": 0.1}  # equation 3
HALVED_FOR_SHAPE_EDITS = ("identity", "clip")
HEATMAP_SIDE = 128
JOINTS = 33  # the pose network's other heatmaps only place its next crop
FACE_SIDE_PX = 512  # keypoints are measured in the pixels of the paper's face crop

# The values that Wang et al. chose for the Adaptive Wing loss.
ALPHA, OMEGA, EPSILON, THETA = 2.1, 14.0, 1.0, 0.5


def adaptive_wing(predicted: Tensor, target: Tensor) -> Tensor:
    """The loss at each heatmap value (Wang et al., 2019, equation 3)."""
    error, power = (target - predicted).abs(), ALPHA - target
    knee = (THETA / EPSILON) ** power
    slope = OMEGA / (1 + knee) * power * knee / THETA
    linear = slope * (error - THETA) + OMEGA * knee.log1p()
    return torch.where(error < THETA, OMEGA * ((error / EPSILON) ** power).log1p(), linear)


@dataclass(frozen=True, eq=False)
class PartView:
    """A body part in a picture: the square around it, and its (H, W) mask."""

    region: Region
    mask: Tensor

    def crop(self, image: Tensor, side: int) -> Tensor:
        """(1, 3, side, side), on grey, so that the background has no say."""
        weight = self.region.crop(self.mask.to(image.device)[..., None], side, "zeros")
        return 0.5 + (self.region.crop(image, side) - 0.5) * weight


def body_losses(
    render: Tensor,
    person: Region,
    photo: Tensor,
    parts: Sequence[tuple[PartView, PartView]],
    models: Models,
    clip: ImageEmbedder,
    within: Tensor | None = None,
) -> Losses:
    """The pose stays the render's, and each part looks as it does in the photo.

    Args:
        parts: each part in the render, and in the photo.
        within: the (H, W) pixels that have a say, if not all do.
    """

    def seen(image: Tensor) -> Tensor:
        """Each term takes its own, since each is differentiated alone."""
        image = image.to(render.device)
        return image if within is None else torch.lerp(render, image, within[..., None])

    def heatmaps(image: Tensor) -> Tensor:
        found = pose_heatmaps(image, person, models)[None, :JOINTS]
        return functional.interpolate(found, (HEATMAP_SIDE, HEATMAP_SIDE), mode="bilinear")[0]

    def embeddings(image: Tensor, which: int) -> Tensor:
        return clip(torch.cat([views[which].crop(image, clip.side) for views in parts]))

    target = heatmaps(render)
    reference = embeddings(photo, 1) if parts else None

    def losses(image: Tensor) -> dict[str, Tensor]:
        terms = {"adaptive_wing": adaptive_wing(heatmaps(seen(image)), target).sum() / JOINTS}
        if reference is not None:
            terms["clip"] = _unlikeness(embeddings(seen(image), 0), reference).sum()
        return {name: BODY_WEIGHTS[name] * term for name, term in terms.items()}

    return losses


@dataclass(frozen=True, eq=False)
class FaceView:
    """A square crop of a head, and about where its face is."""

    image: Tensor
    face: Region


def face_losses(
    render: FaceView,
    photo: FaceView,
    shape_edited: bool,
    models: Models,
    clip: ImageEmbedder,
    identity: FaceEmbedder | None,
    slack_px: float,
) -> Losses:
    """The face's points stay within `slack_px` of the render's, and it looks like the photo's."""
    side = render.image.shape[0]
    whole = Region((side / 2, side / 2), side)
    region, in_photo = (find_face(v.image, whole, models) or v.face for v in (render, photo))
    target = face_landmarks(render.image, region, models)[FIVE_POINTS]
    upright = aligned(target)
    look = clip(whole.crop(photo.image, clip.side))
    if identity is not None:
        points = face_landmarks(photo.image, in_photo, models)[FIVE_POINTS]
        person = identity(photo.image, aligned(points))
    weights = {
        name: weight / 2 if shape_edited and name in HALVED_FOR_SHAPE_EDITS else weight
        for name, weight in FACE_WEIGHTS.items()
    }

    def losses(image: Tensor) -> dict[str, Tensor]:
        image = image.to(render.image.device)
        moved = face_landmarks(image, region, models)[FIVE_POINTS] - target
        terms = {
            "keypoints": (moved.abs() * FACE_SIDE_PX / side - slack_px).relu().square().mean(),
            "clip": _unlikeness(clip(whole.crop(image, clip.side)), look).sum(),
        }
        if identity is not None:
            terms["identity"] = _unlikeness(identity(image, upright), person)
        return {name: weights[name] * term for name, term in terms.items()}

    return losses


def _unlikeness(a: Tensor, b: Tensor) -> Tensor:
    """One minus the cosine of unit vectors, in a form that keeps its digits when they are close."""
    return (a - b).square().sum(-1) / 2

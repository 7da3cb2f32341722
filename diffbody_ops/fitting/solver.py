"""Levenberg-Marquardt on a body's position, joint rotations and shape, with exact Jacobians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import roma
import torch
from torch import Tensor

from ..body.model import CHAINS, BodyModel, Bones, Points, skin
from ..body.skeleton import PARENTS, Pose
from ..core.camera import Camera

_PARENT_OR_ROOT = [0, *PARENTS[1:]]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A body under way. Joint j's local rotation is `base[j] @ exp(angles[j])`.

    Its parameters are the position, then three angles for each of the `free` joints, then the
    shape if `shape_free`.
    """

    model: BodyModel
    shape: Tensor
    base: Tensor  # (J, 3, 3)
    angles: Tensor  # (J, 3)
    position: Tensor
    free: tuple[int, ...]
    shape_free: bool = False

    @cached_property
    def pose(self) -> Pose:
        return Pose(self.base @ roma.rotvec_to_rotmat(self.angles), self.position)

    @cached_property
    def bones(self) -> Bones:
        return self.model.bones(self.shape, self.pose)

    @property
    def angle_columns(self) -> slice:
        return slice(3, 3 + 3 * len(self.free))

    @property
    def parameter_count(self) -> int:
        return self.angle_columns.stop + self.shape_free * len(self.shape)

    def stepped(self, step: Tensor) -> Estimate:
        turns = step[self.angle_columns].view(-1, 3)
        angles = self.angles.index_add(0, torch.tensor(self.free), turns)
        shape = self.shape + step[self.angle_columns.stop :] if self.shape_free else self.shape
        return replace(self, shape=shape, angles=angles, position=self.position + step[:3])

    def place(self, points: Points) -> tuple[Tensor, Tensor]:
        """(N, 3) posed points and their (N, 3, P) Jacobian."""
        bones, free = self.bones, list(self.free)
        rest, weights = points.at(self.shape), points.weights
        by_bone = (rest @ bones.rotations.flatten(0, 1).T).view(
            len(rest), -1, 3
        ) + bones.translations
        carried = CHAINS[:, free]
        levers = torch.einsum("njc,jk->nkc", by_bone * weights[..., None], carried)
        levers = levers - (weights @ carried)[..., None] * bones.positions[free]
        turning = torch.einsum("kcad,nkd->ncka", self._cross_axes, levers).flatten(2)
        columns = [torch.eye(3).expand(len(rest), 3, 3), turning]
        if self.shape_free:
            blended = (weights @ bones.rotations.flatten(1)).view(-1, 3, 3)
            shifted = (weights @ self._translation_rates.flatten(1)).view(len(rest), 3, -1)
            columns.append(torch.baddbmm(shifted, blended, points.directions.permute(1, 2, 0)))
        return skin(rest, weights, bones), torch.cat(columns, 2)

    def see(self, points: Points, camera: Camera) -> tuple[Tensor, Tensor]:
        """(N, 2) pixels of the posed points and their (N, 2, P) Jacobian."""
        return projected(*self.place(points), camera)

    @cached_property
    def _cross_axes(self) -> Tensor:
        """(K, 3, 3, 3): [k, :, a] takes a lever to its motion per unit of joint k's angle a."""
        free = list(self.free)
        spin = _skew(self.angles[free])
        size = self.angles[free].norm(dim=1).clamp_min(0.03)[:, None, None]
        right_jacobian = (
            torch.eye(3)
            - (1 - size.cos()) / size**2 * spin
            + (size - size.sin()) / size**3 * spin @ spin
        )
        return _skew((self.bones.orientations[free] @ right_jacobian).mT).transpose(1, 2)

    @cached_property
    def _translation_rates(self) -> Tensor:
        """(J, 3, S): how each bone's translation changes with the shape."""
        rates, rotations = self.model.joints.directions.permute(1, 2, 0), self.bones.rotations
        steps = rotations[_PARENT_OR_ROOT] @ (rates - rates[_PARENT_OR_ROOT])
        return (CHAINS @ steps.flatten(1)).view_as(steps) - rotations @ rates


def projected(points: Tensor, jacobian: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    depth = points[:, 2:, None].clamp_min(0.05)
    across = jacobian[:, :2] - points[:, :2, None] / depth * jacobian[:, 2:]
    return camera.project(points), across * (camera.focal_px / depth)


def _skew(vectors: Tensor) -> Tensor:
    """(..., 3, 3) matrices that cross these vectors with what they multiply."""
    return torch.linalg.cross(torch.eye(3).expand(*vectors.shape, 3), vectors[..., None, :])


# A term gives (R,) residuals in standard deviations, and their (R, P) Jacobian.
Term = Callable[[Estimate], tuple[Tensor, Tensor]]


def robust(residuals: Tensor, jacobian: Tensor, knee: float | Tensor) -> tuple[Tensor, Tensor]:
    """Flattens (N, D) residuals and their (N, D, P) Jacobian under a Cauchy loss.

    An item pulls hardest when it is `knee` standard deviations off, and less beyond.
    """
    excess = residuals.square().sum(1) / knee**2 + 1e-6
    shrink = (excess.log1p() / excess).sqrt()
    slope = 1 / (shrink * (1 + excess))
    return (residuals * shrink[:, None]).flatten(), (jacobian * slope[:, None, None]).flatten(0, 1)


def normal_equations(estimate: Estimate, terms: Sequence[Term]) -> tuple[float, Tensor, Tensor]:
    """The sum of squared residuals, with half its Gauss-Newton Hessian and half its gradient."""
    residuals, jacobian = map(torch.cat, zip(*(term(estimate) for term in terms), strict=True))
    return float(residuals.square().sum()), jacobian.T @ jacobian, jacobian.T @ residuals


def solve(start: Estimate, terms: Sequence[Term], steps: int) -> tuple[Estimate, float]:
    """The estimate after at most `steps` steps, and its sum of squared residuals."""
    best, damping = start, 10.0
    cost, hessian, gradient = normal_equations(best, terms)
    for _ in range(steps):
        damped = hessian + torch.diag(damping + 1e-5 * damping * hessian.diagonal())
        trial = best.stepped(-torch.linalg.solve(damped, gradient))
        outcome = normal_equations(trial, terms)
        if not outcome[0] < cost:
            damping *= 8
            continue
        settled = outcome[0] > 0.997 * cost and damping < 10
        best, (cost, hessian, gradient), damping = trial, outcome, damping / 3
        if settled:
            break
    return best, cost

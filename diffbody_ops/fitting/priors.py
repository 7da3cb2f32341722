"""What bodies and poses are like, before any evidence."""

from __future__ import annotations

import math

import roma
import torch
from torch import Tensor

from ..body.controls import control
from ..body.facts import Facts, linearised
from ..body.measure import read
from ..body.model import BodyModel
from ..body.skeleton import BODY_JOINTS, FACING_CAMERA, MIRRORED, Joint, Pose
from .solver import Estimate, Term

BODY = tuple(range(BODY_JOINTS.stop))
LIMIT_SPREAD = 0.03  # radians past a joint's limit that count as one standard deviation

# Below 1, since the errors of an outline's points are far from independent. Fat is left freer,
# so that a wide outline is read as a heavy body before it is read as a flat one.
SHAPE_SPREAD, FAT_SPREAD = 0.55, 2.2
USUAL_HEIGHT_CM, MALE_HEIGHT_CM, HEIGHT_SPREAD_CM = 170.0, 6.5, 1.5
# Builds spread far above the usual one and little below it. Under this BMI, this much of its log
# counts as one standard deviation.
SLIM_BMI, THINNER = 19.4, 0.02
SEX_SPREAD = 0.12
# ANSUR II's mean, and what a unit of maleness adds. Arms hide the chest and hang beside the hips,
# so that an outline alone makes everyone pear-shaped.
CHEST_OVER_HIPS_CM, DROP_SPREAD_CM = (-1.75, 5.65), 1.6

# Radians about x, y and z of the left side: the usual angle, its spread, the least and the most.
_FIXED = (0.0, 0.05, -0.3, 0.3)
_SPINE = ((0.0, 0.08, -0.3, 0.6), (0.0, 0.09, -0.5, 0.5), (0.0, 0.07, -0.4, 0.4))
_KNUCKLE = ((0.0, 0.05, -0.2, 0.2), (0.0, 0.15, -0.4, 0.4), (-0.3, 0.5, -1.6, 0.4))
_FINGER = (_FIXED, _FIXED, (-0.3, 0.45, -1.7, 0.05))
_THUMB = ((0.0, 0.3, -1.0, 1.0),) * 3
_ANGLES = {
    "PELVIS": ((0.0, 1.0, -9, 9), (0.0, 9.0, -9, 9), (0.0, 2.0, -9, 9)),
    "HIP": ((0.0, 0.5, -2.4, 0.7), (0.1, 0.25, -0.7, 1.0), (0.03, 0.35, -0.6, 1.5)),
    "KNEE": ((0.08, 0.6, -0.03, 2.7), (0.0, 0.08, -0.4, 0.4), (0.0, 0.04, -0.2, 0.2)),
    "ANKLE": ((0.0, 0.3, -0.6, 1.0), (0.0, 0.2, -0.6, 0.6), (0.0, 0.12, -0.5, 0.5)),
    "FOOT": ((0.0, 0.1, -0.8, 0.2), _FIXED, _FIXED),
    **dict.fromkeys(("SPINE1", "SPINE2", "SPINE3"), _SPINE),
    "NECK": ((0.0, 0.15, -0.6, 0.7), (0.0, 0.25, -0.7, 0.7), (0.0, 0.12, -0.5, 0.5)),
    "HEAD": ((0.0, 0.2, -0.7, 0.6), (0.0, 0.3, -0.8, 0.8), (0.0, 0.15, -0.5, 0.5)),
    "COLLAR": (_FIXED, (0.0, 0.09, -0.5, 0.4), (0.0, 0.12, -0.35, 0.7)),
    "SHOULDER": ((0.0, 0.6, -2.0, 1.5), (-0.1, 0.6, -2.3, 1.1), (-0.3, 1.0, -1.2, 2.5)),
    "ELBOW": ((0.0, 0.5, -1.6, 1.6), (-0.3, 0.9, -2.65, 0.02), (0.0, 0.05, -0.25, 0.25)),
    "WRIST": ((0.0, 0.4, -1.0, 1.0), (0.0, 0.2, -0.6, 0.6), (0.0, 0.35, -1.3, 1.3)),
    **{f"{name}1": _KNUCKLE for name in ("INDEX", "MIDDLE", "RING", "PINKY")},
    **{f"{name}{n}": _FINGER for name in ("INDEX", "MIDDLE", "RING", "PINKY") for n in (2, 3)},
    **{f"THUMB{n}": _THUMB for n in (1, 2, 3)},
}


def _table() -> Tensor:
    table = torch.tensor([_ANGLES[joint.name.rpartition("_")[2]] for joint in Joint])
    right = [joint for joint in Joint if joint.name.startswith("RIGHT")]
    table[right, 1:] = table[right, 1:][..., [0, 1, 3, 2]] * torch.tensor([-1.0, 1, -1, -1])
    return table


def _base() -> Tensor:
    """Angles are counted from a stance with lowered arms, the middle of the shoulder's range."""
    angles = torch.zeros(len(Joint), 3)
    angles[Joint.LEFT_SHOULDER, 2] = -math.radians(50)
    angles[MIRRORED[Joint.LEFT_SHOULDER], 2] = math.radians(50)
    return Pose.facing_camera(roma.rotvec_to_rotmat(angles), torch.zeros(3)).rotations


USUAL, SPREAD, LEAST, MOST = _table().unbind(-1)
BASE = _base()


def usual_estimate(model: BodyModel, shape: Tensor, root: Tensor, position: Tensor) -> Estimate:
    """Someone at ease, turned by the rotation `root` of the camera frame from facing it."""
    base = torch.cat([(root @ FACING_CAMERA)[None], BASE[1:]])
    return Estimate(model, shape, base, USUAL, position, BODY)


def estimate_of(model: BodyModel, shape: Tensor, pose: Pose) -> Estimate:
    """A known pose, in the angles that `usual_angles` judges."""
    base = torch.cat([pose.rotations[:1], BASE[1:]])
    angles = roma.rotmat_to_rotvec(base.mT @ pose.rotations)
    return Estimate(model, shape, base, angles, pose.position, BODY)


def usual_angles(usual: Tensor = USUAL, spread: Tensor = SPREAD) -> Term:
    """Joints stay near their (J, 3) usual angles, and within their limits."""

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        free, angles = list(estimate.free), estimate.angles
        beyond = angles - angles.clamp(LEAST, MOST)
        residuals = torch.stack([(angles - usual) / spread, beyond / LIMIT_SPREAD])[:, free]
        slopes = torch.stack([1 / spread, (beyond != 0) / LIMIT_SPREAD])[:, free].flatten(1)
        columns = torch.eye(estimate.parameter_count)[estimate.angle_columns]
        return residuals.flatten(), (slopes[..., None] * columns).flatten(0, 1)

    return term


def usual_shape(facts: Facts, maleness: float) -> Term:
    """A photo has no scale, so the height is held to the usual one for the body's sex.

    Args:
        maleness: by the person's looks, from -1 to 1. It counts only where no sex is given.
    """

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        model, shape = estimate.model, estimate.shape
        excess, rates = linearised(model, shape, facts)
        values, gradients = read(model, shape, ["height_cm", "weight_kg", "chest_cm", "hips_cm"])
        (height, weight, chest, hips), (taller, heavier, chestier, hippier) = values, gradients
        usual_drop = CHEST_OVER_HIPS_CM[0] + CHEST_OVER_HIPS_CM[1] * model.maleness_of(shape)
        usual_cm = USUAL_HEIGHT_CM + MALE_HEIGHT_CM * model.maleness @ shape
        short = 0.0 if facts.height_cm else 1 / HEIGHT_SPREAD_CM
        thinness = (SLIM_BMI * (height / 100) ** 2 / weight).log().clamp_min(0)
        thin = 0.0 if facts.weight_kg else 1 / THINNER
        looks = 0.0 if facts.sex else abs(maleness) / SEX_SPREAD
        guesses = [
            short * (height - usual_cm),
            thin * thinness,
            torch.tensor(looks * (model.maleness_of(shape) - math.copysign(1, maleness))),
            (chest - hips - usual_drop) / DROP_SPREAD_CM,
        ]
        slopes = [
            short * (taller - MALE_HEIGHT_CM * model.maleness),
            thin * (thinness > 0) * (2 * taller / height - heavier / weight),
            looks * model.maleness,
            (chestier - hippier - CHEST_OVER_HIPS_CM[1] * model.maleness) / DROP_SPREAD_CM,
        ]
        spread = SHAPE_SPREAD + (FAT_SPREAD - SHAPE_SPREAD) * control(model, "fat")
        rates = torch.cat([torch.eye(len(shape)) / spread, rates, torch.stack(slopes)])
        residuals = torch.cat([shape / spread, excess, torch.stack(guesses)])
        return residuals, torch.nn.functional.pad(rates, (estimate.angle_columns.stop, 0))

    return term


def upright(model: BodyModel, standing: float, planted: float) -> Term:
    """A picture hides lean in depth, so the body is held to balance.

    Args:
        standing: from 0 to 1, how sure it is that the legs are under the body.
        planted: from 0 to 1, how sure it is that both feet are on the ground.
    """

    def mix(**shares: float) -> Tensor:
        row = torch.zeros(len(Joint))
        for name, share in shares.items():
            joints = [
                joint for joint in Joint if name in (joint.name, joint.name.partition("_")[2])
            ]
            row[joints] += share / len(joints)
        return row

    # Each row: a weighted sum of joints, the axis that it is read along, its usual value and its
    # spread in metres.
    rows = [
        (mix(SHOULDER=1, HIP=-1), 2, 0.0, 0.07 - 0.05 * standing),
        (mix(HIP=1, ANKLE=-1), 2, -0.03, 0.025 / max(standing, 1e-3)),
        (mix(KNEE=1, HIP=-0.5, ANKLE=-0.5), 2, 0.0, 0.03 / max(standing, 1e-3)),
        (mix(LEFT_ANKLE=1, RIGHT_ANKLE=-1), 1, 0.0, 0.04 / max(planted, 1e-3)),
    ]
    shares = torch.stack([row[0] for row in rows])
    used = shares.any(0)
    joints, shares = model.joints[used], shares[:, used]
    axes = torch.eye(3)[[row[1] for row in rows]]
    spread = torch.tensor([row[3] for row in rows])
    reading = (shares[..., None] * axes[:, None]).flatten(1) / spread[:, None]
    usual = torch.tensor([row[2] for row in rows]) / spread

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        points, jacobian = estimate.place(joints)
        facing = -estimate.bones.orientations[0, 2, 2]
        return reading @ points.flatten() - facing * usual, reading @ jacobian.flatten(0, 1)

    return term

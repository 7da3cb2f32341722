"""How a body puts on weight: each cross-section grows as the ANSUR II survey's does.

A table gives the power of the weight by which a section grows, at each level of the stature or at
each share of a bone. Between the survey's own sites, the figures are smooth curves through them.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from diffbody_ops.body.model import CHAINS
from diffbody_ops.body.skeleton import Joint

from .directions import J, Sculptor, smoothstep

Table = dict[float, tuple[float, float]]  # a woman's figure and a man's

TRUNK_WIDTH: Table = {
    0.48: (0.39, 0.33),
    0.515: (0.41, 0.37),  # the hips
    0.56: (0.53, 0.53),
    0.605: (0.64, 0.64),  # the navel
    0.65: (0.62, 0.58),
    0.72: (0.33, 0.29),  # the chest
    0.78: (0.28, 0.25),
    0.82: (0.25, 0.24),
    0.86: (0.3, 0.33),  # the neck
}
TRUNK_DEPTH: Table = {
    0.48: (0.48, 0.48),
    0.515: (0.45, 0.44),
    0.56: (0.64, 0.6),
    0.605: (0.7, 0.64),
    0.65: (0.76, 0.72),
    0.72: (0.52, 0.56),
    0.78: (0.6, 0.58),
    0.86: (0.36, 0.38),
}
LEG: Table = {
    0.04: (0.05, 0.05),
    0.08: (0.24, 0.22),
    0.2: (0.38, 0.37),  # the calf
    0.27: (0.38, 0.32),
    0.32: (0.47, 0.4),
    0.4: (0.56, 0.5),
    0.46: (0.58, 0.57),  # the thigh
}
# From the shoulder joint at 0, by the elbow at 1, to the wrist at 2.
ARM: Table = {
    0.0: (0.52, 0.45),
    0.45: (0.62, 0.53),  # the upper arm
    1.0: (0.42, 0.37),
    1.3: (0.38, 0.35),
    1.8: (0.26, 0.24),
    2.05: (0.1, 0.1),
}
SPAN_M, SPAN_GIVES_BACK = 0.04, (1.05, 1.0, 1.05)  # the second makes up for what a mean loses
FORWARD = 0.7  # of the trunk's new depth
# The arms are carried apart, to make up the survey's 0.37 across the shoulders.
SHOULDER_POWER = 0.19
# The rest are in metres for each unit of log weight.
THIGHS_APART_M, YOKE_RISE_M = 0.014, 0.028
BELLY_M, BELLY_SAG_M = (0.018, 0.026), 0.02
BUST_M, BUST_SAG_M = (0.034, 0.008), (0.035, 0.012)


def _curve(table: Table, male: bool, at: Tensor) -> Tensor:
    curve = PchipInterpolator(list(table), [pair[male] for pair in table.values()])
    return torch.from_numpy(curve(np.clip(at.numpy(), min(table), max(table)))).float()


def body_fat(sculptor: Sculptor, *, male: bool) -> Tensor:
    """The motion of all below the head, for one unit of log weight."""
    side = torch.where(sculptor.template[:, :1] < 0, torch.tensor([-1.0, 1, 1]), 1.0)
    left = sculptor.template * side
    arms = CHAINS[:, [Joint.LEFT_SHOULDER, Joint.RIGHT_SHOULDER]].sum(1, keepdim=True)
    on_arm = sculptor.smoothed(sculptor.weights @ arms, 8)
    on_leg = smoothstep(sculptor.level, 0.53, 0.44)[:, None]
    core = torch.lerp(_trunk(sculptor, left, male), _leg(sculptor, left, male), on_leg)
    # Fat fills hollows, and does not repeat the ribs and the hip bones on a larger scale.
    spanned = sculptor.blurred(core * side, SPAN_M) * side * torch.tensor(SPAN_GIVES_BACK)
    core = torch.lerp(core, spanned, sculptor.band(0.44, 0.63, 0.84).sqrt())
    carried = SHOULDER_POWER * sculptor.joints[Joint.LEFT_SHOULDER] * torch.tensor([1, 0, 0])
    ends = smoothstep(sculptor.smoothed(sculptor.part("HAND", "FOOT"), 6), 0.7, 0.02)
    gain = torch.lerp(core * ends, carried + _arm(sculptor, left, male) * ends, on_arm)
    gain *= 1 - sculptor.head()
    gain[-J:] = arms * carried
    gain[:, 0] *= left[:, 0] > 1e-5
    return gain * side


def _bump(
    left: Tensor, level: Tensor, middle: tuple[float, float], reach: tuple[float, float]
) -> Tensor:
    """(N,) a round hill on the trunk, around a distance from the midline and a level."""
    apart = ((left[:, 0] - middle[0]) / reach[0]) ** 2 + ((level - middle[1]) / reach[1]) ** 2
    return (-apart).exp()


def _trunk(sculptor: Sculptor, left: Tensor, male: bool) -> Tensor:
    level, (x, _, z) = sculptor.level, left.T
    skin = sculptor.part("TORSO", "NECK", "THIGH")[:, 0] > 0.5
    levels = torch.linspace(0.46, 0.88, 43)
    rows = [z[skin & ((level - one).abs() < 0.02)] for one in levels]
    pivots = torch.stack([row.max().lerp(row.min(), FORWARD) for row in rows])
    pivot = (-(((level[:, None] - levels) / 0.04) ** 2)).softmax(1) @ pivots
    front = smoothstep(z - pivot, 0, 0.11)
    belly = _bump(left, level, (0, 0.59), (0.12, 0.055)) * front
    bust = _bump(left, level, (0.08, 0.725), (0.075, 0.04)) * front
    yoke = smoothstep(level, 0.78, 0.83) * smoothstep(x, 0.25, 0.08) * smoothstep(level, 0.89, 0.85)
    yoke *= smoothstep(z - pivot, 0.11, 0.03)
    across = _curve(TRUNK_WIDTH, male, level) * x
    up = YOKE_RISE_M * yoke - BELLY_SAG_M * belly - BUST_SAG_M[male] * bust
    forward = _curve(TRUNK_DEPTH, male, level) * (z - pivot)
    return torch.stack([across, up, forward + BELLY_M[male] * belly + BUST_M[male] * bust], 1)


def _leg(sculptor: Sculptor, left: Tensor, male: bool) -> Tensor:
    joints = sculptor.joints[[Joint.LEFT_ANKLE, Joint.LEFT_KNEE, Joint.LEFT_HIP]]
    axis = np.stack([np.interp(left[:, 1], joints[:, 1], one) for one in joints.T], 1)
    gain = (left - torch.from_numpy(axis).float()) * _curve(LEG, male, sculptor.level)[:, None]
    gain[:, 0] += THIGHS_APART_M * smoothstep(sculptor.level, 0.32, 0.48)
    gain[:, 0] *= (left[:, 0] / 0.035).tanh()  # the two meet in the middle
    return gain * torch.tensor([1, 0, 1])


def _arm(sculptor: Sculptor, left: Tensor, male: bool) -> Tensor:
    joints = sculptor.joints[[Joint.LEFT_SHOULDER, Joint.LEFT_ELBOW, Joint.LEFT_WRIST]]
    bones, offsets = joints.diff(dim=0), left[:, None] - joints[:2]
    along = (offsets * bones).sum(-1) / bones.square().sum(-1)
    along[:, 0].clamp_(min=0)
    around = offsets - along[..., None] * bones
    lower = smoothstep(along[:, 0] + along[:, 1], 0.75, 1.25)
    power = _curve(ARM, male, torch.lerp(along[:, 0], 1 + along[:, 1], lower))
    gain = torch.lerp(around[:, 0], around[:, 1], lower[:, None]) * power[:, None]
    # The top of the shoulder is bone. Were it to rise as the arm swells, it would look like muscle.
    gain[:, 1] *= 1 - 0.65 * smoothstep(left[:, 1] - joints[0, 1], -0.06, 0.02)
    return gain

"""Lifts the frames of a clip together, in a window that slides over them.

Each frame is tracked from the one before, which keeps a limb on its side in depth. Its solution and
its normal equations then stand for it in the window, where speed and acceleration cost by their
size and not its square. So what is still is held still, and what is quick stays quick.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
from scipy.linalg import solveh_banded
from torch import Tensor

from ..body.model import BodyModel
from ..body.skeleton import BODY_JOINTS, Pose
from ..core.errors import DiffBodyError
from ..perception.keypoints import COUNT, Keypoints
from .lift import as_far_as_shown, fault_of, lifted_alone, pose_terms, without_face
from .priors import BASE, estimate_of
from .solver import Estimate, Term, normal_equations, solve

AHEAD_S, MOST_AHEAD = 0.5, 15  # how far the window reaches. More is steadier, and starts later.
# What a radian costs, or a metre of the hips, in squared standard deviations: as a change from one
# frame to the next, and as a change of that change at 30 frames a second.
SPEED_COST, SWERVE_COST = 60.0, 300.0
LEAST_CHANGE = 3e-4  # below this a cost is quadratic, which keeps the system well posed
STAY = 0.2  # how far a joint that nothing shows may drift in one frame
# A tracked frame that costs so many times the usual, and so much more, may have lost the person. It
# is solved afresh, though not too often, and that is taken if it costs only this share.
LOST, RETRY_FRAMES, FOUND = (1.3, 20.0), 4, 0.75
_SIZE = 3 + 3 * BODY_JOINTS.stop


@dataclass(eq=False)
class _Frame:
    """Values are the hips' place, the sum of the root's turns, and the other joints' angles."""

    root: Tensor  # (3, 3) at `seen`
    seen: Tensor
    sureness: Tensor  # (69, 69), next to nothing for an empty frame
    value: Tensor
    found: Tensor  # (136,) the points that this frame or an earlier one has


@dataclass(frozen=True, eq=False)
class ClipPose:
    pose: Pose  # in `Camera.for_size(size)`
    size: tuple[int, int]
    found: Tensor  # (136,) the points that the clip has had so far


def lifted_clip(
    frames: Iterable[Keypoints | None], model: BodyModel, shape: Tensor, start: Pose, fps: float
) -> Iterator[ClipPose]:
    """A pose for each frame, as soon as the window has passed it. An empty frame is bridged."""
    ahead = min(max(round(AHEAD_S * fps), 2), MOST_AHEAD)
    window: deque[_Frame] = deque()
    done: deque[Tensor] = deque(maxlen=2)

    def oldest(size: tuple[int, int]) -> ClipPose:
        for _ in range(1 if done else 6):  # later frames have been in many windows already
            _smooth(window, list(done), fps)
        found, frame = window[-1].found, window.popleft()
        done.append(frame.value)
        turns = roma.rotvec_to_rotmat(frame.value[6:].view(-1, 3))
        root = frame.root @ roma.rotvec_to_rotmat((frame.value - frame.seen)[3:6])
        rest = start.rotations[BODY_JOINTS.stop :]
        rotations = torch.cat([root[None], BASE[1 : BODY_JOINTS.stop] @ turns, rest])
        return ClipPose(Pose(rotations, frame.value[:3]), size, found)

    for frame, size in _tracked(frames, model, shape, start):
        window.append(frame)
        if len(window) > ahead:
            yield oldest(size)
    while window:
        yield oldest(size)


def _tracked(
    frames: Iterable[Keypoints | None], model: BodyModel, shape: Tensor, start: Pose
) -> Iterator[tuple[_Frame, tuple[int, int]]]:
    """With the size of the first picture, to which all are scaled."""
    last: _Frame | None = None
    tracker = _Tracker(model, shape)
    waiting, size, found = 0, (0, 0), torch.zeros(COUNT, dtype=torch.bool)
    for keypoints in frames:
        if keypoints is None or fault_of(keypoints):
            waiting += last is None
            if last is not None:
                yield replace(last, sureness=1e-3 * torch.eye(_SIZE)), size
            continue
        size = keypoints.size if last is None else size
        person = without_face(keypoints.resized(size))
        terms, found = pose_terms(person, model), found | person.found
        estimate = tracker.solved(person, terms)
        sureness = normal_equations(estimate, terms)[1] + 1e-3 * torch.eye(_SIZE)
        pose = as_far_as_shown(estimate, found, start)
        root, angles = pose.rotations[0], estimate_of(model, shape, pose).angles[BODY_JOINTS]
        if last is not None:
            angles[0] = last.seen[3:6] + roma.rotmat_to_rotvec(last.root.T @ root)
        seen = torch.cat([pose.position, angles.flatten()])
        last = _Frame(root, seen, sureness, seen, found)
        for _ in range(waiting + 1):  # a clip that starts empty holds its first pose
            yield replace(last), size
        waiting = 0
    if last is None:
        raise DiffBodyError("No frame of the clip has a person in it. Use another clip.")


class _Tracker:
    def __init__(self, model: BodyModel, shape: Tensor) -> None:
        self._model, self._shape = model, shape
        self._pose: Pose | None = None
        self._least = 0.0  # about what a frame of this clip costs when all is well
        self._since = 0  # frames since one was solved afresh

    def solved(self, person: Keypoints, terms: list[Term]) -> Estimate:
        model, shape = self._model, self._shape
        self._since += 1
        if self._pose is None:
            estimate, self._least = lifted_alone(person, model, shape)
        else:
            start = estimate_of(model, shape, self._pose)
            estimate, cost = solve(start, [*terms, _staying(start)], 4)
            if cost > LOST[0] * self._least + LOST[1]:
                estimate, cost = solve(estimate, terms, 6)
            if cost > LOST[0] * self._least + LOST[1] and self._since >= RETRY_FRAMES:
                fresh, fresh_cost = lifted_alone(person, model, shape)
                estimate = fresh if fresh_cost < FOUND * cost - LOST[1] / 2 else estimate
                self._least, self._since = min(cost, fresh_cost), 0
            self._least = min(self._least, 0.7 * self._least + 0.3 * cost)
        self._pose = estimate.pose
        return estimate


def _staying(start: Estimate) -> Term:
    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        steps = (estimate.angles - start.angles)[BODY_JOINTS].flatten()
        return steps / STAY, torch.eye(_SIZE)[3:] / STAY

    return term


def _smooth(window: deque[_Frame], done: list[Tensor], fps: float) -> None:
    """One step of reweighted least squares on the window's values, after those that are `done`."""
    values = torch.stack([*done, *(frame.value for frame in window)]).double()
    count, fixed = len(window), len(done)
    links = torch.zeros(_SIZE, len(values), len(values), dtype=torch.float64)  # for each parameter
    for order, cost in ((1, SPEED_COST), (2, SWERVE_COST * fps / 30)):
        steps = torch.eye(len(values), dtype=torch.float64).diff(order, 0)
        sizes = (steps @ values).view(len(steps), _SIZE // 3, 3).norm(dim=2).repeat_interleave(3, 1)
        links += steps.T @ (cost / 2 / sizes.clamp_min(LEAST_CHANGE).T[..., None] * steps)
    sureness = torch.stack([frame.sureness for frame in window]).double()
    sureness = sureness + 1e-6 * sureness.diagonal(0, 1, 2).diag_embed()  # float32's rounding
    seen = torch.stack([frame.seen for frame in window]).double()
    pulls = (sureness @ seen[..., None])[..., 0]
    pulls -= (links[:, fixed:, :fixed] @ values[:fixed].T[..., None])[..., 0].T

    bands = torch.zeros(2 * _SIZE + 1, count, _SIZE, dtype=torch.float64)
    rows, columns = torch.tril_indices(_SIZE, _SIZE)
    bands[rows - columns, :, columns] = sureness[:, rows, columns].T
    for apart in range(min(3, count)):
        bands[apart * _SIZE, : count - apart] += links[:, fixed:, fixed:].diagonal(apart, 1, 2).T
    used = bands.flatten(1)[: count * _SIZE].numpy()
    solved = solveh_banded(used, pulls.flatten().numpy(), lower=True).astype(np.float32)
    for frame, value in zip(window, torch.from_numpy(solved).view(count, _SIZE), strict=True):
        frame.value = value

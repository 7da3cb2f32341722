"""How steady and how true the poses of a clip are, solved together and one by one.

    .venv/bin/python benchmarks/clips.py [FOLDER]

Keypoints are OpenPose's 18, with 2 px of noise, at 30 frames a second. Jitter is the root mean
square of a joint's step from frame to frame. FOLDER holds DeepMimic's clips, as for lift.py.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from lift import ENDS, PLACE, SIZE, STARTS, rotations_of

# isort: split
from diffbody_ops.body.baked import load_anny
from diffbody_ops.body.posing import STANDING, turn
from diffbody_ops.body.skeleton import BODY_JOINTS, Pose
from diffbody_ops.core.camera import Camera
from diffbody_ops.editing.presets import PRESETS
from diffbody_ops.fitting.clip import lifted_clip
from diffbody_ops.fitting.lift import lift
from diffbody_ops.perception.keypoints import BODY, COUNT, Keypoints

FPS, NOISE_PX, FRAMES = 30, 2.0, 45
STILL = (("a_pose", 0), ("wave", 25), ("stride", 70))
MOVING = (("walk", 70), ("dance_a", 20), ("punch", -40), ("spinkick", 0))
MODEL = load_anny()
SHAPE, START = torch.zeros(MODEL.shape_count), Pose.facing_camera(STANDING, PLACE)


def noisy(poses: Sequence[Pose]) -> list[Keypoints]:
    random, frames = torch.Generator().manual_seed(0), []
    for pose in poses:
        points = torch.zeros(COUNT, 3)
        seen = Camera.for_size(SIZE).project(MODEL.posed_landmarks(SHAPE, pose))[BODY]
        points[BODY, :2] = seen + NOISE_PX * torch.randn(seen.shape, generator=random)
        points[BODY, 2] = 1
        frames.append(Keypoints(points, SIZE))
    return frames


def joints_of(poses: Sequence[Pose]) -> Tensor:
    """(T, 22, 3)"""
    return torch.stack([MODEL.bones(SHAPE, pose).positions[BODY_JOINTS] for pose in poses])


def together(frames: Sequence[Keypoints]) -> Tensor:
    return joints_of([one.pose for one in lifted_clip(frames, MODEL, SHAPE, START, FPS)])


def alone(frames: Sequence[Keypoints]) -> Tensor:
    return joints_of([lift(one, MODEL, SHAPE, START) for one in frames])


def figures(joints: Tensor, truth: Tensor) -> str:
    seen, true = (Camera.for_size(SIZE).project(one) for one in (joints, truth))
    jitters = [
        one.diff(dim=0).square().sum(-1).mean().sqrt() for one in (joints - truth, seen - true)
    ]
    bones = (one[:, ENDS] - one[:, STARTS] for one in (joints, truth))
    degrees = (
        torch.cosine_similarity(next(bones), next(bones), dim=-1).clamp(-1, 1).acos().rad2deg()
    )
    off = (seen - true).norm(dim=-1).mean()
    return f"{1000 * jitters[0]:.1f} | {jitters[1]:.2f} | {off:.1f} | {degrees.mean():.1f}"


def clips(folder: Path | None) -> dict[str, list[Pose]]:
    def turned(rotations: Tensor, degrees: float) -> Pose:
        root = turn(y=degrees) @ rotations[:1]
        return Pose.facing_camera(torch.cat([root, rotations[1:]]), PLACE)

    found = {f"still {name}": [turned(PRESETS[name], yaw)] * FRAMES for name, yaw in STILL}
    for name, yaw in MOVING if folder else ():
        frames = json.loads(Path(folder or "", f"humanoid3d_{name}.txt").read_bytes())["Frames"]
        frames = frames[:: round(1 / FPS / frames[0][0])][:FRAMES]
        found[name] = [turned(rotations_of(frame), yaw) for frame in frames]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    print("| clip | solved | jitter, mm | jitter, px | off, px | limbs off, degrees | ms a frame |")
    print("|---|---|---|---|---|---|---|")
    for name, poses in clips(parser.parse_args().folder).items():
        for solver in (alone, together):
            began = time.process_time()
            row = figures(solver(noisy(poses)), joints_of(poses))
            spent = 1000 * (time.process_time() - began) / len(poses)
            print(f"| {name} | {solver.__name__} | {row} | {spent:.0f} |", flush=True)


if __name__ == "__main__":
    main()

"""Memory and time of `diffbody edit` on a short clip and on a long one.

    .venv/bin/python benchmarks/clip_command.py PHOTO

Each clip runs in a process of its own. Times are the CPU's. It needs Linux.
"""

from __future__ import annotations

import argparse
import json
import math
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import roma

from clips import noisy
from lift import PLACE

# isort: split
from diffbody_ops import cli
from diffbody_ops.body.skeleton import Pose
from diffbody_ops.command import work
from diffbody_ops.editing.presets import PRESETS
from diffbody_ops.perception.keypoints import to_pose_keypoint

PERIOD = 30  # frames from one wave to the next


def waving(frame: int) -> Pose:
    first, second = PRESETS["stride"], PRESETS["wave"]
    steps = roma.rotmat_to_rotvec(first.mT @ second) * math.sin(math.pi * frame / PERIOD) ** 2
    return Pose.facing_camera(first @ roma.rotvec_to_rotmat(steps), PLACE)


def run(photo: Path, count: int) -> str:
    ends: dict[str, list[float]] = {"fitted": [], "render": []}

    def timed(name: str) -> Callable[..., Any]:
        function = getattr(work, name)

        def call(*arguments: Any) -> Any:
            result = function(*arguments)
            ends[name].append(time.process_time())
            return result

        return call

    with tempfile.TemporaryDirectory() as folder:
        clip, frames = Path(folder, "clip.json"), noisy([waving(i) for i in range(count)])
        clip.write_text(json.dumps([to_pose_keypoint([one]) for one in frames]))
        with patch.multiple(work, fitted=timed("fitted"), render=timed("render")):
            words = ["edit", str(photo), "--pose-from", str(clip), "-o", f"{folder}/clip.mp4"]
            if cli.main(words) or len(ends["render"]) != count:
                raise SystemExit("The clip was not made.")
    (fitted,), (first, *_, last) = ends.values()
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return (
        f"| {count} | {peak_gb:.2f} | {first - fitted:.1f} | {(last - first) / (count - 1):.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    photo = parser.parse_args().photo
    print("| frames | peak, GB | from the fit to the first frame, s | each further frame, s |")
    print("|---|---|---|---|")
    for count in (30, 300):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(process.submit(run, photo, count).result(), flush=True)


if __name__ == "__main__":
    main()

"""Checks rigged GLBs with Khronos's validator, poses them in Blender, and compares with our render.

    apt install blender python3-numpy && npm install gltf-validator
    .venv/bin/python benchmarks/rigged_glb.py PHOTO... --out DIR

Run it in the folder where npm put the validator, or name its node_modules in NODE_PATH. Each sheet
has our render on the left and Blender's on the right.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from geometry import avatar_of, eight_bit, read

# isort: split
from diffbody_ops.editing.canvas import extend_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.rendering.glb import rigged_glb
from diffbody_ops.rendering.render import render
from diffbody_ops.rendering.rigged import track_of
from diffbody_ops.texture.avatar import Avatar

POSES = {
    "as_photo": PoseEdit(),
    "wave": PoseEdit("wave"),
    "stride_turned": PoseEdit("stride", turn_degrees=40),
    "back": PoseEdit(turn_degrees=180),
}
VALIDATE = """
require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
  .then((report) => console.log(JSON.stringify(report.issues)))
"""


def issues(glb: Path) -> dict:
    done = subprocess.run(["node", "-e", VALIDATE, glb], capture_output=True, check=True)
    return dict(json.loads(done.stdout))


def in_blender(avatar: Avatar, glb: Path, rest: bool = False) -> Tensor:
    """(H, W, 4) through the avatar's camera."""
    hips = track_of(avatar, [avatar.pose]).hips[0]
    camera = hips - avatar.pose.position * torch.tensor([1, -1, -1])
    job, picture = glb.with_suffix(".json"), glb.with_suffix(".png")
    files = {"glb": str(glb), "picture": str(picture), "rest": rest}
    job.write_text(json.dumps(asdict(avatar.camera) | files | {"camera": camera.tolist()}))
    script = Path(__file__).with_name("blender_pose.py")
    flags = ["--background", "--python-exit-code", "1", "--python", str(script)]
    subprocess.run(["blender", *flags, "--", job], capture_output=True, check=True)
    return torch.from_numpy(np.array(Image.open(picture))) / 255


def compare(name: str, avatar: Avatar, out: Path) -> None:
    for label, pose in POSES.items():
        posed = extend_canvas([edit(avatar, ShapeEdit(), pose)])[0]
        glb = out.resolve() / f"{name}__{label}.glb"
        glb.write_bytes(rigged_glb(posed))
        found, ours, theirs = issues(glb), render(posed), in_blender(posed, glb)
        masks = torch.stack([ours.person_mask, theirs[..., 3]]) > 0.5
        error = (ours.image - theirs[..., :3])[masks.all(0)].square().mean()
        print(
            f"| {name} | {label} | {found['numErrors']} | {found['numWarnings']} "
            f"| {masks.all(0).sum() / masks.any(0).sum():.2f} | {-10 * error.log10():.1f} |",
            flush=True,
        )
        shown = torch.lerp(torch.tensor(0.8), theirs[..., :3], theirs[..., 3:])
        Image.fromarray(eight_bit(torch.cat([ours.image, shown], 1))).save(glb.with_suffix(".png"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    print("| photo | pose | errors | warnings | outlines' IoU | PSNR where both are |")
    print("|---|---|---|---|---|---|")
    for path in arguments.photos:
        compare(path.stem, avatar_of(read(path)), arguments.out)


if __name__ == "__main__":
    main()

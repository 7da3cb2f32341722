"""Gives each `ref.jpg` the pose and place of each `t*.jpg` beside it, and compares the two.

    .venv/bin/python benchmarks/pairs.py FOLDER [--out DIR]

FOLDER holds one folder for each sequence from a fixed camera. No diffusion is used. Sharpness is
the result's local contrast on the person as a share of the true picture's, so blurring shows in it.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import Tensor

from geometry import NETWORKS, avatar_of, edited, eight_bit, read

# isort: split
from diffbody_ops.body.skeleton import Joint, Part
from diffbody_ops.core.pixels import blur, grow
from diffbody_ops.core.raster import rasterise
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.body import Body
from diffbody_ops.fitting.fit import fit_body


def local_contrast(image: Tensor, region: Tensor) -> float:
    """The root mean square of what a blur of 3 px takes from the grey values."""
    grey = image.mean(-1)
    return float((grey - blur(grey, 3.0))[region].square().mean().sqrt())


def torso_of(body: Body) -> Tensor:
    faces = body.model.faces[body.model.parts[body.model.faces[:, 0]] == Part.TORSO]
    points = body.camera.project(body.vertices)
    return rasterise(points, body.vertices[:, 2], faces, body.camera.size).covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, help="where to write each result beside its target")
    arguments = parser.parse_args()
    print("| sequence | PSNR | SSIM | sharpness | on the torso, from behind |")
    print("|---|---|---|---|---|")
    means = []
    for reference in sorted(arguments.folder.glob("*/ref.jpg")):
        avatar, rows, from_behind = avatar_of(read(reference)), [], []
        for path in sorted(reference.parent.glob("t*.jpg")):
            target = fit_body(read(path), NETWORKS)
            result = edited(avatar, pose=PoseEdit(target, placement="target"))
            ours, truth = eight_bit(result.image), eight_bit(target.photo)
            both = grow(torch.minimum(result.person_mask, target.matte) > 0.5, -5)
            sharpness = [
                local_contrast(result.image, region) / local_contrast(target.photo, region)
                for region in (both, both & torso_of(target))
            ]
            ssim = structural_similarity(truth, ours, channel_axis=2)
            rows.append([peak_signal_noise_ratio(truth, ours), ssim, sharpness[0]])
            if target.bones.orientations[Joint.SPINE3, 2, 2] > 0.5:
                from_behind.append(sharpness[1])
            if arguments.out:
                arguments.out.mkdir(parents=True, exist_ok=True)
                name = f"{reference.parent.name}_{path.stem}.png"
                Image.fromarray(np.hstack([ours, truth])).save(arguments.out / name)
        means.append(np.mean(rows, 0))
        behind = f"{np.mean(from_behind):.2f}" if from_behind else ""
        psnr, ssim, sharp = means[-1]
        print(f"| {reference.parent.name} | {psnr:.2f} | {ssim:.3f} | {sharp:.2f} | {behind} |")
    print("| mean | {:.2f} | {:.3f} | {:.2f} | |".format(*np.mean(means, 0)))


if __name__ == "__main__":
    main()

"""What one more photo, from behind, gains on a sequence's other side and back frames.

    .venv/bin/python benchmarks/more_photos.py SEQUENCE/tNN.jpg... [--out DIR]

Each argument is the back view of a sequence as in pairs.py. A frame counts if its chest is turned
by over 50 degrees from that of `ref.jpg`. PSNR is taken where the true frame has the person.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import torch
from PIL import Image

from geometry import NETWORKS, edited, eight_bit, read

# isort: split
from diffbody_ops.body.skeleton import Joint
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.fitting.body import Body
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.texture.project import project_texture

TURNED_DEGREES = 50


def fitted(path: Path) -> Body:
    return fit_body(read(path), NETWORKS)


def compare(back: Path, out: Path | None) -> None:
    front, rows = fitted(back.with_name("ref.jpg")), []
    avatars = [project_texture(front), project_texture(front, also=[fitted(back)])]
    for path in sorted(set(back.parent.glob("t*.jpg")) - {back}):
        target = fitted(path)
        ours, theirs = (one.bones.orientations[Joint.SPINE2, 2] for one in (front, target))
        degrees = math.degrees((ours @ theirs).clamp(-1, 1).acos())
        if degrees < TURNED_DEGREES:
            continue
        pictures = [edited(one, pose=PoseEdit(target, placement="target")).image for one in avatars]
        errors = [(one - target.photo)[target.matte > 0.5].square().mean() for one in pictures]
        rows.append(-10 * torch.stack(errors).log10())
        one, two = rows[-1]
        print(f"| {back.parent.name} {path.stem} | {degrees:.0f} | {one:.2f} | {two:.2f} |")
        if out:
            sheet = eight_bit(torch.cat([*pictures, target.photo], 1))
            Image.fromarray(sheet).save(out / f"{back.parent.name}_{path.stem}.png")
    print("| {} mean | | {:.2f} | {:.2f} |".format(back.parent.name, *torch.stack(rows).mean(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, help="a folder for both results beside each true frame")
    arguments = parser.parse_args()
    print("| frame | turned, degrees | one photo, dB | two photos, dB |\n|---|---|---|---|")
    for back in arguments.backs:
        compare(back, arguments.out)


if __name__ == "__main__":
    main()

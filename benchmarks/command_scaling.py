"""Time and memory of `diffbody edit`, against the photo's size and the number of photos.

    .venv/bin/python benchmarks/command_scaling.py LARGE_PHOTO [--count 40]

Each figure is of a whole process, start included. The yardstick reads the same photo and writes it
as PNG, with Pillow's defaults. It needs Linux or macOS.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageChops

ROOT = Path(__file__).resolve().parents[1]
MEGAPIXELS = (1, 2.5, 8, 25)
PILLOW = "import sys; from PIL import Image; Image.open(sys.argv[1]).save(sys.argv[2])"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s ({self.cpu_seconds:6.1f} s CPU) {self.peak_gb:5.2f} GB"


def cost(*arguments: str | Path) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - start, cpu, usage.ru_maxrss * unit / 1e9)


def edit(photos: list[Path], out: Path, *flags: str) -> Cost:
    spent = cost("-m", "diffbody_ops.cli", "edit", *photos, "-o", out, "--jobs", "1", *flags)
    for photo in (photos[0], photos[-1]):
        before, after = Image.open(photo), Image.open(out / f"{photo.stem}.png")
        if before.size != after.size or not ImageChops.difference(before, after).getbbox():
            raise SystemExit(f"{photo} was not edited at its own size.")
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="of one person, at about 25 megapixels")
    parser.add_argument("--count", type=int, default=40, help="photos in the batch")
    arguments = parser.parse_args()
    source = Image.open(arguments.photo).convert("RGB")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for megapixels in MEGAPIXELS:
            scale = math.sqrt(megapixels * 1e6 / (source.width * source.height))
            photo = folder / f"{megapixels}.jpg"
            size = round(source.width * scale), round(source.height * scale)
            source.resize(size).save(photo, quality=95)
            plain = cost("-c", PILLOW, photo, folder / "plain.png")
            print(f"{megapixels:4} MP  Pillow alone {plain}")
            for label, *flags in (("+20 kg", "--add-kg", "20"), ("new pose", "--pose", "a_pose")):
                ours = edit([photo], folder / "out", *flags)
                ratio = ours.seconds / plain.seconds
                print(f"{megapixels:4} MP  {label:12} {ours}  {ratio:.1f} times Pillow", flush=True)
        copies = [folder / f"copy{number}.jpg" for number in range(arguments.count)]
        for copy in copies:
            copy.hardlink_to(photo)
        if copies:
            print(f"{len(copies)} of them, +20 kg {edit(copies, folder / 'out', '--add-kg', '20')}")


if __name__ == "__main__":
    main()

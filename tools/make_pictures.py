"""Remakes the README's pictures and the workflows' thumbnails, in a real host.

    .venv/bin/python tools/make_pictures.py

None of them uses diffusion. The thumbnail of a workflow that does shows what it hands the model.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from comfy_host import EXAMPLE, ROOT, Host, running_host
from make_workflows import ALL

THUMBNAIL = 400
CAPTION = 30
TINT = (255, 64, 160)
READY, DOWNLOADS = (20, 110, 60), (170, 80, 0)
OUTPUTS = {
    "image": ["render", 0],
    "mask": ["mask_picture", 0],
    "openpose": ["guides", 0],
    "depth": ["guides", 2],
    "overlay": ["fit", 2],
}

Panel = tuple[str, Image.Image]


def edited(host: Host, **edit: Any) -> dict[str, Image.Image]:
    """Each of OUTPUTS for one edit of the example."""
    nodes: dict[str, tuple[str, dict[str, Any]]] = {
        "photo": ("LoadImage", {"image": "diffbody_standing.png"}),
        "fit": ("DiffBodyFitSMPLX", {"image": ["photo", 0]}),
        "dancer": ("LoadImage", {"image": "diffbody_dancing.png"}),
        "dance": ("DiffBodyFitSMPLX", {"image": ["dancer", 0]}),
        "texture": ("DiffBodyProjectTexture", {"body": ["fit", 0]}),
        "edit": ("DiffBodyEditPoseShape", {"avatar": ["texture", 0], **edit}),
        "render": ("DiffBodyRenderWithMask", {"avatar": ["edit", 0]}),
        "guides": ("DiffBodyRenderGuides", {"avatar": ["edit", 0]}),
        "mask_picture": ("MaskToImage", {"mask": ["render", 1]}),
    }
    nodes |= {name: ("PreviewImage", {"images": link}) for name, link in OUTPUTS.items()}
    run = host.run({key: {"class_type": k, "inputs": v} for key, (k, v) in nodes.items()})
    return {name: Image.open(run.files(name)[0]).convert("RGB") for name in OUTPUTS}


def marked(result: dict[str, Image.Image]) -> Image.Image:
    tint = Image.new("RGB", result["image"].size, TINT)
    return Image.composite(
        tint, result["image"], result["mask"].convert("L").point(lambda v: v * 0.7)
    )


def strip(panels: Sequence[Panel], width: int, across: float = 0.42) -> Image.Image:
    """Captioned panels side by side. `across` is the share of the cut that comes off the left."""
    sheet = Image.new("RGB", (width * len(panels), THUMBNAIL))
    draw = ImageDraw.Draw(sheet, "RGBA")
    for index, (caption, picture) in enumerate(panels):
        left = index * width
        sheet.paste(ImageOps.fit(picture, (width, THUMBNAIL), centering=(across, 0.5)), (left, 0))
        draw.rectangle((left, THUMBNAIL - CAPTION, left + width, THUMBNAIL), (0, 0, 0, 150))
        middle = (left + width / 2, THUMBNAIL - CAPTION / 2)
        draw.text(middle, caption, "white", anchor="mm", font_size=17)
    return sheet


def _badge(thumbnail: Image.Image, downloads: int) -> None:
    """The host's card shows only a name and a picture, so the picture says what is needed."""
    text = f"Needs {downloads} model downloads" if downloads else "Needs no checkpoint"
    draw = ImageDraw.Draw(thumbnail)
    draw.rectangle((0, 0, THUMBNAIL, 44), DOWNLOADS if downloads else READY)
    draw.text((THUMBNAIL / 2, 22), text, "white", anchor="mm", font_size=26)


def main(host: Host) -> None:
    photo: Panel = "photo", Image.open(EXAMPLE).convert("RGB")
    dancer: Panel = "pose", Image.open(EXAMPLE.with_name("dancing.png")).convert("RGB")
    lighter, heavier, taller = (
        (caption, edited(host, **edit)["image"])
        for caption, edit in (
            ("-12 kg", {"add_kg": -12}),
            ("+45 kg", {"add_kg": 45}),
            ("+12 cm", {"add_cm": 12}),
        )
    )
    wave = edited(host, pose="wave")
    dance: Panel = "result", edited(host, pose_body=["dance", 0])["image"]
    invented: Panel = "to repaint", marked(wave)
    fit: Panel = "the fit", wave["overlay"]
    guides: list[Panel] = [("OpenPose", wave["openpose"]), ("depth", wave["depth"])]

    folder = ROOT / "docs" / "pictures"
    folder.mkdir(exist_ok=True)
    width = photo[1].width
    strip([photo, lighter, heavier, taller], width).save(folder / "shape.jpg", quality=93)
    strip([fit, ("wave", wave["image"]), invented, guides[1]], width).save(
        folder / "pose.jpg", quality=93
    )
    thumbnails = {
        "instant": [photo, heavier],
        "pose_from_photo": [dancer, dance],
        "pose_editor": [("drag a joint", Image.blend(wave["image"], wave["openpose"], 0.4))],
        "size_range": [lighter, photo, heavier],
        "size_chart": [("S", lighter[1]), ("M", photo[1]), ("XXL", heavier[1])],
        "retouch": [photo, ("retouched", edited(host, add_kg=-4, head_tilt=8, chin=0.6)["image"])],
        "turnaround": [
            photo,
            *((f"{turn}°", edited(host, turn=turn)["image"]) for turn in (90, 180)),
        ],
        "animate": [("a video", dancer[1]), ("its motion", dance[1])],
        "paper": [invented, guides[0]],
        "controlnet_mix": guides,
        "modern_inpaint": [invented, ("mask", wave["mask"])],
        "instruction_editor": [photo, invented],
        "best_fit": [photo, fit],
        "best_quality": [fit, invented],
        "sam_3d_body": [fit, guides[1]],
    }
    downloads = {make.__name__: make().downloads for make in ALL}
    for name, panels in thumbnails.items():
        across = 0.15 if invented in panels or panels is guides else 0.42
        sheet = strip(panels, min(THUMBNAIL // len(panels), width), across)
        square = ImageOps.pad(sheet, (THUMBNAIL, THUMBNAIL), color=(32, 32, 32))
        _badge(square, downloads[name])
        square.save(ROOT / "workflows" / f"{name}.jpg", quality=88)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, running_host(Path(scratch)) as running:
        main(running)

"""Runs a shipped workflow on a photo. Standard library only."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path

from comfy_host import MODELS, ROOT, Prompt, PromptError, device_flags, running_host
from tiny_swap import with_test_model

WORKFLOWS = ROOT / "workflows" / "api"
# Every workflow gives these ids to its photo and to the node that saves its result.
PHOTO, RESULT = "1", "2"


def load_workflow(name: str) -> Prompt:
    return json.loads((WORKFLOWS / f"{name}.json").read_text("utf-8"))


def demo(photo: Path, workflow: str, checkpoint: str | None, out: Path) -> None:
    prompt = load_workflow(workflow)
    loaders = [node for node in prompt.values() if node["class_type"] == "CheckpointLoaderSimple"]
    if checkpoint and not loaders:
        raise SystemExit(f"The workflow {workflow} loads no checkpoint. Leave out --checkpoint.")
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        flags = []
        if checkpoint == "test":
            print("The test model is tiny: its pictures show the plumbing, not the quality.")
            prompt = with_test_model(prompt)
        elif checkpoint:
            flags += offer_checkpoint(Path(checkpoint), base)
            loaders[0]["inputs"]["ckpt_name"] = Path(checkpoint).name
        print(f"Starting ComfyUI, to run {workflow} on {photo.name}", flush=True)
        with running_host(base, flags + device_flags(), test_packs=checkpoint == "test") as host:
            prompt[PHOTO]["inputs"]["image"] = host.add_input(photo)
            try:
                queued = host.queue(prompt | _before_and_after(prompt))
            except PromptError as error:
                raise SystemExit(
                    f"{error}\nThe workflow's models belong in {MODELS}; docs/nodes.md lists "
                    "them. The workflows paper and controlnet_mix also run with --checkpoint test."
                ) from None
            run = host.wait(queued)
        for text in filter(None, map(run.text, run.outputs)):
            # A Windows pipe has no arrows.
            print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
        _copy(run.files(RESULT), out, "result")
        _copy(run.files("save_pair"), out, "before_after")


def offer_checkpoint(file: Path, base: Path) -> list[str]:
    """Flags under which the host finds a checkpoint, wherever it lies."""
    if not file.is_file():
        raise SystemExit(f"{file} is not a file. Give a checkpoint's path, or the word test.")
    config = base / "paths.yaml"
    folders = {"checkpoints": str(file.absolute().parent), "is_default": True}
    config.write_text(json.dumps({"demo": folders}, ensure_ascii=False), "utf-8")
    return ["--extra-model-paths-config", str(config)]


def _before_and_after(prompt: Prompt) -> Prompt:
    stitch = {
        "image1": [PHOTO, 0],
        "image2": prompt[RESULT]["inputs"]["images"],
        "direction": "right",
        "match_image_size": True,
        "spacing_width": 8,
        "spacing_color": "white",
    }
    return {
        "pair": {"class_type": "ImageStitch", "inputs": stitch},
        "save_pair": {"class_type": "PreviewImage", "inputs": {"images": ["pair", 0]}},
    }


def _copy(files: list[Path], out: Path, stem: str) -> None:
    out.mkdir(parents=True, exist_ok=True)
    names = (f"{stem}.png" if number == 1 else f"{stem}_{number}.png" for number in count(1))
    free = (out / name for name in names if not (out / name).exists())
    for file, target in zip(files, free, strict=False):
        shutil.copyfile(file, target)
        print(f"Wrote {target}")

"""Runs the workflow `paper` on a checkpoint from end to end, and writes a report with pictures.

    .venv/bin/python benchmarks/check_checkpoint.py --checkpoint FILE [PHOTO] [--out DIR]

It uses the GPU if there is one, and then also measures the targets for an H100 with SD1.
"""

from __future__ import annotations

import argparse
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from paper_workflow import (
    BODY,
    EDIT,
    EXAMPLE,
    FACE,
    RENDER,
    RESULT,
    TEST_MODEL,
    TRAIN,
    Workflow,
    add_arguments,
    paper_workflow,
    picture,
)

TARGETS = {"first": 60, "further": 15, "memory": 8}
FURTHER_EDIT = {"add_kg": 20.0, "pose": "hands_on_hips", "turn": 20.0}


def with_stages(workflow: Workflow) -> Workflow:
    render, body = workflow.key(RENDER), workflow.key(BODY)
    # Any value above zero must show, however the picture is rounded.
    workflow = workflow.add("any", "ThresholdMask", mask=[render, 3], value=0.0)
    workflow = workflow.add("mask", "MaskPreview", mask=["any", 0])
    workflow = workflow.add("render", "PreviewImage", images=[render, 0])
    workflow = workflow.add("body", "PreviewImage", images=[body, 0])
    return workflow.add("loss", "LossGraphNode", loss=[workflow.key(TRAIN), 2], filename_prefix="l")


@contextmanager
def device_memory(workflow: Workflow) -> Iterator[list[float]]:
    """Collects the gigabytes in use on the host's device, ten times a second."""
    samples: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            device = workflow.host.request("/system_stats")["devices"][0]
            free = device["vram_free"] - device["torch_vram_free"]  # torch's reserve is in use
            samples.append((device["vram_total"] - free) / 1e9)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def lowest_loss(workflow: Workflow, **inputs: object) -> float:
    run = workflow.set(BODY, **inputs).up_to(BODY).run().run
    return min(run.outputs[workflow.key(BODY)]["losses"])


def report(workflow: Workflow, out: Path) -> tuple[list[str], bool]:
    device = workflow.host.request("/system_stats")["devices"][0]
    staged = with_stages(workflow)
    # Downloads and the first loading of each file are not part of the times.
    brief = workflow.set(TRAIN, steps=2).refine_with(iterations=2, steps=1)
    brief.on(EXAMPLE.with_stem("dancing")).run()
    with device_memory(workflow) as memory:
        first, further = staged.run(), staged.set(EDIT, **FURTHER_EDIT).run()
    run = first.run
    stages = {key: picture(run, key) for key in ("render", "mask", "body", RESULT)}
    Image.fromarray(np.hstack(list(stages.values()))).save(out / "stages.png")
    Image.fromarray(picture(further.run)).save(out / "further.png")
    Image.fromarray(picture(run, "loss")).save(out / "training.png")

    changed, masked = (stages["body"] != stages["render"]).any(2), stages["mask"].any(2)
    untrained = workflow.prompt[workflow.key(TRAIN)]["inputs"]["model"]
    losses = {
        "trained and optimised": min(run.outputs[workflow.key(BODY)]["losses"]),
        "trained, iteration alone": lowest_loss(workflow, optimise=False),
        "untrained, iteration alone": lowest_loss(workflow, optimise=False, model=untrained),
    }
    checks = {
        "Step 1 changes the mask, and nothing else": changed.any() and not changed[~masked].any(),
        "Gradients reach the embedding": "without optimising" not in run.text(workflow.key(BODY)),
        "A further edit does not train again": workflow.key(TRAIN) in further.run.cached,
    }
    lines = [f"Device: {device['name']}", "", "| check | result |", "|---|---|"]
    lines += [f"| {name} | {'passed' if good else 'FAILED'} |" for name, good in checks.items()]
    lines += ["", "| Step 1 | lowest loss |", "|---|---|"]
    lines += [f"| {name} | {loss:.4f} |" for name, loss in losses.items()]
    lines += ["", f"Step 2: {run.text(workflow.key(FACE))}"]
    gigabytes = "no GPU" if device["type"] == "cpu" else f"{max(memory):.1f} GB"
    lines += ["", "| measure | here | target on an H100 with SD1 |", "|---|---|---|"]
    lines += [f"| photo to picture, with training | {first.seconds:.1f} s | {TARGETS['first']} s |"]
    lines += [f"| a further picture | {further.seconds:.1f} s | {TARGETS['further']} s |"]
    lines += [f"| most memory in use on the GPU | {gigabytes} | {TARGETS['memory']} GB |"]
    lines += ["", "![The render, its mask, Step 1 and the result](stages.png)"]
    lines += ["![A further edit](further.png)", "![The loss of each training step](training.png)"]
    return lines, all(checks.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=EXAMPLE)
    parser.add_argument("--out", type=Path, default=Path("out/report"), metavar="DIR")
    add_arguments(parser)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with paper_workflow(arguments) as workflow:
        lines, passed = report(workflow.on(arguments.photo), arguments.out)
    caveat = [TEST_MODEL, ""] if arguments.checkpoint == "test" else []
    text = "\n".join([f"# DiffBody on {Path(arguments.checkpoint).name}", "", *caveat, *lines, ""])
    (arguments.out / "report.md").write_text(text, "utf-8")
    print(f"{text}\nWrote {arguments.out / 'report.md'}")
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()

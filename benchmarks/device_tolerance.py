"""How far a device's picture is from the CPU's for one seed, and from its own on a second run.

    .venv/bin/python benchmarks/device_tolerance.py --checkpoint FILE|test [--seeds 3] [PHOTO]

It uses the GPU if there is one, and else the device that the tests simulate. Differences are in
8-bit levels, over the pixels that Step 1 repaints. The model is not trained.
"""

from __future__ import annotations

import argparse

import numpy as np

from paper_workflow import BODY, RENDER, TRAIN, paper_workflow, picture, seeded_arguments

# isort: split
from comfy_host import SECOND_DEVICE, device_flags

SETTINGS = {"one pass": {"optimise": False, "iterate": False}, "default": {}}


def pictures(
    arguments: argparse.Namespace, flags: list[str], variables: dict[str, str] | None = None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The render, and for each of SETTINGS Step 1's picture of each seed, from a new host."""
    with paper_workflow(arguments, flags, variables) as workflow:
        untrained = workflow.prompt[workflow.key(TRAIN)]["inputs"]["model"]
        workflow = workflow.on(arguments.photo).set(BODY, model=untrained).up_to(BODY)
        refined = {}
        for name, inputs in SETTINGS.items():
            seeds = range(arguments.seeds)
            runs = [workflow.set(BODY, seed=seed, **inputs).run().run for seed in seeds]
            refined[name] = np.stack([picture(run) for run in runs]).astype(int)
            if all(losses := [run.outputs[workflow.key(BODY)]["losses"] for run in runs]):
                print("Each seed's lowest loss:", *(f"{min(each):.3f}" for each in losses))
        return picture(workflow.up_to(RENDER).run().run), refined


def main() -> None:
    arguments = seeded_arguments(__doc__)
    simulated = SECOND_DEVICE if device_flags() else None
    print("The device is simulated." if simulated else "The device is the GPU.")
    render, cpu = pictures(arguments, ["--cpu"])
    (_, first), (_, second) = (pictures(arguments, [], simulated) for _ in range(2))
    for name in SETTINGS:
        repainted = (cpu[name] != render).any((0, 3))
        others = {
            "the CPU": cpu[name],
            "a second run": second[name],
            "another seed": np.roll(first[name], 1, 0),
        }
        for other, theirs in others.items():
            levels = np.abs(first[name] - theirs)[:, repainted]
            means = ", ".join(f"{mean:.2f}" for mean in levels.mean((1, 2)))
            print(f"{name}, from {other}: at most {levels.max()}; each seed's mean {means}")


if __name__ == "__main__":
    main()

"""The default refinement against the `paper` preset: their times, and their falls in loss.

    .venv/bin/python benchmarks/refinement_presets.py --checkpoint test [--seeds 3] [PHOTO]

Both refine the same render with the same trained model, in one host. Both falls are measured from
the same loss: that of the paper's first pass, before it has optimised or iterated. The face is
refined on the render, so that both presets start from one picture there too.
"""

from __future__ import annotations

from statistics import mean, stdev

from paper_workflow import BODY, FACE, RENDER, Workflow, paper_workflow, seeded_arguments

PRESETS = ("paper", "quick")


def compare(workflow: Workflow, step: str, seeds: int) -> dict[str, float]:
    """Prints one step's figures, and gives each preset's mean time on the host's CPU."""
    workflow = workflow.up_to(step)
    workflow.set(step, iterations=2).run()  # the fit, the training and the imports
    losses: dict[str, list[list[float]]] = {preset: [] for preset in PRESETS}
    times: dict[str, list[tuple[float, float]]] = {preset: [] for preset in PRESETS}
    for seed in range(seeds):
        for preset in PRESETS:
            timed = workflow.set(step, preset=preset, seed=seed).run()
            shown = timed.run.outputs[workflow.key(step)]
            if not shown.get("losses") or "without optimising" in shown["text"][0]:
                raise SystemExit(f"{step} did not optimise: {shown['text'][0]}")
            losses[preset].append(shown["losses"])
            times[preset].append((timed.seconds, timed.cpu_seconds))
    first = [run[0] for run in losses["paper"]]
    print(f"\n{step}: first pass {mean(first):.4f}, with SD {stdev(first):.4f} between seeds")
    falls = {preset: mean(first) - mean(map(min, losses[preset])) for preset in PRESETS}
    for preset in PRESETS:
        lowest = [min(run) for run in losses[preset]]
        wall, cpu = map(mean, zip(*times[preset], strict=True))
        print(
            f"  {preset}: {len(losses[preset][0])} iterations in {wall:.1f} s ({cpu:.1f} s of CPU)"
            f", lowest {mean(lowest):.4f} with SD {stdev(lowest):.4f}, a fall of "
            f"{falls[preset]:.4f} ({falls[preset] / falls['paper']:.0%})",
            flush=True,
        )
    return {preset: mean(cpu for _, cpu in times[preset]) for preset in PRESETS}


def main() -> None:
    arguments = seeded_arguments(__doc__)
    with paper_workflow(arguments) as workflow:
        workflow = workflow.on(arguments.photo).set(FACE, image=[workflow.key(RENDER), 0])
        steps = [compare(workflow, step, arguments.seeds) for step in (BODY, FACE)]
    paper, quick = (sum(step[preset] for step in steps) for preset in PRESETS)
    print(f"\nBoth steps: the default takes {paper / quick:.1f}x less CPU time.")


if __name__ == "__main__":
    main()

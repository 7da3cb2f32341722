"""The workflow `paper` in a real ComfyUI, for the benchmarks that vary it."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))

from comfy_host import EXAMPLE, MODELS, Host, Prompt, PromptError, Run, device_flags, running_host
from demo import PHOTO, RESULT, load_workflow, offer_checkpoint
from tiny_swap import with_test_model

__all__ = ["EXAMPLE", "MODELS", "PHOTO", "RESULT"]

EDIT, RENDER, TRAIN = "DiffBodyEditPoseShape", "DiffBodyRenderWithMask", "DiffBodyDreamBoothTrain"
BODY, FACE = "DiffBodyIterativeMaskedRefine", "DiffBodyFaceCropRefine"
TEST_MODEL = "The test model is tiny, and its judges are stand-ins: this shows the plumbing only."


@dataclass(frozen=True)
class Timed:
    run: Run
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class Workflow:
    host: Host
    prompt: Prompt

    def key(self, kind: str) -> str:
        return next(key for key, node in self.prompt.items() if node["class_type"] == kind)

    def add(self, key: str, kind: str, **inputs: Any) -> Workflow:
        return replace(self, prompt=self.prompt | {key: {"class_type": kind, "inputs": inputs}})

    def set(self, kind: str, **inputs: Any) -> Workflow:
        """With other inputs on the node of this class."""
        key = self.key(kind)
        return self.add(key, kind, **self.prompt[key]["inputs"] | inputs)

    def refine_with(self, **inputs: Any) -> Workflow:
        return self.set(BODY, **inputs).set(FACE, **inputs)

    def on(self, photo: Path) -> Workflow:
        return self.add(PHOTO, "LoadImage", image=self.host.add_input(photo))

    def up_to(self, kind: str) -> Workflow:
        """Saves this node's picture as the result, and so runs nothing after it."""
        return self.set("SaveImage", images=[self.key(kind), 0])

    def run(self) -> Timed:
        process = psutil.Process(self.host.process.pid)
        start, cpu_start = time.perf_counter(), sum(process.cpu_times()[:2])
        run = self.host.run(self.prompt)
        return Timed(run, time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu_start)


def picture(run: Run, key: str = RESULT) -> np.ndarray:
    return np.array(Image.open(run.files(key)[0]).convert("RGB"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", required=True, metavar="FILE|test")
    add("--no-adapter", action="store_true", help="leave out the OpenPose adapter, which is SD1's")
    add("--real-clip", action="store_true", help="judge the test model with the real CLIP")
    add("--resolution", type=int, metavar="PX", help="in place of the model's own")
    add("--models", type=Path, default=MODELS, metavar="DIR", help="the host's models folder")


def seeded_arguments(description: str) -> argparse.Namespace:
    """The command line of a benchmark that runs one photo with several seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photo", nargs="?", type=Path, default=EXAMPLE)
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 100), metavar="N")
    add_arguments(parser)
    return parser.parse_args()


@contextmanager
def paper_workflow(
    arguments: argparse.Namespace,
    flags: list[str] | None = None,
    variables: dict[str, str] | None = None,
) -> Iterator[Workflow]:
    """Starts a host for the arguments of `add_arguments`, by default on the best device."""
    test = arguments.checkpoint == "test"
    prompt = with_test_model(load_workflow("paper")) if test else load_workflow("paper")
    if arguments.real_clip:
        for node in prompt.values():
            node["inputs"].pop("clip_vision", None)
    with tempfile.TemporaryDirectory() as scratch:
        base, flags = Path(scratch), [*(device_flags() if flags is None else flags)]
        if test:
            print(TEST_MODEL, flush=True)
        else:
            flags += offer_checkpoint(Path(arguments.checkpoint), base)
        with running_host(base, flags, test, arguments.models.absolute(), variables) as host:
            workflow = Workflow(host, prompt)
            if not test:
                name = Path(arguments.checkpoint).name
                workflow = workflow.set("CheckpointLoaderSimple", ckpt_name=name)
            if size := arguments.resolution:
                workflow = workflow.refine_with(resolution=size).set(TRAIN, resolution=size)
            if arguments.no_adapter:
                texts = prompt[workflow.key("ControlNetApplyAdvanced")]["inputs"]
                workflow = workflow.set(BODY, **{k: texts[k] for k in ("positive", "negative")})
            try:
                yield workflow
            except PromptError as error:
                raise SystemExit(str(error)) from None

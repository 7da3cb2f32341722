"""Runs DiffBody from a checkout. All that it needs goes into `.venv/`, on first use."""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comfy_host import (
    DATA,
    EXAMPLE,
    PYTHON,
    ROOT,
    VENV,
    Prompt,
    PromptError,
    device_flags,
    host_command,
    host_environment,
    running_host,
)
from demo import WORKFLOWS, demo
from dev_setup import setup, setup_browser_tests


def test(pytest_arguments: list[str]) -> int:
    setup_browser_tests()
    # Two torch processes starve each other unless each keeps to one thread.
    os.environ.update(OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
    workers = ("-n", "2", "--dist", "loadgroup", "--no-loadscope-reorder")
    with ThreadPoolExecutor() as beside:
        source, training = beside.submit(_check_source), beside.submit(_train_test_model)
        failed = _module("pytest", *workers, *pytest_arguments)
        training.result()
        return int(bool(source.result() or failed))


def _check_source() -> int:
    lint, layout = _module("ruff", "check", "."), _module("ruff", "format", "--check", ".")
    return _check_types() or lint or layout


def _train_test_model() -> None:
    """Its loader trains it on first use, which takes minutes. No test should wait for that."""
    if any((VENV / "test-model").glob("*.safetensors")):
        return
    load: Prompt = {
        "model": {"class_type": "DiffBodyTestCheckpoint", "inputs": {}},
        "shown": {"class_type": "PreviewAny", "inputs": {"source": ["model", 0]}},
    }
    with tempfile.TemporaryDirectory() as base, running_host(Path(base)) as host:
        host.run(load)


def _module(*arguments: str, cwd: Path = ROOT, **environment: str) -> int:
    command = [str(PYTHON), "-m", *arguments]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment).returncode


def _check_types() -> int:
    mypy = ("mypy", f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT}/.mypy_cache")
    paths = os.pathsep.join([".", "tools", "benchmarks"])
    scripts = _module(*mypy, "--explicit-package-bases", "tools", "benchmarks", MYPYPATH=paths)
    # The checkout is itself a package, and its folder's name need not be a valid one.
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pack").symlink_to(ROOT, target_is_directory=True)
        pack = _module(*mypy, "-p", "pack.nodes", "-p", "pack.diffbody_ops", cwd=Path(scratch))
    return scripts or pack


def serve(port: int) -> int:
    command = [*host_command(DATA, port, test_packs=False), *device_flags()]
    return subprocess.run(command, cwd=DATA, env=host_environment()).returncode


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(description=__doc__)
    commands = root.add_subparsers(dest="command", required=True)
    add = commands.add_parser("demo", help="run a workflow in a real ComfyUI").add_argument
    add("photo", nargs="?", type=Path, default=EXAMPLE, help="default: the example picture")
    add("--workflow", default="instant", choices=sorted(p.stem for p in WORKFLOWS.glob("*.json")))
    add("--checkpoint", metavar="FILE|test", help="in place of the workflow's checkpoint")
    add("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")
    commands.add_parser("test", help="linter, type checker and tests; the rest goes to pytest")
    add = commands.add_parser("serve", help="start ComfyUI with the pack loaded").add_argument
    add("--port", type=int, default=8188)
    commands.add_parser("setup", help="only the set-up")
    return root


def main() -> int:
    arguments, rest = parser().parse_known_args()
    if rest and arguments.command != "test":
        parser().error(f"unrecognized arguments: {' '.join(rest)}")
    if arguments.command == "demo" and not arguments.photo.is_file():
        parser().error(f"{arguments.photo} is not a file")
    setup(development=arguments.command in ("setup", "test"))
    if arguments.command == "demo":
        demo(arguments.photo, arguments.workflow, arguments.checkpoint, arguments.out)
    elif arguments.command == "test":
        return test(rest)
    elif arguments.command == "serve":
        return serve(arguments.port)
    return 0


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except (PromptError, subprocess.CalledProcessError) as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None

"""A real ComfyUI in a process of its own, with this pack loaded. Standard library only."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OWN_COMFYUI = os.environ.get("COMFYUI_DIR")
COMFYUI = Path(OWN_COMFYUI).resolve() if OWN_COMFYUI else VENV / "ComfyUI"
DATA = VENV / "comfy-data"
MODELS = (COMFYUI if OWN_COMFYUI else DATA) / "models"
# The browser tests run on this frontend too, beside the one that the host pins.
NEWEST_FRONTEND = "1.62.3"
FRONTENDS = VENV / "frontends"
EXAMPLE = ROOT / "samples" / "standing.png"
# Each folder in it is a node pack that only tests and `--checkpoint test` load.
TEST_PACKS = ROOT / "tests" / "packs"
# With these variables and no --cpu, the host finds a simulated device.
SECOND_DEVICE = {"PYTHONPATH": str(ROOT / "tests" / "second_device")}
START_TIMEOUT_S = 300

Prompt = dict[str, dict[str, Any]]

# A proxy that the environment names must not get requests to our own machine.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class PromptError(Exception):
    """The host refused a prompt, or a node failed, or the run was cancelled."""


@dataclass(frozen=True)
class Run:
    outputs: dict[str, dict[str, Any]]
    """What each node showed, by node id."""
    cached: frozenset[str]
    """The nodes that the host did not run again."""
    base: Path

    def files(self, node: str, kind: str = "images") -> list[Path]:
        return [
            self.base / file["type"] / file["subfolder"] / file["filename"]
            for file in self.outputs[node][kind]
        ]

    def text(self, node: str) -> str:
        return "\n".join(self.outputs.get(node, {}).get("text", []))


@dataclass(frozen=True)
class Host:
    url: str
    base: Path
    models: Path
    process: subprocess.Popen[bytes]

    @property
    def log(self) -> str:
        return (self.base / "host.log").read_text("utf-8", "replace")

    def request(self, path: str, data: Any = None) -> Any:
        """GET, or POST `data` as JSON."""
        body = None if data is None else json.dumps(data).encode()
        request = urllib.request.Request(
            self.url + path, body, {"Content-Type": "application/json"}
        )
        with _open(request) as response:
            return json.loads(response.read() or "null")

    def add_input(self, path: Path) -> str:
        """Copy a file to the input folder, and give the name that LoadImage takes."""
        name = hashlib.sha256(path.read_bytes()).hexdigest()[:16] + path.suffix.lower()
        shutil.copyfile(path, self.base / "input" / name)
        return name

    def queue(self, prompt: Prompt) -> str:
        try:
            answer = self.request("/prompt", {"prompt": prompt})
        except urllib.error.HTTPError as error:
            answer = json.load(error)
        # The host runs the valid outputs of a prompt that is valid only in part.
        faults = [
            f"{node['class_type']}: {fault['message']}: {fault['details']}"
            for node in answer["node_errors"].values()
            for fault in node["errors"]
        ]
        if faults or "error" in answer:
            raise PromptError("\n".join(faults) or answer["error"]["message"])
        return answer["prompt_id"]

    def wait(self, prompt_id: str) -> Run:
        while not (history := self.request(f"/history/{prompt_id}")):
            time.sleep(0.05)
        entry = history[prompt_id]
        events = dict(entry["status"]["messages"])
        if "execution_interrupted" in events:
            raise PromptError(f"{events['execution_interrupted']['node_type']}: Cancelled.")
        if fault := events.get("execution_error"):
            message = f"{fault['node_type']}: {fault['exception_message'].strip()}"
            if not fault["exception_type"].endswith("DiffBodyError"):
                message += f" ({fault['exception_type']})\n" + "".join(fault["traceback"][-6:])
            raise PromptError(message)
        return Run(entry["outputs"], frozenset(events["execution_cached"]["nodes"]), self.base)

    def run(self, prompt: Prompt) -> Run:
        return self.wait(self.queue(prompt))


def host_command(base: Path, port: int, test_packs: bool, models: Path = MODELS) -> list[str]:
    """Lay out the host's base directory, and give the command that starts it there."""
    packs = {"DiffBody": ROOT}
    if test_packs:
        packs |= {entry.parent.name: entry.parent for entry in TEST_PACKS.glob("*/__init__.py")}
    for folder in (base / "custom_nodes", models):
        folder.mkdir(parents=True, exist_ok=True)
    for name, pack in packs.items():
        link = base / "custom_nodes" / name
        link.unlink(missing_ok=True)
        link.symlink_to(pack, target_is_directory=True)
    return [
        *(str(PYTHON), str(COMFYUI / "main.py"), "--listen", "127.0.0.1", "--port", str(port)),
        *("--base-directory", str(base), "--models-directory", str(models)),
        *("--disable-auto-launch", "--database-url", "sqlite:///:memory:"),
    ]


def device_flags() -> list[str]:
    """The host stops at once on a machine with no GPU, unless it is told to use the CPU."""
    probe = "import torch; raise SystemExit(torch.accelerator.is_available())"
    return [] if subprocess.run([PYTHON, "-c", probe]).returncode else ["--cpu"]


def host_environment() -> dict[str, str]:
    # With our root on PYTHONPATH, our nodes/ could be taken for the host's nodes.py.
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@contextmanager
def running_host(
    base: Path,
    flags: Sequence[str] = ("--cpu",),
    test_packs: bool = True,
    models: Path = MODELS,
    variables: Mapping[str, str] | None = None,
) -> Iterator[Host]:
    """A host on a free port, with `base` for its inputs and outputs."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*host_command(base, port, test_packs, models), *flags]
    environment = {**host_environment(), **(variables or {})}
    with (base / "host.log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=base, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        host = Host(f"http://127.0.0.1:{port}", base, models, process)
        _wait_for_start(host)
        yield host
    finally:
        process.kill()
        process.wait()


def _wait_for_start(host: Host) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while host.process.poll() is None and time.monotonic() < deadline:
        try:
            host.request("/queue")
        except OSError:
            time.sleep(0.2)
            continue
        if "(IMPORT FAILED)" not in host.log:
            return
        break
    raise RuntimeError(f"ComfyUI did not start with the pack. Its log:\n{host.log}")

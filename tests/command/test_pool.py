"""Many photos at a time: in real processes, and on a real Dask cluster on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from distributed import LocalCluster
from PIL import Image

from comfy_host import ROOT
from diffbody_ops import steps
from diffbody_ops.cli import main
from diffbody_ops.command.arguments import parse
from diffbody_ops.command.batch import Batch
from diffbody_ops.command.pool import fitting_jobs
from diffbody_ops.command.work import Task

pytestmark = pytest.mark.usefixtures("studio")

EDIT = "a.png b.png absent.png --add-kg -5 5 10 15"


def edit(words):
    return main(["edit", *words.split()])


def wait_for_a_result(folder):
    deadline = time.monotonic() + 300
    while not list(Path(folder).glob("*.png")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def like_one_process(studio):
    """Workers have one thread each, and another number would add up in another order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    shutil.copy("a.png", "b.png")
    assert edit(f"{EDIT} -o one --jobs 1") == 1

    def check(folder):
        names = sorted(path.name for path in Path(folder).glob("*.png"))
        assert len(names) == 8 and names == sorted(path.name for path in Path("one").iterdir())
        for name in names:
            assert Path(folder, name).read_bytes() == Path("one", name).read_bytes()

    yield check
    torch.set_num_threads(threads)


def test_two_jobs_write_what_one_writes(like_one_process, capsys):
    capsys.readouterr()
    assert edit(f"{EDIT} -o two --jobs 2") == 1
    said = capsys.readouterr()
    assert len(said.out.splitlines()) == 8 and "absent.png: There is no such file" in said.err
    like_one_process("two")


def test_a_cluster_loses_no_result_when_its_worker_is_killed(like_one_process, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster:
        arguments = parse(
            ["edit", *EDIT.split(), "-o", "far", "--cluster", cluster.scheduler_address]
        )
        with ThreadPoolExecutor(1) as thread:
            failures = thread.submit(Batch(arguments).run)
            wait_for_a_result("far")
            psutil.Process(cluster.workers[0].pid).kill()
            assert len(list(Path("far").glob("*.png"))) < 8
            assert failures.result() == 1
    like_one_process("far")


def test_sigterm_stops_the_workers_and_leaves_only_whole_files():
    shutil.copy("a.png", "b.png")
    words = ["edit", "a.png", "b.png", "-o", "out", "--jobs", "2", "--add-kg", *map(str, range(40))]
    command = [sys.executable, "-m", "diffbody_ops.cli", *words]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}) as run:
        wait_for_a_result("out")
        workers = psutil.Process(run.pid).children()
        run.send_signal(signal.SIGTERM)
        assert run.wait(60) == 143
    left = psutil.wait_procs(workers, 2)[1]
    assert len(workers) >= 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in left)
    files = list(Path("out").iterdir())
    assert len(files) < 80 and all(np.array(Image.open(file)).any() for file in files)


@pytest.mark.parametrize(
    ("photos", "cores", "jobs"), [(7, 8, 1), (8, 8, 2), (99, 2, 2), (99, 1, 1)]
)
def test_by_default_a_job_needs_a_core_and_four_photos(photos, cores, jobs):
    tasks = [Task(Path("a.png" if index else "absent.png"), index, []) for index in range(photos)]
    threads = torch.get_num_threads()
    torch.set_num_threads(cores)
    chosen = fitting_jobs(tasks)
    torch.set_num_threads(threads)
    assert chosen == jobs


def test_each_result_is_written_before_the_next_is_solved_and_a_skipped_one_is_not(monkeypatch):
    Path("out").mkdir()
    Path("out/a__+2kg.png").write_text("done")
    solved, apply = [], steps.Request.apply

    def counted(request, avatar):
        solved.append((request.shape.add_kg, len(list(Path("out").iterdir()))))
        return apply(request, avatar)

    monkeypatch.setattr(steps.Request, "apply", counted)
    assert edit("a.png -o out --add-kg 1 2 3 --skip-existing") == 0
    assert solved == [(1, 1), (3, 2)]

"""Where a run's photos are edited: in this process, in several, or on a Dask cluster."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import uuid
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import psutil
import torch

from ..core.errors import DiffBodyError
from ..core.limits import working_bytes
from ..options import Values
from .inputs import Inputs
from .reading import picture_size
from .work import Event, Task, perform

# A process takes about as long to start as two photos take to edit.
LEAST_PHOTOS_PER_JOB = 4
CONNECT_TIMEOUT_S = 10
_LOST = (
    "The process that was editing it ended, most likely for want of memory. Run again with "
    "`skip_existing` and a lower `jobs`."
)


@dataclass(frozen=True)
class _Run:
    """The flags, as sent to a worker. The token tells it when to read their files anew."""

    arguments: Namespace = field(compare=False)
    token: uuid.UUID = field(default_factory=uuid.uuid4)


def performed(tasks: Sequence[Task], inputs: Inputs) -> Generator[Event, None, None]:
    """The events of all tasks. Those of other processes come a photo at a time, in any order."""
    flags: Values = vars(inputs.arguments) | {"photos": []}
    if tasks and flags["cluster"]:
        # A worker that dies leaves some results behind, and the one that takes over keeps them.
        flags["skip_existing"] = not flags["overwrite"]
        executor = _cluster(flags["cluster"])
    elif (jobs := min(flags["jobs"] or fitting_jobs(tasks), len(tasks))) > 1:
        executor = _processes(jobs)
    else:
        yield from (event for task in tasks for event in perform(task, inputs))
        return
    run = _Run(Namespace(**flags))
    with executor as pool:
        futures = {pool.submit(_perform, run, task): task for task in tasks}
        for future in as_completed(futures):
            try:
                yield from future.result()
            except BrokenExecutor:
                yield Event(futures[future].photo, fault=_LOST)
            except Exception as error:
                yield Event.of_error(error, futures[future].photo)


def fitting_jobs(tasks: Sequence[Task]) -> int:
    """As many as there are cores, memory and photos for."""
    jobs = min(torch.get_num_threads(), len(tasks) // LEAST_PHOTOS_PER_JOB)
    if jobs < 2:
        return 1
    largest = working_bytes((0, 0))
    for task in tasks:
        with suppress(DiffBodyError):  # its own task will say so
            largest = max(largest, working_bytes(picture_size(task.photo)))
    return max(min(jobs, psutil.virtual_memory().available // largest), 1)


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    # A forked torch can hang on its parent's threads.
    context, threads = multiprocessing.get_context("spawn"), max(torch.get_num_threads() // jobs, 1)
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, context, _start_worker, (threads,)) as pool:
        try:
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError as error:
        raise DiffBodyError('`cluster` needs the extra "cluster". Install distributed.') from error
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DiffBodyError(
            f"No Dask scheduler answers at {address}. Start one, and give its address, such as "
            "tcp://10.0.0.5:8786."
        ) from error
    with client:  # closing it withdraws the tasks that have not begun
        yield client.get_executor(pure=False)


def _start_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops them all
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)


_inputs = lru_cache(maxsize=1)(lambda run: Inputs(run.arguments))


def _perform(run: _Run, task: Task) -> list[Event]:
    try:
        return list(perform(task, _inputs(run)))
    except SystemExit:  # SIGTERM, after a half-written file is removed. The pool would carry on.
        os._exit(1)

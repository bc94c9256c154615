"""Tasks for the tests of `parallel_map`, in a module that workers can import."""

import os
import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_info

from tinysid.errors import DataError
from tinysid.parallel.pool import parallel_map, workers
from tinysid.progress import current_progress


@dataclass(frozen=True, eq=False)
class Box:
    values: np.ndarray


def add(shared, task):
    return shared + task


def add_later(shared, task):
    return lambda: shared + task


def seconds_left(shared, task):
    return current_progress().deadline - time.monotonic()


def echo(shared, task):
    return shared, task


def layouts(shared, task):
    return [(a.strides, a.flags.writeable, a.dtype, a.tobytes()) for a in (*shared, *task)]


def nested(shared, task):
    with workers(2, processes=True):
        pids = parallel_map(pid, None, range(3))
    return set(pids) == {os.getpid()} and {
        pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
    } == {1}


def pid(shared, task):
    return os.getpid()


def slow_sum(box, task):
    time.sleep(0.05)
    return os.getpid(), box.values.sum() + task


def total(shared, values):
    return values.sum()


def fail_odd(shared, task):
    if task % 2:
        raise DataError(f"task {task}")
    return task


def die_on(deadly, task):
    if task == deadly:
        os._exit(9)
    return task


def until_stopped(folder, task):
    """Leaves its process id in the folder, and tells whether it was stopped from outside."""
    (folder / f"{task}-{os.getpid()}").touch()
    deadline = time.monotonic() + 60
    while not current_progress().stopped() and time.monotonic() < deadline:
        time.sleep(0.01)
    return current_progress().stopped()

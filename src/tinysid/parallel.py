"""The one place that spreads work over cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

from tinysid.watch import Watch, watch, watching

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


class _Quiet(Watch):
    """The watch inside a task: it stops with its parent, and leaves the progress bar to it."""

    def __init__(self, parent: Watch) -> None:
        super().__init__()
        self.parent = parent

    def stopped(self) -> bool:
        return self.interrupted or self.parent.stopped() or super().stopped()


@contextmanager
def workers(jobs: int | None = None, cluster: str | None = None) -> Iterator[None]:
    """Let `spread` use this many threads (default: every core) inside the block.

    Kernels release the interpreter's lock. BLAS is held to one thread, so that results do not depend on `jobs`.
    """
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before the limit is set)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jobs = jobs or cores or 1
    with threadpool_limits(1), ThreadPoolExecutor(jobs) as pool:
        token = _pool.set(pool if jobs > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def spread(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], stage: str | None = None
) -> list[Result]:
    """`function(shared, task)` for each task, in order. A `stage` name shows a progress bar.

    The function must be importable, its arguments picklable, and each task must carry its own seed.
    Inside a task, or outside `workers`, tasks run one after another.
    """
    outer, pool = watch(), _pool.get()
    quiet = _Quiet(outer)
    if stage:
        outer.stage(stage, len(tasks))

    def run(task: Task) -> Result:
        with watching(quiet):
            result = function(shared, task)
        if stage:
            outer.advance()
        return result

    if pool is None or len(tasks) < 2:
        return [run(task) for task in tasks]
    try:
        return list(pool.map(run, tasks))
    finally:
        quiet.interrupted = True  # after an error, the tasks still running wind down

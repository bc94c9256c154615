"""Parallel map: the one place that runs tasks on several cores, or on a cluster."""

import os
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Generic, TypeVar

from tinysid.parallel.environment import one_blas_thread
from tinysid.parallel.remote import pack, unpack
from tinysid.progress import TaskProgress, current_progress, reporting_to

if TYPE_CHECKING:  # slow to import, and seldom needed
    from tinysid.parallel.cluster import Cluster
    from tinysid.parallel.processes import Processes

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Pool:
    """Each of the `width` threads runs a task itself, or hands it to a `remote` worker and waits."""

    threads: ThreadPoolExecutor
    width: int
    remote: "Cluster | Processes | None"


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def workers(jobs: int | None = None, cluster: str | None = None, *, processes: bool = False) -> Iterator[None]:
    """Let `parallel_map` use this many cores (default: all), or a Dask cluster, inside the block. A task gets no more.

    Threads do for tasks that live in kernels, which release the interpreter's lock. `processes` take a second or two
    to start, and suit many whole fits.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    width = jobs or cores or 1
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        if isinstance(current_progress(), TaskProgress):
            yield
            return
        remote = _remote_workers(cluster, width if processes else 1)
        width = remote.width if remote else width
        pool = None
        if width > 1:
            pool = _Pool(stack.enter_context(ThreadPoolExecutor(width)), width, remote)
        if remote:
            stack.callback(remote.close)
        stack.callback(_pool.reset, _pool.set(pool))
        yield


def _remote_workers(address: str | None, processes: int) -> "Cluster | Processes | None":
    if address:
        from tinysid.parallel.cluster import Cluster

        return Cluster(address)
    if processes > 1:
        from tinysid.parallel.processes import Processes

        return Processes(processes)
    return None


def parallel_map(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], stage: str | None = None
) -> list[Result]:
    """`function(shared, task)` for each task, in order. A `stage` name shows a progress bar.

    The function must be importable and leave its arguments as they are; they must be picklable; and each task must
    carry its own seed. A result may hold copies of the shared objects, so they cannot be compared by identity.
    Inside a task, or outside `workers`, tasks run one after another.
    """
    if stage:
        current_progress().stage(stage, len(tasks))
    results: list[Result] = []
    early: dict[int, Future[Result]] = {}
    with closing(parallel_stream(function, shared, tasks)) as finished:
        for place, future in finished:
            early[place] = future
            while len(results) in early:  # in order, so that the error raised does not depend on timing
                results.append(early.pop(len(results)).result())
            if stage:
                current_progress().advance()
    return results


def parallel_stream(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
) -> Generator[tuple[int, Future[Result]], None, None]:
    """As `parallel_map`, but yields each task's place and its outcome as it finishes, be that a result or an error.

    Tasks are drawn shortly before they are needed, so memory stays flat. Closing the stream winds the rest down.
    """
    pool = None if isinstance(current_progress(), TaskProgress) else _pool.get()
    batch = _Batch(function, shared, pool)
    numbered = enumerate(tasks)
    if pool is None:
        yield from ((place, batch.outcome(task)) for place, task in numbered)
        return
    pending: dict[Future[Result], int] = {}
    try:
        while True:
            for place, task in islice(numbered, 2 * pool.width - len(pending)):
                pending[pool.threads.submit(batch.run, task)] = place
            if not pending:
                return
            if batch.progress.stopped():
                batch.stop()
            for future in wait(pending, POLL_SECONDS, FIRST_COMPLETED).done:
                yield pending.pop(future), future
    finally:
        running = [future for future in pending if not future.cancel()]
        if running:
            batch.stop()


class _Batch(Generic[Shared, Task, Result]):
    """The tasks of one stream: where they run, and how they are told to wind down."""

    def __init__(self, function: Callable[[Shared, Task], Result], shared: Shared, pool: _Pool | None) -> None:
        self.function, self.shared = function, shared
        self.progress = current_progress()
        self.stopped = False
        self.remote = pool.remote if pool else None
        if self.remote:
            self.name = uuid.uuid4().hex
            self.packed = pack((function, shared))

    def run(self, task: Task) -> Result:
        if self.remote and not self.stopped:
            seconds_left = self.progress.deadline - time.monotonic()  # another computer has another clock
            return unpack(self.remote.run(self.name, self.packed, pack((task, seconds_left))))
        with reporting_to(TaskProgress(lambda: self.stopped or self.progress.stopped(), self.progress.deadline)):
            return self.function(self.shared, task)

    def outcome(self, task: Task) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(self.run(task))
        except Exception as error:
            future.set_exception(error)
        return future

    def stop(self) -> None:
        told_already, self.stopped = self.stopped, True
        if self.remote and not told_already:
            self.remote.stop(self.name)

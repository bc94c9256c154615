"""The one place that spreads work over cores or a cluster."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

from tinysid.parallel.environment import one_blas_thread
from tinysid.parallel.transport import Parcel
from tinysid.progress import TaskProgress, current_progress, reporting_to

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

POLL_SECONDS = 0.1
MOST_ASSISTANTS = 7  # each loads the whole library, and a race has tasks for few more


class _Remote(Protocol):
    """Workers in other processes, for which `width` threads here each hand over a task and wait."""

    width: int

    def run(self, parcel: Parcel, task: Any) -> bytes | None:
        """The packed result; or None, to leave the task to the thread."""

    def stop(self, parcel: Parcel) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class _Pool:
    threads: ThreadPoolExecutor
    width: int
    remote: _Remote | None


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
        remote: _Remote | None = None
        if cluster:
            from tinysid.parallel.cluster import Cluster

            remote = Cluster(cluster)
        elif processes and width > 1:
            from tinysid.parallel.processes import Processes

            remote = Processes(width)
        width = remote.width if remote else width
        pool = _Pool(stack.enter_context(ThreadPoolExecutor(width)), width, remote) if width > 1 else None
        if remote:
            stack.callback(remote.close)
        stack.callback(_pool.reset, _pool.set(pool))
        yield


@contextmanager
def assisted(module: str) -> Iterator[None]:
    """Inside `workers`, hand tasks to other processes too, once these have imported `module`.

    For seconds of short tasks, which spend too long in the interpreter for threads to run side by side.
    """
    pool = None if isinstance(current_progress(), TaskProgress) else _pool.get()
    with ExitStack() as stack:
        if pool and not pool.remote:
            from tinysid.parallel.processes import Assistants

            remote = stack.enter_context(closing(Assistants(min(pool.width - 1, MOST_ASSISTANTS), module)))
            threads = stack.enter_context(ThreadPoolExecutor(remote.width + 1))
            stack.callback(_pool.reset, _pool.set(_Pool(threads, remote.width + 1, remote)))
        yield


def parallel_map(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Sequence[Task], stage: str | None = None
) -> list[Result]:
    """`function(shared, task)` for each task, in order. A `stage` name shows a progress bar.

    The function must be importable and leave its arguments as they are; they must be picklable; and each task must
    carry its own seed. Inside a task, or outside `workers`, tasks run one after another.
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
    batch, numbered = _Batch(function, shared, pool.remote if pool else None), enumerate(tasks)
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

    def __init__(self, function: Callable[[Shared, Task], Result], shared: Shared, remote: _Remote | None) -> None:
        self.function, self.shared, self.progress, self.stopped = function, shared, current_progress(), False
        self.away = (remote, Parcel(function, shared)) if remote else None

    def run(self, task: Task) -> Result:
        if self.away and not self.stopped:
            remote, parcel = self.away
            if (packed := remote.run(parcel, task)) is not None:
                return parcel.unpack(packed)
        with reporting_to(TaskProgress(lambda: self.stopped or self.progress.stopped())):
            return self.function(self.shared, task)

    def outcome(self, task: Task) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(self.run(task))
        except Exception as error:
            future.set_exception(error)
        return future

    def stop(self) -> None:
        told, self.stopped = self.stopped, True
        if self.away and not told:
            self.away[0].stop(self.away[1])

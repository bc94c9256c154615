"""Workers on a Dask cluster."""

import asyncio
import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from tinysid.errors import import_extra
from tinysid.parallel import remote
from tinysid.parallel.environment import ClusterError, WorkerDiedError, code_digest

CONNECT_SECONDS = 4
FIRST_WORKER_SECONDS = 10
NO_WORKER_SECONDS = 120  # midway, time for a worker to be started again
POLL_SECONDS = 5


class Cluster:
    """A connection to a scheduler. Whatever it puts on the cluster goes when it closes, or when its process dies."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.distributed = import_extra("distributed", "cluster")
        self.lock = threading.Lock()
        self.arrays: dict[bytes, Any] = {}  # the future of each large array that is on the cluster, by its content
        self.holds: list[Any] = []
        try:
            with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread has an event loop already
                thread.submit(asyncio.run, asyncio.wait_for(self._greet(), CONNECT_SECONDS)).result()
            self.client = self.distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # whatever answers at a wrong address decides what Dask raises
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Check --cluster, which looks like tcp://HOST:8786, "
                "and that `dask scheduler` is running there."
            ) from error
        with ExitStack() as undo:
            # The client logs each retry with a traceback. What matters is raised here, as one error.
            log = logging.getLogger("distributed.client")
            undo.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            undo.callback(self.client.close)
            self.threads = self._checked_workers()
            self.undo = undo.pop_all()
        self.busy = dict.fromkeys(self.threads, 0)
        # Each worker has its next task waiting, and some are left for workers that join later.
        self.width = 2 * sum(self.threads.values()) + 4
        # Data goes as part of a task on purpose: see `_placed`.
        warnings.filterwarnings("ignore", "Sending large graph", module="distributed")

    def run(self, batch: str, shared: remote.Packed, task: remote.Packed) -> remote.Packed:
        try:
            shared = [shared[0], *map(self._placed, shared[1:])]
            task = [self.arrays.get(part, part) for part in task]
            # Left to itself, Dask would queue every task at the one worker that has the arrays.
            with self._least_busy() if len(shared) > 1 else nullcontext() as worker:
                where = {"workers": [worker], "allow_other_workers": True} if worker else {}
                future = self.client.submit(_runner(), code_digest(), batch, shared, task, pure=False, **where)
                result = self._awaited(future)
        except self.distributed.KilledWorker as error:
            raise WorkerDiedError from error
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ClusterError(f"The connection to the scheduler at {self.address} was lost") from error
        if isinstance(result, str):
            raise _other_code(result)
        return result

    def stop(self, batch: str) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.run(remote.stop, batch, on_error="ignore")

    def close(self) -> None:
        self.undo.close()

    async def _greet(self) -> None:
        """Dask's own client waits for ever at a port that is open but silent, as a dashboard's is."""
        credentials = self.distributed.Security().get_connection_args("client")
        async with self.distributed.rpc(self.address, connection_args=credentials) as server:
            if (await server.identity())["type"] != "Scheduler":
                raise ValueError("not a scheduler")

    def _checked_workers(self) -> dict[str, int]:
        """Each worker's threads, once there is a worker and all are known to run this very code."""
        try:
            self.client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise ClusterError(self._no_workers()) from error
        for worker, digest in self.client.run(code_digest, on_error="return").items():
            if digest != code_digest() and not isinstance(digest, OSError):  # one that has just died does no harm
                raise _other_code(worker)
        return self.client.nthreads()

    def _placed(self, array: bytes) -> Any:
        """The array as a task's result on the cluster, which a worker fetches when it first needs it.

        Scattered data would be lost with the worker that held it; the scheduler can make a task's result again.
        """
        with self.lock:
            if array not in self.arrays:
                self.arrays[array] = self.client.submit(bytes, array, pure=False)
                # Dask drops the copies of a result that outnumber the tasks waiting for it. These wait for ever.
                copies = [self.arrays[array]] * len(self.threads)
                self.holds += self.client.map(len, copies, pure=False, resources={"on no worker": 1})
            return self.arrays[array]

    @contextmanager
    def _least_busy(self) -> Iterator[str]:
        with self.lock:
            worker = min(self.threads, key=lambda one: (self.busy[one] + 1) / self.threads[one])
            self.busy[worker] += 1
        try:
            yield worker
        finally:
            with self.lock:
                self.busy[worker] -= 1

    def _awaited(self, future: Any) -> remote.Packed | str:
        last_worker_seen = time.monotonic()
        while True:
            with suppress(TimeoutError):
                future.exception(POLL_SECONDS)
            if future.done():
                return future.result()
            if self.client.nthreads():
                last_worker_seen = time.monotonic()
            elif time.monotonic() > last_worker_seen + NO_WORKER_SECONDS:
                raise ClusterError(self._no_workers())

    def _no_workers(self) -> str:
        return f"The cluster at {self.address} has no workers. Start one with: dask worker {self.address} --nthreads 1"


def _other_code(worker: str) -> ClusterError:
    return ClusterError(
        f"The worker at {worker} does not have this tinysid. Install the same one there as here, and start it again."
    )


def _runner() -> Callable[..., Any]:
    """What a worker is sent. A local function travels as code, so even a worker with no tinysid can run it."""

    def run_task(digest, *arguments):  # type: ignore[no-untyped-def]
        """The packed result; or the address of the worker, if it has joined with another tinysid."""
        from distributed import get_worker

        try:
            from tinysid.parallel.environment import code_digest
            from tinysid.parallel.remote import run
        except ImportError:
            return get_worker().address
        return run(*arguments) if code_digest() == digest else get_worker().address

    return run_task

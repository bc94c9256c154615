"""Workers on a Dask cluster."""

import asyncio
import logging
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from tinysid.errors import import_extra
from tinysid.parallel.environment import ClusterError, WorkerDiedError, code_digest
from tinysid.parallel.transport import Parcel, run, stop

CONNECT_SECONDS = 4
FIRST_WORKER_SECONDS = 10
NO_WORKER_SECONDS = 120  # midway, time for a worker to be started again
POLL_SECONDS = 5


class Cluster:
    """A connection to a scheduler. Whatever it puts on the cluster goes when it closes, or when its process dies."""

    def __init__(self, address: str) -> None:
        self.address, self.distributed = address, import_extra("distributed", "cluster")
        self.name, self.lock = uuid.uuid4().hex, threading.Lock()
        self.pieces: dict[str, Any] = {}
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

    def run(self, parcel: Parcel, task: Any) -> bytes:
        packed, own = parcel.pack(task)
        try:
            pieces = self._placed(parcel) | {digest: self.pieces[digest] for digest in own if digest in self.pieces}
            # Left to itself, Dask would queue every task at the one worker that has the pieces.
            with self._least_busy() if pieces else nullcontext() as worker:
                where = {"workers": [worker], "allow_other_workers": True} if worker else {}
                return self._awaited(
                    self.client.submit(run, parcel.name, parcel.body, packed, own | pieces, pure=False, **where)
                )
        except self.distributed.KilledWorker as error:
            raise WorkerDiedError from error
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ClusterError(f"The connection to the scheduler at {self.address} was lost") from error

    def stop(self, parcel: Parcel) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.run(stop, parcel.name, on_error="ignore")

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
        fix = "Install the same tinysid there as here, and start it again."
        try:
            self.client.run_on_scheduler(code_digest)
        except ImportError as error:
            raise ClusterError(f"The scheduler at {self.address} does not have this tinysid. {fix}") from error
        for worker, digest in self.client.run(code_digest, on_error="return").items():
            if digest != code_digest() and not isinstance(digest, OSError):  # one that has just died does no harm
                raise ClusterError(f"The worker at {worker} does not have this tinysid. {fix}")
        return self.client.nthreads()

    def _placed(self, parcel: Parcel) -> dict[str, Any]:
        """The parcel's pieces as results on the cluster, which a worker fetches when it first needs them.

        Scattered data would be lost with the worker that held it; the scheduler can make a task's result again.
        """
        with self.lock:
            if new := [digest for digest in parcel.pieces if digest not in self.pieces]:
                for digest in new:
                    self.pieces[digest] = self.client.submit(
                        bytes, parcel.pieces[digest], key=f"piece-{digest}{self.name}"
                    )
                # Dask drops the copies of a result that outnumber the tasks waiting for it. These wait for ever.
                held = [[self.pieces[digest] for digest in new]] * len(self.threads)
                self.holds += self.client.map(len, held, pure=False, resources={self.name: 1})
            return {digest: self.pieces[digest] for digest in parcel.pieces}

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

    def _awaited(self, future: Any) -> bytes:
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

"""Worker processes on this computer."""

import importlib
import multiprocessing
import os
import queue
import signal
import threading
from contextlib import suppress
from typing import Any

# Unlike the standard library's, these workers do not run the user's script again, so it needs no guard.
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from tinysid.parallel.environment import WorkerDiedError
from tinysid.parallel.transport import Parcel, run, stop

TRIES = 2
IDLE_SECONDS = 60
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Processes:
    """Each process is a pool of its own, so that one which dies takes no other task with it. They start when needed."""

    def __init__(self, width: int) -> None:
        self.width, self.closed = width, False
        self.all = [_Process() for _ in range(width)]
        self.idle: queue.LifoQueue[_Process] = queue.LifoQueue()
        for process in self.all:
            self.idle.put(process)

    def run(self, parcel: Parcel, task: Any) -> bytes:
        process = self.idle.get()
        try:
            for _ in range(TRIES):
                with suppress(BrokenProcessPool):
                    return process.run(parcel, task)
                if not self.closed:
                    process.start()
            raise WorkerDiedError
        finally:
            self.idle.put(process)

    def stop(self, parcel: Parcel) -> None:
        for process in self.all:
            process.line.send(parcel.name)

    def close(self) -> None:
        self.closed = True
        for process in self.all:
            process.pool.shutdown()


class Assistants:
    """Processes that take a task if they are up and idle; any other stays with its thread, so none is waited for.

    They outlast the work by a minute, for the next fit.
    """

    def __init__(self, count: int, module: str) -> None:
        self.width = count
        self.all: list[_Process] = []
        self.idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        with suppress(OSError, NotImplementedError, BrokenProcessPool):  # a sandbox may allow no processes
            for _ in range(count * (not multiprocessing.current_process().daemon)):
                self._enlist(_resting.pop() if _resting else _Process(IDLE_SECONDS), module)

    def _enlist(self, process: "_Process", module: str) -> None:
        process.pool.submit(_load, module).add_done_callback(lambda _: self.idle.put(process))
        self.all.append(process)

    def run(self, parcel: Parcel, task: Any) -> bytes | None:
        with suppress(queue.Empty, BrokenProcessPool):
            process = self.idle.get_nowait()
            try:
                return process.run(parcel, task)
            except BrokenProcessPool:
                self.all.remove(process)
                raise
            finally:
                if process in self.all:
                    self.idle.put(process)
        return None

    def stop(self, parcel: Parcel) -> None:
        for process in self.all:
            process.line.send(parcel.name)

    def close(self) -> None:
        if multiprocessing.parent_process() is None:
            _resting.extend(self.all)
        else:  # a pool's worker cannot end until its own children have
            for process in self.all:
                process.pool.shutdown(wait=False)


class _Process:
    def __init__(self, idle_seconds: float | None = None) -> None:
        self.far_end, self.line = multiprocessing.Pipe(duplex=False)
        self.idle_seconds = idle_seconds
        self.start()

    def start(self) -> None:
        self.pool = ProcessPoolExecutor(
            1, timeout=self.idle_seconds, initializer=_listen, initargs=(self.far_end,), env=_ONE_THREAD
        )

    def run(self, parcel: Parcel, task: Any) -> bytes:
        packed, own = parcel.pack(task)
        return self.pool.submit(run, parcel.name, parcel.body, packed, parcel.pieces | own).result()


_resting: list[_Process] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resting.clear)


def _load(module: str) -> None:
    importlib.import_module(module)


def _listen(line: Any) -> None:
    """In a worker: leave Ctrl-C to the parent, hear which tasks it wants stopped, and do not outlive it."""

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                stop(line.recv())
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=listen, daemon=True).start()

"""Worker processes on this computer."""

import multiprocessing
import os
import queue
import signal
import threading
from contextlib import suppress
from typing import Any

# Unlike the standard library's, these workers do not run the user's script again, so it needs no guard.
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from tinysid.remote import WorkerDiedError
from tinysid.remote.parcel import Parcel, Pieces, run, stop

TRIES = 2
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Processes:
    """Each process is a pool of its own, so that one which dies takes no other task with it. They start when needed."""

    def __init__(self, width: int) -> None:
        self.width, self.closed = width, False
        self.all = [_Process() for _ in range(width)]
        self.idle: queue.LifoQueue[_Process] = queue.LifoQueue()
        for process in self.all:
            self.idle.put(process)

    def run(self, parcel: Parcel, task: bytes, own: Pieces) -> bytes:
        process = self.idle.get()
        try:
            for _ in range(TRIES):
                with suppress(BrokenProcessPool):
                    return process.pool.submit(run, parcel.name, parcel.body, task, parcel.pieces | own).result()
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


class _Process:
    def __init__(self) -> None:
        self.far_end, self.line = multiprocessing.Pipe(duplex=False)
        self.start()

    def start(self) -> None:
        self.pool = ProcessPoolExecutor(1, initializer=_listen, initargs=(self.far_end,), env=_ONE_THREAD)


def _listen(line: Any) -> None:
    """In a worker: leave Ctrl-C to the parent, hear which tasks it wants stopped, and do not outlive it."""

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                stop(line.recv())
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=listen, daemon=True).start()

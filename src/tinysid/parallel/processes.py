"""Worker processes on this computer. Unlike the standard library's, loky's do not run the user's script again."""

import multiprocessing
import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import resource_tracker
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from tinysid.parallel import remote
from tinysid.parallel.environment import WorkerDiedError

TRIES = 2
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Processes:
    """Each process is an executor of its own, since a process that dies fails every task of its executor."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.closed = False
        if sys.platform != "win32":  # starting this later would unblock Ctrl-C in the thread that starts a worker
            resource_tracker.ensure_running()
        self.stop_pipes = [multiprocessing.Pipe(duplex=False) for _ in range(width)]
        self.executors = [self._executor(index) for index in range(width)]
        self.idle: queue.LifoQueue[int] = queue.LifoQueue()  # last in, first out: a process starts only if needed
        for index in range(width):
            self.idle.put(index)

    def run(self, batch: str, shared: remote.Packed, task: remote.Packed) -> remote.Packed:
        if sys.platform != "win32":  # a new process inherits this, so Ctrl-C cannot break into its start-up
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        index = self.idle.get()
        try:
            for _ in range(TRIES):
                with suppress(BrokenProcessPool):
                    return self.executors[index].submit(remote.run, batch, shared, task).result()
                if not self.closed:
                    self.executors[index] = self._executor(index)
            raise WorkerDiedError
        finally:
            self.idle.put(index)

    def stop(self, batch: str) -> None:
        for _, sender in self.stop_pipes:
            sender.send(batch)

    def close(self) -> None:
        self.closed = True
        for executor in self.executors:
            executor.shutdown()

    def _executor(self, index: int) -> ProcessPoolExecutor:
        receiver, _ = self.stop_pipes[index]
        return ProcessPoolExecutor(1, initializer=_obey_parent, initargs=(receiver,), env=ONE_THREAD)


def _obey_parent(receiver: Any) -> None:
    """In a worker: leave Ctrl-C to the parent, hear which batches it wants stopped, and do not outlive it."""

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                remote.stop(receiver.recv())
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=listen, daemon=True).start()

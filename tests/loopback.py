"""A real Dask scheduler and worker processes that listen on this computer only. Run as a script, it is one of them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HOST = "127.0.0.1"
QUIET = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Loopback:
    """The servers run in `folder`, where no log is to be found."""

    def __init__(self, folder, workers=2):
        from distributed import Client

        self.folder, self.processes = folder, []
        try:
            card = folder / "scheduler.json"
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", card)
            until(lambda: card.exists() and card.read_text().endswith("}"))
            self.address = json.loads(card.read_text())["address"]
            self.client = Client(self.address, set_as_default=False)
            self.add_workers(workers)
        except BaseException:
            self._kill()
            raise

    def add_workers(self, count, **environment):
        expected = len(self.client.nthreads()) + count
        arguments = "worker", self.address, "--nthreads", "1", "--no-nanny", "--local-directory", self.folder
        added = [self._start(*arguments, **environment) for _ in range(count)]
        until(lambda: len(self.client.nthreads()) >= expected)
        return added

    def kill_worker(self, pid):
        before = len(self.client.nthreads())
        next(process for process in self.processes if process.pid == pid).kill()
        until(lambda: len(self.client.nthreads()) < before)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self._kill()

    def _start(self, *arguments, **environment):
        paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
        process = subprocess.Popen(
            [sys.executable, __file__, *map(str, arguments), *QUIET],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": paths} | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def _kill(self):
        for process in self.processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    import importlib

    from distributed.comm.inproc import global_manager

    global_manager._ip = HOST  # or Dask looks for the route to a public address, to learn its own
    importlib.import_module(f"distributed.cli.dask_{sys.argv.pop(1)}").main()

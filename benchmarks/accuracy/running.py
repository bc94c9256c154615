"""Fits in worker processes, with every result kept on disk."""

import hashlib
import json
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.accuracy import worker
from benchmarks.accuracy.versions import Version
from benchmarks.accuracy.worker import Outcome
from benchmarks.plants import box_jenkins
from benchmarks.plants.case import Case
from benchmarks.plants.experiment import Experiment

MEASURE = 1  # raise this when a change to the scoring makes the kept results wrong


@dataclass(frozen=True, eq=False)
class Task:
    """One case at one seed. A simulated one has its `experiment`."""

    name: str
    groups: tuple[str, ...]
    seed: int
    case: Case
    experiment: Experiment | None = None

    @cached_property
    def digest(self) -> str:
        """Of the numbers themselves, so that a change to the generator costs only the cases that it changes."""
        case = self.case
        rules = (MEASURE, self.seed, len(case.training), case.warmup, case.level_unknown, case.controller)
        digest = hashlib.sha256(repr(rules).encode())
        for log in case.training + case.tests:
            digest.update(log.u.tobytes() + log.y.tobytes())
        return digest.hexdigest()


def _place(cache: Path, method: str, task: Task, options: dict[str, Any]) -> Path:
    key = hashlib.sha256(repr([task.digest, sorted(options.items())]).encode()).hexdigest()[:16]
    return cache / "results" / method / f"{task.name.replace('/', '.')}.{task.seed}.{key}.json"


def _keep(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_suffix(f".{os.getpid()}")
    scratch.write_text(json.dumps(content))
    scratch.replace(path)


def reference(task: Task, cache: Path) -> float | None:
    """The error of the Box-Jenkins fit, for a simulated linear plant."""
    if task.experiment is None:
        return None
    method = "box-jenkins-" + hashlib.sha256(Path(box_jenkins.__file__).read_bytes()).hexdigest()[:8]
    path = _place(cache, method, task, {})
    if not path.exists():
        _keep(path, box_jenkins.reference_error(task.experiment, task.seed))
    return json.loads(path.read_text())


class _Workers:
    """A process for each thread that asks, so that a crash is laid to the fit that caused it."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self.processes: dict[int, ProcessPoolExecutor] = {}

    def run(self, task: Task) -> Outcome:
        thread = threading.get_ident()
        if thread not in self.processes:
            self.processes[thread] = ProcessPoolExecutor(1, get_context("spawn"))
            self.processes[thread].submit(worker.load, self.version).result()
        try:
            return (
                self.processes[thread].submit(worker.fit_and_score, task.case, task.seed, self.version.options).result()
            )
        except BrokenProcessPool:
            del self.processes[thread]
            raise

    def close(self) -> None:
        for process in self.processes.values():
            process.shutdown()


def outcomes(version: Version, tasks: Sequence[Task], cache: Path, jobs: int, label: str) -> dict[Task, Outcome]:
    places = {task: _place(cache, version.digest, task, version.options) for task in tasks}
    found = {task: Outcome(**json.loads(path.read_text())) for task, path in places.items() if path.exists()}
    workers, threads = _Workers(version), ThreadPoolExecutor(jobs)
    try:
        waiting = {threads.submit(workers.run, task): task for task in tasks if task not in found}
        for future in as_completed(waiting):
            task = waiting[future]
            try:
                found[task] = future.result()
                _keep(places[task], asdict(found[task]))
            except BrokenProcessPool:  # not kept, since the process may have been killed from outside
                found[task] = Outcome("failed", description="The process died")
            outcome = found[task]
            result = outcome.status if outcome.error is None else f"{outcome.error:.3g} in {outcome.seconds:.1f} s"
            print(f"{label} {len(found)}/{len(tasks)} {task.name} seed {task.seed}: {result}", file=sys.stderr)
    finally:
        threads.shutdown(cancel_futures=True)
        workers.close()
    return found

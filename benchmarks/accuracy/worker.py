"""One fit and its score, in a process that has loaded one version of tinysid."""

import signal
import sys
import time
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from benchmarks.accuracy.versions import Version, VersionError, source_digest
from benchmarks.plants.case import Case


@dataclass(frozen=True)
class Outcome:
    """`status` is "fitted", "refused" (by an error meant for the user) or "failed". `rmse` has one for each test."""

    status: str
    error: float | None = None
    rmse: list[float] = field(default_factory=list)
    links: int | None = None
    seconds: float = 0.0
    description: str = ""
    warnings: list[str] = field(default_factory=list)


class _CompileTime(event.Listener):
    """CPU seconds that Numba spends on compiling and loading kernels, which are no part of a fit's cost."""

    def __init__(self) -> None:
        self.seconds, self.starts = 0.0, []

    def on_start(self, _: event.Event) -> None:
        self.starts.append(time.process_time())

    def on_end(self, _: event.Event) -> None:
        start = self.starts.pop()
        if not self.starts:
            self.seconds += time.process_time() - start


def load(version: Version) -> None:
    """Import the version now, so that its folder may be edited while the comparison runs."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # an interrupted fit must not return its partial model
    sys.path.insert(0, str(version.source))
    from tinysid import fit

    if not Path(sys.modules[fit.__module__].__file__).is_relative_to(version.source):
        raise VersionError(f"Another tinysid was imported in place of {version.source}")
    if source_digest(version.source) != version.digest:
        raise VersionError(f"{version.source} has changed since the comparison began; run it again")


def fit_and_score(case: Case, seed: int, options: dict[str, Any]) -> Outcome:
    import tinysid

    records = [tinysid.Record(log.u, log.y) for log in case.training]
    compiling, start, seconds = _CompileTime(), time.process_time(), 0.0
    try:
        with warnings.catch_warnings(action="ignore"), event.install_listener("numba:compiler_lock", compiling):
            try:
                model = tinysid.fit(records, **{"seed": seed, "jobs": 1} | options)
            except tinysid.TinysidError as refusal:
                return Outcome("refused", description=str(refusal))
            seconds = time.process_time() - start - compiling.seconds
            errors = case.errors(model.simulate)
    except Exception as failure:
        place = traceback.extract_tb(failure.__traceback__)[-1]
        return Outcome(
            "failed", seconds=seconds, description=f"{failure!r} at {Path(place.filename).name}:{place.lineno}"
        )
    return Outcome(
        "fitted",
        error=case.relative(errors),
        rmse=[float(np.sqrt(np.nanmean(error**2))) for error in errors],
        links=int(model.links),
        seconds=seconds,
        description=model.summary.description,
        warnings=list(model.summary.warnings),
    )

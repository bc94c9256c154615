"""Measure how well the working tree finds sensor faults, and how often it raises a false alarm. It fits nothing."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_dilation

from benchmarks.accuracy.measured import SETS, read_logs
from benchmarks.accuracy.tables import table
from benchmarks.plants.case import Log
from benchmarks.plants.catalogue import CATALOGUE
from benchmarks.plants.experiment import Experiment
from benchmarks.plants.faults import FAULTS
from tinysid import Record
from tinysid.fitting.prepare.faults.screening import without_faults
from tinysid.fitting.prepare.findings import SensorFault

LONGEST = 2000  # rows
NEAR = 3  # rows from a fault, within which a flagged value is no false alarm
FOUND = 0.95  # a log's fault is found if this share of its squared error is removed
# Sound logs that look like faulty ones. Each is a change to the experiment, and then to the logged output.
LOOKALIKES = {
    "as catalogued": ({}, None),
    "no noise": ({"noise_size": 0.0}, None),
    "no noise, rounded": ({"noise_size": 0.0, "resolution": 0.001}, None),
    "coarse sensor": ({"noise_size": 0.01, "resolution": 0.1}, None),
    "noise of one step": ({"noise_size": 0.02, "resolution": 0.02}, None),
    "hard limits": ({}, lambda y: np.clip(y, *np.quantile(y, [0.15, 0.9], axis=0))),
    "rests at zero": ({}, lambda y: np.maximum(y - np.quantile(y, 0.25, axis=0), 0)),
}


def screened(logs: Sequence[Log]) -> tuple[np.ndarray, list[SensorFault]]:
    """Which values were made missing, for the inputs and outputs side by side, and why."""
    sound, faults = without_faults([Record(log.u, log.y) for log in logs])
    return np.isnan(_side_by_side(sound)) & ~np.isnan(_side_by_side(logs)), faults


def _side_by_side(logs: Sequence[Log | Record]) -> np.ndarray:
    return np.vstack([np.hstack([log.u, log.y]) for log in logs])


def _experiments(seeds: range) -> Iterator[tuple[str, Experiment, int]]:
    for name, entry in CATALOGUE.items():
        if not (entry.set_aside or entry.experiment.fault or entry.experiment.rows > LONGEST):
            yield from ((name, entry.experiment, seed) for seed in seeds)


def detection(seeds: range) -> str:
    """Every fault is put into every sound log. A stepped input is not frozen: that looks just like a longer step."""
    logs, found, excess, missed = Counter(), Counter(), Counter(), {fault: [] for fault in FAULTS}
    for name, experiment, seed in _experiments(seeds):
        log = experiment.case(seed).training[0]
        truth, inputs = _side_by_side([log]), log.u.shape[1]
        for number, (fault, spoil) in enumerate(FAULTS.items()):
            values = truth.copy()
            wrong = spoil(values, np.random.default_rng([seed, number, *name.encode()]))
            harm = ((values - truth) / truth.std(axis=0)) ** 2
            stepped = np.mean(np.diff(log.u[:, 0]) == 0) > 0.5
            if harm.any() and not (stepped and fault == "frozen input"):
                flagged, _ = screened([Log(*np.hsplit(values, [inputs]))])
                logs[fault] += 1
                near = binary_dilation(wrong.any(axis=1), iterations=NEAR)
                excess[fault] += flagged[~near].any()
                if harm[flagged].sum() >= FOUND * harm.sum():
                    found[fault] += 1
                else:
                    missed[fault].append(name)
    rows = [[fault, logs[fault], found[fault], excess[fault], " ".join(missed[fault][:4])] for fault in FAULTS]
    return table(["Fault", "Logs", "Found", "Also flagged elsewhere", "First misses"], rows)


def false_alarms(seeds: range) -> str:
    rows = []
    for label, (changes, distort) in LOOKALIKES.items():
        alarms, count = [], 0
        for name, experiment, seed in _experiments(seeds):
            logs = replace(experiment, **changes).case(seed).training
            _, faults = screened([Log(log.u, distort(log.y)) for log in logs] if distort else logs)
            count += 1
            if faults:
                alarms.append(f"{name}:{seed}:{faults[0].signal}:{faults[0].kind.name.lower()}")
        rows.append([label, count, len(alarms), " ".join(alarms[:4])])
    return table(["Sound logs", "Logs", "False alarms", "First alarms"], rows)


def measured(data: Path) -> str:
    lines = [f"- {name}: {fault}" for name in SETS for fault in screened(read_logs(data / name, "train*"))[1]]
    return "\n".join([f"Findings in the training records of {len(SETS)} measured sets: {len(lines)}.", *lines])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.faults", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of measured sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(detection(seeds), false_alarms(seeds), sep="\n\n", end="\n\n")
    if arguments.data:
        print(measured(arguments.data))


if __name__ == "__main__":
    main()

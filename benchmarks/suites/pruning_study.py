"""The pruning study

BORN against the genetic algorithm, as [the study](study.md) describes. Figures are medians over the seeds, and errors
are the free-run RMSE on test records over the training standard deviation.
"""

import time

import numpy as np

from benchmarks.harness import WARMUPS, Bench, table
from benchmarks.pruning import side_by_side
from benchmarks.study_examples import cubic_plant, matrix_net
from tinysid.display.page import percent
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.finalize.assembly import finish
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.parallel.pool import workers
from tinysid.pruning.classic import backpropagated
from tinysid.pruning.methods import METHODS
from tinysid.pruning.problem import Problem
from tinysid.pruning.settings import Settings
from tinysid.selection.folds import validation_rows
from tinysid.study.comparison import compare, study_of
from tinysid.study.page import robustness_table, summary_table
from tinysid.study.trials import error_on, model_of
from tinysid.training.descent import Schedule
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

ROWS, WARMUP = 200, 10
TESTS = [cubic_plant(ROWS, 0.9, 0.9, 0.5)]
CONDITIONS = {
    "frequency × 0.7": [cubic_plant(ROWS, frequency=0.7)],
    "frequency × 1.4": [cubic_plant(ROWS, frequency=1.4)],
    "phase + 1": [cubic_plant(ROWS, phase=1.0)],
    "amplitude × 0.5": [cubic_plant(ROWS, amplitude=0.5)],
    "amplitude × 1.2": [cubic_plant(ROWS, amplitude=1.2)],
}
MEASURED = {"daisy_dryer": {"states": 3, "hidden": 4}, "cascaded_tanks": {"states": 2, "hidden": 4}}


def _untrained(seed: int, *, holding: bool):
    prepared = prepare(cubic_plant(ROWS), Options())
    objective = Objective(prepared.samples, validation_rows(prepared.samples) if holding else None)
    return prepared, objective, Trained.of(matrix_net(["u"], ["y"], 5, np.random.default_rng(seed), taps=2), objective)


def _as_the_original(_: Bench, seed: int) -> list[list[float]]:
    """BORN has 75 plain epochs and 25 with gates; each of the GA's 2,000 individuals has 100 plain ones."""
    prepared, objective, untrained = _untrained(seed, holding=False)
    like, raw = finish(prepared, Candidate(untrained, objective, "", final=True)), Problem(untrained, objective)

    def epochs(count: int) -> Settings:
        return Settings(1.0, seed=seed, generations=100, schedule=Schedule(0.01, "fixed", 0.0, count))

    def born():
        plain = Problem(backpropagated(raw, raw.whole, epochs(75), 75).trained, objective)
        return METHODS["born-classic"](plain, epochs(25)).own_choice

    rows = []
    for method in (
        lambda: backpropagated(raw, raw.whole, epochs(100), 100),
        born,
        lambda: METHODS["ga-classic"](raw, epochs(100)).own_choice,
    ):
        began = time.thread_time()
        subnet = method()
        seconds, model = time.thread_time() - began, model_of(like, subnet, raw)
        errors = [error_on(model, records, WARMUP) or np.inf for records in (TESTS, *CONDITIONS.values())]
        rows.append([subnet.links, seconds, *errors])
    return rows


def _section(title: str, study) -> str:
    verdicts = "; ".join(f"{measure}: {', '.join(best)}" for measure, best in study.verdicts().items() if best)
    tables = table(*summary_table(study)), table(*robustness_table(study))
    return "\n\n".join([f"### {title}", *tables, f"{verdicts.capitalize()}."])


def run(bench: Bench) -> str:
    original = np.median(side_by_side(_as_the_original, bench, list(range(bench.seeds))), axis=0)
    names = ["unpruned", "born-classic", "ga-classic"]
    rows = [
        [name, f"{own[0]:g}", f"{own[1]:.2f}", *map(percent, own[2:])]
        for name, own in zip(names, original, strict=True)
    ]
    sections = [
        "### The small net, with the original budgets\n\n"
        + table(["Method", "Links", "Seconds", "Test", *CONDITIONS], rows)
    ]

    prepared, objective, untrained = _untrained(0, holding=True)
    with workers():
        candidate = Candidate(least_squares(untrained, objective, 100), objective, "9×9 net")
        study = study_of(prepared, candidate, Options(), TESTS, CONDITIONS, list(METHODS), bench.seeds, WARMUP)
    sections.append(_section("The small net, with equal work", study))
    for name, net in MEASURED.items():
        records, tests = bench.records(name), bench.records(name, "test*")
        study = compare(records, tests, seeds=bench.seeds, warmup=WARMUPS.get(name, 20), family="recurrent", **net)
        sections.append(_section(f"{name}, with equal work", study))
    return "\n\n".join(sections)

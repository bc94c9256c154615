"""One run of one method, and how its model stands up to the tests."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinysid.data.record import Record
from tinysid.errors import DivergenceError
from tinysid.fitting.finalize.observer import start_and_noise
from tinysid.model.evidence import Evidence
from tinysid.model.model import Model
from tinysid.model.signals import matched_record
from tinysid.pruning.methods import METHODS
from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.pruning.windows import with_trained_starts
from tinysid.training.result import Trained

UNPRUNED = "unpruned"
NOISE = 0.1  # of a signal's deviation
AMPLITUDES = (0.5, 1.5)
START_STEPS = 20


@dataclass(frozen=True, eq=False)
class Arena:
    """What every trial shares. `model` lends its signals and scaling to each subnet."""

    model: Model
    settings: Settings
    tests: Sequence[Record]
    conditions: dict[str, Sequence[Record]]
    warmup: int | None


@dataclass(frozen=True)
class Trial:
    """Errors are None where there is no model, or it diverged. `front` pairs links with held-back error.

    `conditions` holds errors on other records, and `departures` how far it strays from the unpruned model.
    """

    method: str
    seed: int
    noisy: bool
    seconds: float
    work: float
    front: list[tuple[int, float]]
    links: int | None
    kept: list[int]
    error: float | None
    conditions: dict[str, float | None]
    departures: dict[str, float | None]


def starting_problem(problem: Problem, task: tuple[int, bool]) -> Problem:
    """A seed's own start, which all methods share: the same net, retrained with other rows held back.

    If `noisy`, noise is added to the measured outputs, or to a classifier's inputs.
    """
    (seed, noisy), objective, trained = task, problem.objective, problem.whole.trained
    rng, samples, held = np.random.default_rng(seed), objective.samples, objective.validation
    held = None if held is None else np.roll(held, rng.integers(len(held)))
    if noisy and samples.labels:
        samples = replace(samples, u=samples.u + rng.normal(0, NOISE, samples.u.shape))
    elif noisy:
        samples = replace(samples, y=samples.y + rng.normal(0, NOISE, samples.y.shape))
    objective = with_trained_starts(objective.changed(samples=samples, validation=held))
    start = Problem(Trained.of(trained.network, objective, trained.starts, trained.decay), objective)
    return Problem(start.refit(start.whole, START_STEPS).trained, objective, problem.protected[start.whole.kept])


def run_trial(arena: Arena, task: tuple[Problem, str, int, bool]) -> Trial:
    problem, method, seed, noisy = task[0].fresh(), *task[1:]
    most, began = None if method == UNPRUNED else arena.settings.most, time.thread_time()
    path = Path(problem) if method == UNPRUNED else METHODS[method](problem, replace(arena.settings, seed=seed))
    chosen = path.verdict if path.verdict and most is None else path.choose(most)
    seconds, whole = time.thread_time() - began, model_of(arena.model, problem.whole, problem)
    model = model_of(arena.model, chosen, problem) if chosen and chosen.score < np.inf else None
    rng = np.random.default_rng(seed)
    shaken = [record.with_values(_noisy(record.u, rng), record.y) for record in arena.tests]
    conditions = {"noisy inputs": shaken} | arena.conditions if whole.inputs else arena.conditions
    return Trial(
        method,
        seed,
        noisy,
        seconds,
        problem.spent,
        [(subnet.links, subnet.trained.estimated_error) for subnet in path.front()],
        chosen.links if chosen else None,
        np.flatnonzero(chosen.kept).tolist() if chosen else [],
        error_on(model, arena.tests, arena.warmup),
        {name: error_on(model, records, arena.warmup) for name, records in conditions.items()},
        {f"{gain:g}": _departure(model, whole, arena.tests, gain) for gain in AMPLITUDES if whole.inputs},
    )


def model_of(like: Model, subnet: Subnet, problem: Problem) -> Model:
    """Just enough of a model to simulate, with the weights as the method left them."""
    start, noise = start_and_noise(subnet.trained, problem.objective)
    parts = {"start": start, "noise": noise, "adaptation": None, "intervals": None, "evidence": Evidence()}
    return replace(like, network=subnet.network, **parts)  # type: ignore[arg-type]


def error_on(model: Model | None, records: Sequence[Record], warmup: int | None) -> float | None:
    """Each output's free-run RMSE over its training deviation, averaged; or a classifier's log loss."""
    if model is None:
        return None
    try:
        with np.errstate(all="ignore"):
            score = model.score(records, warmup)
    except DivergenceError:
        return None
    if model.labels:
        return score.log_loss
    errors = [rmse / signal.scale for signal in model.outputs if (rmse := score.rmse[signal.name]) is not None]
    return float(np.mean(errors)) if np.isfinite(errors).all() else None


def _noisy(u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return u + NOISE * np.nan_to_num(np.nanstd(u, axis=0)) * rng.standard_normal(u.shape)


def _departure(model: Model | None, whole: Model, tests: Sequence[Record], gain: float) -> float | None:
    """With the test inputs scaled about their mean, the RMS gap to the unpruned model, over the training deviation."""
    if model is None:
        return None
    inputs = [matched_record(record, whole.inputs, whole.outputs)[0] for record in tests]
    try:
        scaled = [u + (gain - 1) * (u - np.nanmean(u, axis=0)) for u in inputs]
        gaps = np.vstack([model.simulate(u) - whole.simulate(u) for u in scaled])
    except DivergenceError:
        return None
    return float(np.mean(np.sqrt(np.mean(gaps**2, axis=0)) / (1 if model.labels else whole.output_scaling.scale)))

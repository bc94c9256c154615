"""What a study found: figures for each method, and the best by each measure."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, product
from statistics import geometric_mean
from typing import Any

import numpy as np

from tinysid.model.model import Model
from tinysid.pruning.path import TOLERANCE
from tinysid.pruning.settings import Settings
from tinysid.selection.score import ROUNDING, is_close
from tinysid.study.trials import UNPRUNED, MethodRun

NOISY_TRAINING = "noisy training"
FAILING_LOSS = 1.0  # the share by which a run may be worse than the best method
MOSTLY_FAILS = 0.5
DIVERGED = 1e300  # stands for such a run in a quantile, where infinity would give NaN


@dataclass(frozen=True)
class Figures:
    """One method's medians over the seeds. A run that diverged counts as the worst; None is a median of such runs.

    `spread` is the interquartile range of the test error over its median. A run is a failure if it has no model,
    diverges, or has over twice the best method's median error. `agreement` is the mean overlap of two seeds' links.
    """

    error: float | None
    links: float | None
    seconds: float
    work: float
    spread: float | None
    failure_rate: float
    agreement: float | None
    conditions: dict[str, float | None]
    departures: dict[str, float | None]


class Findings:
    """`figures` has an entry for each method, and one for the unpruned net."""

    def __init__(self, model: Model, settings: Settings, trials: Sequence[MethodRun]) -> None:
        self.model, self.settings, self.trials = model, settings, list(trials)
        names = list(dict.fromkeys(trial.method for trial in trials))
        self.methods = [name for name in names if name != UNPRUNED]
        least = min(_worst_if_none(_quantile(trial.error for trial in self.runs(name))) for name in self.methods)
        self.figures = {name: self._figures(name, least) for name in names}

    def runs(self, method: str, *, noisy: bool = False) -> list[MethodRun]:
        return [trial for trial in self.trials if (trial.method, trial.noisy) == (method, noisy)]

    def agreement(self, one: str, other: str) -> float | None:
        """The links that two runs share over those that either has, averaged over pairs of different runs."""
        pairs = combinations(self.runs(one), 2) if one == other else product(self.runs(one), self.runs(other))
        shares = [len({*a.kept} & {*b.kept}) / len({*a.kept, *b.kept}) for a, b in pairs if a.kept and b.kept]
        return float(np.mean(shares)) if shares else None

    def verdicts(self) -> dict[str, list[str]]:
        """The best method by each measure, with any within 1% of it. One that mostly fails wins nothing."""
        ranked_methods = {
            name: own for name, own in self.figures.items() if name != UNPRUNED and own.failure_rate < MOSTLY_FAILS
        }
        measures: dict[str, dict[str, Any]] = {
            "most accurate": {name: own.error for name, own in ranked_methods.items()},
            "smallest": {name: own.links for name, own in ranked_methods.items()},
            "most stable": {
                name: own.spread + own.failure_rate for name, own in ranked_methods.items() if own.spread is not None
            },
            "most robust": {
                name: geometric_mean([_worst_if_none(error) + 1e-12 for error in own.conditions.values()])
                for name, own in ranked_methods.items()
            },
        }
        verdicts = {}
        for measure, values in measures.items():
            known = {name: value for name, value in values.items() if value is not None and np.isfinite(value)}
            ranked = sorted(known, key=known.__getitem__)
            verdicts[measure] = [name for name in ranked if is_close(known[name], known[ranked[0]], TOLERANCE)]
        return verdicts

    def document(self) -> dict[str, Any]:
        """The content of the JSON file. A trial's `kept` holds places in `link_names`."""
        return {
            "format": "tinysid-study",
            "version": 1,
            "model": self.model.summary.description,
            "error": "log loss" if self.model.labels else "RMSE over the training standard deviation",
            "allowance": self.settings.budget,
            "max_links": self.settings.max_links,
            "verdicts": self.verdicts(),
            "methods": {name: asdict(own) for name, own in self.figures.items()},
            "agreement": {one: {other: self.agreement(one, other) for other in self.methods} for one in self.methods},
            "link_names": self.model.network.link_names(),
            "trials": [asdict(trial) for trial in self.trials],
        }

    def _figures(self, method: str, least_error: float) -> Figures:
        runs = self.runs(method)
        low, error, high = (_quantile((trial.error for trial in runs), share) for share in (0.25, 0.5, 0.75))
        conditions = {NOISY_TRAINING: _quantile(trial.error for trial in self.runs(method, noisy=True))}
        spread = None
        if low is not None and error is not None and high is not None and len(runs) > 1:
            spread = (high - low) / (error + ROUNDING)
        failures = [trial.error is None or not is_close(trial.error, least_error, FAILING_LOSS) for trial in runs]
        conditions |= {name: _quantile(trial.conditions[name] for trial in runs) for name in runs[0].conditions}
        return Figures(
            error=error,
            links=_quantile(trial.links for trial in runs),
            seconds=float(np.median([trial.seconds for trial in runs])),
            work=float(np.median([trial.work for trial in runs])),
            spread=spread,
            failure_rate=float(np.mean(failures)),
            agreement=self.agreement(method, method),
            conditions=conditions,
            departures={name: _quantile(trial.departures[name] for trial in runs) for name in runs[0].departures},
        )


def _worst_if_none(value: float | None) -> float:
    return np.inf if value is None else value


def _quantile(values: Iterable[float | None], share: float = 0.5) -> float | None:
    result = float(np.quantile([DIVERGED if value is None else value for value in values], share))
    return result if result < DIVERGED**0.5 else None

"""What a study found: figures for each method, the verdicts, and the files that hold them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from tinysid.errors import OptionError
from tinysid.files import PathLike, write_text
from tinysid.model.model import Model
from tinysid.pruning.path import is_close
from tinysid.pruning.settings import Settings
from tinysid.study.trials import UNPRUNED, Trial

NOISY_TRAINING = "noisy training"


@dataclass(frozen=True)
class Figures:
    """One method's medians over the seeds. A run that diverged counts as the worst; None is a median of such runs.

    `parallel_map` is the interquartile range of the test error over its median. A run is a failure if it has no model,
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


def files_of(path: PathLike) -> tuple[Path, Path]:
    """The page, and the JSON beside it."""
    page = Path(path)
    if page.suffix.lower() == ".json" or not page.name:
        raise OptionError(f"{page} cannot be the page, since the JSON goes beside it; give a name such as study.html")
    return page, page.with_suffix(".json")


class Study:
    """`figures` has an entry for each method, and one for the unpruned net. Print it for a summary."""

    def __init__(self, model: Model, settings: Settings, trials: Sequence[Trial]) -> None:
        self.model, self.settings, self.trials = model, settings, list(trials)
        names = list(dict.fromkeys(trial.method for trial in trials))
        self.methods = [name for name in names if name != UNPRUNED]
        least = min(_worst_if_none(_quantile(trial.error for trial in self.runs(name))) for name in self.methods)
        self.figures = {name: self._figures(name, least) for name in names}

    def runs(self, method: str, *, noisy: bool = False) -> list[Trial]:
        return [trial for trial in self.trials if (trial.method, trial.noisy) == (method, noisy)]

    def agreement(self, one: str, other: str) -> float | None:
        """The links that two runs share over those that either has, averaged over pairs of different runs."""
        pairs = combinations(self.runs(one), 2) if one == other else product(self.runs(one), self.runs(other))
        shares = [len({*a.kept} & {*b.kept}) / len({*a.kept, *b.kept}) for a, b in pairs if a.kept and b.kept]
        return float(np.mean(shares)) if shares else None

    def verdicts(self) -> dict[str, list[str]]:
        """The best method by each measure, with any within 1% of it. One that mostly fails wins nothing."""
        sound = {name: own for name, own in self.figures.items() if name != UNPRUNED and own.failure_rate < 0.5}
        measures: dict[str, dict[str, Any]] = {
            "most accurate": {name: own.error for name, own in sound.items()},
            "smallest": {name: own.links for name, own in sound.items()},
            "most stable": {
                name: own.spread + own.failure_rate for name, own in sound.items() if own.spread is not None
            },
            "most robust": {
                name: geometric_mean([_worst_if_none(error) + 1e-12 for error in own.conditions.values()])
                for name, own in sound.items()
            },
        }
        verdicts = {}
        for measure, values in measures.items():
            known = {name: value for name, value in values.items() if value is not None and np.isfinite(value)}
            ranked = sorted(known, key=known.__getitem__)
            verdicts[measure] = [name for name in ranked if is_close(known[name], known[ranked[0]])]
        return verdicts

    def document(self) -> dict[str, Any]:
        """The content of the JSON file. A trial's `kept` holds places in `link_names`."""
        return {
            "format": "tinysid-study",
            "version": 1,
            "model": self.model.summary.description,
            "error": "log loss" if self.model.labels else "RMSE over the training deviation",
            "allowance": self.settings.budget,
            "max_links": self.settings.most,
            "verdicts": self.verdicts(),
            "methods": {name: asdict(own) for name, own in self.figures.items()},
            "agreement": {one: {other: self.agreement(one, other) for other in self.methods} for one in self.methods},
            "link_names": self.model.network.link_names(),
            "trials": [asdict(trial) for trial in self.trials],
        }

    def save(self, path: PathLike) -> None:
        """Write the page, and the same figures as JSON beside it."""
        from tinysid.study.page import page_of

        page, beside = files_of(path)
        write_text(beside, json.dumps(self.document(), ensure_ascii=False) + "\n")
        write_text(page, page_of(self))

    def __repr__(self) -> str:
        from tinysid.study.page import summary_table

        header, rows = summary_table(self)
        lines = [f"{row[0]:<14}" + "".join(f"{cell:>12}" for cell in row[1:]) for row in (header, *rows)]
        verdicts = [f"{measure.capitalize()}: {', '.join(best)}" for measure, best in self.verdicts().items() if best]
        return "\n".join([*lines, "", *verdicts])

    def _figures(self, method: str, least_error: float) -> Figures:
        runs = self.runs(method)
        low, error, high = (_quantile((trial.error for trial in runs), share) for share in (0.25, 0.5, 0.75))
        conditions = {NOISY_TRAINING: _quantile(trial.error for trial in self.runs(method, noisy=True))}
        return Figures(
            error,
            _quantile(trial.links for trial in runs),
            float(np.median([trial.seconds for trial in runs])),
            float(np.median([trial.work for trial in runs])),
            None if low is None or error is None or high is None or len(runs) < 2 else (high - low) / (error + 1e-9),
            float(np.mean([trial.error is None or not is_close(trial.error, least_error, 1) for trial in runs])),
            self.agreement(method, method),
            conditions | {name: _quantile(trial.conditions[name] for trial in runs) for name in runs[0].conditions},
            {name: _quantile(trial.departures[name] for trial in runs) for name in runs[0].departures},
        )


def _worst_if_none(value: float | None) -> float:
    return np.inf if value is None else value


def _quantile(values: Iterable[float | None], share: float = 0.5) -> float | None:
    result = float(np.quantile([1e300 if value is None else value for value in values], share))
    return result if result < 1e200 else None

"""The comparison, as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.accuracy.measured import SETS
from benchmarks.accuracy.worker import Outcome

# No one case may rule a mean. A refusal counts as guessing the mean, and a failure as the largest error.
SMALLEST_ERROR, REFUSAL_ERROR, LARGEST_ERROR = 1e-4, 1.0, 10.0
CONFIDENCE = 0.9
WORST_SHOWN = 8


@dataclass(frozen=True)
class Pair:
    """Both versions on one case and seed."""

    name: str
    groups: tuple[str, ...]
    seed: int
    old: Outcome
    new: Outcome
    reference: float | None = None

    @property
    def log_ratio(self) -> float:
        return float(np.log(counted(self.new) / counted(self.old)))


def counted(outcome: Outcome) -> float:
    if outcome.status == "refused":
        return REFUSAL_ERROR
    if outcome.error is None or not np.isfinite(outcome.error):
        return LARGEST_ERROR
    return min(max(outcome.error, SMALLEST_ERROR), LARGEST_ERROR)


def by_case(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    cases = defaultdict(list)
    for pair in pairs:
        cases[pair.name].append(pair)
    return cases


def ratio_interval(pairs: Sequence[Pair]) -> tuple[float, float, float]:
    """New error over old as a geometric mean, and its Student interval: over cases, or over the seeds of one case.

    The seeds of a case are not independent evidence about other plants, so they are averaged first.
    """
    logs = [np.mean([pair.log_ratio for pair in case]) for case in by_case(pairs).values()]
    if len(logs) == 1:
        logs = [pair.log_ratio for pair in pairs]
    mean, margin = np.mean(logs), np.nan
    if len(logs) > 1:
        margin = stats.t.ppf((1 + CONFIDENCE) / 2, len(logs) - 1) * stats.sem(logs)
    return np.exp(mean), np.exp(mean - margin), np.exp(mean + margin)


def report(pairs: Sequence[Pair], every_case: bool, final: bool) -> str:
    cases = list(by_case(pairs).values())
    sections = {"Groups (each cell is old → new; errors are geometric means)": _groups(pairs)}
    if every_case:
        sections["Cases (medians over seeds)"] = _cases(cases)
    else:
        by_ratio = sorted(cases, key=lambda case: -ratio_interval(case)[0])
        by_error = sorted(cases, key=lambda case: -np.median([counted(pair.new) for pair in case]))
        sections["Highest ratios of new to old"] = _cases(by_ratio[:WORST_SHOWN])
        sections["Largest new errors on simulated plants"] = _cases(
            [c for c in by_error if c[0].name not in SETS][:WORST_SHOWN]
        )
    if final:
        sections["Test records"] = _against_peers([case for case in cases if case[0].name in SETS])
    sections["Failures and refusals"] = _troubles(pairs)
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


def _groups(pairs: Sequence[Pair]) -> str:
    names = sorted({group for pair in pairs for group in pair.groups})
    groups = {name: [pair for pair in pairs if name in pair.groups] for name in names} | {"all": pairs}
    rows = []
    for name, members in groups.items():
        linear = [pair for pair in members if pair.reference]
        rows.append(
            [
                name,
                len(by_case(members)),
                _both(members, lambda outcomes: stats.gmean([counted(outcome) for outcome in outcomes])),
                *_ratio_cells(members),
                _over_reference(linear, stats.gmean),
                _both(members, _links),
                _both(members, lambda outcomes: sum(outcome.seconds for outcome in outcomes)),
            ]
        )
    header = ["Group", "Cases", "Error", "Ratio", f"{CONFIDENCE:.0%} interval", "Over Box-Jenkins", "Links", "CPU s"]
    return table(header, rows)


def _cases(cases: Sequence[list[Pair]]) -> str:
    rows = [
        [
            case[0].name,
            _both(case, lambda outcomes: np.median([counted(outcome) for outcome in outcomes])),
            ratio_interval(case)[0],
            _over_reference([pair for pair in case if pair.reference], np.median),
            _both(case, _links),
            _both(case, lambda outcomes: np.median([outcome.seconds for outcome in outcomes])),
            case[0].new.description[:70],
        ]
        for case in cases
    ]
    return table(["Case", "Error", "Ratio", "Over Box-Jenkins", "Links", "CPU s", "New model, first seed"], rows)


def _against_peers(cases: Sequence[list[Pair]]) -> str:
    """A named set has a row for each test, as an RMSE in its own units."""
    rows, suite_ratios = [], []
    for case in cases:
        name, known = case[0].name, SETS[case[0].name]
        sides = [[pair.old for pair in case], [pair.new for pair in case]]
        figures = []
        if known.peer:
            errors = np.array([[np.inf if one.error is None else one.error for one in side] for side in sides])
            figures.append((name, known.peer, errors))
            suite_ratios.append(np.median(errors, axis=1) / known.peer)
        for index, (test, peer) in enumerate(sorted(known.peer_rmse.items())):
            errors = np.array([[one.rmse[index] if one.rmse else np.inf for one in side] for side in sides])
            figures.append((f"{name}, {test}", peer, errors))
        for label, peer, errors in figures:
            medians = np.median(errors, axis=1)
            rows.append([label, _arrow(*medians), peer, _arrow(*medians / peer), _arrow(*errors.max(axis=1) / medians)])
    text = table(["Set", "Median error", "Best peer", "Over best peer", "Worst seed over median"], rows)
    if suite_ratios:
        text += (
            f"\n\nOver the best peer on {len(suite_ratios)} wide and field sets: geometric mean "
            f"{_arrow(*stats.gmean(suite_ratios))}, largest {_arrow(*np.max(suite_ratios, axis=0))}."
        )
    return text


def _troubles(pairs: Sequence[Pair]) -> str:
    rows = [
        [pair.name, pair.seed, side, outcome.status, outcome.description[:160]]
        for pair in pairs
        for side, outcome in (("old", pair.old), ("new", pair.new))
        if outcome.status != "fitted"
    ]
    return table(["Case", "Seed", "Version", "Outcome", "Message"], rows)


def _ratio_cells(pairs: Sequence[Pair]) -> list[Any]:
    ratio, low, high = ratio_interval(pairs)
    return [ratio, "" if np.isnan(low) else f"{low:.2f} to {high:.2f}"]


def _over_reference(pairs: Sequence[Pair], average: Any) -> str:
    if not pairs:
        return ""
    references = np.array([pair.reference for pair in pairs])
    return _both(pairs, lambda outcomes: average([counted(outcome) for outcome in outcomes] / references))


def _links(outcomes: Sequence[Outcome]) -> float:
    return np.median([outcome.links for outcome in outcomes if outcome.links is not None] or [np.nan])


def _both(pairs: Sequence[Pair], figure: Any) -> str:
    return _arrow(figure([pair.old for pair in pairs]), figure([pair.new for pair in pairs]))


def _arrow(old: float, new: float) -> str:
    return f"{_cell(old)} → {_cell(new)}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Padded, so that it reads in a terminal too."""
    if not rows:
        return "None."
    cells = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)

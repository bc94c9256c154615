"""The tables of the report's page, and of a model's view in a notebook."""

import hashlib
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinysid.analysis.comparison import LEVEL, Comparison, average, rms
from tinysid.analysis.operating import OperatingPoint
from tinysid.display.labels import MOST_OUTPUTS, titled
from tinysid.display.page import number, percent, render
from tinysid.export.c_source import cost
from tinysid.model.equations import Writer
from tinysid.model.model import Model
from tinysid.model.view import fact_table, first_equations
from tinysid.report.table_plots import confusion

if TYPE_CHECKING:
    from tinysid.report.report import Report

Table = tuple[Sequence[str], Sequence[Sequence[Any]]]  # a header, and rows
PAGE_EQUATIONS = 200_000  # characters


def report_page(report: "Report") -> str:
    comparison, model = report.comparison, report.comparison.model
    return render(
        "report.html",
        report=report,
        comparison=comparison,
        model=model,
        verdict=report.verdict,
        identity=hashlib.sha256(json.dumps(model.document()).encode()).hexdigest()[:12],
        facts=fact_table(model),
        equations=first_equations(model, PAGE_EQUATIONS),
        most_outputs=MOST_OUTPUTS,
        sources=_sources(report),
        outputs=_labels(comparison) if model.labels else _outputs(comparison),
        records=_records(comparison),
        ranges=_ranges(comparison),
        extrapolation=_extrapolation(comparison),
        points=_points(report.points),
        gains=_gains(model, report.points),
        terms=_terms(model),
        cost=cost(model),
    )


def _sources(report: "Report") -> Table:
    """Each error beside its baselines, and where it was measured."""
    verdict, model, rival = report.verdict, report.comparison.model, report.comparison.rival
    summary, shown = model.summary, number if model.labels else percent
    here, there = (
        ("wrong labels", "log loss") if model.labels else ("over its deviation", "over the training deviation")
    )
    linear = percent(verdict.linear_error) + " (fitted here)" * bool(rival and rival.hindsight)
    rows = [[f"This log ({here})", percent(verdict.error), linear, percent(verdict.constant_error)]]
    if summary.held_error is not None:
        errors = summary.held_error, summary.linear_error, summary.baseline_error
        rows.append([f"Rows held back during the fit ({there})", *map(shown, errors)])
    if summary.training_error is not None:
        rows.append([f"Rows trained on ({there})", shown(summary.training_error), "–", "–"])
    return ["Error on" if model.labels else "RMSE on", "This model", "Linear model", "Constant"], rows


def _outputs(comparison: Comparison) -> Table:
    model, rival, missing = comparison.model, comparison.rival, np.full(len(comparison.model.outputs), np.nan)
    columns = {
        "Output": [titled(signal, 60) for signal in model.outputs],
        "RMSE": comparison.score.rmse.values(),
        "Largest error": np.fmax.reduce(np.abs(comparison.residuals)),
        "Error": map(percent, comparison.errors(comparison.score)),
        "Linear": map(percent, comparison.errors(rival.score) if rival else missing),
        "Constant": map(percent, comparison.constant_errors),
        f"{LEVEL:.0%} band, ±": missing if comparison.band is None else comparison.band,
        "Within it": map(percent, comparison.coverage),
    }
    return list(columns), list(zip(*columns.values(), strict=True))


def _labels(comparison: Comparison) -> Table:
    counts, names = confusion(comparison), comparison.model.labels or ()
    true, given = counts.sum(axis=1), counts.sum(axis=0)
    rows = [
        [name, f"{true[k]:,}", *(percent(counts[k, k] / total if total else None) for total in (true[k], given[k]))]
        for k, name in enumerate(names)
    ]
    rows += [["(labels not in the training data)", f"{true[-1]:,}", "0%", "–"]] * bool(true[-1])
    return ["Label", "Rows", "Found (recall)", "Right when given (precision)"], rows


def _records(comparison: Comparison) -> Table:
    rows = [
        [run.name, f"{len(run.u):,}", percent(comparison.run_error(run)), f"{run.seen:.0%}" if run.seen else "no"]
        for run in comparison.runs
    ]
    return ["Record", "Rows", "Error", "Trained on"], rows


def _ranges(comparison: Comparison) -> Table:
    def span(low: float, high: float) -> str:
        return f"{number(low, 5)} to {number(high, 5)}"

    u, outside = comparison.u[comparison.scored], comparison.outside[comparison.scored].mean(axis=0)
    columns = zip(comparison.model.inputs, np.fmin.reduce(u), np.fmax.reduce(u), outside, strict=True)
    rows = [
        [titled(signal, 60), span(signal.low, signal.high), span(low, high), percent(share)]
        for signal, low, high, share in sorted(columns, key=lambda column: -column[3])
    ]
    return ["Input", "Training range", "This log", "Rows out of range"], rows


def _extrapolation(comparison: Comparison) -> list[float]:
    """The error with an input out of range, and with none; empty unless there are rows of both kinds."""
    outside = comparison.outside.any(axis=1)
    sides = [comparison.residuals[comparison.scored & rows] for rows in (outside, ~outside)]
    if comparison.model.labels or not all(map(len, sides)):
        return []
    return [average(rms(side) / comparison.deviations) for side in sides]


def _points(points: list[OperatingPoint]) -> Table:
    if not points:
        return [], []
    model = points[0].model
    step, unit = (model.sample_time, "s") if model.sample_time else (1, "samples")
    signals = np.array([np.append(point.near.u, point.near.y) for point in points]).T
    rows = [
        [titled(signal, 60), *(number(value, 4) for value in values)]
        for signal, values in zip(model.inputs + model.outputs, signals, strict=True)
    ]
    rows += [
        ["Largest pole, in size", *(number(np.abs(point.poles).max(initial=0), 5) for point in points)],
        [f"Longest time constant ({unit})", *(number(step * point.slowest) for point in points)],
        ["Comes to rest", *("yes" if point.at_rest and point.stable else "no" for point in points)],
    ]
    return ["Operating point", *(point.name for point in points)], rows


def _gains(model: Model, points: list[OperatingPoint]) -> Table:
    gains, used = [np.where(point.stable, point.gains, np.nan) for point in points], np.unique(model.network.source)
    rows = [
        [f"{titled(model.inputs[index])} → {titled(signal)}", *(number(gain[output, index]) for gain in gains)]
        for output, signal in enumerate(model.outputs)
        for index in used[used < len(model.inputs)]
    ]
    return ["Steady gain", *(point.name for point in points)], rows if points else []


def _terms(model: Model) -> Table:
    """A read-out's coefficients as the equations have them. Its constant, a blend of weights, is left out."""
    network, writer, rows = model.network, Writer(model, 5), []
    for link, error in zip(network.trainable, model.evidence.standard_errors, strict=False):
        source, target, weight = network.source[link], network.target[link], network.weight[link]
        if source == network.input_count:
            continue
        term, factor = writer.value(source, network.delay[link]), writer.scale[target] / writer.scale[source]
        doubt = "not determined" if error is None else "within 2 errors of zero" * bool(abs(weight) < 2 * error)
        rows.append(
            [network.names[target], term, number(weight * factor, 5), number(error and error * factor, 2), doubt]
        )
    return ["Output", "Term", "Coefficient", "Standard error", ""], rows

"""Plots of a dynamic model against a log."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tinysid.analysis.comparison import LEVEL, Comparison
from tinysid.analysis.residuals import CONFIDENCE, Correlations, Horizons
from tinysid.arrays import Floats, Ints
from tinysid.display.drawing import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    Plot,
    legend,
    logarithmic,
    panels,
    short,
    styled,
    thinned,
)
from tinysid.display.labels import MOST_OUTPUTS, columns_for, time_unit, titled
from tinysid.model.intervals import deviations
from tinysid.selection.correlation import autocorrelation

CLOSE_UP = 150  # rows
MOST_INPUTS = 4
MOST_BREAKS = 100


@styled
def simulation(comparison: Comparison) -> Plot:
    """The whole log, and beside it a close-up of where the error is largest."""
    outputs, (time, unit) = comparison.worst_outputs(MOST_OUTPUTS), _clock(comparison)
    widths = (5, 3) if len(time) > 2 * CLOSE_UP else (1,)
    figure, axes = panels(len(outputs) * len(widths), len(widths), 2.3 if len(outputs) == 1 else 1.3, widths)
    for output, whole in zip(outputs, axes[:: len(widths)], strict=True):
        whole.set(title=titled(comparison.model.outputs[output]), xlabel=unit)
        _mark_records(whole, comparison, time)
        _draw_run(whole, comparison, output, time, slice(None), band=len(widths) == 1)
    for output, close in zip(outputs, axes[1::2], strict=True) if len(widths) > 1 else ():
        energy = np.cumsum(np.square(np.nan_to_num(comparison.residuals[:, output])))
        first = int(np.argmax(energy[CLOSE_UP:] - energy[:-CLOSE_UP])) + 1
        close.set(title="The worst stretch", xlabel=unit)
        close.locator_params(axis="x", nbins=4)
        _draw_run(close, comparison, output, time, slice(first, first + CLOSE_UP), band=True)
    return legend(figure)


def _draw_run(axes: Axes, comparison: Comparison, output: int, time: Floats, rows: slice, band: bool) -> None:
    time, measured = time[rows], comparison.measured[rows, output]
    modelled = np.where(comparison.running_free[rows], comparison.modelled[rows, output], np.nan)
    alone = ~np.isnan(measured) & np.isnan(np.roll(measured, 1)) & np.isnan(np.roll(measured, -1))
    axes.plot(*thinned(time, measured), color=INK, linewidth=1.3 if band else 0.9, label="measured")
    axes.plot(*thinned(time[alone], measured[alone], 300), ".", color=INK)  # a line does not show a lone sample
    axes.plot(*thinned(time, modelled), color=ORANGE, linewidth=1 if band else 0.7, label="simulated")
    if band and comparison.band is not None:
        edges = modelled - comparison.band[output], modelled + comparison.band[output]
        axes.fill_between(time, *edges, color=ORANGE, alpha=0.15, linewidth=0, label=f"{LEVEL:.0%} band")
    axes.set_xlim(time[0], max(time[-1], time[0] + 1e-9))


@styled
def errors(comparison: Comparison) -> Plot:
    outputs, (time, unit) = comparison.worst_outputs(MOST_OUTPUTS), _clock(comparison)
    figure, all_axes = panels(len(outputs), 1 if len(outputs) < 3 else 2, 1.2)
    outside = comparison.outside.any(axis=1)
    for output, axes in zip(outputs, all_axes, strict=True):
        error = np.where(comparison.running_free, (comparison.measured - comparison.modelled)[:, output], np.nan)
        most = 1400 if len(outputs) < 3 else 700
        axes.set(title=f"Error of {titled(comparison.model.outputs[output])}", xlabel=unit)
        _mark_records(axes, comparison, time)
        if comparison.band is not None:
            width = comparison.band[output]
            axes.hlines([-width, width], 0, time[-1], ORANGE, "--", label=f"{LEVEL:.0%} band", zorder=3)
        known = ~np.isnan(comparison.measured[:, output])
        axes.plot(*thinned(time[known], error[known], most), color=INK, linewidth=0.6, label="measured − simulated")
        if outside.any():
            at = np.unique(np.flatnonzero(outside) // (block := len(time) // 300 + 1)) * block
            style: dict[str, Any] = {"color": PURPLE, "transform": axes.get_xaxis_transform(), "linewidth": 2}
            axes.vlines(time[at], 0, 0.06, label="an input is out of range", **style)
    return legend(figure)


@styled
def inputs(comparison: Comparison) -> Plot:
    shown, (time, unit) = most_outside(comparison, MOST_INPUTS), _clock(comparison)
    figure, all_axes = panels(len(shown), 1 if len(shown) < 3 else 2, 1.2)
    for index, axes in zip(shown, all_axes, strict=True):
        signal, u, outside = comparison.model.inputs[index], comparison.u[:, index], comparison.outside[:, index]
        axes.set(title=titled(signal), xlabel=unit)
        _mark_records(axes, comparison, time)
        axes.plot(*thinned(time, u), color=INK, linewidth=0.6)
        shade_range(axes, "y", signal.low, signal.high)
        if outside.any():
            axes.plot(*thinned(time[outside], u[outside], 200), ".", color=PURPLE, label="out of range")
    return legend(figure)


def most_outside(comparison: Comparison, most: int) -> Ints:
    return np.sort(np.lexsort((~comparison.used, -comparison.outside.sum(axis=0)))[:most])


def shade_range(axes: Axes, side: str, low: float, high: float) -> None:
    span = axes.axhspan if side == "y" else axes.axvspan
    span(low, high, color=GREEN, alpha=0.13, linewidth=0, label="training range")


@styled
def horizon(comparison: Comparison, curves: Horizons) -> Plot:
    outputs = comparison.worst_outputs(MOST_OUTPUTS)
    figure, all_axes = panels(len(outputs), max(columns_for(len(outputs)), 1), 1.7 if len(outputs) < 3 else 1.3)
    for output, axes in zip(outputs, all_axes, strict=True):
        axes.set(title=short(comparison.model.output_names[output]), xlabel="steps ahead", ylabel="error (%)")
        model, repeated = (np.maximum(100 * curve[:, output], 1e-14) for curve in (curves.model, curves.last_value))
        if np.isnan(model).all():
            continue
        axes.plot(curves.steps, model, "o-", color=BLUE, label="this model")
        axes.plot(curves.steps, repeated, "o-", color=GREY, label="repeat the last value")
        free = np.full(len(model), max(100 * curves.free_run[output], 1e-14))
        axes.plot(curves.steps, free, "--", color=BLUE, label="free run")
        logarithmic(axes, "y")
        logarithmic(axes, "x")
        axes.set_xticks(curves.steps[:: 1 if len(outputs) < 3 else 2])
    return legend(figure)


@styled
def residuals(comparison: Comparison, found: Correlations, curves: Horizons) -> Plot:
    """Autocorrelation, and cross-correlation with the inputs that stand out most over all the outputs."""
    model, outputs = comparison.model, comparison.worst_outputs(MOST_OUTPUTS)
    columns = 2 if model.inputs else 1
    figure, all_axes = panels(len(outputs) * columns, columns, 1.6 if len(outputs) == 1 else 1.0)
    one_step = autocorrelation(curves.one_step, len(found.auto) - 1)
    standing = (found.peaks / np.maximum(found.spread, 1e-12)).max(axis=0)
    shown = np.sort(np.argsort(-standing, kind="stable")[:MOST_INPUTS])
    for row, output in enumerate(outputs):
        axes, name = all_axes[row * columns], short(model.output_names[output], 20)
        bound = deviations(CONFIDENCE) / np.sqrt(max(np.isfinite(curves.one_step[:, output]).sum(), 1))
        axes.set(title=f"Error of {name} with itself", xlabel="lag (samples)")
        axes.axhspan(-min(bound, 1), min(bound, 1), color=GREY, alpha=0.25, linewidth=0, label="99% bounds")
        axes.plot(found.auto[:, output], color=GREY, label="free run")
        axes.plot(one_step[:, output], color=INK, label="one step ahead")
        for colour, index in zip(COLOURS, shown, strict=False):
            axes, bound = all_axes[row * columns + 1], found.bounds[output, index]
            axes.set(title=f"Free-run error of {name} with the inputs", xlabel="samples by which the input leads")
            axes.plot(
                found.lags, found.cross[:, output, index], color=colour, label=" " + short(model.input_names[index], 16)
            )
            axes.hlines([-bound, bound], found.lags[0], found.lags[-1], colour, ":", linewidth=0.9)
    return legend(figure)


def _clock(comparison: Comparison) -> tuple[Floats, str]:
    step, unit = time_unit(comparison.model.sample_time, len(comparison.u))
    return step * np.arange(len(comparison.u)), f"time ({unit})" + ", records end to end" * (len(comparison.runs) > 1)


def _mark_records(axes: Axes, comparison: Comparison, time: Floats) -> None:
    """Shade what is not scored: each warm-up, and training records beside new ones."""
    axes.set_xlim(0, max(time[-1], 1e-9))
    if len(comparison.runs) > MOST_BREAKS:
        return
    step = time[-1] / max(len(time) - 1, 1)
    lengths = [
        min(comparison.warmup, len(run.u)) if run in comparison.judged else len(run.u) for run in comparison.runs
    ]
    style: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "zorder": 0.4}
    if any(lengths):
        spans = step * np.column_stack([comparison.starts[:-1], lengths])
        axes.broken_barh(spans.tolist(), (0, 1), color=PALE, linewidth=0, label="not scored", **style)
    if len(comparison.runs) > 1:
        axes.vlines(step * comparison.starts[1:-1], 0, 1, GREY, linewidth=0.8, **style)

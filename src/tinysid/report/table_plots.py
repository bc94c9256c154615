"""Plots of a static model or a classifier against a table."""

from typing import Any

import numpy as np

from tinysid.analysis.comparison import LEVEL, Comparison
from tinysid.arrays import Floats, Ints
from tinysid.display.drawing import BLUE, GREY, INK, ORANGE, Plot, legend, panels, short, styled
from tinysid.display.labels import MOST_OUTPUTS, columns_for, titled
from tinysid.report.log_plots import most_outside, shade_range

MOST_DOTS = 1500
MOST_INPUTS = 6
MOST_LABELS = 12
BINS = 10
DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 3, "markeredgewidth": 0, "alpha": 0.6}


def _some_rows(comparison: Comparison, errors: Floats, most: int) -> Ints:
    """Rows spread over the table, and those with the largest errors."""
    rows = np.flatnonzero(comparison.scored)
    return np.union1d(rows[:: len(rows) // most + 1], rows[np.argsort(-np.abs(errors[rows]))[:20]])


@styled
def fit(comparison: Comparison) -> Plot:
    outputs = comparison.worst_outputs(MOST_OUTPUTS)
    figure, axes = panels(3 * len(outputs), 3, 2.2 if len(outputs) == 1 else 1.5)
    for row, output in enumerate(outputs):
        parity, against, spread = axes[3 * row : 3 * row + 3]
        errors = comparison.residuals[:, output]
        rows = _some_rows(comparison, errors, MOST_DOTS // len(outputs))
        measured, modelled = comparison.measured[rows, output], comparison.modelled[rows, output]
        parity.set(title=titled(comparison.model.outputs[output]), xlabel="predicted", ylabel="measured")
        parity.plot(modelled, measured, color=BLUE, **DOTS)
        parity.plot(ends := [modelled.min(), modelled.max()], ends, color=INK, linewidth=0.8)
        against.set(title="Error", xlabel="predicted")
        against.plot(modelled, errors[rows], color=BLUE, **DOTS)
        spread.set(title="Rows with each error", xlabel="measured − predicted")
        known = errors[np.isfinite(errors)]
        counts, edges = np.histogram(known.astype(np.float32).astype(float), int(np.clip(len(known) ** 0.5, 5, 50)))
        spread.stairs(counts, edges, fill=True, color=BLUE)
        if comparison.band is not None:
            for span in (against.axhspan, spread.axvspan):
                width = comparison.band[output]
                span(-width, width, color=GREY, alpha=0.2, linewidth=0, zorder=0.8, label=f"{LEVEL:.0%} band")
    return legend(figure)


@styled
def inputs(comparison: Comparison) -> Plot:
    """The error against each input, which shows both a missed effect and what happens beyond the training range."""
    model, shown = comparison.model, most_outside(comparison, MOST_INPUTS)
    if model.labels:
        errors, name = (comparison.measured * comparison.modelled).sum(axis=1) - 1, "p(true label)"
    else:
        output = comparison.worst_outputs(1)[0]
        errors, name = comparison.residuals[:, output], f"error of {short(model.output_names[output], 14)}"
    rows = _some_rows(comparison, errors, MOST_DOTS // 3)
    figure, all_axes = panels(len(shown), columns_for(len(shown)), 1.4)
    for index, axes in zip(shown, all_axes, strict=True):
        signal, outside = model.inputs[index], comparison.outside[rows, index]
        points = np.array([comparison.u[rows, index], errors[rows] + bool(model.labels)])
        axes.set(xlabel=titled(signal), ylabel=name)
        axes.plot(*points[:, ~outside], color=BLUE, **DOTS)
        shade_range(axes, "x", signal.low, signal.high)
        if outside.any():
            axes.plot(*points[:, outside], color=ORANGE, label="out of range", **DOTS)
    return legend(figure)


def confusion(comparison: Comparison) -> Ints:
    """Counts by true label and given label. The last row is for labels that the model does not know."""
    measured, modelled = comparison.measured[comparison.scored], comparison.modelled[comparison.scored]
    counts = np.zeros((modelled.shape[1] + 1, modelled.shape[1]), dtype=np.int64)
    np.add.at(counts, (np.where(measured.any(axis=1), measured.argmax(axis=1), -1), modelled.argmax(axis=1)), 1)
    return counts


@styled
def labels(comparison: Comparison) -> Plot:
    """The confusion matrix of the commonest labels, and whether a stated probability can be believed."""
    figure, (matrix, belief) = panels(2, 2, 2.8)
    counts, names = confusion(comparison)[:-1], comparison.model.labels or ()
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_LABELS])
    counts, places = counts[np.ix_(shown, shown)], np.arange(len(shown))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    matrix.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1.1, shading="nearest")
    for row, column in np.argwhere((counts > 0) | (len(shown) < 5)):
        colour = "white" if shares[row, column] > 0.6 else INK
        matrix.text(column, row, f"{counts[row, column]:,}", color=colour, ha="center", va="center")
    across, down = ([short(names[label], most) for label in shown] for most in (max(44 // len(shown), 4), 10))
    if len(set(across)) < len(shown):  # cut short, they can no longer be told apart
        across, down = [str(place + 1) for place in places], [f"{short(down[k], 8)} {k + 1}" for k in places]
    matrix.set_xticks(places, across)
    matrix.set_yticks(places, down)
    matrix.set(title="Rows by true label", xlabel="label given", ylim=(len(shown) - 0.5, -0.5))
    matrix.grid(False)

    measured, modelled = comparison.measured[comparison.scored], comparison.modelled[comparison.scored]
    stated, right = modelled.max(axis=1), measured[np.arange(len(measured)), modelled.argmax(axis=1)]
    groups = np.array_split(np.argsort(stated), int(np.clip(len(stated) // 20, 1, BINS)))
    belief.plot(ends := [100 / len(names), 100], ends, "--", color=GREY, label="as stated")
    points = 100 * np.array([(stated[group].mean(), right[group].mean()) for group in groups])
    belief.plot(*points.T, "o-", color=BLUE, label="this model")
    belief.set(title="How often the label given is right", xlabel="its stated probability (%)", ylabel="right (%)")
    return legend(figure)

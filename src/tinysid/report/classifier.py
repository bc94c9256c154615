"""The table and the plots that only a classifier has."""

import numpy as np
from matplotlib.axes import Axes

from tinysid.analysis.assessment import Assessment
from tinysid.arrays import Ints
from tinysid.display.drawing import BLUE, GREY, INK, Plot, legend, panels, short, styled
from tinysid.display.page import percent
from tinysid.report.static_plots import against_inputs
from tinysid.report.tables import PageTable

MOST_LABELS = 12
FEW_LABELS = 4  # with more, empty cells of the matrix stay blank
AXIS_CHARACTERS = 44  # that fit under the matrix
MOST_BINS, BIN_ROWS = 10, 20


def table(assessment: Assessment) -> PageTable:
    counts, rows = _confusion(assessment), []
    true, given = counts.sum(axis=1), counts.sum(axis=0)
    for index, name in enumerate(assessment.model.labels or ()):
        right = counts[index, index]
        recall, precision = (right / total if total else None for total in (true[index], given[index]))
        rows.append([name, f"{true[index]:,}", percent(recall), percent(precision)])
    if true[-1]:
        rows.append(["(labels not in the training data)", f"{true[-1]:,}", "0%", "–"])
    return PageTable(["Label", "Rows", "Found (recall)", "Right when given (precision)"], rows)


@styled
def fit(assessment: Assessment) -> Plot:
    figure, (left, right) = panels(2, 2, 2.8)
    _draw_confusion(left, assessment)
    _draw_reliability(right, assessment)
    return legend(figure)


def inputs(assessment: Assessment) -> Plot:
    of_true_label = (assessment.measured * assessment.modelled).sum(axis=1)
    return against_inputs(assessment, of_true_label, 1 - of_true_label, "p(true label)")


def _confusion(assessment: Assessment) -> Ints:
    """Counts by true label and given label. The last row is for labels that the model does not know."""
    measured, modelled = assessment.measured[assessment.scored], assessment.modelled[assessment.scored]
    true = np.where(measured.any(axis=1), measured.argmax(axis=1), -1)
    counts = np.zeros((modelled.shape[1] + 1, modelled.shape[1]), dtype=np.int64)
    np.add.at(counts, (true, modelled.argmax(axis=1)), 1)
    return counts


def _draw_confusion(axes: Axes, assessment: Assessment) -> None:
    """Of the commonest labels."""
    counts = _confusion(assessment)[:-1]
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_LABELS])
    counts, places = counts[np.ix_(shown, shown)], np.arange(len(shown))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1.1, shading="nearest")
    for row, column in np.argwhere((counts > 0) | (len(shown) <= FEW_LABELS)):
        colour = "white" if shares[row, column] > 0.6 else INK
        axes.text(column, row, f"{counts[row, column]:,}", color=colour, ha="center", va="center")

    names = [(assessment.model.labels or ())[index] for index in shown]
    across = [short(name, max(AXIS_CHARACTERS // len(shown), 4)) for name in names]
    down = [short(name, 10) for name in names]
    if len(set(across)) < len(shown):  # cut short, they can no longer be told apart
        across = [str(place + 1) for place in places]
        down = [f"{short(name, 8)} {number}" for name, number in zip(names, across, strict=True)]
    axes.set_xticks(places, across)
    axes.set_yticks(places, down)
    axes.set(title="Rows by true label", xlabel="label given", ylim=(len(shown) - 0.5, -0.5))
    axes.grid(False)


def _draw_reliability(axes: Axes, assessment: Assessment) -> None:
    """Whether a stated probability can be believed."""
    measured, modelled = assessment.measured[assessment.scored], assessment.modelled[assessment.scored]
    stated, right = modelled.max(axis=1), measured[np.arange(len(measured)), modelled.argmax(axis=1)]
    groups = np.array_split(np.argsort(stated), int(np.clip(len(stated) // BIN_ROWS, 1, MOST_BINS)))
    points = 100 * np.array([(stated[group].mean(), right[group].mean()) for group in groups])
    ends = [100 / modelled.shape[1], 100]
    axes.plot(ends, ends, "--", color=GREY, label="as stated")
    axes.plot(*points.T, "o-", color=BLUE, label="this model")
    axes.set(title="How often the label given is right", xlabel="its stated probability (%)", ylabel="right (%)")

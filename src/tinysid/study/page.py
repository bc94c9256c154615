"""A study as tables, plots and one offline page."""

import numpy as np

from tinysid.display.drawing import COLOURS, GREY, INK, Plot, legend, logarithmic, panels, short, styled
from tinysid.display.page import number, percent, render
from tinysid.study.findings import Findings
from tinysid.study.trials import NOISE, UNPRUNED

HeaderAndRows = tuple[list[str], list[list[str]]]
MOST_LABELS = 30


def page_of(study: Findings) -> str:
    return render(
        "study.html",
        study=study,
        seeds=len(study.runs(UNPRUNED)),
        noise=NOISE,
        summary=summary_table(study),
        robustness=robustness_table(study),
        agreement=[[one, *(percent(study.agreement(one, other)) for other in study.methods)] for one in study.methods],
        fronts=_fronts(study),
        matrices=_matrices(study),
    )


def summary_table(study: Findings) -> HeaderAndRows:
    header = ["Method", "Test error", "Links", "Seconds", "Spread", "Failures", "Agreement"]
    return header, [
        [
            *(name, _error(study, own.error), number(own.links, 4), f"{own.seconds:.1f}"),
            *map(percent, (own.spread, own.failure_rate, own.agreement)),
        ]
        for name, own in study.figures.items()
    ]


def _error(study: Findings, error: float | None) -> str:
    if error is None:
        return "failed"
    return number(error) if study.model.labels else percent(error)


def robustness_table(study: Findings) -> HeaderAndRows:
    first = study.figures[UNPRUNED]
    header = ["Method", "Test", *first.conditions, *(f"departure at {gain}× amplitude" for gain in first.departures)]
    return header, [
        [
            name,
            *(_error(study, error) for error in (own.error, *own.conditions.values())),
            *("failed" if gap is None else percent(gap) for gap in own.departures.values()),
        ]
        for name, own in study.figures.items()
    ]


@styled
def _fronts(study: Findings) -> Plot:
    figure, (left, right) = panels(2, 2, 2.9)
    sizes = np.arange(1, study.model.links + 1)
    measure, unit = ("log loss", 1) if study.model.labels else ("error, %", 100)
    for index, name in enumerate([*study.methods, UNPRUNED]):
        colour = INK if name == UNPRUNED else (*COLOURS, GREY)[min(index, len(COLOURS))]
        width = max(3.4 - 1.1 * index, 1.1)  # the first lines are wide, so that they show under later ones
        runs = study.runs(name)
        within = np.full((len(runs), len(sizes)), np.inf)
        for row, trial in zip(within, runs, strict=True):
            for links, error in trial.front:
                row[links - 1 :] = np.minimum(row[links - 1 :], error)
        left.step(sizes, unit * np.median(within, axis=0) + 1e-12, where="post", color=colour, linewidth=width)
        points = np.array([(trial.links, unit * trial.error + 1e-12) for trial in runs if trial.error is not None])
        right.plot(*points.reshape(-1, 2).T, "o", color=colour, alpha=0.8, label=name)
    for axes, title in ((left, "Least validation error within a size"), (right, "Test error of each run's choice")):
        axes.set(title=title, xlabel="links", ylabel=measure, xlim=(0, 1.04 * sizes[-1]))
        logarithmic(axes, "y")
        axes.set_ylim(top=min(axes.get_ylim()[1], max(3 * unit, 2 * axes.get_ylim()[0])))
    return legend(figure)


@styled
def _matrices(study: Findings) -> Plot:
    """A row for each unit and a column for each value that is read; frozen links are left out."""
    network = study.model.network
    links = network.trainable
    values, column = np.unique(np.column_stack([network.source, network.delay])[links], axis=0, return_inverse=True)
    targets, row = np.unique(network.target[links], return_inverse=True)
    columns = 2 if len(values) > 16 else 3
    figure, axes = panels(len(study.methods), columns, float(np.clip(0.15 * len(targets), 0.5, 3)) + 0.45)
    for name, own in zip(study.methods, axes, strict=True):
        shares = np.full((len(targets), len(values)), np.nan)
        shares[row, column.ravel()] = np.mean([np.isin(links, trial.kept) for trial in study.runs(name)], axis=0)
        own.imshow(shares, cmap="Blues", vmin=-0.12, vmax=1, aspect="auto", interpolation="none")
        left, bottom, width, height = own.get_position().bounds
        room = 0.45 / figure.get_size_inches()[1]
        own.set(title=name, position=(left, bottom + room, width, height - room))
        own.grid(visible=False)
        sources = [short(network.value_name(*value), 14) for value in values] if len(values) <= MOST_LABELS else []
        units = [short(network.names[unit], 10) for unit in targets] if len(targets) <= MOST_LABELS else []
        own.set_xticks(range(len(sources)), sources, rotation=90, fontsize=7)
        own.set_yticks(range(len(units)), units, fontsize=7)
    return figure

"""`validate`: a model judged on records, as words, plots and a page."""

import html
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from threadpoolctl import threadpool_limits

from tinysid.analysis.comparison import Comparison
from tinysid.analysis.operating import operating_points
from tinysid.analysis.residuals import correlations, horizons
from tinysid.data.record import Record
from tinysid.display.drawing import Plot
from tinysid.display.labels import MOST_OUTPUTS
from tinysid.display.wiring import wiring
from tinysid.errors import DataError, OptionError, warn
from tinysid.files import PathLike, write_text
from tinysid.model.model import Model
from tinysid.report import log_plots, model_plots, table_plots
from tinysid.report.verdict import judge
from tinysid.report.writing import report_page


class Report:
    """`verdict` is the judgement. `plots` names the plots that this model has, and `plot` draws one."""

    def __init__(self, comparison: Comparison, notes: Sequence[str]) -> None:
        model = comparison.model
        self.comparison, self.notes = comparison, tuple(notes)
        self.horizons = None if model.static else horizons(comparison)
        self.correlations = None if model.static else correlations(comparison)
        self.points = [] if model.static else operating_points(model, comparison.u, comparison.itself_linear)
        self.verdict = judge(comparison, self.horizons, self.correlations, self.points)

    @property
    def plots(self) -> tuple[str, ...]:
        return tuple(self._drawings)

    def plot(self, name: str) -> Plot:
        """A new Matplotlib figure."""
        if name not in self._drawings:
            raise OptionError(f"This report has no plot {name!r}. It has: {', '.join(self.plots)}")
        return self._drawings[name]()

    def html(self) -> str:
        with threadpool_limits(1):  # small matrices, on which threads only wait for each other
            return report_page(self)

    def save(self, path: PathLike) -> None:
        write_text(path, self.html())

    def __repr__(self) -> str:
        return str(self.verdict)

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html())}" style="width:100%;height:700px;border:0"></iframe>'

    @cached_property
    def _drawings(self) -> dict[str, Callable[[], Plot]]:
        comparison, points, model = self.comparison, self.points, self.comparison.model
        outputs, drawings = comparison.worst_outputs(MOST_OUTPUTS), {}
        if self.horizons and self.correlations:
            drawings["simulation"] = partial(log_plots.simulation, comparison)
            drawings["error"] = partial(log_plots.errors, comparison)
            drawings["horizon"] = partial(log_plots.horizon, comparison, self.horizons)
            drawings["residuals"] = partial(log_plots.residuals, comparison, self.correlations, self.horizons)
        else:
            drawings["fit"] = partial(table_plots.labels if model.labels else table_plots.fit, comparison)
        if model.inputs:
            drawings["inputs"] = partial(table_plots.inputs if model.static else log_plots.inputs, comparison)
        if model.inputs and points:
            drawings["steps"] = partial(model_plots.steps, points, outputs)
            drawings["bode"] = partial(model_plots.bode, points, outputs)
        if any(len(point.poles) for point in points):
            drawings["poles"] = partial(model_plots.poles, points)
        drawings["wiring"] = partial(wiring, model.network)
        if len(model.summary.history) > 1 or model.summary.path:
            drawings["training"] = partial(model_plots.training, model)
        return dict(drawings)


def validate(
    model: Model,
    records: Record | Sequence[Record],
    warmup: int | None = None,
    *,
    names: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Judge a model on records that it has not seen, after a warm-up as in `Model.score`.

    `names` has one for each record, and `notes` are lines to show on the page.
    """
    given = list(records) if isinstance(records, list | tuple) else [records]
    checked = [record for record in given if isinstance(record, Record)]
    if not isinstance(model, Model) or not checked or len(checked) < len(given):
        raise DataError("validate takes a Model, and a Record or a list of them from tinysid.read(path, ...)")
    names = [f"record {index + 1}" for index in range(len(checked))] if names is None else names
    if len(names) != len(checked):
        raise OptionError(f"There are {len(checked)} records and {len(names)} names")
    with threadpool_limits(1):
        report = Report(Comparison(model, checked, names, warmup), notes)
    if not report.verdict.unseen:
        warn("The model was trained on this log, so the report flatters it. Give a log that it has not seen.")
    return report

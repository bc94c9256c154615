"""The groups of options that several commands share: those of `fit`, and those for reading a log."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.data.options import ReadOptions
from tinysid.fitting.options import CHOICES, flag

Command = Callable[..., None]


def _flag(name: str, kind: Any, metavar: str | None, text: str, spelling: str = "") -> inspect.Parameter:
    option = typer.Option(spelling or flag(name), metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_FITTING: dict[str, tuple[Any, str]] = {
    "static": (bool, "The rows are independent cases, not a log in time."),
    "classify": (bool, "The output is a column of class labels."),
    "family": (str, "The kind of model. Default: the best of several."),
    "effort": (str, "How much to search. The result repeats exactly. Default: normal."),
    "time_limit": (float, "Stop after this many seconds, with the best model so far."),
    "max_links": (int, "A hard limit on the model's size."),
    "prune": (str, "How to remove links. Default: auto."),
    "states": (int, "States of a linear or recurrent model."),
    "hidden": (int, "Hidden units, or random enhancements."),
    "horizon": (int, "Fit on runs of this many rows, for a plant that is unstable by itself."),
    "enhance": (list[str], "A functional-link net's enhancements. Repeatable."),
    "degree": (int, "The highest degree of the enhancements."),
    "lags": (list[str], "A NARX model's lags: N for all signals, or NAME=N, or NAME=FIRST..LAST. Repeatable."),
    "activation": (str, "The output function under the delta rule."),
    "force": (list[str], "A term that the model must have, such as 'y[k-1]*u[k-1]'. Repeatable."),
    "forbid": (list[str], "A term or link that the model must not have. Repeatable."),
    "protect": (list[str], "A link that pruning must keep, such as 'u[k] -> y'. Repeatable."),
    "trainer": (str, "A classic trainer in place of least squares."),
    "step_size": (float, "The learning rate of a classic trainer."),
    "step_rule": (str, "How that rate changes: not at all, by bold driver, or by line search."),
    "tolerance": (float, "A classic trainer stops at this error."),
    "epochs": (int, "The most passes over the data."),
    "population": (int, "Individuals in the genetic search."),
    "generations": (int, "Generations of the genetic search."),
    "checkpoint": (Path, "A file from which a killed genetic search resumes."),
    "seed": (int, "The same seed gives the same model file. Default: 0."),
    "jobs": (int, "Cores to use. Default: all."),
    "cluster": (str, "The address of a Dask scheduler to work on."),
}
_READING = [
    _flag("time", str, "COLUMN", "The time column; DATE+TIME for two, or 'none'."),
    _flag("time_unit", str, "UNIT", "Unit of a numeric time column: ns, us, ms, s, min, h or d."),
    _flag("time_format", str, "FORMAT", "How stamps are written, such as '%d.%m.%y %H:%M'."),
    _flag("day_first", bool, None, "How to read a date such as 01/02/2024.", "--day-first/--month-first"),
    _flag("sample_time", float, "SECONDS", "Take the rows as this far apart, whatever their stamps."),
    _flag("resample", float, "SECONDS", "Filter the log and resample it to this sample time."),
    _flag("max_gap", float, "SECONDS", "Split the log only where stamps are further apart than this."),
    _flag("separator", str, "CHARACTER", "What stands between cells; also 'tab' or 'space'."),
    _flag("decimal", str, "CHARACTER", "The decimal mark, '.' or ','."),
    _flag("encoding", str, "NAME", "The text encoding, such as cp1252."),
    _flag("header_row", int, "LINE", "The line that names the columns; 0 for none."),
    _flag("data_row", int, "LINE", "The first line of data."),
    _flag("sheet", str, "NAME", "A workbook's sheet, or a variable of a MATLAB file."),
    _flag("missing", list[str], "MARKER", "A text or number that stands for a missing value. Repeatable."),
]


def with_reading(command: Command) -> Command:
    """Add the reading options to a command, which gets them as its keyword argument `reading: ReadOptions`."""
    return _with_group(command, "reading", _READING, ReadOptions)


def with_fit_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the options of `fit` to a command, which gets those given as a dict named `options`."""

    def metavar(name: str, kind: Any) -> str:
        return "|".join(CHOICES[name]) if name in CHOICES else {int: "N", float: "X", Path: "FILE"}.get(kind, "TEXT")

    group = [
        _flag(name, kind, metavar(name, kind), text) for name, (kind, text) in _FITTING.items() if name not in without
    ]
    return lambda command: _with_group(command, "options", group, dict)


def _with_group(command: Command, keyword: str, group: list[inspect.Parameter], gather: Callable[..., Any]) -> Command:
    """Typer sees the group in place of the command's `keyword`, which gets the options given, gathered into one."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {option.name: value for option in group if (value := arguments.pop(option.name)) not in (None, [])}
        command(**arguments, **{keyword: gather(**given)})

    signature = inspect.signature(command)
    parameters = [own for own in signature.parameters.values() if own.name != keyword] + group
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {own.name: own.annotation for own in parameters}
    return wrapper

"""The groups of options that several commands share: those of `fit`, and those for reading a log."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tinysid.data.options import ReadOptions
from tinysid.fitting.options import OPTIONS, flag

Command = Callable[..., None]


def _flag(name: str, kind: Any, metavar: str | None, text: str, spelling: str = "") -> inspect.Parameter:
    option = typer.Option(spelling or flag(name), metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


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


def with_fit_options(name: str = "fit", *, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Add the fit options that the named command takes. It gets those given as a dict named `options`."""
    group = [
        _flag(key, option.values.typed, option.values.metavar, option.help)
        for key, option in OPTIONS.items()
        if name not in option.not_for and key not in without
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

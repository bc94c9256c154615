"""The options that every command which reads a log shares."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tinysid.data.options import ReadOptions


def _flag(name: str, kind: Any, metavar: str | None, text: str, *spellings: str) -> inspect.Parameter:
    option = typer.Option(*spellings or ["--" + name.replace("_", "-")], metavar=metavar, help=text, show_default=False)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


FLAGS = [
    _flag("time", str | None, "COLUMN", "The time column; DATE+TIME for two, or 'none'."),
    _flag("time_unit", str | None, "UNIT", "Unit of a numeric time column: ns, us, ms, s, min, h or d."),
    _flag("time_format", str | None, "FORMAT", "How stamps are written, such as '%d.%m.%y %H:%M'."),
    _flag("day_first", bool | None, None, "How to read a date such as 01/02/2024.", "--day-first/--month-first"),
    _flag("sample_time", float | None, "SECONDS", "Take the rows as this far apart, whatever their stamps."),
    _flag("resample", float | None, "SECONDS", "Filter the log and resample it to this sample time."),
    _flag("max_gap", float | None, "SECONDS", "Split the log only where stamps are further apart than this."),
    _flag("separator", str | None, "CHARACTER", "What stands between cells; also 'tab' or 'space'."),
    _flag("decimal", str | None, "CHARACTER", "The decimal mark, '.' or ','."),
    _flag("encoding", str | None, "NAME", "The text encoding, such as cp1252."),
    _flag("header_row", int | None, "LINE", "The line that names the columns; 0 for none."),
    _flag("data_row", int | None, "LINE", "The first line of data."),
    _flag("sheet", str | None, "NAME", "A workbook's sheet, or a variable of a MATLAB file."),
    _flag("missing", list[str] | None, "MARKER", "A text or number that stands for a missing value. Repeatable."),
]


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading options to a command, which gets them as its keyword argument `reading: ReadOptions`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {flag.name: arguments.pop(flag.name) for flag in FLAGS}
        command(**arguments, reading=ReadOptions(**{name: value for name, value in given.items() if value is not None}))

    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"] + FLAGS
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper

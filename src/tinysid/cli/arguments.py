"""Arguments that several commands take."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tinysid.errors import OptionError
from tinysid.fitting.options import CHOICES, flag

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, from `tinysid fit`.")]
LogPath = Annotated[Path, typer.Argument(metavar="LOG", help="A log: CSV, text, a workbook, MATLAB or Parquet.")]
LogPaths = Annotated[list[Path], typer.Argument(metavar="LOG...", help="One or more logs of the same signals.")]
Inputs = Annotated[list[str] | None, typer.Option("-u", "--input", metavar="COLUMN", help="An input. Repeatable.")]
Outputs = Annotated[list[str], typer.Option("-y", "--output", metavar="COLUMN", help="An output. Repeatable.")]
Warmup = Annotated[int | None, typer.Option(min=0, metavar="N", help="Rows whose measured outputs set the state.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

FIT_OPTIONS: dict[str, tuple[Any, str]] = {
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


def with_fit_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add these options of `fit` (default: all) to a command, which gets those given as a dict named `options`."""

    def parameter(name: str) -> inspect.Parameter:
        kind, text = FIT_OPTIONS[name]
        metavar = "|".join(CHOICES[name]) if name in CHOICES else {int: "N", float: "X", Path: "FILE"}.get(kind, "TEXT")
        option = typer.Option(flag(name), metavar=metavar, help=text, show_default=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = [parameter(name) for name in names or FIT_OPTIONS]

        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {option.name: arguments.pop(option.name) for option in added}
            command(**arguments, options={name: value for name, value in given.items() if value not in (None, [])})

        signature = inspect.signature(command)
        parameters = [own for own in signature.parameters.values() if own.name != "options"] + added
        wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {own.name: own.annotation for own in parameters}
        return wrapper

    return decorate


def check_destination(path: Path, *sources: Path) -> None:
    """Refuse, before any long work, a result that could not be written or would replace what it is made from."""
    import os

    if path.is_dir():
        raise OptionError(f"{path} is a folder; give a file name")
    if path.is_file() and any(source.exists() and path.samefile(source) for source in sources):
        raise OptionError(f"{path} is also read by this command, and would be lost; choose another name")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OptionError(f"{path} cannot be written, since {folder} is not a writable folder")

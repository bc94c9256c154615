"""Reading a log for a model that exists."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tinysid.data.options import ReadOptions

if TYPE_CHECKING:
    from tinysid.data.reading import Log
    from tinysid.model.model import Model


def read_for(model: "Model", path: Path, reading: ReadOptions, **outputs: Any) -> "Log":
    """The model's signals, by name, at its sample time. Other keywords go to `read_log`."""
    from tinysid.data.reading import read_log

    reading = replace(reading, static=model.static, classify=model.labels is not None)
    sample_time = None if model.static else model.sample_time
    return read_log(path, model.input_names, model.output_names, reading, sample_time=sample_time, **outputs)

"""Words and units for axes and tables."""

from tinysid.display.drawing import short
from tinysid.model.describe import with_unit
from tinysid.model.parts import Signal

MOST_OUTPUTS = 8  # with more, plots show those with the largest errors
LONGEST_UNIT = 12  # characters
# Each unit of time in seconds, and the shortest span that is given in it.
TIME_UNITS = {"d": (86400, 5 * 86400), "h": (3600, 5 * 3600), "min": (60, 300), "s": (1, 1), "ms": (1e-3, 0)}


def titled(signal: Signal, most: int = 32) -> str:
    """A signal's name and unit, cut to fit a plot or a table."""
    if with_unit(signal) == signal.name:
        return short(signal.name, most)
    return f"{short(signal.name, most)} ({short(signal.unit or '', LONGEST_UNIT)})"


def time_unit(sample_time: float | None, rows: float) -> tuple[float, str]:
    """The length of a sample in a unit that suits so many rows, and that unit."""
    if sample_time is None:
        return 1, "samples"
    span = rows * sample_time
    return next((sample_time / size, name) for name, (size, shortest) in TIME_UNITS.items() if span >= shortest)


def columns_for(count: int) -> int:
    """For a grid of small panels with few gaps."""
    return 2 if count == 4 else min(count, 3)

"""Words and units for axes and tables."""

from typing import Any

from tinysid.display.drawing import short

MOST_OUTPUTS = 8  # with more, plots show those with the largest errors
TIME_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3}


def titled(signal: Any, most: int = 32) -> str:
    name = short(signal.name, most)
    return f"{name} ({short(signal.unit, 12)})" if signal.unit and signal.unit not in name[1:] else name


def time_unit(sample_time: float | None, rows: float) -> tuple[float, str]:
    """The length of a sample in a unit that suits so many rows, and that unit."""
    if sample_time is None:
        return 1, "samples"
    name = next(
        (name for name, size in TIME_UNITS.items() if rows * sample_time >= (5 * size if size > 1 else size)), "ms"
    )
    return sample_time / TIME_UNITS[name], name


def columns_for(count: int) -> int:
    """For a grid of small panels with few gaps."""
    return count if count < 4 else 2 if count == 4 else 3

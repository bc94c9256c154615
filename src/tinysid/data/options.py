"""What a user can say about a log, where the reader would otherwise detect it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

from tinysid.data.units import SECONDS
from tinysid.errors import OptionError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """None means "detect it". docs/logs.md describes each."""

    time: str | None = None
    time_unit: str | None = None
    time_format: str | None = None
    time_zone: str | None = None
    day_first: bool | None = None
    sample_time: float | None = None
    resample: float | None = None
    max_gap: float | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    data_row: int | None = None
    sheet: str | None = None
    missing: Sequence[str | float] = ()
    units: Mapping[str, str] = field(default_factory=dict)  # by column, in place of what the log says
    static: bool = False
    classify: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.missing, str | int | float):
            object.__setattr__(self, "missing", (self.missing,))
        spans = {"--sample-time": self.sample_time, "--resample": self.resample, "--max-gap": self.max_gap}
        for flag, seconds in spans.items():
            if seconds is not None and not 0 < seconds < math.inf:
                raise OptionError(f"{flag} must be a positive number of seconds, not {seconds}")
        if self.time_unit is not None and self.time_unit not in SECONDS:
            raise OptionError(f"--time-unit must be ns, us, ms, s, min, h or d, not {self.time_unit!r}")
        if self.time_zone is not None:
            try:
                ZoneInfo(self.time_zone)
            except (KeyError, ValueError, OSError):
                raise OptionError(
                    f"--time-zone must be a name such as Europe/Berlin, America/Chicago or UTC, not {self.time_zone!r}"
                ) from None
        try:
            "a".encode(self.encoding or "ascii")
        except LookupError:
            raise OptionError(
                f"--encoding {self.encoding} is not known; try utf-8, cp1250, cp1252, gbk or shift_jis"
            ) from None
        if not isinstance(self.units, Mapping):
            raise OptionError(f"units must be a dict such as {{'Pressure': 'bar'}}, not {self.units!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise OptionError(f"--separator must be one character, 'tab' or 'space', not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if (self.header_row or 0) < 0:
            raise OptionError("--header-row counts lines from 1; 0 says that there is no header")
        if self.data_row is not None and self.data_row <= (self.header_row or 0):
            raise OptionError("--data-row counts lines from 1, and comes after --header-row")

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` names."""
        return self.separator and _SEPARATORS.get(self.separator.lower(), self.separator)

    @cached_property
    def markers(self) -> frozenset[str]:
        return frozenset(str(marker).strip().casefold() for marker in self.missing)

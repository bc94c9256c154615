"""A sensor fault that was found in a log, as data. `str` words it for the user."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tinysid.wording import counted

MOST_STRETCHES_NAMED = 4


class FaultKind(Enum):
    DROPOUT = auto()
    SPIKE = auto()
    FROZEN = auto()
    HANG = auto()  # every signal is frozen
    REPEATS = auto()


class Stretch(NamedTuple):
    """Rows of one record, all counted from 0."""

    record: int
    first: int
    stop: int


@dataclass(frozen=True)
class SensorFault:
    """`value` is the faulty value furthest from the signal's median. `period` is that of repeats, in rows."""

    kind: FaultKind
    signal: str
    is_input: bool
    stretches: tuple[Stretch, ...]
    value: float
    period: float | None
    sample_time: float | None
    records: int

    def __str__(self) -> str:
        count = sum(stretch.stop - stretch.first for stretch in self.stretches)
        name = f"the input {self.signal!r}" if self.is_input else repr(self.signal)
        if self.period:
            period = f"{self.period:.3g} rows"
            if self.sample_time:
                period = f"{self.period * self.sample_time:.3g} s ({period})"
            return f"{name} is updated only every {period}; its {counted(count, 'repeat')} are treated as missing"
        what = {
            FaultKind.DROPOUT: f"Dropout: {name} reads {self.value:g}",
            FaultKind.SPIKE: f"Spike: {name} leaps, as far as {self.value:g},",
            FaultKind.FROZEN: f"Frozen sensor: {name} does not change",
            FaultKind.HANG: "Frozen log: no signal changes",
        }[self.kind]
        places = ", ".join(map(self._place, self.stretches[:MOST_STRETCHES_NAMED]))
        if len(self.stretches) > MOST_STRETCHES_NAMED:
            places += f" and {len(self.stretches) - MOST_STRETCHES_NAMED:,} more"
        return f"{what} in {counted(count, 'row')}, treated as missing: {places}, counting from 0"

    def _place(self, stretch: Stretch) -> str:
        ends = sorted({stretch.first, stretch.stop - 1})
        place = ("row " if len(ends) == 1 else "rows ") + " to ".join(map(str, ends))
        if self.sample_time:
            place += f" ({' to '.join(f'{row * self.sample_time:g}' for row in ends)} s)"
        return f"{place} of record {stretch.record + 1}" if self.records > 1 else place

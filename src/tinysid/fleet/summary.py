"""The table that ranks a fleet's models and flags the poor ones."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from statistics import median
from typing import Literal

from tinysid.model.model import Model
from tinysid.wording import aligned

POOR = 0.5  # of a constant's error: a quarter of the output's variance is left unexplained
OUTLYING = 3.0  # times the fleet's median error
HARMLESS = 0.05  # a smaller error is never called outlying


@dataclass(frozen=True)
class Entry:
    """One log's row. `error` is the validation error over that of a constant, so 0 is perfect and 1 is useless."""

    name: str
    status: Literal["ok", "poor", "kept", "failed", "pending"] = "pending"
    rank: int | None = None
    error: float | None = None
    links: int | None = None
    rows: int | None = None
    description: str = ""
    notes: str = ""


COLUMNS = [field.name for field in fields(Entry)]


def entry_of(name: str, model: Model, reading_notes: Sequence[str]) -> Entry:
    summary = model.summary
    error = summary.training_error if summary.held_error is None else summary.held_error
    share = error / summary.baseline_error if error is not None and summary.baseline_error else None
    notes = "; ".join([*reading_notes, *summary.warnings])
    return Entry(name, "ok", None, share, model.links, summary.rows, summary.description, notes)


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """The best first, with the poor ones flagged; then the logs that were not fitted."""
    fitted = sorted((e for e in entries if e.status == "ok"), key=lambda e: (e.error is None, e.error, e.name))
    typical = median([entry.error for entry in fitted if entry.error is not None] or [0])
    table = []
    for rank, entry in enumerate(fitted, 1):
        if flaw := _flaw(entry.error, typical):
            entry = replace(entry, status="poor", notes="; ".join(filter(None, [flaw, entry.notes])))
        table.append(replace(entry, rank=rank))
    return table + sorted((e for e in entries if e.status != "ok"), key=lambda entry: (entry.status, entry.name))


def _flaw(error: float | None, typical: float) -> str:
    if error is None:
        return "The output does not vary, so the model cannot be judged"
    if error > POOR:
        return "The model explains little of the output"
    if error > max(OUTLYING * typical, HARMLESS):
        return f"The error is over {OUTLYING:g} times the fleet's median"
    return ""


def as_text(entries: Sequence[Entry]) -> str:
    rows = [("Rank", "Log", "Error", "Links", "Status", "Notes")]
    for entry in entries:
        error = "" if entry.error is None else f"{100 * entry.error:.1f}%"
        rank, links = ("", "") if entry.rank is None else (str(entry.rank), str(entry.links))
        rows.append((rank, entry.name, error, links, entry.status, entry.notes))
    return aligned(rows, right=(0, 2, 3))

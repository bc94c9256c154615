"""Small helpers for the text that users read."""

from collections.abc import Container, Sequence


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """A table as text. The columns numbered in `right` are set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{'>' if place in right else '<'}{width}}}" for place, width in enumerate(widths))
    return "\n".join(line.format(*row).rstrip() for row in rows)

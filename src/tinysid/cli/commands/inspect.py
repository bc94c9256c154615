import json
from typing import Any

from tinysid.cli.arguments import AsJson, LogPath
from tinysid.cli.options import with_reading
from tinysid.data.options import ReadOptions
from tinysid.errors import warn
from tinysid.wording import aligned

_CHARACTERS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "spaces", ".": "point"}


@with_reading
def inspect(log: LogPath, as_json: AsJson = False, *, reading: ReadOptions) -> None:
    """Show how a log is read, what its columns hold, and a fit command to start from."""
    from tinysid.data.summary import summarize

    summary = summarize(log, reading)
    print(json.dumps(summary, indent=2) if as_json else _describe(summary))
    for message in summary["warnings"]:
        warn(f"{log}: {message}")


def _describe(summary: dict[str, Any]) -> str:
    detected = [
        f"{key.replace('_', ' ')} {_CHARACTERS.get(str(value), 'none' if value is None else value)}"
        for key, value in summary["detected"].items()
        if key not in ("format", "sample_time_setting")
    ]
    others = [
        f"{lines['count']:,} {reason} (from line {lines['first']})" for reason, lines in summary["other_lines"].items()
    ]
    gaps = [f"{gap['seconds']:.6g} s before line {gap['line']}" for gap in summary["gaps"]]
    facts = [
        ["File", summary["file"]],
        ["Format", ", ".join([summary["detected"]["format"], *detected])],
        ["Rows", f"{summary['rows']:,}" + (f" in {summary['runs']:,} runs" if summary["runs"] > 1 else "")],
        ["Other lines", ", ".join(others) or "none"],
        ["Sample time", _sample_time(summary)],
        ["Gaps", ", ".join(gaps[:5]) + (f" and {len(gaps) - 5:,} more" if len(gaps) > 5 else "") or "none"],
    ]
    columns = [["#", "Name", "Unit", "First", "Min", "Max", "Missing", "Notes"]]
    for column in summary["columns"]:
        kind = f"text, {column['labels']:,} different" if "labels" in column else column["kind"]
        notes = column["flags"] if kind == "number" or "time" in column["flags"] else [kind, *column["flags"]]
        cells = [column[key] for key in ("number", "name", "unit", "first", "min", "max", "missing")]
        columns.append([*map(_cell, cells), ", ".join(notes)])
    text = f"{aligned(facts)}\n\n{aligned(columns)}"
    if summary["command"]:
        text += "\n\nTo fit a model, name each input (what drives the machine) with -u "
        text += f"and each output (what responds) with -y:\n  {summary['command']}"
    return text


def _sample_time(summary: dict[str, Any]) -> str:
    if summary["sample_time"] is None:
        return "unknown; give --time or --sample-time"
    text = f"{summary['sample_time']:.9g} s, {summary['sampling']}"
    if setting := summary["detected"].get("sample_time_setting"):
        return f"{text}, from the setting {setting!r}"
    if time := summary["time"]:
        return f"{text}; time is {' + '.join(map(repr, time['columns']))}, read as {time['read_as']}"
    return text


def _cell(value: Any) -> str:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)  # a file's control codes must not reach the terminal

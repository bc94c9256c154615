"""The exported C, wrapped as an FMI 2.0 co-simulation unit with its sources and a binary for this machine."""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysid.errors import MissingToolError
from tinysid.export.c_source import Source
from tinysid.export.rendering import render
from tinysid.model.model import Model
from tinysid.model.parts import Signal
from tinysid.network.graph import reached


class Host(NamedTuple):
    folder: str  # in the FMU, less its 32 or 64
    ending: str  # of a shared library
    install: str  # how to get a compiler


HOSTS = {
    "win32": Host("win", ".dll", "winget install BrechtSanders.WinLibs.POSIX.UCRT"),
    "darwin": Host("darwin", ".dylib", "xcode-select --install"),
    "linux": Host("linux", ".so", "sudo apt install gcc"),
}
HOST = HOSTS.get(sys.platform, HOSTS["linux"])
SAMPLED = "Inputs are read at the sample instants, start time + k * sample time, and outputs are held in between. "
CONVENTIONS = {
    "static": "Each communication step evaluates the model once, at the inputs set before it.",
    "exact": SAMPLED + "Output k shows from instant k.",
    "feedthrough": SAMPLED + "Output k shows from instant k, with its direct part at the inputs that were last set.",
}


@dataclass(frozen=True)
class Variable:
    name: str
    reference: int
    causality: str
    description: str
    unit: str | None = None
    start: float | str | None = None
    variability: str = "continuous"
    type: str = "Real"


def timing(model: Model) -> str:
    """A key of CONVENTIONS."""
    if model.static:
        return "static"
    return "feedthrough" if any(_direct_inputs(model)) else "exact"


def _direct_inputs(model: Model) -> list[list[int]]:
    """For each output, the inputs that reach it with no delay."""
    network = model.network
    now = network.delay == 0
    found = []
    for output in network.outputs[:, None]:
        seeds = network.outputs if model.labels else output  # each probability depends on every logit
        read = reached(seeds, network.target[now], network.source[now], len(network.kinds))
        found.append(np.flatnonzero(read[: network.input_count]).tolist())
    return found


def fmu_file(source: Source) -> bytes:
    name, model = source.c.name, source.c.model
    compiler = _compiler()
    sources = source.files()
    measures = bool(source.filter)
    variables = _variables(model, source.c.outputs, measures)
    period = model.sample_time or 1.0
    starts = {variable.reference: variable.start or 0.0 for variable in variables if variable.type == "Real"}
    outputs = len(model.network.outputs)
    context = source.context() | {
        "guid": f"{{{uuid.uuid5(uuid.NAMESPACE_OID, ''.join(sources.values()))}}}",
        "variables": variables,
        "starts": [starts.get(reference, 0.0) for reference in range(len(model.inputs) + 2 * outputs)] + [period],
        "period": period,
        "measures": measures,
        "direct_inputs": _direct_inputs(model),
        "convention": CONVENTIONS[timing(model)],
    }
    sources[f"{name}_fmu.c"] = render("fmu.c", **context)
    library = name + HOST.ending
    members: dict[str, str | bytes] = {
        "modelDescription.xml": render("modelDescription.xml", **context),
        f"binaries/{HOST.folder}{64 if sys.maxsize > 2**32 else 32}/{library}": _build(compiler, sources, library),
        **{f"sources/{file}": text for file, text in sources.items()},
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, content in members.items():
            entry = zipfile.ZipInfo(path)  # carries no date, so that an export repeats exactly
            entry.external_attr = 0o644 << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _variables(model: Model, outputs: Sequence[Signal], measures: bool) -> list[Variable]:
    """Real references run through the inputs, the outputs, the measured outputs and the sample time."""

    def trained(signal: Signal) -> str:
        return f"Trained from {signal.low:.6g} to {signal.high:.6g}"

    first, count = len(model.inputs), len(outputs)
    found = [Variable(s.name, k, "input", trained(s), s.unit, s.offset) for k, s in enumerate(model.inputs)]
    found += [Variable(s.name, first + k, "output", trained(s), s.unit) for k, s in enumerate(outputs)]
    if measures:
        text = "Read while use_measured is true"
        for k, s in enumerate(outputs, first + count):
            found.append(Variable(f"{s.name}_measured", k, "input", text, s.unit, s.offset))
        text = "Take in the measured outputs, at the first sample of each communication step"
        found.append(Variable("use_measured", 0, "input", text, start="false", variability="discrete", type="Boolean"))
    if not (model.sample_time or model.static):
        text = "The time between rows of the log, which did not state it"
        found.append(Variable("sample_time", first + 2 * count, "parameter", text, "s", start=1.0, variability="fixed"))
    named: dict[str, Variable] = {}
    for variable in found:
        name = _printable(variable.name) or "_"
        while name in named:
            name += "_"
        named[name] = replace(variable, name=name, unit=_printable(variable.unit or ""))
    return list(named.values())


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _compiler() -> list[str]:
    chosen = os.environ.get("CC", "").strip()
    for command in [shlex.split(chosen, posix=os.name == "posix")] if chosen else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    cause = f"CC names {chosen}, which was not found" if chosen else "none was found"
    raise MissingToolError(
        f"An FMU needs a C compiler, and {cause}. Set CC to one, or install one with: {HOST.install}"
    )


def _build(compiler: list[str], sources: dict[str, str], library: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        program = os.path.abspath(shutil.which(compiler[0]) or "")  # noqa: PTH100 (a link's own name may matter)
        flags = ["-std=c99", "-O2", "-fPIC", "-shared", "-fvisibility=hidden", "-o", library]
        command = [program, *compiler[1:], *flags, *(name for name in sources if name.endswith(".c")), "-lm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise MissingToolError(
                f"{compiler[0]} could not build the FMU; set CC to a C99 compiler.\n{done.stderr[:2000]}"
            )
        return Path(folder, library).read_bytes()

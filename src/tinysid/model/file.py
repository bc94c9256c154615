"""The model file: versioned JSON that holds data only."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError

from tinysid.errors import ModelFileError
from tinysid.files import PathLike, write_text
from tinysid.model.adaptation import Adaptation
from tinysid.model.evidence import Evidence
from tinysid.model.intervals import Intervals
from tinysid.model.migration import migrated
from tinysid.model.parts import Noise, Part, Signal, Start, Summary
from tinysid.network.kinds import KIND_LABELS, Kind
from tinysid.network.network import Network

FORMAT, VERSION = "tinysid-model", 2
MOST_BYTES = 200_000_000
MOST_UNITS = 100_000
MOST_DELAY = 100_000
MOST_STATE = 1_000_000

Index = Annotated[int, Field(ge=0, lt=MOST_UNITS, strict=True)]


class Unit(Part):
    name: str
    kind: Literal[KIND_LABELS]  # type: ignore[valid-type]
    low: float | None = None
    high: float | None = None


class Link(Part):
    source: Index
    target: Index
    delay: Annotated[int, Field(ge=0, le=MOST_DELAY, strict=True)]
    weight: float
    frozen: bool = False


class ModelFile(Part):
    """A tinysid model."""

    format: Literal["tinysid-model"]
    version: Literal[2]
    sample_time: PositiveFloat | None
    inputs: tuple[Signal, ...]
    outputs: Annotated[tuple[Signal, ...], Field(min_length=1)]
    labels: tuple[str, ...] | None
    units: Annotated[tuple[Unit, ...], Field(min_length=1, max_length=MOST_UNITS)]
    output_units: tuple[Index, ...]
    links: tuple[Link, ...]
    start: Start
    noise: Noise
    adaptation: Adaptation | None
    intervals: Intervals | None
    summary: Summary
    evidence: Evidence = Field(default_factory=Evidence)

    def network(self) -> Network:
        """The network, once every size and index has been checked against it."""
        network = Network(
            tuple(unit.name for unit in self.units),
            np.array([Kind.labelled(unit.kind) for unit in self.units], dtype=np.int64),
            np.array([-np.inf if unit.low is None else unit.low for unit in self.units]),
            np.array([np.inf if unit.high is None else unit.high for unit in self.units]),
            np.array([link.source for link in self.links], dtype=np.int64),
            np.array([link.target for link in self.links], dtype=np.int64),
            np.array([link.delay for link in self.links], dtype=np.int64),
            np.array([link.weight for link in self.links], dtype=np.float64),
            np.array([link.frozen for link in self.links], dtype=bool),
            np.array(self.output_units, dtype=np.int64),
        ).check()
        if sum(dict(sorted((link.source, link.delay) for link in self.links)).values()) > MOST_STATE:
            raise ValueError(f"its delays hold more than {MOST_STATE:,} values")
        outputs, dynamic = len(network.outputs), network.plan.dynamic
        sizes = {
            "inputs": len(self.inputs) == network.input_count,
            "outputs": len(self.labels or self.outputs) == outputs and not (self.labels and len(self.outputs) > 1),
            "start.state": len(self.start.state) == dynamic,
            "noise.process": len(self.noise.process) == len(self.units),
            "noise.measurement": len(self.noise.measurement) == outputs,
            "noise.prior": [len(row) for row in self.noise.prior] == [dynamic] * dynamic,
        }
        if wrong := [name for name, fits in sizes.items() if not fits]:
            raise ValueError(f"the size of {wrong[0]} does not fit the network")
        for part in (self.adaptation, self.intervals, self.evidence):
            if part is not None:
                part.check(network)
        return network


PARTS = [name for name in ModelFile.model_fields if name not in ("format", "version", "units", "output_units", "links")]


def to_document(network: Network, parts: dict[str, Any]) -> dict[str, Any]:
    """The file's content, from a network and the other fields of a model."""
    bounds = [[None if np.isinf(bound) else bound for bound in pair] for pair in np.c_[network.low, network.high]]
    units = [
        Unit(name=name, kind=Kind(kind).label, low=low, high=high)
        for name, kind, (low, high) in zip(network.names, network.kinds, bounds, strict=True)
    ]
    columns = {name: getattr(network, name).tolist() for name in Link.model_fields}
    links = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    content = {
        "format": FORMAT,
        "version": VERSION,
        "units": units,
        "links": links,
        "output_units": network.outputs.tolist(),
    }
    return ModelFile.model_validate(content | parts).model_dump(mode="json")


def from_document(document: Any, origin: str) -> tuple[Network, dict[str, Any]]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{origin} is not a tinysid model. Make one with: tinysid fit")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ModelFileError(
            f"{origin} has format version {version}, newer than the {VERSION} that this release reads. Upgrade tinysid."
        )
    try:
        content = ModelFile.model_validate(migrated(document))
        return content.network(), {name: getattr(content, name) for name in PARTS}
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelFileError(f"{origin} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except ValueError as error:
        raise ModelFileError(f"{origin} is damaged: {error}") from error


def write_json(path: PathLike, document: dict[str, Any]) -> None:
    """One line for each field, and for each unit and link, so that two models can be compared line by line."""

    def text(value: Any) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n  " + ",\n  ".join(map(text, value)) + "\n ]"
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    write_text(path, "{\n" + ",\n".join(f' "{name}": {text(value)}' for name, value in document.items()) + "\n}\n")


def read_json(path: PathLike) -> Any:
    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ModelFileError(f"{path} is larger than {MOST_BYTES // 10**6} MB, the limit for a model file")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        cause = f"it is cut short, or is not JSON ({error})" if content.strip() else "it is empty"
        raise ModelFileError(f"{path} is not a tinysid model: {cause}") from error

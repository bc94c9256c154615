"""A fleet's folder: its models, its summary, and the receipts that tell a rerun what is done."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tinysid.data.writing import write_csv
from tinysid.errors import DataError, ModelFileError, OptionError
from tinysid.files import write_text
from tinysid.fleet.summary import COLUMNS, Entry
from tinysid.model.file import write_json
from tinysid.model.model import load


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    """Every file is written in the hidden folder and then moved, so that a kill leaves nothing partial in sight."""

    def __init__(self, path: Path) -> None:
        self.path, self.hidden, self.summary = path, path / ".fleet", path / "summary.csv"
        if path.exists() and not path.is_dir():
            raise OptionError(f"{path} is a file; a fleet is written to a folder")
        if self.summary.exists() and not self._has_own_summary():
            raise OptionError(f"{self.summary} is not a fleet's summary, and would be lost; choose another folder")

    def open(self) -> None:
        self.hidden.mkdir(parents=True, exist_ok=True)
        for leftover in self.hidden.glob("*.part"):
            leftover.unlink(missing_ok=True)

    def model(self, name: str) -> Path:
        return self.path / f"{name}.json"

    def done(self, name: str, recipe: str) -> Entry | None:
        """The log's entry, if its model was made by this recipe and has not been touched since."""
        try:
            receipt = json.loads(self._receipt(name).read_bytes())
            unchanged = (receipt["recipe"], receipt["model"]) == (recipe, file_digest(self.model(name)))
            return Entry(**receipt["entry"]) if unchanged else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def check_free(self, name: str) -> None:
        """A model may be replaced. Another file of that name, such as a log's own metadata, may not."""
        if self.model(name).exists() and not self._receipt(name).exists():
            try:
                load(self.model(name))
            except ModelFileError as error:
                raise DataError(f"{self.model(name)} is not a model, and would be lost; move it away") from error

    def store(self, entry: Entry, document: dict[str, Any], recipe: str) -> None:
        staged = self.hidden / f"{entry.name}.json.part"
        write_json(staged, document)
        receipt = {"recipe": recipe, "model": file_digest(staged), "entry": asdict(entry)}
        write_text(self._receipt(entry.name), json.dumps(receipt))
        staged.replace(self.model(entry.name))

    def summarise(self, entries: Sequence[Entry]) -> None:
        staged = self.hidden / "summary.csv.part"
        write_csv(staged, {name: np.array([getattr(e, name) for e in entries], dtype=object) for name in COLUMNS})
        staged.replace(self.summary)

    def _receipt(self, name: str) -> Path:
        return self.hidden / f"{name}.receipt"

    def _has_own_summary(self) -> bool:
        """By the receipts beside it, since a spreadsheet may have saved it in another layout; or by its header."""
        with self.summary.open("rb") as file:
            return self.hidden.is_dir() or file.readline(1000).strip() == ",".join(COLUMNS).encode()

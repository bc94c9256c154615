"""The JSON text of a model file."""

import io
import json
import re
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tinysid.errors import ModelFileError
from tinysid.files import PathLike

MOST_BYTES = 200_000_000

# A list, an object or a new key takes about a hundred bytes of memory, however short its text. So text that is more
# crowded with them than a model can be is not read to its end.
UNCOUNTED = 20_000  # so many do no harm
LEAST_CHARACTERS = 20  # for each list or object; a model has twice as many
_OPENING_OR_END = re.compile(r"[\[{]|\Z")


def json_text(document: dict[str, Any]) -> str:
    """One line for each field, and for each unit and link, so that two models can be compared line by line."""

    def text(value: Any) -> str:
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n  " + ",\n  ".join(map(text, value)) + "\n ]"
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    return "{\n" + ",\n".join(f' "{name}": {text(value)}' for name, value in document.items()) + "\n}\n"


def parsed(path: PathLike) -> tuple[Any, bool]:
    """The file's content, and whether it is whole: reading stops where it is too crowded to be a model."""
    with Path(path).open("rb") as file:
        content = bytearray()  # one read of the whole limit would claim that much memory
        while len(content) <= MOST_BYTES and (piece := file.read(io.DEFAULT_BUFFER_SIZE)):
            content += piece
    if len(content) > MOST_BYTES:
        raise ModelFileError(f"{path} is larger than {MOST_BYTES // 10**6} MB, the limit for a model file")
    try:
        text = content.decode(json.detect_encoding(content))
        if (end := _crowded_from(text)) is not None:
            return from_json(text[:end], allow_partial=True), False
        return json.loads(text), True
    except (ValueError, RecursionError) as error:
        cause = f"it is cut short, or is not JSON ({error})" if content.strip() else "it is empty"
        raise ModelFileError(f"{path} is not a tinysid model: {cause}") from error


def _crowded_from(text: str) -> int | None:
    """The place by which there have been too many lists and objects, or too many keys in a row."""
    last = 0
    for count, opening in enumerate(_OPENING_OR_END.finditer(text), -UNCOUNTED):
        place = opening.start()
        if count * LEAST_CHARACTERS > place:
            return place
        if place - last > UNCOUNTED and text.count('":', last, place) > UNCOUNTED:
            return last + UNCOUNTED
        last = place
    return None

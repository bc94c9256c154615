"""Model files of earlier format versions, brought up to the present one.

A migration takes a document that nothing has validated yet. What it does not recognise it leaves for validation to
refuse. A new field whose default is right for earlier files needs no migration.
"""

from typing import Any

# Version 1 names the family and the trainer only inside its description.
_FAMILIES_1 = {
    "linear model": "linear",
    "logistic regression": "linear",
    "recurrent net": "recurrent",
    "Werbos net": "werbos",
    "NARX model": "narx",
    "functional-link net": "fln",
}
_TRAINERS_1 = {", by the delta rule": "delta", ", by backpropagation": "backprop"}


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """The document in the present version, with the linear model that its evidence holds. The original is kept."""
    document = _from_version_1(document)
    match document:
        case {"evidence": {"linear": dict(linear)} as evidence}:
            return document | {"evidence": {**evidence, "linear": _from_version_1(linear)}}
    return document


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    if document.get("version") != 1:
        return document
    changes: dict[str, Any] = {"version": 2}
    match document:
        case {"summary": {"description": str(description)} as summary}:
            changes["summary"] = {**summary, **_family_and_trainer(description)}
    return document | changes


def _family_and_trainer(description: str) -> dict[str, str]:
    family = next((name for words, name in _FAMILIES_1.items() if description.startswith(words)), "")
    trainer = next((name for words, name in _TRAINERS_1.items() if words in description), "auto" if family else "")
    return {"family": family, "trainer": trainer}

"""Tiny, sparse neural models of machines, from a log of their inputs and outputs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tinysid.data.reading import read as read
    from tinysid.data.record import Record as Record
    from tinysid.errors import TinysidError as TinysidError
    from tinysid.errors import TinysidWarning as TinysidWarning
    from tinysid.fitting.fit import fit as fit
    from tinysid.model.model import Model as Model
    from tinysid.model.model import load as load

# Names load on first use, so that the command starts without NumPy or Numba.
_HOMES = {
    "read": "data.reading",
    "Record": "data.record",
    "TinysidError": "errors",
    "TinysidWarning": "errors",
    "fit": "fitting.fit",
    "Model": "model.model",
    "load": "model.model",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'tinysid' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tinysid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

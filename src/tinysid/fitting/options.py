"""What a user can ask of `fit`. The command line offers each field as an option of the same name."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from tinysid.errors import OptionError

CHOICES = {
    "family": ("auto", "linear", "recurrent", "werbos", "fln"),
    "enhance": ("power", "tensor", "trig", "chebyshev", "legendre", "random"),
    "trainer": ("auto", "delta", "backprop"),
    "step_rule": ("fixed", "bold", "line"),
    "activation": ("linear", "logistic"),
    "prune": ("auto", "born", "ga", "obs", "born-classic", "ga-classic", "none"),
    "effort": ("quick", "normal", "thorough"),
}
RANGES = {
    "states": (0, 60),
    "hidden": (0, 5000),
    "degree": (1, 30),
    "epochs": (1, 10**9),
    "max_links": (1, 10**9),
    "population": (2, 10**5),
    "generations": (1, 10**7),
    "horizon": (1, 10**9),
    "seed": (0, 2**63 - 1),
    "jobs": (1, 4096),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """None, and "auto", leave the choice to tinysid."""

    static: bool = False
    classify: bool = False
    family: str = "auto"
    states: int | None = None
    hidden: int | None = None
    enhance: Sequence[str] = ()
    degree: int | None = None
    lags: Any = None
    activation: str | None = None
    force: Sequence[str] = ()
    forbid: Sequence[str] = ()
    trainer: str = "auto"
    step_size: float | None = None
    step_rule: str | None = None
    tolerance: float | None = None
    epochs: int | None = None
    horizon: int | None = None
    prune: str = "auto"
    max_links: int | None = None
    protect: Sequence[str] = ()
    population: int | None = None
    generations: int | None = None
    checkpoint: Any = None
    effort: str = "normal"
    time_limit: float | None = None
    seed: int = 0
    jobs: int | None = None
    cluster: str | None = None

    @staticmethod
    def of(given: dict[str, Any]) -> "Options":
        """Check keyword arguments. None stands for the default, and one name for a list of one."""
        names = [field.name for field in fields(Options)]
        for name in given.keys() - names:
            nearest = difflib.get_close_matches(name, names, 1)
            raise OptionError(f"There is no option {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else ""))
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"enhance", "force", "forbid", "protect"}:
            given[name] = (given[name],) if isinstance(given[name], str) else tuple(given[name])
        for name, value in given.items():
            _check(name, value)
        return Options(**given)

    def given(self, *names: str) -> list[str]:
        """Those of the named options that are not at their defaults, as flags."""
        return [flag(name) for name in names if getattr(self, name) != getattr(Options, name)]

    @property
    def work(self) -> float:
        """The amount of work that the effort stands for, relative to normal."""
        return {"quick": 0.2, "normal": 1.0, "thorough": 4.0}[self.effort]


def _check(name: str, value: Any) -> None:
    if name in CHOICES:
        for choice in value if name == "enhance" else [value]:
            if choice not in CHOICES[name]:
                raise OptionError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}, not {choice!r}")
    elif name in RANGES:
        low, high = RANGES[name]
        if not isinstance(value, Integral) or not low <= int(value) <= high:
            raise OptionError(f"{flag(name)} must be a whole number from {low} to {high:,}, not {value!r}")
    elif name in ("step_size", "tolerance", "time_limit"):
        positive = isinstance(value, Real) and 0 < float(value) < float("inf")
        if not positive and (name, value) != ("tolerance", 0):
            raise OptionError(f"{flag(name)} must be a positive number, not {value!r}")

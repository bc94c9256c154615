"""What a model holds besides its network. Each part is saved in the model file as it stands here."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

MOST_START_STEPS = 100_000


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Signal(Part):
    """An input or an output. The network sees (value − offset) / scale; `low` and `high` are its training range."""

    name: str
    unit: str | None = None
    offset: float = 0.0
    scale: PositiveFloat = 1.0
    low: float = 0.0
    high: float = 0.0

    @property
    def middle(self) -> float:
        """What stands in for a missing input, when no earlier value can."""
        return (self.low + self.high) / 2


class Start(Part):
    """With no measurements: take this dynamic state, and run this many steps at the first input."""

    state: list[float]
    steps: Annotated[int, Field(ge=0, le=MOST_START_STEPS)]


class Noise(Part):
    """Variances in scaled units: of each unit's net input, of each measured output, and of the state at the start."""

    process: list[NonNegativeFloat]
    measurement: list[PositiveFloat]
    prior: list[list[float]]


class PathPoint(Part):
    """One model on the pruning path."""

    links: int
    error: float


class Summary(Part):
    """How the model came about.

    `description` is for people. Programs read `family` and `trainer`, which are empty for a hand-built model.
    Errors are each output's RMSE over its standard deviation in training, averaged; for a classifier, the log loss.
    They are those of predictions `horizon` rows ahead, or of a free run if that is None. `held_error` is on
    validation rows, as are the errors of a linear model and of the trivial baseline.
    """

    description: str = ""
    family: str = ""
    trainer: str = ""
    horizon: PositiveInt | None = None
    stop: str = ""
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    training_error: float | None = None
    held_error: float | None = None
    linear_error: float | None = None
    baseline_error: float | None = None
    history: tuple[float, ...] = ()
    path: tuple[PathPoint, ...] = ()
    rows: int = 0
    fingerprints: tuple[str, ...] = ()

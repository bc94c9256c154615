"""What a pruner is asked for."""

from dataclasses import dataclass

from tinysid.files import PathLike
from tinysid.training.descent import Schedule

CLASSIC_SCHEDULE = Schedule(step_size=0.01, step_rule="bold", tolerance=0.0, epochs=0)  # 0: as the budget allows


@dataclass(frozen=True)
class Settings:
    """`budget` is in the units of `Problem.spent`, and `most` is the size that matters, if one does.

    A genetic search with `generations` runs that many, whatever the budget. The classic pruners train by `schedule`;
    with `polish` they refit what they find by least squares.
    """

    budget: float
    most: int | None = None
    seed: int = 0
    population: int = 20
    generations: int | None = None
    checkpoint: PathLike | None = None
    schedule: Schedule = CLASSIC_SCHEDULE
    polish: bool = False

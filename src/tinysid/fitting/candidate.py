"""What a family's search hands on."""

from dataclasses import dataclass

from tinysid.arrays import Floats
from tinysid.model.parts import PathPoint
from tinysid.training.objective import Objective
from tinysid.training.result import Trained


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained network, with the objective that it was trained on and the story of its choice.

    While `objective` holds rows back, pruning can be judged on them; `fit` then refits on all rows, unless `final`.
    `validation_error` is the estimate to report, if not that of `trained`. `validation_residuals` are errors on rows
    that were not trained on (scaled, one row for each sample, NaN elsewhere), if not those of `trained`.
    """

    trained: Trained
    objective: Objective
    description: str
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    final: bool = False
    validation_error: float | None = None
    validation_residuals: Floats | None = None
    linear_error: float | None = None
    linear: "Candidate | None" = None  # the best linear rival, which the model keeps for its report
    path: tuple[PathPoint, ...] = ()

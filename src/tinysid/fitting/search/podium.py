"""From the race's result to one candidate."""

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.fitting.search.arena import Arena, tightened
from tinysid.fitting.search.entrants import Entrant


def crown(arena: Arena, field: list[Entrant], linear: Entrant | None, options: Options) -> Candidate:
    best = field[0]
    objective = arena.objective(best.recipe.view, arena.folds[0])
    return Candidate(tightened(best.fits[0], objective), objective, best.recipe.label or "recurrent net")

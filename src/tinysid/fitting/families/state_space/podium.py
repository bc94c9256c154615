"""From the race's result to one candidate, with the story of its choice."""

from dataclasses import dataclass, replace

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.descriptions import described
from tinysid.fitting.families.state_space.arena import Arena
from tinysid.fitting.families.state_space.committee import lesson_of, plausible
from tinysid.fitting.families.state_space.entrants import Entrant
from tinysid.fitting.families.state_space.pupils import taught
from tinysid.fitting.options import Options
from tinysid.network.kinds import Kind
from tinysid.network.network import Network
from tinysid.training.result import early_stop


@dataclass(frozen=True, eq=False)
class Result:
    """The best of each line of descent, in order, and the best linear entrant, each with its arena."""

    arena: Arena
    field: list[Entrant]
    linear_arena: Arena
    linear: Entrant
    entered: int


def crown(result: Result, options: Options, *, distil: bool) -> Candidate:
    """The winner, with rows still held back; or if `distil` allows and it helps, one pruned net taught by many."""
    arena, winner = result.arena, result.field[0]
    candidate = _candidate(arena, winner)
    reasons = [f"Best in free run on held-back rows, of {result.entered} candidates"]
    if distil and not early_stop() and (lines := plausible(arena, result.field)):
        lesson = lesson_of(arena, lines, options)
        if pupil := taught(arena, lesson, result.field, options):
            candidate = replace(pupil, trained=replace(pupil.trained, history=candidate.trained.history))
            reasons = [
                f"Of {result.entered} candidates, {lesson.members} nets were within chance of the best in free run",
                "One net was trained to answer as their median does",
                *pupil.reasons,
            ]
    network = candidate.trained.network
    return replace(
        candidate,
        description=winner.recipe.label if winner.recipe.label and not candidate.final else described(network),
        reasons=(*reasons, *_findings(network, arena)),
        linear_error=result.linear.score,
        linear=None if winner is result.linear else _candidate(result.linear_arena, result.linear),
    )


def _candidate(arena: Arena, entrant: Entrant) -> Candidate:
    trained = entrant.best_fit
    objective = arena.objective(entrant.recipe.view, arena.folds[entrant.fits.index(trained)])
    return Candidate(
        trained,
        objective,
        described(trained.network),
        validation_error=entrant.score,
        validation_residuals=entrant.residuals(arena),
    )


def _findings(network: Network, arena: Arena) -> list[str]:
    found = [f"{network.names[unit]} integrates" for unit in network.outputs if network.kinds[unit] == Kind.INTEGRATOR]
    for unit, name in enumerate(arena.samples.inputs):
        delays = network.delay[network.source == unit]
        if len(delays) and delays.min() > 1:
            found.append(f"{name} acts after a dead time of {delays.min()} rows or so")
    return found

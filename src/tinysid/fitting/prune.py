"""Pruning a candidate as the options ask."""

from dataclasses import replace

import numpy as np

from tinysid.errors import OptionError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.compatibility import check_before_reading
from tinysid.fitting.families.classic.schedules import schedule_of
from tinysid.fitting.link_rules import protected_links, without_forbidden
from tinysid.fitting.options import Options
from tinysid.model.parts import PathPoint
from tinysid.progress import Progress, current_progress, reporting_to
from tinysid.pruning.automatic import settled
from tinysid.pruning.members import fewer_members
from tinysid.pruning.methods import MOST_LINKS, MOST_SURGEON_LINKS, PRUNERS
from tinysid.pruning.path import ROUNDING, Path, is_close
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings, budget_for
from tinysid.pruning.surgeon import surgeon
from tinysid.pruning.windows import narrowed, widened
from tinysid.selection.folds import validation_rows
from tinysid.selection.score import baseline_error
from tinysid.training.least_squares import least_squares
from tinysid.training.result import Trained, early_stop

FEWEST_ROWS_TO_HOLD = 40


def prune_candidate(candidate: Candidate, options: Options) -> Candidate:
    candidate = without_forbidden(candidate, options)
    most, links = options.max_links, candidate.trained.network.link_count
    within = most is None or links <= most
    done = candidate.final or options.trainer != "auto"
    if not np.isfinite(candidate.trained.error) or (
        within and (options.prune == "none" or (options.prune == "auto" and done))
    ):
        return candidate
    if options.prune == "none":
        raise OptionError(
            f"With --prune none the smallest --max-links that works is {links}. Raise it, or leave out --prune none."
        )
    pruning = Pruning(candidate, options)
    if not within and early_stop():
        with reporting_to(Progress()):  # a hard limit outranks the clock, and cuts with no refit would wreck the model
            pruning.hurry()
            return pruning.candidate_of(pruning.choice())
    return pruning.candidate_of(pruning.choice())


def check_pruning(options: Options) -> None:
    check_before_reading(options)


def settings_of(options: Options, budget: float) -> Settings:
    return Settings(
        budget,
        options.max_links,
        options.seed,
        options.population or Settings.population,
        options.generations,
        options.checkpoint,
        schedule_of(options, Settings.schedule),
        polish=options.trainer == "auto",
        effort=options.work,
    )


def problem_of(candidate: Candidate, options: Options) -> Problem:
    """The candidate, with some rows held back to judge its subnets by."""
    trained, objective = candidate.trained, candidate.objective
    most = PRUNERS[options.prune].most_links
    if (prunable := len(trained.network.trainable)) > most:
        raise OptionError(
            f"The network has {prunable:,} trainable links. --prune auto and obs take up to {MOST_SURGEON_LINKS:,}, "
            f"and the other methods {MOST_LINKS:,}. Ask for a smaller network, or change --prune."
        )
    if objective.validation is None and len(objective.rows) >= FEWEST_ROWS_TO_HOLD:
        objective = objective.changed(validation=validation_rows(objective.samples))
        trained = Trained.of(trained.network, objective, trained.starts, trained.decay)
        trained = least_squares(trained, objective, 10) if options.trainer == "auto" else trained
    return Problem(trained, objective, protected_links(trained.network, options))


class Pruning:
    """One run of a pruner on a candidate, from whose path any subnet can be taken."""

    def __init__(self, candidate: Candidate, options: Options) -> None:
        self.candidate, self.options = candidate, options
        self.problem = problem_of(candidate, options)
        if options.max_links:
            self.problem = fewer_members(self.problem, options.max_links)
        narrow = narrowed(self.problem, options.max_links)
        current_progress().stage("Pruning", 1)
        self.path = PRUNERS[options.prune](narrow, settings_of(options, budget_for(narrow, options.work)))

    def hurry(self) -> None:
        """Cut down to the limit in a few large steps."""
        narrow = self.path.problem
        self.path = Path(narrow, [*self.path, *surgeon(narrow, Settings(1.0, self.options.max_links), complete=False)])

    def choice(self) -> Subnet:
        """The smallest subnet within the limit that is not measurably worse than the best such."""
        most = self.options.max_links
        chosen = settled(self.path, self.problem, most)
        if most is None or (chosen and self.works(chosen)):
            return chosen or self.problem.whole
        # This path does not depend on the limit, so the size that a refusal names is sure to work.
        narrow = self.path.problem
        standard = surgeon(narrow.fresh(), Settings(budget_for(narrow, self.options.work) / 4))
        working = [subnet for subnet in standard if self.works(subnet)]
        fitting = [subnet for subnet in (*working, *self.path) if subnet.links <= most and self.works(subnet)]
        if not fitting:
            raise OptionError(
                f"--max-links {most} is too small for a model of these data"
                f"{' with the protected links' * bool(self.problem.protected.any())}. "
                f"The smallest that works is {working[0].links}."
            )
        self.path = Path(narrow, [*fitting, *(subnet for subnet in self.path if subnet.links > most)])
        chosen = settled(self.path, self.problem, most)
        return chosen or self.widened(min(fitting, key=lambda subnet: subnet.score))

    def widened(self, subnet: Subnet) -> Subnet:
        return subnet if self.path.problem.objective is self.problem.objective else widened(subnet, self.problem)

    def candidate_of(self, subnet: Subnet) -> Candidate:
        """The candidate with a subnet of `problem` in place of its network."""
        candidate, whole, objective = self.candidate, self.problem.whole, self.problem.objective
        front = {one.links: one.trained.estimated_error for one in (*self.path.front(), whole, subnet)}
        path = tuple(PathPoint(links=links, error=error) for links, error in sorted(front.items()))
        if subnet.links == candidate.trained.network.link_count:
            return replace(candidate, path=path)
        method = "" if self.options.prune == "auto" else f" by {self.options.prune}"
        reason = f"Pruned{method} from {candidate.trained.network.link_count} links to {subnet.links}"
        if not is_close(subnet.trained.estimated_error, whole.trained.estimated_error, 0.05):
            before, after = whole.trained.estimated_error, subnet.trained.estimated_error
            reason += f", which raised the error from {before:.3g} to {after:.3g}"
        # The search's estimates rest on more rows and on fewer looks at them, so they stand if little was lost.
        validation_error, residuals = candidate.validation_error, candidate.validation_residuals
        lost = max((subnet.trained.estimated_error + ROUNDING) / (whole.trained.estimated_error + ROUNDING), 1)
        flaws = sorted(self.problem.new_flaws(subnet))
        advice = [f"With {subnet.links} links the model {flaw}; allow it more" for flaw in flaws]
        reduced = candidate.reduced_to(subnet.trained)
        return replace(
            reduced,
            objective=objective,
            description=f"{reduced.description}, after pruning",
            reasons=(*candidate.reasons, reason),
            warnings=(*candidate.warnings, *advice),
            final=self.options.trainer != "auto",
            validation_error=None if validation_error is None or lost > 1.05 else validation_error * lost,
            validation_residuals=None if residuals is None or lost > 1.05 else residuals * lost,
            path=path,
        )

    def works(self, subnet: Subnet) -> bool:
        """Whether it is better than a constant, or as good as the whole network."""
        narrow = self.path.problem
        beats_constant = subnet.trained.estimated_error < 0.9 * baseline_error(narrow.objective)
        return beats_constant or is_close(subnet.score, narrow.whole.score, 0.1)

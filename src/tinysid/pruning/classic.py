"""How the classic pruners train a subnet: by backpropagation."""

from dataclasses import replace

from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.backprop import backpropagate

POLISHING_STEPS = 30


def epochs_within(problem: Problem, budget: float) -> int:
    return max(int(budget / problem.epoch_work(problem.network)), 1)


def backpropagated(problem: Problem, subnet: Subnet, settings: Settings, epochs: int) -> Subnet:
    trained = backpropagate(subnet.trained, problem.objective, replace(settings.schedule, epochs=epochs))
    problem.spent += (len(trained.history) + 3) * problem.epoch_work(subnet.network)
    return problem.subnet(subnet.kept, trained)


def retrained(problem: Problem, subnet: Subnet, settings: Settings, epochs: int) -> Subnet:
    """A subnet made ready for the path: by least squares if the settings allow, or else by more backpropagation."""
    if settings.polish:
        return problem.refit(subnet, POLISHING_STEPS)
    return backpropagated(problem, subnet, settings, epochs)

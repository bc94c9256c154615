"""Choosing how fast a model should adapt."""

from tinysid.model.adaptation import Adaptation
from tinysid.model.model import Model
from tinysid.training.objective import Objective
from tinysid.training.result import Trained


def choose_adaptation(model: Model, trained: Trained, objective: Objective) -> Adaptation | None:
    return None

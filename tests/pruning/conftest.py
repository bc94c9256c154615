import numpy as np
import pytest

from tinysid.data.plants import stiffening_spring
from tinysid.fitting.families.classic.werbos import fit_werbos
from tinysid.fitting.options import Options
from tinysid.fitting.prepare.samples import prepare
from tinysid.pruning.problem import Problem


@pytest.fixture(scope="session")
def trained_spring():
    options = Options(hidden=3, effort="quick")
    return fit_werbos(prepare(stiffening_spring(400), options).samples, options)


@pytest.fixture(scope="module", autouse=True)
def _small_budgets():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tinysid.pruning.settings.LEAST_BUDGET", 0.0)
        yield


@pytest.fixture
def problem(trained_spring):
    """A trained Werbos net of 34 links."""
    return Problem(trained_spring.trained, trained_spring.objective)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def spring_log(tmp_path):
    record, file = stiffening_spring(300), tmp_path / "spring.csv"
    np.savetxt(file, np.hstack([record.u, record.y]), delimiter=",", header="drive,position", comments="")
    return file

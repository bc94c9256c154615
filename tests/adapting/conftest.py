import pytest

import tinysid
from tinysid.data.plants import bilinear, stiffening_spring


@pytest.fixture(scope="session")
def narx():
    return tinysid.fit(bilinear(), family="fln", jobs=1)


@pytest.fixture(scope="session")
def recurrent():
    options = {"family": "recurrent", "states": 2, "hidden": 4, "prune": "none", "effort": "quick", "jobs": 1}
    return tinysid.fit(stiffening_spring(1500), **options)

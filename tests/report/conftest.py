import warnings

import numpy as np
import pytest

import tinysid
from tinysid.data.plants import stiffening_spring


def fit(records, **options):
    with warnings.catch_warnings(action="ignore", category=tinysid.TinysidWarning):
        return tinysid.fit(records, jobs=1, effort="quick", prune="none", **options)


@pytest.fixture(scope="session")
def quick_fit():
    return fit


@pytest.fixture(scope="session")
def spring():
    """A model of a nonlinear plant, its training record, and another record."""
    train, test = stiffening_spring(800, 0), stiffening_spring(700, 1)
    return fit(train, family="fln", lags=["2"], degree=3), train, test


@pytest.fixture(scope="session")
def six_outputs():
    """A model of three inputs and six outputs, with names that would be markup or mathematics, and a new record."""

    def record(seed):
        rng = np.random.default_rng(seed)
        u, y, mixing = rng.uniform(-1, 1, (300, 3)), np.zeros((300, 6)), np.random.default_rng(9).normal(size=(3, 6))
        for k in range(1, 300):
            y[k] = 0.7 * y[k - 1] + u[k - 1] @ mixing
        outputs = [
            "*/ x; <b>=1+1",
            "<script>document.title='ran'</script>",
            "$a^$",
            "温度",
            "_y",
            "long " * 30 + "name",
        ]
        noisy = y + 0.05 * rng.normal(size=y.shape)
        return tinysid.Record(u, noisy, 60, inputs=['"><i>', "_u", "$_$"], outputs=outputs)

    return fit(record(0), family="fln", lags=["1"], degree=1), record(1)

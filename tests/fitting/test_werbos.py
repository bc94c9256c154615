import numpy as np
import pytest

import tinysid
from tinysid.selection.stability import is_bounded


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_outputs_that_could_diverge_are_clipped():
    """The log grows by 2% a step, so the net learns a feedback above 1."""
    rng = np.random.default_rng(0)
    u, y = rng.normal(size=200), 1.02 ** np.arange(200)
    model = tinysid.fit(tinysid.Record(u, y), family="werbos", hidden=0, prune="none", effort="quick", jobs=1)
    assert is_bounded(model.network)
    assert np.abs(model.simulate(np.tile(u, 50), y[:50])).max() < 3 * y.max()

"""Tables: regression and classes

Each set's rows are pooled and split at random: 90/10 for regression, and five-fold cross-validation for classes, once
for each seed. The peers are scikit-learn's MLPRegressor (50 units, L-BFGS, up to 2,000 iterations) and MLPClassifier
(its defaults, up to 1,000 epochs), on standardised data. Times are for one fit on one core. The target is an error no
worse than the peer's, and for regression half its time.
"""

import time
import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, table
from tinysid.estimators import FunctionalLinkClassifier, FunctionalLinkRegressor

SPLITS = {"concrete": 10, "energy": 10, "ccpp": 3, "sonar": None, "ionosphere": None}


def run(bench: Bench) -> str:
    rows = []
    for name, count in SPLITS.items():
        records = bench.records(name, "*", static=True)
        x, y = np.vstack([record.u for record in records]), np.vstack([record.y for record in records])[:, 0]
        if count:
            splitter = ShuffleSplit(count, test_size=0.1, random_state=0)
            mlp = MLPRegressor(hidden_layer_sizes=(50,), solver="lbfgs", max_iter=2000, random_state=0)
            ours, peer = FunctionalLinkRegressor(), TransformedTargetRegressor(mlp, transformer=StandardScaler())
        else:
            splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=bench.seeds, random_state=0)
            ours, peer = FunctionalLinkClassifier(), MLPClassifier(max_iter=1000, random_state=0)
        splits = list(splitter.split(x, y))
        peer_error, peer_seconds, _ = _trial(make_pipeline(StandardScaler(), peer), x, y, splits, bool(count))
        error, seconds, links = _trial(ours, x, y, splits, bool(count))
        rows.append(
            [f"{name} ({'RMSE' if count else '% wrong'})", error, peer_error, seconds, peer_seconds, round(links)]
        )
    return table(["Set", "Error", "Peer's error", "Seconds", "Peer's seconds", "Links"], rows)


def _trial(estimator, x, y, splits, regression: bool):
    """The mean test error, seconds and links."""
    results = []
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        estimator.fit(x[splits[0][0][:200]], y[splits[0][0][:200]])  # loads what it needs
        for train, test in splits:
            start = time.process_time()
            estimator.fit(x[train], y[train])
            seconds, misses = time.process_time() - start, estimator.predict(x[test]) - y[test]
            error = np.sqrt(np.mean(misses**2)) if regression else 100 * np.mean(misses != 0)
            results.append([error, seconds, estimator.model_.links if hasattr(estimator, "model_") else 0])
    return np.mean(results, axis=0)

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

from tinysid.data.plants import bilinear
from tinysid.estimators import DynamicRegressor, FunctionalLinkClassifier, FunctionalLinkRegressor

pytestmark = pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [FunctionalLinkRegressor, FunctionalLinkClassifier])
def test_scikit_learn_contract(kind):
    results = check_estimator(kind(effort="quick"))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_grid_search_in_time_finds_the_plant():
    plant = bilinear(300)
    search = GridSearchCV(DynamicRegressor(family="fln"), {"lags": [1, 2], "degree": [1, 2]}, cv=TimeSeriesSplit(2))
    search.fit(plant.u, plant.y[:, 0])
    assert search.best_params_ == {"lags": 2, "degree": 2}
    assert search.best_score_ == pytest.approx(1)


def test_score_is_in_free_run_and_a_second_fit_is_fresh():
    plant, other = bilinear(200), bilinear(200, seed=1)
    estimator = DynamicRegressor(lags=2, degree=1, warmup=5).fit(other.u, other.y).fit(plant.u, plant.y)
    assert estimator.model_.document() == clone(estimator).fit(plant.u, plant.y).model_.document()
    misses = (estimator.model_.simulate(other.u, other.y[:5]) - other.y)[5:]
    assert estimator.score(other.u, other.y) == pytest.approx(1 - np.mean(misses**2) / other.y[5:].var())


def test_names_and_labels_reach_the_model():
    table = pd.DataFrame({"x": np.linspace(0, 3, 60), "y": np.cos(np.arange(60))})
    labels = np.array([10, 2, -1])[table.x.clip(0, 2).astype(int)]
    classifier = FunctionalLinkClassifier(family="linear").fit(table, labels)
    assert classifier.model_.input_names == ["x", "y"]
    assert classifier.score(table, labels) > 0.95
    assert classifier.model_.classify(table).tolist() == list(map(str, classifier.predict(table)))


def test_partial_fit_follows_a_change_and_learns_a_late_class():
    x = np.random.default_rng(0).uniform(-1, 1, (1500, 1))
    y = x[:, 0] + (np.arange(1500) >= 100) + 0.05 * np.cos(np.arange(1500))
    regressor = FunctionalLinkRegressor(family="linear").partial_fit(x[:100], y[:100]).partial_fit(x[100:], y[100:])
    assert regressor.predict([[0.0]]) == pytest.approx(1, abs=0.2)

    labels = np.array(["low", "middle", "high"])[np.digitize(x[:, 0], [-0.3, 0.3])]
    early = np.flatnonzero(labels != "high")[:60]
    classifier = FunctionalLinkClassifier(family="linear").partial_fit(x[early], labels[early], classes=labels)
    before = classifier.predict_proba([[0.9]])[0, 0]
    assert classifier.partial_fit(x, labels).predict_proba([[0.9]])[0, 0] > 2 * before
    with pytest.raises(ValueError, match="is new"):
        classifier.partial_fit(x[:1], ["other"])

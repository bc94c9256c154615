import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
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


def test_features_are_selected_in_a_log_with_missing_inputs():
    plant = bilinear(200)
    u = np.column_stack([np.cos(np.arange(200) ** 2), plant.u])
    u[[30, 90], 0] = np.nan
    estimator = DynamicRegressor(lags=2, degree=2, effort="quick")
    selector = SequentialFeatureSelector(estimator, n_features_to_select=1, cv=TimeSeriesSplit(2))
    assert selector.fit(u, plant.y[:, 0]).get_support().tolist() == [False, True]


def test_a_frames_time_is_heeded():
    plant = bilinear(400)
    frame = pd.DataFrame({"u": plant.u[:, 0], "y": plant.y[:, 0]}, pd.date_range("2024", periods=400, freq="2s"))
    broken = frame.drop(frame.index[150:260])[::-1]
    estimator = DynamicRegressor(lags=2, degree=2, effort="quick").fit(broken[["u"]], broken.y)
    assert estimator.model_.sample_time == 2
    assert estimator.score(broken[["u"]], broken.y) == pytest.approx(1)


@pytest.mark.parametrize("options", [{"family": "linear"}, {"trainer": "delta", "degree": 1}, {"degree": 1}], ids=str)
def test_weights_give_weighted_least_squares(options):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3000, 2))
    y, weights = np.exp(2 * x[:, 0]) + x[:, 1], np.exp(-2 * x[:, 0])
    wanted = LinearRegression().fit(x, y, weights).predict(x)
    assert FunctionalLinkRegressor(**options).fit(x, y, weights).predict(x) == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize(
    "options", [{}, {"hidden": 4, "max_links": 15}, {"max_links": 12, "prune": "born-classic"}], ids=str
)
def test_rows_of_little_weight_hardly_count(options):
    rng = np.random.default_rng(0)
    x, spoiled = rng.uniform(-1, 1, (600, 2)), np.arange(600) % 2 == 0
    truth = np.tanh(2 * x[:, 0] + x[:, 1])
    estimator = FunctionalLinkRegressor(effort="quick", **options).fit(
        x, truth + 2 * spoiled, np.where(spoiled, 1e-4, 1)
    )
    assert np.sqrt(np.mean((estimator.predict(x) - truth) ** 2)) < 0.08


def test_class_weights_move_the_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    y = x[:, 0] + rng.logistic(size=4000) > 0
    weights = np.where(y, 5, 1)
    wanted = LogisticRegression(C=100).fit(x, y, weights).predict_proba(x)
    assert FunctionalLinkClassifier(family="linear").fit(x, y, weights).predict_proba(x) == pytest.approx(
        wanted, abs=0.02
    )


def test_counts_of_a_few_settings_are_observations():
    x, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1)), np.repeat([0, 1], 4)
    classifier = FunctionalLinkClassifier(effort="quick").fit(x, y, [90, 10, 10, 90, 10, 90, 90, 10])
    assert classifier.predict_proba(x[:4])[:, 1] == pytest.approx([0.1, 0.9, 0.9, 0.1], abs=0.04)


def test_a_polars_frame_gives_names_and_units():
    x = np.linspace(0, 1, 50)
    frame = pl.DataFrame({"p [bar]": x, "q": np.cos(9 * x)})
    estimator = FunctionalLinkRegressor(family="linear").fit(frame, pl.Series("level", 2 * x))
    assert (estimator.model_.inputs[0].unit, estimator.model_.output_names) == ("bar", ["level"])
    assert estimator.predict(frame) == pytest.approx(2 * x, abs=1e-5)

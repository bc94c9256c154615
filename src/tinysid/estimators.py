"""scikit-learn estimators. Their parameters are the options of `tinysid.fit`, and the fitted model is `model_`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tinysid.arrays import Floats
from tinysid.data.record import Record, as_columns, column_names
from tinysid.errors import DataError, OptionError
from tinysid.fitting.api import fit


@dataclass(repr=False, eq=False, kw_only=True)
class _Estimator(BaseEstimator):
    family: str = "auto"
    enhance: Any = None
    degree: int | None = None
    hidden: int | None = None
    force: Any = None
    forbid: Any = None
    trainer: str = "auto"
    activation: str | None = None
    step_size: float | None = None
    step_rule: str | None = None
    tolerance: float | None = None
    epochs: int | None = None
    prune: str = "auto"
    max_links: int | None = None
    effort: str = "normal"
    random_state: Any = 0
    n_jobs: int | None = None

    def _fit(self, u: Any, y: Any, outputs: list[str] | None, labels: Any = None, **fixed: Any) -> Self:
        options = self.get_params() | fixed
        state, jobs, _ = options.pop("random_state"), options.pop("n_jobs"), options.pop("warmup", None)
        seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1)
        inputs = list(getattr(self, "feature_names_in_", ()))
        if np.size(y) == len(y) and (outputs or ["y"])[0] in inputs:
            outputs = [max(inputs, key=len) + "_target"]
        record = Record(u, y, inputs=inputs or None, outputs=outputs)
        record.labels = labels
        self.model_ = fit(record, seed=seed, jobs=1 if jobs is None else None if jobs < 0 else jobs, **options)
        self._one_dimensional = np.ndim(y) == 1
        self._live: Any = None
        return self

    def _adapt(self, u: Any, y: Any) -> Self:
        self._live = self._live or self.model_.online()
        self._live.run(u, y)
        self.model_ = self._live.model()
        return self

    def _simulate(self, X: Any, y_init: Any = None, **checks: Any) -> Floats:
        check_is_fitted(self, "model_")
        return self.model_.simulate(validate_data(self, X, reset=False, **checks), y_init)


class FunctionalLinkRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    """Regression on a table, as `tinysid fit --static`."""

    def fit(self, X: Any, y: Any) -> Self:
        names = column_names(y)
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, names, static=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """The first batch is fitted. Later ones adapt the read-out, row by row."""
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        return self._adapt(*validate_data(self, X, y, reset=False, multi_output=True, y_numeric=True))

    def predict(self, X: Any) -> Floats:
        outputs = self._simulate(X)
        return outputs[:, 0] if self._one_dimensional else outputs


class FunctionalLinkClassifier(ClassifierMixin, _Estimator):
    """Two or more classes, as `tinysid fit --classify`."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, None, first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """The first batch is fitted, and `classes` lists any that it lacks. Later ones adapt the read-out."""
        return self._learn(X, y, classes, first=not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, classes: Any, first: bool) -> Self:
        names = column_names(y)
        X, y = validate_data(self, X, y, reset=first, ensure_min_samples=1 + first)
        check_classification_targets(y)
        if first:
            self.classes_ = np.unique(y if classes is None else classes)
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise DataError(f"The class {unknown[0]} is new; give every class to the first partial_fit, as classes")
        codes, labels = np.searchsorted(self.classes_, y), tuple(map(str, self.classes_))
        if first:
            return self._fit(X, codes, names, labels, classify=True)
        return self._adapt(X, np.array(labels, dtype=object)[codes])

    def predict_proba(self, X: Any) -> Floats:
        return self._simulate(X)

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


_IN_TIME = {"ensure_all_finite": "allow-nan", "ensure_min_features": 0}


@dataclass(repr=False, eq=False, kw_only=True)
class DynamicRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    """A model of a log whose rows are in time order. Predictions and scores are in free run.

    `score` sets the state from the first `warmup` measured outputs, and gives R² over the rest.
    """

    lags: Any = None
    states: int | None = None
    horizon: int | None = None
    warmup: int = 20

    def fit(self, X: Any, y: Any) -> Self:
        if not isinstance(self.warmup, Integral) or self.warmup < 0:
            raise OptionError(f"warmup must be a whole number of rows, 0 or more, not {self.warmup!r}")
        measured = as_columns(y, "y")
        return self._fit(validate_data(self, X, **_IN_TIME), measured.reshape(np.shape(y)), column_names(y))

    def predict(self, X: Any, y_init: Any = None) -> Floats:
        """`y_init` holds measured outputs for the first rows; without it the run starts settled at the first input."""
        outputs = self._simulate(X, y_init, **_IN_TIME)
        return outputs[:, 0] if self._one_dimensional else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        measured = as_columns(y, "y")
        scored = (np.arange(len(measured)) >= self.warmup) & ~np.isnan(measured).any(axis=1)
        if scored.sum() < 2:
            raise DataError(f"A warm-up of {self.warmup} leaves too few of {len(measured)} rows to score; lower warmup")
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return r2_score(measured[scored], self.predict(X, measured[: self.warmup])[scored], sample_weight=weights)

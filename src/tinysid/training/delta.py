"""The batch delta rule, for the read-out of a functional-link net."""

import numpy as np

from tinysid.arrays import Bools, Floats


class DeltaRule:
    """E = 1/(2P) Σ_p Σ_k (t_pk − o_pk)², with o = w·φ or logistic(w·φ), and its gradient for `descend`:

        w_kj += (η/P) Σ_p (t_pk − o_pk) s′_pk φ_pj,        s′ = o(1 − o) if logistic, else 1

    Weights have a row for each feature and a column for each output; only those in `linked` move.
    A missing target is left out.
    """

    def __init__(self, features: Floats, targets: Floats, logistic: bool, linked: Bools | bool = True) -> None:
        self.features, self.logistic, self.linked = features, logistic, linked
        self.targets, self.known = np.nan_to_num(targets), ~np.isnan(targets)

    def __call__(self, weights: Floats) -> tuple[float, Floats]:
        from scipy.special import expit

        net, patterns = self.features @ weights, len(self.features)
        output = expit(net) if self.logistic else net
        miss = self.known * (self.targets - output)
        delta = miss * output * (1 - output) if self.logistic else miss
        return float(np.vdot(miss, miss)) / (2 * patterns), self.linked * (self.features.T @ delta) / -patterns

    def safe_step(self) -> float:
        """A fixed step that cannot overshoot: one over a bound on the curvature of E."""
        curvature = np.linalg.eigvalsh(self.features.T @ self.features / len(self.features))[-1]
        return float((8 if self.logistic else 1) / curvature)

"""Choose polynomial NARX terms with SysIdentPy, fastcan or tinysid, each in a process of its own.

Settings: tool, train and test (CSV files of u and y), rows, lag, degree, terms.
All see u[k] to u[k-lag+1] and y[k-1] to y[k-lag]. Each tool yields once when it has loaded, and again when it has
made the candidates and chosen among them; the time is that between.
"""

import json
import os
import resource
import sys
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # read when NumPy loads

import numpy as np


def lagged(log, lag):
    windows = np.lib.stride_tricks.sliding_window_view(log, lag + 1, axis=0)
    return np.hstack([windows[:, 0, 1:], windows[:, 1, :-1]]), log[lag:, 1].copy()


def sysidentpy(log, lag, degree, terms):
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    model = FROLS(
        xlag=lag,
        ylag=lag,
        basis_function=Polynomial(degree),
        estimator=LeastSquares(),
        order_selection=False,
        n_terms=terms,
    )
    yield
    model.fit(X=np.roll(log[:, :1], -1), y=log[:, 1:])  # its first input lag is 1
    yield model


def fastcan(log, lag, degree, terms):
    from fastcan import FastCan
    from fastcan.narx import make_poly_features, make_poly_ids

    yield
    table, target = lagged(log, lag)
    yield FastCan(terms, verbose=0).fit(make_poly_features(table, make_poly_ids(2 * lag, degree)), target)


def tinysid(log, lag, degree, terms):
    from tinysid.network.enhancements import POLYNOMIAL, expand
    from tinysid.training.forward_selection import Pool, select

    def choose(log):
        table, target = lagged(log / log.std(axis=0), lag)
        values = [(column, 0) for column in range(2 * lag)]
        pool = Pool(expand(values, POLYNOMIAL, degree), values, np.zeros((2 * lag, 2)), table)
        return select(pool, target, terms, threshold=0)

    choose(log[:100])  # loads the compiled loops
    yield
    selection = choose(log)
    assert len(selection.terms) == terms
    yield selection


def main(tool, train, test, rows, lag, degree, terms):
    steps = globals()[tool](np.loadtxt(train, delimiter=",", skiprows=1)[:rows], lag, degree, terms)
    next(steps)
    start = time.process_time()
    model = next(steps)
    result = {
        "seconds": time.process_time() - start,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }
    if tool == "sysidentpy":
        log, start = np.loadtxt(test, delimiter=",", skiprows=1)[50 - lag :], time.process_time()
        outputs = model.predict(X=np.roll(log[:, :1], -1), y=log[:lag, 1:])
        result["rate"] = len(log) / (time.process_time() - start)
        result["rmse"] = float(np.sqrt(np.mean(np.square(outputs - log[:, 1:])[lag:])))
    print(json.dumps(result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))

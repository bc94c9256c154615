"""Calls between kernels by address, and handles."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from tinysid.jit.handle import bind
from tinysid.jit.linking import address, call


@numba.njit
def count_above(values, level):
    if level < 0:
        raise ValueError("negative level")
    return (values > level).sum()


@numba.njit
def by_address(at, values, level):
    return call(at, (values,), (level,))


def test_each_signature_has_its_own_address():
    for values in np.arange(5.0), np.arange(5, dtype=np.int8):
        assert by_address(address(count_above, values, 0), values, 1) == 3


def test_a_call_with_other_types_is_refused():
    at = address(count_above, np.arange(5.0), 0)
    for values in np.arange(5, dtype=np.int8), np.arange(10.0)[::2]:
        with pytest.raises(TypeError, match="other types"):
            by_address(at, values, 1)


def test_an_error_in_the_callee_reaches_the_caller():
    with pytest.raises(ValueError, match="negative level"):
        by_address(address(count_above, np.arange(5.0), 0), np.arange(5.0), -1)


def test_a_kernel_that_returns_a_float_has_no_address():
    with pytest.raises(TypeError, match="not an integer"):
        address(numba.njit(lambda value: value / 2), 1)


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


def test_a_handle_follows_the_types_of_its_arrays():
    total = numba.njit(lambda pair: pair.first[1] + pair.second[1, 0])
    for kind in np.float64, np.int16:
        assert bind(total, Pair(np.arange(3, dtype=kind), np.arange(6, dtype=kind).reshape(2, 3)))() == 4
    with pytest.raises(TypeError, match="C order"):
        bind(total, Pair(np.arange(3.0), np.ones((2, 3)).T))

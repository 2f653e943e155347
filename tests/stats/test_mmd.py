import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from monitor.errors import UsageError
from monitor.features.rows import Feature
from monitor.stats.drift.feature_tests import Comparison, Reference
from monitor.stats.drift.mmd import Kernel, _splits, mmd_test, tail_probability


def naive_kernel(x, y):
    points = (np.vstack([x, y]) - x.mean(axis=0)) / x.std(axis=0)
    distances = pdist(points[: len(x)])
    bandwidth = np.sort(distances[distances > 0.04])[np.count_nonzero(distances > 0.04) // 2]
    return np.exp(-cdist(points, points, "sqeuclidean") / (2 * bandwidth**2))


def naive_mmd2(kernel, first):
    def within(rows):
        return (kernel[np.ix_(rows, rows)].sum() - rows.sum()) / (rows.sum() * (rows.sum() - 1))

    return within(first) + within(~first) - 2 * kernel[np.ix_(first, ~first)].mean()


@pytest.mark.parametrize(
    ("m", "n", "width", "shift"), [(300, 200, 5, 0), (129, 400, 2, 0.1), (500, 12, 200, 0)]
)
def test_statistic_and_p_value_match_double_precision_by_the_definition(m, n, width, shift):
    rng = np.random.default_rng(m)
    units = 10.0 ** rng.integers(-6, 7, width)
    x, y = (rng.normal(size=(m, width)) + 50) * units, (rng.normal(shift, size=(n, width)) + 50) * units
    kernel = naive_kernel(x, y)
    observed = naive_mmd2(kernel, np.arange(m + n) < m)
    permuted = np.array([naive_mmd2(kernel, split > 0) for split in _splits(m, n, range(99), 7)])
    test = mmd_test(x, y, permutations=99, seed=7)
    assert test.mmd2 == pytest.approx(observed, abs=2e-6, rel=1e-4)
    assert test.p_value == (1 + (permuted >= observed).sum()) / 100


def test_a_sample_in_parts_and_runs_is_tested_as_a_whole():
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(300, 3)), rng.normal(size=(280, 3))
    kernel, places = Kernel(((x - x.mean(axis=0)) / x.std(axis=0)).T), rng.permutation(280)
    points = ((y - x.mean(axis=0)) / x.std(axis=0))[places].T
    parts = [kernel.rows(points[:, :200]).head(150), kernel.rows(points[:, 150:])]
    for permutations, test in zip([31, 199], kernel.tests(parts, places, [31, 199]), strict=True):
        whole = mmd_test(x, y, permutations=permutations)
        assert test == pytest.approx(whole, rel=1e-4)
        assert kernel.measure(parts) == (test.mmd2, test.null_sd)
    assert 0.01 < whole.p_value < 0.99


def test_null_sd_is_that_of_every_permutation():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(7, 2)), rng.normal(size=(4, 2))
    kernel = naive_kernel(x, y)
    every = [naive_mmd2(kernel, np.isin(range(11), rows)) for rows in itertools.combinations(range(11), 7)]
    assert mmd_test(x, y).null_sd == pytest.approx(np.std(every), rel=1e-4)


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "coin"])
def test_p_values_hold_their_level_with_no_drift(draw):
    rng = np.random.default_rng(1)
    rows = rng.random((400, 120, 1)) < 0.3 if draw == "coin" else getattr(rng, draw)((400, 120, 2))
    tests = [mmd_test(both[:80], both[80:], permutations=99) for both in rows]
    assert 0.02 < np.mean([test.p_value <= 0.1 for test in tests]) < 0.14
    assert np.mean([tail_probability(test.mmd2, test.null_sd) <= 0.02 for test in tests]) < 0.035


def test_a_constant_drifts_only_when_it_changes():
    constant = np.full((50, 1), 3.0)
    assert mmd_test(constant, constant)[:2] == (pytest.approx(0, abs=1e-9), 1)
    assert mmd_test(constant, constant + 1e-9).p_value == 0.001


def test_a_wild_value_hides_nothing():
    x, y = np.random.default_rng(2).normal(size=(2, 300, 1))
    clean = mmd_test(x, y + 1).mmd2
    x[0], y[0] = 1.7e308, -1.7e308
    assert mmd_test(x, y + 1).mmd2 == pytest.approx(clean, rel=0.05)


def test_a_heavy_tail_around_a_tight_core_keeps_its_precision():
    x, y = np.random.default_rng(3).normal(size=(2, 400, 1))
    x[:20] *= 200
    y[:20] *= 200
    test = mmd_test(x, y)
    points = (np.vstack([x, y]) - x.mean()) / x.std()
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * test.bandwidth**2))
    assert test.mmd2 == pytest.approx(naive_mmd2(kernel, np.arange(800) < 400), abs=2e-6)


def test_memory_is_linear_in_the_rows():
    x, y = np.random.default_rng(4).normal(size=(2, 4000, 3))
    tracemalloc.start()
    mmd_test(x, y, permutations=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the kernel matrix alone would take 256 MB


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([1, 2, 3], [1, 2, 3], {}, "rows by the same features"),
        ([[1, 2], [3, 4]], [[1], [2]], {}, "rows by the same features"),
        ([[1], [2]], [[1]], {}, "two or more rows"),
        ([["a"], ["b"]], [[1], [2]], {}, "arrays of numbers"),
        ([[1], [np.nan]], [[1], [2]], {}, "NaN"),
        ([[1], [2]], [[1], [2]], {"permutations": 0}, "1 or more"),
    ],
)
def test_bad_input_is_explained(x, y, options, message):
    with pytest.raises(UsageError, match=message):
        mmd_test(x, y, **options)


@pytest.mark.parametrize("rows", range(500, 1000, 60))
def test_permutations_that_all_tie_show_no_drift(rows):
    reference = Reference([Feature("flag", False)], [{"flag": row == 0} for row in range(rows)])
    table = reference.read([{"flag": False}] * 230)
    assert Comparison(reference, table, [reference.prepare(table)], np.arange(230)).test.p_value == 1

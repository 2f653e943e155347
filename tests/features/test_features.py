import json
import uuid

import numpy as np
import pytest
from scipy import stats

from monitor.features.filters import FeatureFilter
from monitor.features.rows import Feature, fold, parse, spread
from monitor.features.selection import select
from monitor.features.stand_ins import code_of, hide_value
from monitor.features.values import at_single_precision, canonical
from monitor.stats.drift.feature_tests import Categories, Comparison, Numbers, Reference
from monitor.stats.drift.histograms import category_bins, number_bins
from monitor.stats.drift.mmd import mmd_test, tail_probability

N = 1000
WORDS = ["patient", "reports", "mild", "pain", "in", "left", "arm", "no", "fever", "since", "Monday"]


def rows_of(**columns):
    values = [np.asarray(column, dtype=object).tolist() for column in columns.values()]
    return spread([json.dumps(dict(zip(columns, row, strict=True))) for row in zip(*values, strict=True)])


def choose(rows, **options):
    return select(list(map(json.dumps, rows)), **{"limit": 256, "min_count": 11} | options)


def reference_of(**columns):
    rows = rows_of(**columns)
    return Reference(choose(rows).features, rows)


def compared(reference, table):
    return Comparison(reference, table, [reference.prepare(table)], np.arange(table.shape[1]))


def days(rng):
    return np.datetime64("2024-01-01") + rng.integers(0, 90, N)


NOT_FEATURES = [
    ("trace", "id", lambda rng: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(N)]),
    ("visit", "id", lambda rng: [f"enc-{n}" for n in rng.permutation(N)]),
    ("row", "id", lambda rng: rng.permutation(N)),
    ("n", "id", lambda rng: rng.choice(5_000_000, N, replace=False).astype(str)),
    ("n", "id", lambda rng: np.cumsum(rng.geometric(np.linspace(0.9, 0.02, N)))),
    ("snowflake", "id", lambda rng: rng.integers(2**62, 2**63 - 1, N)),
    ("patientId", "id", lambda rng: rng.integers(0, 300, N)),
    ("patient_nbr", "id", lambda rng: rng.lognormal(16, 1, 700).astype(int)[rng.integers(0, 700, N)]),
    ("season", "time", lambda rng: rng.choice(["winter", "spring"], N)),
    ("admission_month", "time", lambda rng: rng.integers(1, 4, N)),
    ("month_sin", "time", lambda rng: np.sin(rng.integers(1, 4, N))),
    ("admitted", "time", lambda rng: days(rng).astype(str)),
    ("admitted", "time", lambda rng: [f"{day}T10:00:00Z" for day in days(rng)]),
    ("admitted", "time", lambda rng: [f"{day:%d/%m/%Y}" for day in days(rng).tolist()]),
    ("admitted", "time", lambda rng: [int(f"{day:%Y%m%d}") for day in days(rng).tolist()]),
    ("seen", "time", lambda rng: 1.7e9 + rng.random(N) * 8e6),
    ("seen", "time", lambda rng: days(rng).astype("M8[ms]").astype(int)),
    ("admission_year", "time", lambda rng: [2024] * N),
    ("Month", "time", lambda rng: rng.integers(1, 4, N)),
    ("note", "text", lambda rng: [" ".join(rng.choice(WORDS, 8)) for _ in range(N)]),
    ("note", "text", lambda rng: [" ".join(rng.choice(WORDS, 8)) if i % 2 else "none" for i in range(N)]),
    ("lactate", "blank", lambda rng: rng.choice([None, "", "NA", float("nan")], N)),
]
FEATURES = [
    ("bmi", True, lambda rng: rng.normal(27, 4, N)),
    ("bmi", True, lambda rng: rng.normal(27, 4, N).round(1).astype(str)),
    ("score", True, lambda rng: rng.random(N)),
    ("age", True, lambda rng: rng.integers(18, 90, N)),
    ("cents", True, lambda rng: rng.lognormal(14, 1, N).astype(int)),
    ("assets", True, lambda rng: rng.normal(2e9, 4e8, N).astype(int)),
    ("huge", True, lambda rng: rng.normal(size=N) * 1e307),
    ("visits_last_year", True, lambda rng: rng.poisson(3, N)),
    ("visits_last_month", True, lambda rng: rng.integers(1, 9, N)),
    ("income_month", True, lambda rng: rng.lognormal(8, 0.5, N).round()),
    ("term", True, lambda rng: rng.choice([12, 24, 36, 60], N)),
    ("latent_code", True, lambda rng: rng.normal(size=N)),
    ("diagnosis", False, lambda rng: rng.choice([110, 111, 250, 428, 486, 780], N)),
    ("icd9", False, lambda rng: rng.choice([250.01, 250.02, 428, 486], N)),
    ("crp", True, lambda rng: ["<5" if value < 5 else value for value in rng.lognormal(2, 1, N).round(1)]),
    ("zip", False, lambda rng: [f"Z{n}" for n in rng.integers(0, 2000, N)]),
    ("diagnosis", False, lambda rng: [f"Disease of the heart, type {n}" for n in rng.zipf(1.5, N)]),
    ("hospital_id", False, lambda rng: [f"H{n}" for n in rng.integers(0, 30, N)]),
    ("ward", False, lambda rng: rng.choice(["1", "2", "3", "4A", "4B"], N)),
    ("smoker", False, lambda rng: rng.random(N) < 0.2),
    ("constant", False, lambda rng: [7] * N),
]


@pytest.mark.parametrize(("name", "reason", "draw"), NOT_FEATURES)
def test_ids_times_and_text_are_ignored(name, reason, draw):
    assert choose(rows_of(**{name: draw(np.random.default_rng(0))})) == ([], {fold(name): reason}, 0)


@pytest.mark.parametrize(("name", "numeric", "draw"), FEATURES)
def test_honest_features_stay_and_do_not_drift_by_themselves(name, numeric, draw):
    rng = np.random.default_rng(0)
    reference = reference_of(**{name: draw(rng)})
    assert reference.features == [Feature(name, numeric)]
    table = reference.read(rows_of(**{name: draw(rng)}))
    assert tail_probability(*compared(reference, table).measure()) > 0.001
    assert reference.compare(table)[0].p_value > 0.001
    assert not reference.gone_missing(table)


def test_settings_overrule_the_guess():
    rows = rows_of(month=[1, 2, 3] * 20, age=[30, 40, 50] * 20, lab=[{"a": 1, "b": 2}] * 60)
    assert [feature.name for feature in choose(rows, filters=[FeatureFilter(("Month", "lab"))]).features] == [
        "lab.a",
        "lab.b",
        "month",
    ]
    assert choose(rows, filters=[FeatureFilter(ignore=("lab",))]) == (
        [Feature("age", True)],
        {"month": "time"},
        0,
    )


def test_columns_past_the_limit_are_counted_and_a_list_goes_last():
    chosen = choose(rows_of(a=[{"embedding": [0.5] * 300}] * 20, z=[1] * 20))
    assert (len(chosen.features), chosen.features[0].name, chosen.over_limit) == (256, "z", 45)


@pytest.mark.parametrize("size", [2**30, 10**30, -1, None, "8"])
def test_a_sparse_vector_of_any_size_stays_within_the_width(size):
    vector = {"size": size, "indices": [1, 2**29], "values": [0.5, 1]}
    for width, most in ((300, 300), (None, 5000)):
        (row,) = spread([json.dumps(vector)], width)
        assert row["values[1]"] == 0.5 and len(row) <= most


def test_a_long_run_of_accents_is_left_as_it_is():
    text = "a" + "\u0301\u0323" * 60_000
    assert canonical(text) == fold(text) == text and canonical("e\u0301") == "é"


def test_a_rare_key_is_never_named():
    rows = parse(['{"codes": {"common": 1}}'] * 50 + ['{"codes": {"rare": 1}}'])
    assert "rare" not in repr(choose(rows))


def test_a_change_of_type_is_no_change_of_data():
    reference = reference_of(x=[1, 2.5, 3] * 20, flag=[True, False, None] * 20)
    respelled = rows_of(x=["1", " 2.5", "3.0"] * 20, flag=["TRUE", 0, "NA"] * 20)
    np.testing.assert_array_equal(reference.read(respelled), reference.table)


def test_what_is_no_finite_number_is_blank():
    odd = ["null", '"high"', "NaN", "-Infinity", "1e999", "9" * 400, "[1]", '{"a": 1}', "[" * 999 + "]" * 999]
    rows = parse([f'{{"x": {value}}}' for value in [*odd, "2"]] + ["null", "{"])
    np.testing.assert_array_equal(Feature("x", True).read(rows), [np.nan] * len(odd) + [2, np.nan, np.nan])


def test_numbers_agree_with_scipy_and_the_definitions():
    rng = np.random.default_rng(1)
    x, y = (at_single_precision(each.round(2)) for each in (rng.normal(size=N), rng.normal(0.15, size=700)))
    reference = reference_of(x=x)
    (difference,) = reference.compare(y[None])
    assert difference.p_value == pytest.approx(stats.ks_2samp(x, y).pvalue, rel=0.1)
    a, b = x / x.std(), y / x.std()
    xx, yy, xy = (np.exp(-(np.subtract.outer(*pair) ** 2) / 2).sum() for pair in [(a, a), (b, b), (a, b)])
    mmd2 = (xx - N) / (N * (N - 1)) + (yy - 700) / (700 * 699) - 2 * xy / (N * 700)
    assert Numbers(x[None]).compare(y[None])[0] == pytest.approx(mmd2, rel=0.03, abs=5e-5)
    deciles = np.sort(x)[100::100]
    p, q = (np.bincount(np.digitize(side, deciles, right=True)) / len(side) for side in (x, y))
    assert difference.psi == pytest.approx(stats.entropy(p, q) + stats.entropy(q, p))
    whole = mmd_test(x[:, None], y[:, None], permutations=199)
    assert compared(reference, y[None]).test == pytest.approx(whole, abs=1e-6)


@pytest.mark.parametrize("shift", [0, 0.05, 0.3, 1])
def test_kolmogorov_smirnov_counts_ties_and_puts_blanks_lowest(shift):
    x = np.random.default_rng(5).normal(size=N).round(1)
    x[:50] = np.nan
    x, y = at_single_precision(x), at_single_precision(x[::2] + shift)
    distance = stats.ks_2samp(*(np.nan_to_num(side, nan=-99) for side in (x, y))).statistic
    root = (N / 3) ** 0.5
    expected = stats.kstwobign.sf(distance * root + 1 / (6 * root))
    assert reference_of(x=x).compare(y[None])[0].p_value == pytest.approx(expected, rel=1e-9, abs=0)


def test_features_are_compared_together_as_each_is_alone():
    rng = np.random.default_rng(6)
    before, now = ({f"x{i}": draw(rng) for i, (_, _, draw) in enumerate(FEATURES)} for _ in range(2))
    now["x0"], now["x3"] = np.where(rng.random(N) < 0.1, np.nan, now["x0"]), now["x3"] + 4
    reference, rows = reference_of(**before), rows_of(**now)
    differences = reference.compare(reference.read(rows))
    assert len(differences) == len(FEATURES)
    for place, _, p_value, psi in differences:
        name = reference.features[place].name
        single = reference_of(**{name: before[name]})
        (alone,) = single.compare(single.read(rows))
        assert (p_value, psi) == pytest.approx((min(1, alone.p_value * len(FEATURES)), alone.psi))


def test_categories_agree_with_scipy_and_the_definition():
    table = np.array([[500, 300, 200, 0], [200, 150, 110, 20]])
    x, y = (np.repeat(["a", "b", None, "new"], counts) for counts in table)
    reference = reference_of(x=x)
    now = reference.read(rows_of(x=y))
    (difference,) = reference.compare(now)
    assert difference.p_value == pytest.approx(stats.chi2_contingency(table).pvalue)
    alike = [(counts @ (counts - 1)) / (counts.sum() * (counts.sum() - 1)) for counts in table]
    distance = sum(alike) - 2 * table[0] @ table[1] / (1000 * 480)
    assert Categories(reference.table).compare(now)[0] == pytest.approx((1 - np.exp(-1)) * distance)
    assert compared(reference, now).test.mmd2 == pytest.approx((1 - np.exp(-0.5)) * distance, rel=1e-3)


@pytest.mark.parametrize("levels", [20, 100, 600])
def test_many_categories_give_no_false_drift_and_show_true_drift(levels):
    rng = np.random.default_rng(levels)

    def draw(count):
        return [f"c{n}" for n in rng.integers(0, count, 500)]

    scores, p_values = [], []
    for _ in range(40):
        reference = reference_of(x=draw(levels))
        now = reference.read(rows_of(x=draw(levels)))
        mmd2, null_sd = compared(reference, now).measure()
        scores.append(mmd2 / null_sd)
        p_values.append(reference.compare(now)[0].p_value)
    assert abs(np.mean(scores)) < 0.5
    assert np.mean(np.less(p_values, 0.05)) <= 0.15
    assert compared(reference, reference.read(rows_of(x=draw(levels // 10)))).test.p_value == 0.005


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x + 0.6, "up 0.6 sd"),
        (lambda x: x - 1e9, "down over 5 sd"),
        (lambda x: x * 2, "more spread out"),
        (lambda x: np.where(np.arange(N) % 2, x, np.nan), "blank more often"),
    ],
)
def test_a_change_is_put_in_words(change, words):
    x = np.random.default_rng(2).normal(size=N)
    assert reference_of(x=x).describe(0, change(x), 11) == words


@pytest.mark.parametrize("unit", [1e-300, 1e-3, 1, 7e5, 1e299])
def test_number_bins_hold_every_row_and_no_small_group(unit):
    x, y = np.random.default_rng(3).normal(size=(2, 300)) * unit
    y[:30] = np.nan
    bins = number_bins(x, y, 11)
    assert [sum(b.before for b in bins), sum(b.now for b in bins), bins[-1]] == [300, 300, ("(blank)", 0, 30)]
    assert all(max(b.before, b.now) >= 11 for b in bins)
    assert 4 <= len(bins) <= 16


def test_category_bins_name_no_category_of_few_ids():
    before = list(enumerate(["a"] * 60 + ["rare"] * 10))
    now = [*enumerate(["a"] * 20 + [hide_value("new")] * 40 + ["rare"] * 10), *[(0, "of one id")] * 30]
    bins = category_bins(before, now, 11, {code_of("new"): "new"})
    assert bins == [("a", 60, 20), ("new", 0, 40), ("(other)", 10, 40)]


def test_the_short_run_of_permutations_keeps_the_level_and_the_floor():
    rng = np.random.default_rng(4)
    p_values = [compared(reference_of(x=x), y[None]).test.p_value for x, y in rng.normal(size=(300, 2, 60))]
    for level in (0.05, 0.25, 0.5):
        assert np.mean(np.less_equal(p_values, level)) == pytest.approx(level, abs=0.2 * level**0.5)
    x = rng.normal(size=200)
    assert (
        compared(reference_of(x=x), x[None] + 3).test.p_value
        == mmd_test(x[:, None], x[:, None] + 3, permutations=199).p_value
    )

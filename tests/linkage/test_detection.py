"""Detection of duplicates, entities, counters and time structure."""

import numpy as np
import pandas as pd
import pytest
from helpers.audits import make_clean_table, make_series_table, make_visits_table

from leaktight.linkage import find_links
from leaktight.linkage.autocorrelation import compute_max_autocorrelation
from leaktight.linkage.duplicates import estimate_chance_fraction
from leaktight.linkage.entities import find_entities
from leaktight.linkage.identifiers import find_identifiers
from leaktight.linkage.series import SeriesOrder
from leaktight.linkage.sliding_windows import find_window_overlap
from leaktight.linkage.time_columns import find_time_columns, pair_consecutive_rows
from leaktight.tables import load_dataset


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_independent_rows_have_only_trivial_duplicate_link():
    dataset = load_dataset(make_clean_table(), target="y")
    (link,) = find_links(dataset)
    assert link.label_rows(dataset).tolist() == list(range(len(dataset)))


def test_chance_explains_duplicates_of_discrete_but_not_continuous_rows(rng):
    discrete, continuous = rng.integers(6, size=(1000, 4)), np.tile(rng.normal(size=(500, 4)), (2, 1))
    fractions = []
    for values in (discrete, continuous):
        table = pd.DataFrame(values, columns=list("abcd"))
        sample = load_dataset(table.assign(y=np.arange(1000) % 2), target="y").sample
        fractions.append(estimate_chance_fraction(sample, list("abcd"), table.duplicated(keep=False).mean()))
    assert fractions[0] > 0.8
    assert fractions[1] < 0.01


@pytest.mark.parametrize("seed", [0, 1])
def test_entity_has_typed_evidence_and_stable_json_keys(seed):
    (link,) = find_entities(load_dataset(make_visits_table(), target="y", seed=seed))
    assert (link.columns, link.level_count) == (("person",), 150)
    assert link.entity_evidence.similar_features == tuple("abcd")
    assert link.evidence == {
        "signs": {"nested": ["colour"], "alike": list("abcd"), "steady": ["y"]},
        "levels": 150,
        "error_growth": link.error_increase,
    }


def test_counter_is_identifier_but_integer_measurement_is_not(rng):
    table = make_clean_table().assign(counter=rng.permutation(1000), price=rng.integers(10_000, size=1000))
    assert find_identifiers(load_dataset(table, target="y")) == ["counter"]


def test_autocorrelation_equals_pandas_on_shuffled_series():
    table = make_series_table()
    dataset = load_dataset(table.sample(frac=1, random_state=0, ignore_index=True), target="y")
    assert find_time_columns(dataset) == ["day"]
    assert compute_max_autocorrelation(dataset, "day", dataset.sample) == pytest.approx(table.y.rank().autocorr())


def test_tied_times_are_paired_according_to_seed():
    orders = [pair_consecutive_rows(np.zeros(20), seed=seed)[0].tolist() for seed in (0, 0, 1)]
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("offset", [-2, 1])
def test_series_shift_equals_pandas_grouped_shift(rng, offset):
    table = pd.DataFrame({"shop": rng.integers(3, size=60), "step": rng.permutation(60), "y": rng.normal(size=60)})
    series = SeriesOrder("step", ("shop",)).sort_sample(load_dataset(table, target="y").sample)
    expected = table.sort_values(["shop", "step"]).groupby("shop").y.shift(-offset)
    np.testing.assert_array_equal(series.shift_values(series.get_values("y"), offset), expected)


@pytest.mark.parametrize("stride", [1, 4])
def test_window_overlap_is_found_only_if_windows_share_values(rng, stride):
    windows = np.lib.stride_tricks.sliding_window_view(rng.normal(size=1200), 4)[::stride]
    dataset = load_dataset(pd.DataFrame(rng.permutation(windows), columns=list("abcy")), target="y")
    assert (find_window_overlap(dataset) is not None) == (stride == 1)

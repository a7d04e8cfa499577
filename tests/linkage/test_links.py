"""Clusters, overlap counts and samples of links, compared with brute force."""

import numpy as np
import pandas as pd
import pytest

from leaktight.linkage import Link, label_linked_rows
from leaktight.linkage.overlap import measure_overlap
from leaktight.linkage.sampling import sample_linked_rows
from leaktight.tables import load_dataset


def test_chain_of_links_forms_one_cluster_and_missing_ids_stay_unlinked():
    table = pd.DataFrame({"user": ["a", "a", "b", None, None, "c"], "device": ["p", "q", "q", "r", "s", "t"]})
    dataset = load_dataset(table.assign(y=[0, 1] * 3), target="y")
    labels = label_linked_rows([Link("entity", ("user",)), Link("entity", ("device",))], dataset)
    assert pd.factorize(labels)[0].tolist() == [0, 0, 0, 1, 2, 3]


def test_pattern_is_removed_from_entity_ids():
    dataset = load_dataset(pd.DataFrame({"file": ["p1_a", "p2_a", "p1_b", "p2_b"], "y": [0, 1, 0, 1]}), target="y")
    link = Link("entity", ("file",), pattern="_.$")
    assert link.label_rows(dataset).tolist() == [0, 1, 0, 1]
    assert link.label_rows(dataset, np.array([1, 2, 3])).tolist() == [1, 2, 1]


@pytest.mark.parametrize("seed", range(3))
def test_overlap_counts_equal_brute_force(seed):
    users = np.random.default_rng(seed).integers(80, size=120)
    table = pd.DataFrame({"user": users, "y": np.arange(120) % 2})
    dataset = load_dataset(table[:70], validation=table[70:90], test=table[90:], target="y")
    overlap = measure_overlap(Link("entity", ("user",)), dataset)
    train, validation, test = np.split(users, [70, 90])
    assert overlap.test_row_count == np.isin(test, users[:90]).sum()
    assert overlap.validation_row_count == np.isin(validation, train).sum()
    assert overlap.earlier_row_count == np.isin(train, users[70:]).sum() + np.isin(validation, test).sum()
    assert overlap.cluster_count == len(set(train) & set(users[70:]) | set(validation) & set(test))
    assert overlap.repeated_train_row_count == pd.Series(train).duplicated(keep=False).sum()
    assert len(overlap.pairs) == overlap.row_count


def test_sample_of_large_table_keeps_small_clusters_intact():
    rows = np.arange(60_000)
    dataset = load_dataset(pd.DataFrame({"user": rows % 20_000, "y": rows % 2}), target="y")
    sample = sample_linked_rows(Link("entity", ("user",)), dataset)
    assert set(np.bincount(sample.row_ids % 20_000)) == {0, 3}
    assert sample.weights.sum() == pytest.approx(len(dataset), rel=0.05)

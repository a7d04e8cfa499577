"""A small table of every scalar kind, and access to the typed values of a dataset."""

from datetime import date, timedelta

import narwhals as nw
import polars as pl

from leaktight.tables import ROW_ID, load_dataset


def make_visits_frame(row_count=40):
    indices = range(row_count)
    return pl.DataFrame(
        {
            "patient id": [f"P{index % 17:03}" for index in indices],
            "visit": [date(2024, 1, 1) + timedelta(9 * index) for index in indices],
            "amount": [round(1234.5 * (index + 1) / 7, 2) if index % 9 else None for index in indices],
            "city": [["Zürich", "São Paulo", "Köln, Mitte", None][index % 4] for index in indices],
            "paid": [index % 3 == 0 for index in indices],
            "y": [index % 2 for index in indices],
        }
    )


def collect_values(dataset):
    return dataset.collect_where(nw.col(ROW_ID) >= 0).to_named_frame(list(dataset.columns))


def load_typed_rows(table, **options):
    return collect_values(load_dataset(table, **options))

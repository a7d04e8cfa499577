"""Scalers and tables that the tests of the two preprocessing rules share."""

from helpers.single_rule import NUMERIC_COLUMNS, make_people_table

SCALINGS = {
    "standard": lambda x, fit_rows: (x - fit_rows.mean()) / fit_rows.std(ddof=0),
    "standard, ddof 1": lambda x, fit_rows: (x - fit_rows.mean()) / fit_rows.std(),
    "robust": lambda x, fit_rows: (x - fit_rows.median()) / (fit_rows.quantile(0.75) - fit_rows.quantile(0.25)),
    "min-max": lambda x, fit_rows: (x - fit_rows.min()) / (fit_rows.max() - fit_rows.min()),
    "min-max about 0": lambda x, fit_rows: 2 * (x - fit_rows.min()) / (fit_rows.max() - fit_rows.min()) - 1,
    "T-scores": lambda x, fit_rows: 50 + 10 * (x - fit_rows.mean()) / fit_rows.std(),
    "centred": lambda x, fit_rows: x - fit_rows.mean(),
    "by the mean": lambda x, fit_rows: x / fit_rows.mean(),
    "as an index": lambda x, fit_rows: 100 * x / fit_rows.mean(),
    "by the deviation": lambda x, fit_rows: x / fit_rows.std(),
    "by the maximum": lambda x, fit_rows: x / fit_rows.abs().max(),
}


def make_table_with_test_maximum(rng):
    """Return a table whose largest `income` is in the test set, so that a min-max scaler reveals its fit rows."""
    table = make_people_table(rng)
    table.loc[len(table) - 1, "income"] = table.income.max() * 1.1
    return table


def add_missing_values(table, rng):
    return table.assign(**table[NUMERIC_COLUMNS].mask(rng.random((len(table), len(NUMERIC_COLUMNS))) < 0.12))

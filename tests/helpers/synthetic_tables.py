"""Generated tables whose true score is known."""

import numpy as np
import pandas as pd


def make_noise_table(row_count, column_count, positive=0.5, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    y = pd.Series(rng.permutation(row_count) < positive * row_count, name="y").astype(int)
    return pd.concat([table, y], axis=1)


def make_customer_table(row_count, seed=0):
    """Return a table without leakage, with a categorical column and missing values."""
    rng = np.random.default_rng(seed)
    age, plan = rng.normal(45, 12, row_count), rng.integers(3, size=row_count)
    log_odds = (age - 45) / 12 + plan - 1.7 + rng.logistic(size=row_count)
    return pd.DataFrame(
        {
            "age": age.round(2),
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "spend": (age * 3 + rng.normal(0, 20, row_count)).round(2),
            "calls": np.where(rng.random(row_count) < 0.2, np.nan, rng.gamma(2, 2, row_count).round(2)),
            "left": np.where(log_odds > 0, "yes", "no"),
        }
    )


def make_subject_table(subject_count=60, rows_per_subject=8, seed=0):
    """Return a table whose features identify the subject, and are otherwise independent of the label."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(subject_count), rows_per_subject)
    features = rng.normal(size=(subject_count, 5))[subjects] + rng.normal(0, 0.1, (len(subjects), 5))
    table = pd.DataFrame(features).add_prefix("x")
    return table.assign(subject=[f"s{n}" for n in subjects], y=rng.permutation(subject_count)[subjects] % 2).sample(
        frac=1, random_state=seed
    )


def make_sales_panel(store_count, day_count, lag=1, seed=0):
    """Return a panel in which `earlier` is the store's `sold` of `lag` days before."""
    rng = np.random.default_rng(seed)
    level = rng.normal(100, 30, (store_count, 1)) + rng.normal(0, 3, (store_count, day_count + lag)).cumsum(1)
    sold = (level + rng.normal(0, 5, level.shape)).round(7)
    return pd.DataFrame(
        {
            "store": np.repeat([f"store {n}" for n in range(store_count)], day_count),
            "day": np.tile(pd.date_range("2021-01-01", periods=day_count).strftime("%Y-%m-%d"), store_count),
            "weather": rng.normal(size=store_count * day_count).round(3),
            "earlier": sold[:, :-lag].ravel(),
            "sold": sold[:, lag:].ravel(),
        }
    )

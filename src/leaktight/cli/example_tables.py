"""The synthetic tables of `leaktight example`."""

from datetime import date, timedelta

import numpy as np
import polars as pl

EXAMPLE_SEED = 0  # Fixed, because the manual quotes results on these tables.
VISIT_COUNT, DUPLICATE_COUNT, DAY_COUNT = 2000, 120, 1000


def generate_visits() -> pl.DataFrame:
    """Return hospital visits with two leaks: duplicate rows, and a discharge code that is set after the outcome."""
    rng, row_count = np.random.default_rng(EXAMPLE_SEED), VISIT_COUNT - DUPLICATE_COUNT
    age = rng.integers(18, 95, row_count)
    stay_days, prior_visits = rng.geometric(0.25, row_count), rng.poisson(1.5, row_count)
    pressure = rng.normal(128, 16, row_count).round(1)
    log_odds = 0.035 * (age - 60) + 0.16 * stay_days + 0.6 * prior_visits + 0.02 * (pressure - 128) - 2.5
    is_readmitted = rng.random(row_count) < 1 / (1 + np.exp(-log_odds))
    has_code = rng.random(row_count) < np.where(is_readmitted, 0.96, 0.01)
    visits = pl.DataFrame(
        {
            "patient_id": [f"P{number:04d}" for number in rng.integers(1200, size=row_count)],
            "visit_date": [date(2024, 1, 1) + timedelta(int(day)) for day in rng.integers(730, size=row_count)],
            "age": age,
            "ward": rng.choice(["cardiology", "general", "oncology", "surgery"], row_count),
            "days_in_hospital": stay_days,
            "prior_visits": prior_visits,
            "blood_pressure": pressure,
            "discharge_code": np.where(has_code, rng.choice(["R1", "R2", "R3"], row_count), ""),
            "readmitted": is_readmitted.astype(int),
        }
    ).with_columns(pl.col("discharge_code").replace("", None))
    duplicates = visits[rng.choice(row_count, DUPLICATE_COUNT, replace=False)]
    return pl.concat([visits, duplicates])[rng.permutation(VISIT_COUNT)]


def generate_prices() -> pl.DataFrame:
    """Return a daily price that follows a random walk, so that only a leak can predict its next step."""
    rng = np.random.default_rng(EXAMPLE_SEED)
    return pl.DataFrame(
        {
            "date": [date(2022, 1, 1) + timedelta(day) for day in range(DAY_COUNT)],
            "close": (100 * np.exp(rng.normal(0, 0.01, DAY_COUNT).cumsum())).round(2),
            "volume": rng.lognormal(10, 0.4, DAY_COUNT).astype(int),
        }
    )

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from leaktight import LeaktightError
from leaktight.tables import load_dataset, read_with_schema

DAYS = pl.datetime_range(datetime(2019, 11, 3), datetime(2021, 4, 9), eager=True)
MONTHS = pl.datetime_range(datetime(2018, 1, 1), datetime(2021, 6, 1), "1mo", eager=True)
RNG = np.random.default_rng(0)


def load_values(values, name="c", **options):
    return load_dataset(pl.DataFrame({name: values}), **options).sample.get_series(name).to_list()


@pytest.mark.parametrize("dtype", [pl.String, pl.Float64])
@pytest.mark.parametrize(
    ("dates", "date_format"),
    [
        *[(DAYS, date_format) for date_format in ("%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y", "%y%m%d", "%d%m%Y%H%M")],
        *[(MONTHS, date_format) for date_format in ("%m.%Y", "%m%Y", "%Y%m")],
    ],
)
def test_digit_dates_are_inferred_from_values(dates, date_format, dtype):
    values = dates.dt.strftime(date_format).cast(dtype)
    assert load_values(values, decode_dates_and_nested=True) == dates.to_list()


@pytest.mark.parametrize("date_format", ["%m.%y", "%m%y", "%m,%Y"])
def test_short_formats_are_dates_in_time_column(date_format):
    assert load_values(MONTHS.dt.strftime(date_format), time="c") == MONTHS.to_list()


@pytest.mark.parametrize("options", [{"decode_dates_and_nested": True}, {"time": "c"}])
@pytest.mark.parametrize(
    "values",
    [
        list(range(10_101, 10_999)),
        list(range(100_101, 100_131)),
        list(range(101, 200)),
        [float(hour) for hour in range(1, 13)],
        RNG.integers(10_000, 99_999, 500).tolist(),
        RNG.uniform(1, 12, 500).round(2).tolist(),
        RNG.uniform(1.195, 1.209, 500).round(4).tolist(),
    ],
)
def test_counters_and_amounts_stay_numbers(values, options):
    assert load_values(values, **options) == values


def test_hierarchical_codes_stay_numbers():
    codes = [a * 10_000 + b * 100 + c for a in range(1, 9) for b in range(1, 9) for c in (10, 11)]
    assert load_values(codes, decode_dates_and_nested=True) == codes


def test_format_is_inferred_beyond_first_rows():
    dates = pl.concat([DAYS.gather([0] * 2_000), DAYS])
    assert load_values(dates.dt.strftime("%d%m%Y").cast(pl.Int64)) == dates.to_list()


def test_ambiguous_digits_require_dates_option():
    values = [1022021, 2012021, 3012021]
    with pytest.raises(LeaktightError, match="dates=dmy"):
        load_values(values, time="c")
    assert load_values(values, time="c", read={"dates": "mdy"})[0] == datetime(2021, 1, 2)


def test_sentinel_is_missing_and_many_invalid_dates_are_rejected():
    values = DAYS.dt.strftime("%d%m%Y").cast(pl.Int64).to_list()
    assert load_values([*values, 0], time="c") == [*DAYS, None]
    with pytest.raises(LeaktightError, match="must hold dates"):
        load_values([*values, *range(30)], time="c")


def test_unpadded_months_after_year_are_rejected_as_time():
    with pytest.raises(LeaktightError, match="out of order"):
        load_values([f"2021.{month}" for month in range(1, 13)], time="c")


def test_new_rows_use_training_format():
    columns = load_dataset(pl.DataFrame({"c": DAYS.dt.strftime("%d%m%y")})).columns
    rows = read_with_schema(pl.DataFrame({"c": [10221]}), columns)
    assert rows.get_series("c").to_list() == [datetime(2021, 2, 1)]

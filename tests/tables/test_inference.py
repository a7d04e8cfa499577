from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers.typed_tables import load_typed_rows, make_visits_frame

from leaktight import LeaktightError
from leaktight.tables import infer_series_type, load_dataset, read_with_schema

DAY, TIMESTAMP = datetime(2024, 9, 21), datetime(2024, 9, 21, 15, 4)


@pytest.mark.parametrize(
    ("raw_values", "values"),
    [
        (["1", " 2 ", "NA", "n/a", "-", "?", None], [1, 2, None, None, None, None, None]),
        (["1.0", "2.0"], [1, 2]),
        (["1,5", "1.234,5"], [1.5, 1234.5]),
        (["1,234.5", "12,34,567"], [1234.5, 1234567]),
        (["1 234,5", "7"], [1234.5, 7]),
        (["$1,200.50", "($3.00)", "\N{MINUS SIGN}2"], [1200.5, -3, -2]),
        (["1.234,50-", "2,5"], [-1234.5, 2.5]),
        ([f"{index}円" for index in range(20)], list(range(20))),
        (["7%", "12.5 %"], [0.07, 0.125]),
        ([f"{index},5 kg" for index in range(20)], [index + 0.5 for index in range(20)]),
        ([f"USD {index}" for index in range(20)], list(range(20))),
        (["TRUE", "false"], [1, 0]),
        (["01:30", "13:00:05"], [5400, 46805]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        ([timedelta(minutes=1)], [60]),
    ],
)
def test_number_formats_are_parsed(raw_values, values):
    kind, series = infer_series_type(pl.Series(raw_values))
    assert (kind, series.to_list()) == ("number", values)


@pytest.mark.parametrize(
    ("raw_value", "value"),
    [
        *[
            (raw_value, DAY)
            for raw_value in [
                *("2024-09-21", "2024/9/21", "21/09/2024", "9/21/2024", "21.9.2024", "09/21/24"),
                *("21 Sep 2024", "21-SEP-24", "September 21st, 2024", "Sat, 21 Sept 2024"),
                *("20240921", 20240921, "2024年9月21日"),
            ]
        ],
        *[(raw_value, DAY) for raw_value in ("21 de septiembre de 2024", "21st of September 2024")],
        *[(raw_value, datetime(2024, 7, 1)) for raw_value in ("2024Q3", "Q3 2024", "Jul-24", "1. Juli 2024")],
        *[
            (raw_value, TIMESTAMP)
            for raw_value in [
                *("Sat Sep 21 15:04:00 2024", "21SEP2024:15:04:00", "20240921T150400"),
                *("2024-09-21-15.04.00.000000", "21-SEP-24 03.04.00.000000 PM", "21/09/2024 15h04"),
                *("Sat Sep 21 2024 17:04:00 GMT+0200 (CEST)", "21.09.2024 \u0433. 15:04"),
                *("2024-09-21 11:04 EDT", "21.9.2024 15.04", "2024-09-21 15:04:00,000"),
                "9/21/2024, 3:04:00\N{NARROW NO-BREAK SPACE}p.m.",
            ]
        ],
        ("2024-09", datetime(2024, 9, 1)),
        ("9/21/2024 3:04 PM", TIMESTAMP),
        ("2024-09-21T15:04:00.000Z", TIMESTAMP),
        ("2024-09-21 17:04:00+02:00", TIMESTAMP),
        ("2024-09-21 15:04:00 UTC", TIMESTAMP),
    ],
)
def test_date_formats_are_parsed(raw_value, value):
    kind, series = infer_series_type(pl.Series([raw_value, None]))
    assert (kind, series.to_list()) == ("date", [value, None])


def test_column_can_mix_date_formats():
    assert infer_series_type(pl.Series(["2024-09-21", "21/09/2024 15:04"]))[1].to_list() == [DAY, TIMESTAMP]


def test_two_digit_year_is_identified_by_distinct_count():
    days = pl.datetime_range(datetime(2021, 1, 1), datetime(2021, 3, 31), eager=True)
    for date_format in ("%y-%m-%d", "%d-%m-%y"):
        assert infer_series_type(days.dt.strftime(date_format))[1].equals(days)


@pytest.mark.parametrize(
    ("raw_values", "kind"),
    [
        (["0", "1", "2", "3+"] * 9, "category"),
        (["007", "7"] * 9, "category"),
        (["1.2.10", "1.3.11"] * 9, "category"),
        ([f"{10**20 + index}" for index in range(30)], "id"),
        ([f"A{index}" for index in range(30)], "id"),
        ([f"the patient felt worse on day {index}" for index in range(30)], "text"),
        (["Less than a high school diploma", "Some years of college"] * 30, "category"),
        (["[0.5, 1]", "[2e-1 3]"], "vector"),
    ],
)
def test_string_and_vector_kinds_are_inferred(raw_values, kind):
    assert infer_series_type(pl.Series(raw_values))[0] == kind


def test_rare_words_among_numbers_become_missing_with_notice():
    table = pl.DataFrame({"age": [*map(str, range(30)), "refused"]})
    dataset = load_dataset(table)
    assert dataset.sample.get_series("age").to_list() == [*range(30), None]
    assert '"refused"' in dataset.notices[0]
    assert dataset.describe_columns()[0]["gaps"] == ["refused"]
    assert load_dataset(table, groups=["age"]).sample.get_series("age").null_count() == 0


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "1.5", 1, 1.5),
        ("1", "A7", "1", "A7"),
        ("1", "NA", 1, None),
        ("1.5", "NaN", 1.5, None),
        ("1.5", '2"', "1.5", '2"'),
        ("21 Sep 2024", "2 Okt 2024", DAY, datetime(2024, 10, 2)),
        (None, "2024-09-21", None, DAY),
        ("1.250", "2,5", 1250, 2.5),
        ("02/01/2024", "21/09/2024", datetime(2024, 1, 2), DAY),
        ("02/01/2024", "09/21/2024", datetime(2024, 2, 1), DAY),
    ],
)
def test_last_row_affects_inferred_type(tmp_path, early, late, first, last):
    pl.DataFrame({"a": "x", "b": [early] * 3_000 + [late]}).write_csv(tmp_path / "t.csv")
    assert load_typed_rows(tmp_path / "t.csv")["b"].gather([0, -1]).to_list() == [first, last]


AMBIGUOUS_DATES = pl.DataFrame({"day": ["01/02/2024", "02/01/2024", "03/01/2024"]})


def test_ambiguous_date_order_requires_option():
    with pytest.raises(LeaktightError, match=r'"01/02/2024" in the column "day"(?s:.*)dates=dmy'):
        load_dataset(AMBIGUOUS_DATES)
    assert load_typed_rows(AMBIGUOUS_DATES, read={"dates": "dmy"})["day"][0] == datetime(2024, 2, 1)
    assert load_typed_rows(AMBIGUOUS_DATES, read={"dates": "mdy"})["day"][0] == datetime(2024, 1, 2)
    assert load_dataset(AMBIGUOUS_DATES, ignore=["day"]).features == ()


def test_other_column_resolves_date_order():
    table = AMBIGUOUS_DATES.with_columns(born=pl.lit("25/12/1990"))
    assert load_typed_rows(table)["day"][0] == datetime(2024, 2, 1)


def test_order_preserving_ambiguity_is_notice_except_in_time_column():
    months = [f"{month}/1/{year}" for year in (2023, 2024) for month in range(1, 13)]
    dataset = load_dataset(pl.DataFrame({"month": months}))
    assert dataset.sample.get_series("month")[1] == datetime(2023, 2, 1)
    assert "--read dates=mdy" in dataset.notices[0]
    with pytest.raises(LeaktightError, match="two ways"):
        load_dataset(pl.DataFrame({"month": months}), time="month")


def test_ambiguous_decimal_mark_needs_option_or_other_column(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n1,234;x\n5,678;y\n")
    with pytest.raises(LeaktightError, match="--read decimal="):
        load_dataset(path)
    assert load_typed_rows(path, read={"decimal": ","})["a"][0] == 1.234
    assert load_typed_rows(path, read={"decimal": "."})["a"][0] == 1234
    path.write_text("a;b\n1.234;0,5\n5.678;1\n")
    assert load_typed_rows(path)["a"][0] == 1234


def test_types_are_inferred_across_tables():
    train = pl.DataFrame({"code": ["7", "A"], "x": pl.Series([0.1, -0.0], dtype=pl.Float32)})
    rows = load_typed_rows(train, test=pl.DataFrame({"code": [7.0, None], "x": [0.1, float("nan")]}))
    assert rows["code"].to_list() == ["7", "A", "7", None]
    assert rows["x"][0] == rows["x"][2]
    assert rows["x"].gather([1, 3]).to_list() == [0, None]


def test_unicode_is_normalized_in_names_and_values():
    composed = pl.DataFrame({"größe": ["São Paulo"]})
    decomposed = pl.DataFrame({"gro\u0308ße": ["Sa\u0303o\N{NO-BREAK SPACE}Paulo"]})
    assert load_typed_rows(composed, test=decomposed)["größe"].to_list() == ["São Paulo"] * 2


def test_conflicting_kinds_across_tables_are_rejected():
    train = pl.DataFrame({"day": ["2024-09-21", "2024-09-22"], "y": ["yes", "no"]})
    serial, coded = train.with_columns(day=45556), train.with_columns(y=1)
    with pytest.raises(LeaktightError, match=r'holds dates such.*numbers such as "45556"'):
        load_dataset(train, test=serial, target="y")
    assert load_dataset(train, test=serial, target="y", ignore=["day"]).features == ()
    with pytest.raises(LeaktightError, match='"y" holds words such as "yes"'):
        load_dataset(train, test=coded, target="y")


@pytest.mark.parametrize(
    ("raw_values", "expected_notice"),
    [
        ([*map(str, range(60)), *(f"<{index}x" for index in range(5))], "is mostly numbers"),
        (["21 września 2024", "22 września 2024"], 'If "21 września 2024" is a date'),
        (["2024-W38-6", "2024-W39-1"], "is a date"),
        ([f'="{index}.5"' for index in range(20)], "is a number"),
        ([chr(0x661 + index // 9) + chr(0x661 + index % 9) for index in range(20)], "is a number"),
    ],
)
def test_unparsed_numbers_and_dates_add_notice(raw_values, expected_notice):
    assert expected_notice in load_dataset(pl.DataFrame({"a": raw_values})).notices[0]


def test_mixed_decimal_marks_are_rejected():
    table = pl.DataFrame({"a": [f"{index}{'.,'[index % 2]}5" for index in range(30)], "b": 1})
    with pytest.raises(LeaktightError, match=r'both "0\.5" and "1,5"'):
        load_dataset(table)
    assert load_dataset(table, ignore=["a"]).features == ("b",)


def test_rare_word_in_binary_target_is_rejected():
    table = pl.DataFrame({"y": ["0", "1"] * 20 + ["k.A."]})
    with pytest.raises(LeaktightError, match=r'holds 0 and 1, but also "k\.A\."'):
        load_dataset(table, target="y")
    assert load_dataset(table, target="y", task="multiclass").target.task == "multiclass"


def test_week_year_numbers_are_rejected_as_time_column():
    with pytest.raises(LeaktightError, match="with the year last"):
        load_dataset(pl.DataFrame({"t": ["51.2023", "52.2023", "01.2024"]}), time="t")
    assert load_dataset(pl.DataFrame({"t": range(1011990, 1012020)}), time="t").time_column == "t"


def test_possible_serial_days_add_notice():
    table = pl.DataFrame({"visit date": [45556, 45557], "income": [45556, 45557]})
    (hint,) = load_dataset(table).notices
    assert hint.startswith("`visit date` was read as numbers")
    assert not load_dataset(table, time="visit date").notices
    assert "use --time" in load_dataset(DAYS.to_frame("x")).notices[0]


DAYS = pl.Series(range(45556, 45756))
SPARSE_DAYS = DAYS.gather_every(4)


@pytest.mark.parametrize(
    ("name", "raw_values", "first"),
    [
        ("VisitDate", SPARSE_DAYS, DAY),
        ("visit date", pl.Series(["45556.627778", "NA"]), TIMESTAMP),
        ("created_at", pl.Series([1726931040, 1726931041]), TIMESTAMP),
        ("ts", pl.Series([1726931040000]), TIMESTAMP),
        ("x", DAYS.filter(DAYS % 7 > 1), datetime(2024, 9, 23)),
        ("x", (SPARSE_DAYS + 904 / 1440).round(8), TIMESTAMP),
        ("x", (SPARSE_DAYS - 25569) * 86400, DAY),
        ("x", SPARSE_DAYS, 45556),
        ("x", SPARSE_DAYS + 0.25, 45556.25),
        ("sales_to_date", SPARSE_DAYS, 45556),
        ("lap time", SPARSE_DAYS, 45556),
        ("date", pl.Series([45556] * 3000 + [7]), 45556),
    ],
)
def test_epoch_dates_require_name_or_calendar_evidence(name, raw_values, first):
    assert load_dataset(raw_values.to_frame(name), decode_dates_and_nested=True).sample.get_series(name)[0] == first


def test_serial_days_match_dates_of_other_table():
    train = pl.DataFrame({"x": [45556]})
    sample = load_dataset(train, test=pl.DataFrame({"x": ["2024-09-21"]}), decode_dates_and_nested=True).sample
    assert sample.get_series("x").to_list() == [DAY, DAY]
    assert sample.to_named_frame(["x"])["x"].to_list() == [45556, 45556]


def test_read_with_schema_reuses_formats():
    first = pl.DataFrame({"day": ["25/12/2023"], "x": ["1,5"], "code": ["A"]})
    columns = load_dataset(first).columns
    later = pl.DataFrame({"Code": [7], "day": ["01/02/2024"], "x": ["1,250"], "other": [0]})
    assert read_with_schema(later, columns).to_named_frame(list(columns)).row(0) == (
        datetime(2024, 2, 1),
        1.25,
        "7",
    )
    with pytest.raises(LeaktightError, match='values of "x" are not numbers'):
        read_with_schema(later.with_columns(x=pl.lit("many")), columns)
    with pytest.raises(LeaktightError, match='"day" is not a column'):
        read_with_schema(later.drop("day"), columns)


def test_describe_columns_lists_kinds_and_roles():
    descriptions = load_dataset(
        make_visits_frame(), target="y", groups=["patient id"], ignore=["paid"]
    ).describe_columns()
    assert [(column["name"], column["kind"], column["role"]) for column in descriptions] == [
        ("patient id", "category", "group"),
        ("visit", "date", "feature"),
        ("amount", "number", "feature"),
        ("city", "category", "feature"),
        ("paid", "number", "ignored"),
        ("y", "number", "target"),
    ]
